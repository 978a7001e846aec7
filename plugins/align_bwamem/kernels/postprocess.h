// From alignment regions to the text of SAM, as a sequence of kernels. They are compiled apart from
// those of pipeline.h, as only SAM needs them, and they need doubles. Each header does what the
// module of its name in postprocess/ does on a CPU.
//
//     header          kernel                one per              launched by
//     dedup_patch.h   weigh_reads           read                 gpu/hits.py
//                     dedup_hits            read, a team
//     insert_size.h   count_distances       read                 gpu/pairs.py
//     mate_rescue.h   count_slots           read
//                     rescue_mates          read, a team
//     mark_primary.h  mark_hits             read, a team         gpu/hits.py
//     pairing.h       pair_hits             pair, a team         gpu/pairs.py
//     mark_primary.h  count_alignments      read, a team         gpu/records.py
//     cigar.h         list_alignments       read, a team
//                     size_cigars           alignment
//                     compute_cigars        alignment
//     sam_records.h   write_records         alignment
//                     count_bytes           read
//
// gpu/sam_defines.py supplies the constants that they share with those modules.
#ifndef POSTPROCESS_H
#define POSTPROCESS_H

#include "mate_rescue.h"
#include "pairing.h"
#include "sam_records.h"

// Compilation fails here if the host derived a wrong size for a struct.
CHECK_STRUCT_SIZES

#endif
