#include "hetbench.h"

// The answer is the state after `steps`. A slowed copy goes on, into `waste`.
KERNEL void spin(GLOBAL const u32 *seeds, u32 steps, u32 all_steps, GLOBAL u32 *answer,
                 GLOBAL u32 *waste) {
    u32 state = seeds[thread_in_grid()], step = 0;
    for (int part = 0; part < 2; part++) {
        for (; step < (part ? all_steps : steps); step++) state = (state ^ state >> 15) * 0x2C1B3C6Du;
        (part ? waste : answer)[thread_in_grid()] = state;
    }
}

KERNEL void nothing(u32 unused) {}
