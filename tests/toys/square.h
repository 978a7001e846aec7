#include "hetbench.h"

KERNEL void square(GLOBAL const i64 *numbers, u32 count, GLOBAL i64 *squares) {
    u32 index = thread_in_grid();
    if (index + SKIPPED < count) squares[index] = numbers[index] * numbers[index];
}
