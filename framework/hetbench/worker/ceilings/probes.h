// Kernels that each do one simple operation as fast as the device can.
#include "hetbench.h"

KERNEL void copy(GLOBAL const uint4 *RESTRICT source, GLOBAL uint4 *RESTRICT target) {
    target[thread_in_grid()] = source[thread_in_grid()];
}

DEVICE u32 hash32(u32 word) {
    word = (word ^ word >> 16) * 0x7FEB352Du;
    return (word ^ word >> 15) * 0x846CA68Bu;
}

KERNEL void fill(GLOBAL u32 *words) { words[thread_in_grid()] = hash32(thread_in_grid()); }

// Each thread reads `steps` blocks of 32 bytes, each at an address that depends on the one before.
KERNEL void chase(GLOBAL const uint4 *RESTRICT blocks, u32 mask, u32 steps,
                  GLOBAL u32 *RESTRICT sinks) {
    u32 state = thread_in_grid();
    for (u32 step = 0; step < steps; step++) {
        u32 block = hash32(state) >> 4 & mask;
        uint4 low = blocks[2 * block], high = blocks[2 * block + 1];
        state += (low.x ^ low.y ^ low.z ^ low.w) + (high.x ^ high.y ^ high.z ^ high.w);
    }
    sinks[thread_in_grid()] = state;
}

// Each thread makes COUNTERS * steps population counts, in independent chains.
KERNEL void count_bits(u32 steps, GLOBAL u32 *RESTRICT sinks) {
    u32 counters[COUNTERS], sum = 0;
    for (u32 counter = 0; counter < COUNTERS; counter++)
        counters[counter] = hash32(thread_in_grid() * COUNTERS + counter);
    for (u32 step = 0; step < steps; step++) {
#pragma unroll
        for (u32 counter = 0; counter < COUNTERS; counter++)
            counters[counter] += popcount32(counters[counter]);
    }
    for (u32 counter = 0; counter < COUNTERS; counter++) sum ^= counters[counter];
    sinks[thread_in_grid()] = sum;
}

// Each thread makes COUNTERS * steps fused multiply-adds, in independent chains.
#define MULTIPLY_ADD(type)                                                        \
    type sums[COUNTERS], total = 0, scale = (type)0.5f + (type)1 / steps;         \
    for (u32 chain = 0; chain < COUNTERS; chain++) sums[chain] = thread_in_grid() + chain; \
    _Pragma("unroll 8") for (u32 step = 0; step < steps; step++) {                \
        _Pragma("unroll") for (u32 chain = 0; chain < COUNTERS; chain++)          \
            sums[chain] = sums[chain] * scale + (type)1;                          \
    }                                                                             \
    for (u32 chain = 0; chain < COUNTERS; chain++) total += sums[chain];          \
    sinks[thread_in_grid()] = (u32)(1024 * total);

KERNEL void float32(u32 steps, GLOBAL u32 *RESTRICT sinks) { MULTIPLY_ADD(float) }

#if defined(__CUDACC__) || defined(cl_khr_fp64)
KERNEL void float64(u32 steps, GLOBAL u32 *RESTRICT sinks) { MULTIPLY_ADD(double) }
#endif
