// The arrays of a batch of reads that several stages use. This header has no kernels.
//
// There is no cap on a read's SMEMs, seeds or chains. They are first counted, and a prefix sum of
// the counts then gives each read its own range of a flat array:
//
// - read_bounds: read r has bases read_bounds[r] to read_bounds[r + 1] of packed_reads.
// - seed_bounds: read r has elements seed_bounds[r] to seed_bounds[r + 1] of the seeds. It has the
//   same elements of the chains and the spans, as it cannot have more chains than seeds.
// - kept_bounds: the prefix sum of the reads' KeptCounts.
#ifndef BATCH_H
#define BATCH_H

#include "packed_bases.h"

typedef struct {
    u32 first_smem, smem_count;  // the read's range of the SMEM pool
    u32 smem_capacity;           // how many that range has room for
    u32 first_round_count;       // how many are from the first round
    u32 repeat_bases;            // bases covered by SMEMs that have more than max_occurrences
} ReadState;

// What a read keeps after the filters. One prefix sum of these adds up both counts:
//
//     | kept chains, 32 bits | their seeds, 32 bits |
typedef u64 KeptCounts;

DEVICE u32 kept_chains_before(GLOBAL const KeptCounts *kept_bounds, u32 read_id) {
    return (u32)(kept_bounds[read_id] >> 32);
}

DEVICE Read get_read(GLOBAL const uint4 *packed_reads, GLOBAL const u32 *read_bounds, u32 read_id) {
    u32 start = read_bounds[read_id];
    Read read = {packed_reads, start, read_bounds[read_id + 1] - start};
    return read;
}

// Which of the `count` ranges of `bounds` contains `item`.
DEVICE u32 find_range(GLOBAL const u64 *bounds, u32 count, u64 item) {
    u32 low = 0, high = count;
    while (high - low > 1) {
        u32 middle = (low + high) / 2;
        if (bounds[middle] <= item)
            low = middle;
        else
            high = middle;
    }
    return low;
}

#endif
