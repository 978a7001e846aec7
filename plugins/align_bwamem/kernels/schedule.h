// Assigns reads to the threads of `chain_seeds` and `filter_chains`.
//
// Both stages are sequential within a read, and in a repeat-rich genome a few reads have thousands
// of seeds. So reads are binned by their number of seeds, and the heavy bins get the first threads,
// heaviest first. Heavy reads then start at once, spaced out so that few or no others share their
// warp, while the rest of the device works through the ordinary reads in their input order.
#ifndef SCHEDULE_H
#define SCHEDULE_H

#include "batch.h"

// The threads of a heavy bin. Bin 0 describes those of all ordinary reads.
typedef struct __attribute__((aligned(8))) {
    u32 first_thread;
    u32 spacing;  // from one read's thread to the next
} ReadBin;

// A read's bin is the bit length of its number of seeds.
DEVICE u32 read_bin(u64 seed_count) {
    return LESSER(64 - leading_zeros64(seed_count), (u32)READ_BINS - 1);
}

// One thread per read. `schedule` starts as zeros, and gets read_id + 1 at each read's thread.
KERNEL void schedule_reads(GLOBAL const ReadState *RESTRICT read_states, u32 read_count,
                           GLOBAL const ReadBin *RESTRICT bins, GLOBAL u32 *RESTRICT schedule) {
    u32 read_id = thread_in_grid();
    if (read_id >= read_count) return;
    ReadState state = read_states[read_id];
    bool is_heavy = state.index_in_bin != NONE;
    ReadBin bin = bins[is_heavy ? state.bin : 0];
    u32 thread = bin.first_thread + bin.spacing * (is_heavy ? state.index_in_bin : read_id);
    schedule[thread] = read_id + 1;
}

// The calling thread's read, or NONE.
DEVICE u32 scheduled_read(GLOBAL const u32 *schedule, u32 schedule_length) {
    return thread_in_grid() < schedule_length ? schedule[thread_in_grid()] - 1 : NONE;
}

#endif
