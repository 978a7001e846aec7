// Copies each new token's row to its slot of the cache. A thread copies one 16-bit element.
#include "hetbench.h"

KERNEL void append(GLOBAL u16 *cache, GLOBAL const u16 *rows, GLOBAL const u64 *places, u32 width,
                   u32 count) {
    u32 element = thread_in_grid();
    if (element < count) cache[places[element / width] * width + element % width] = rows[element];
}
