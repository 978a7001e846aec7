// Exclusive prefix sums. A thread takes SCAN_CHUNK numbers, and the host recurses on their sums.
#ifndef SCAN_H
#define SCAN_H

#include "hetbench.h"

KERNEL void sum_chunks(GLOBAL const u64 *RESTRICT numbers, u32 count, GLOBAL u64 *RESTRICT sums) {
    u32 first = thread_in_grid() * SCAN_CHUNK;
    if (first >= count) return;
    u64 sum = 0;
#pragma unroll 8
    for (u32 place = first; place < LESSER(first + SCAN_CHUNK, count); place++)
        sum += numbers[place];
    sums[thread_in_grid()] = sum;
}

// `before` has the scanned sums, unless there is one chunk. `sums` gets count + 1 elements.
KERNEL void scan_chunks(GLOBAL const u64 *RESTRICT numbers, u32 count,
                        GLOBAL const u64 *RESTRICT before, GLOBAL u64 *RESTRICT sums,
                        GLOBAL u64 *RESTRICT total) {
    u32 first = thread_in_grid() * SCAN_CHUNK, end = LESSER(first + SCAN_CHUNK, count);
    if (first >= count) return;
    u64 sum = first ? before[thread_in_grid()] : 0;
#pragma unroll 8
    for (u32 place = first; place < end; place++) {
        sums[place] = sum;
        sum += numbers[place];
    }
    if (end == count) sums[count] = *total = sum;
}

#endif
