// Exclusive prefix sums, which turn counts into the bounds of ranges in a flat array.
//
// One thread handles a chunk of PREFIX_SUM_CHUNK counts, and the host recurses on the chunks' sums.
// The sums take little of the total time, so this simple mapping without barriers is enough.
#ifndef PREFIX_SUM_H
#define PREFIX_SUM_H

#include "hetbench.h"

KERNEL void sum_chunks(GLOBAL const u64 *RESTRICT counts, u32 length,
                       GLOBAL u64 *RESTRICT chunk_sums) {
    u32 first = thread_in_grid() * PREFIX_SUM_CHUNK;
    if (first >= length) return;
    u64 sum = 0;
#pragma unroll 8
    for (u32 i = first; i < LESSER(first + PREFIX_SUM_CHUNK, length); i++) sum += counts[i];
    chunk_sums[thread_in_grid()] = sum;
}

// `chunk_bounds` is the prefix sum of the chunks' sums, and is not read if there is only one chunk.
// `bounds` gets length + 1 elements, and `total` a copy of the last.
KERNEL void scan_chunks(GLOBAL const u64 *RESTRICT counts, u32 length,
                        GLOBAL const u64 *RESTRICT chunk_bounds, GLOBAL u64 *RESTRICT bounds,
                        GLOBAL u64 *RESTRICT total) {
    u32 first = thread_in_grid() * PREFIX_SUM_CHUNK, end = LESSER(first + PREFIX_SUM_CHUNK, length);
    if (first >= length) return;
    u64 sum = first ? chunk_bounds[thread_in_grid()] : 0;
#pragma unroll 8
    for (u32 i = first; i < end; i++) {
        bounds[i] = sum;
        sum += counts[i];
    }
    if (end == length) bounds[length] = *total = sum;
}

#endif
