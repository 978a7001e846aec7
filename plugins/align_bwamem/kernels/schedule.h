// Assigns reads to the threads of the kernels that take one read at a time.
//
// In a repeat-rich genome, a few reads have thousands of seeds or hits, where most have a handful.
// So reads are binned by their work, and the heaviest bin gets the first threads. A read of the
// heaviest bins has a block as its team. One of the middle bins has a thread, beside others of its
// bin. The ordinary reads come last, in input order.
#ifndef SCHEDULE_H
#define SCHEDULE_H

#include "batch.h"
#include "team.h"

// A read's bin is the bit length of its work, or 0 for an ordinary read.
typedef struct __attribute__((aligned(8))) {
    u32 bin, index_in_bin;
} BinnedRead;

// The threads of a bin.
typedef struct __attribute__((aligned(8))) {
    u32 first_thread;
    u32 spacing;  // from one read's thread to the next
} ReadBin;

// One thread per read. `reads_in_bin` starts as zeros, and ordinary reads are not counted.
KERNEL void bin_reads(GLOBAL const u64 *RESTRICT work, u32 read_count, u32 min_binned_work,
                      GLOBAL u32 *RESTRICT reads_in_bin, GLOBAL BinnedRead *RESTRICT binned) {
    u32 read_id = thread_in_grid();
    if (read_id >= read_count) return;
    BinnedRead read = {0, read_id};
    if (work[read_id] >= min_binned_work) {
        read.bin = LESSER(64 - leading_zeros64(work[read_id]), (u32)READ_BINS - 1);
        read.index_in_bin = fetch_add(reads_in_bin + read.bin, 1);
    }
    binned[read_id] = read;
}

// One thread per read. `schedule` starts as zeros, and gets read_id + 1 at each read's first
// thread.
KERNEL void schedule_reads(GLOBAL const BinnedRead *RESTRICT binned, u32 read_count,
                           GLOBAL const ReadBin *RESTRICT bins, GLOBAL u32 *RESTRICT schedule) {
    u32 read_id = thread_in_grid();
    if (read_id >= read_count) return;
    BinnedRead read = binned[read_id];
    schedule[bins[read.bin].first_thread + bins[read.bin].spacing * read.index_in_bin] =
        read_id + 1;
}

// The calling thread's team, if the first `team_count` blocks are teams.
DEVICE Team scheduled_team(u32 team_count, LOCAL u32 *values) {
    Team block = {thread_in_block(), TEAM_BLOCK, values};
    return HAS_TEAMS && block_in_grid() < team_count ? block : one_thread();
}

// The team's read, or NONE. The schedule fills whole blocks.
DEVICE u32 scheduled_read(Team team, GLOBAL const u32 *schedule) {
    return schedule[thread_in_grid() - team.lane] - 1;
}

#endif
