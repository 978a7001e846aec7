// One block of BLOCK threads, a power of two, takes each row. It passes over the row three times,
// for the maximum, the sum and the result, and finds it in the cache after the first.
#include "hetbench.h"

// The maximum or the sum of all the threads' values, which every thread receives.
DEVICE float reduce(float value, bool is_maximum, LOCAL float *values) {
    u32 thread = thread_in_block();
    sync_block();
    values[thread] = value;
    for (u32 active = BLOCK / 2; active > 0; active /= 2) {
        sync_block();
        if (thread < active) {
            float other = values[thread + active];
            values[thread] = value = is_maximum ? fmax(value, other) : value + other;
        }
    }
    sync_block();
    return values[0];
}

KERNEL void softmax(GLOBAL const float *RESTRICT x, u32 columns, GLOBAL float *RESTRICT y) {
    SHARED float values[BLOCK];
    u64 row_start = (u64)block_in_grid() * columns;
    x += row_start, y += row_start;
    float maximum = -INFINITY, sum = 0;
    for (u32 column = thread_in_block(); column < columns; column += BLOCK)
        maximum = fmax(maximum, x[column]);
    maximum = reduce(maximum, true, values);
    for (u32 column = thread_in_block(); column < columns; column += BLOCK)
        sum += exp(x[column] - maximum);
    float scale = 1 / reduce(sum, false, values);
    for (u32 column = thread_in_block(); column < columns; column += BLOCK)
        y[column] = exp(x[column] - maximum) * scale;
}
