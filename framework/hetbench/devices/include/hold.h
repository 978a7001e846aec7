// The kernels of devices/hold.py. Each runs on one thread.
#include "hetbench.h"

// Keeps the queue busy for a time proportional to `steps`. The state stays odd, so nothing is ever
// written, but no compiler can tell.
KERNEL void hold(u32 steps, GLOBAL u32 *sink) {
    u32 state = 2 * steps + 1;
    for (u32 step = 0; step < steps; step++) state = state * state * 3 + state + 1;
    if (state == 0) *sink = state;
}

KERNEL void empty(u32 unused) {}
