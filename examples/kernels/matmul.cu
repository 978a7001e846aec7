#include "matmul.h"

__global__ void __launch_bounds__(TILE * TILE / ROWS)
    matmul(const float *a, const float *b, u32 m, u32 n, u32 k, float *c) {
    extern __shared__ float tiles[];
    multiply_tile(a, b, m, n, k, c, tiles);
}
