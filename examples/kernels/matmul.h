// c = a b, for row-major matrices of m x k and k x n.
//
// A block computes one TILE x TILE tile of c. It has TILE x (TILE / ROWS) threads, and each sums ROWS
// elements of one column, so that a value of b is read from shared memory once for all of them.
#include "hetbench.h"

// `tiles` has room for a tile of a and a tile of b.
DEVICE void multiply_tile(GLOBAL const float *a, GLOBAL const float *b, u32 m, u32 n, u32 k,
                          GLOBAL float *c, LOCAL float *tiles) {
    LOCAL float *a_tile = tiles, *b_tile = tiles + TILE * TILE;
    u32 x = thread_in_block(), first_y = thread_in_block_y() * ROWS;
    u32 column = thread_in_grid(), top_row = block_in_grid_y() * TILE;
    float sums[ROWS];  // not `= {0}`, which PoCL 3.0 miscompiles when ROWS is 2
    for (u32 slot = 0; slot < ROWS; slot++) sums[slot] = 0;
    for (u32 start = 0; start < k; start += TILE) {
        for (u32 slot = 0; slot < ROWS; slot++) {
            u32 y = first_y + slot;
            bool in_a = top_row + y < m && start + x < k, in_b = start + y < k && column < n;
            a_tile[y * TILE + x] = in_a ? a[(u64)(top_row + y) * k + start + x] : 0;
            b_tile[y * TILE + x] = in_b ? b[(u64)(start + y) * n + column] : 0;
        }
        sync_block();
        for (u32 step = 0; step < TILE; step++) {
            float from_b = b_tile[step * TILE + x];
            for (u32 slot = 0; slot < ROWS; slot++)
                sums[slot] += a_tile[(first_y + slot) * TILE + step] * from_b;
        }
        sync_block();
    }
    for (u32 slot = 0; slot < ROWS; slot++) {
        u32 row = top_row + first_y + slot;
        if (row < m && column < n) c[(u64)row * n + column] = sums[slot];
    }
}
