// One step of many recurrences for each element: sums[chain] = sums[chain] * x + 1.
//
// With few steps, the kernel only streams x in and the result out. With many it is all arithmetic,
// until its chains no longer fit in the registers that UNIT_THREADS threads must share.
#include "hetbench.h"

#define BLOCK 256

BOUNDED_KERNEL(BLOCK, UNIT_THREADS / BLOCK)
void recur(GLOBAL const float *RESTRICT x, u32 count, u32 steps, GLOBAL float *RESTRICT y) {
    for (u32 place = thread_in_grid(); place < count; place += threads_in_grid()) {
        float factor = x[place], sums[CHAINS], total = 0;
#pragma unroll
        for (u32 chain = 0; chain < CHAINS; chain++) sums[chain] = chain;
        for (u32 step = 0; step < steps; step++) {
#pragma unroll
            for (u32 chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * factor + 1;
        }
#pragma unroll
        for (u32 chain = 0; chain < CHAINS; chain++) total += sums[chain];
        y[place] = total;
    }
}
