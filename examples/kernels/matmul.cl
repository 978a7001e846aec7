#include "matmul.h"

__kernel __attribute__((reqd_work_group_size(TILE, TILE / ROWS, 1)))
void matmul(__global const float *a, __global const float *b, u32 m, u32 n, u32 k,
            __global float *c, __local float *tiles) {
    multiply_tile(a, b, m, n, k, c, tiles);
}
