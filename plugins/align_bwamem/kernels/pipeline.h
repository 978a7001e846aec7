// BWA-MEM as a sequence of kernels, each with the mapping to threads that suits its stage.
//
//     header          kernel                one thread per       launched by
//     packed_bases.h  pack_text             32 text bases        gpu/resident.py, once per index
//     fm_index.h      build_suffix_array    sampled row
//                     build_kmer_table      k-mer
//     packed_bases.h  pack_reads            32 read bases        gpu/batch.py
//     seeding.h       find_smems            read, from a queue   gpu/seeding.py
//                     finish_seeding        read
//     schedule.h      bin_, schedule_reads  read                 gpu/schedule.py
//     chaining.h      locate_seeds          seed                 gpu/chaining.py
//     chain_filter.h  chain_and_filter      read, or a team
//     seed_filter.h   score_seeds           seed (long reads)
//     extension.h     prepare_extensions    kept chain           gpu/extension.py
//                     select_seeds          kept chain
//                     schedule_extensions   requested seed
//                     extend_short, _long   requested seed
//     output.h        count_*, emit_*       read or kept chain   gpu/output.py
//     mate_search.h   search_mates          search for a mate    gpu/mate_search.py
//     prefix_sum.h    *_chunks              chunk of counts      gpu/batch.py, between stages
//
// postprocess.h continues from the regions to SAM.
//
// gpu/program.py and the variant's `defines` supply the constants that no header defines. The host
// has no copy of any struct: gpu/structs.py derives NumPy dtypes from the typedefs in these
// headers.
#ifndef PIPELINE_H
#define PIPELINE_H

#include "chain_filter.h"
#include "chaining.h"
#include "extension.h"
#include "mate_search.h"
#include "output.h"
#include "prefix_sum.h"
#include "seed_filter.h"
#include "seeding.h"

// Compilation fails here if the host derived a wrong size for a struct.
CHECK_STRUCT_SIZES

#endif
