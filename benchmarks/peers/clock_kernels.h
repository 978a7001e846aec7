// The kernels that clocks.py times. Both have one thread per element.
#include "hetbench.h"

KERNEL void elementwise(GLOBAL const float *RESTRICT x, u32 count, GLOBAL float *RESTRICT y) {
    u32 i = thread_in_grid();
    if (i < count) y[i] = 2 * x[i] + 1;
}

// Iterates a contraction, so that rounding errors do not grow.
KERNEL void compute(GLOBAL const float *RESTRICT x, u32 count, GLOBAL float *RESTRICT y) {
    u32 i = thread_in_grid();
    if (i >= count) return;
    float value = x[i], offset = value / 8;
#pragma unroll 16
    for (u32 step = 0; step < STEPS; step++) value = value * value + offset;
    y[i] = value;
}
