// Pattern Branching with one block per start, whose threads divide the pattern's neighbours.
//
// Needs LENGTH and BLOCK. All threads read the same window at once, so each load is a broadcast.
#include "hetbench.h"

#define NEIGHBOURS (3 * LENGTH)

typedef struct {
    u64 pattern;
    u32 score;
} Scored;

DEVICE u64 packed(GLOBAL const u8 *bases) {
    u64 pattern = 0;
    for (u32 base = 0; base < LENGTH; base++) pattern = pattern << 2 | bases[base];
    return pattern;
}

// The pattern with one base changed. Number NEIGHBOURS gives the pattern itself.
DEVICE u64 neighbour(u64 pattern, u32 number) {
    return number == NEIGHBOURS ? pattern : pattern ^ (u64)(1 + number % 3) << 2 * (number / 3);
}

DEVICE u32 nearest(u64 pattern, GLOBAL const u64 *window, GLOBAL const u64 *end) {
    u32 least = LENGTH;
    for (; window < end; window++) {
        u64 unequal = pattern ^ *window;
        u32 distance = popcount64((unequal | unequal >> 1) & 0x5555555555555555UL);
        least = LESSER(least, distance);
    }
    return least;
}

// The lower score wins, and then the lower pattern.
DEVICE void keep_better(Scored *best, u64 pattern, u32 score) {
    if (score < best->score || (score == best->score && pattern < best->pattern))
        best->pattern = pattern, best->score = score;
}

KERNEL void pack(GLOBAL const u8 *text, GLOBAL const u32 *positions, u32 count,
                 GLOBAL u64 *windows) {
    u32 index = thread_in_grid();
    if (index < count) windows[index] = packed(text + positions[index]);
}

KERNEL void branch(GLOBAL const u8 *text, GLOBAL const u32 *starts, GLOBAL const u64 *windows,
                   GLOBAL const u32 *bounds, u32 sequences, u32 mutations, GLOBAL u64 *patterns,
                   GLOBAL i32 *scores) {
    SHARED u32 totals[NEIGHBOURS + 1];
    u64 pattern = packed(text + starts[block_in_grid()]);
    Scored best = {0, ~0u};
    for (u32 step = 0; step < GREATER(mutations, 1u); step++) {
        for (u32 number = thread_in_block(); number <= NEIGHBOURS; number += BLOCK) {
            u32 total = 0;
            for (u32 sequence = 0; sequence < sequences; sequence++)
                total += nearest(neighbour(pattern, number), windows + bounds[sequence],
                                 windows + bounds[sequence + 1]);
            totals[number] = total;
        }
        sync_block();
        Scored next = {0, ~0u};
        for (u32 number = 0; number < NEIGHBOURS; number++)
            keep_better(&next, neighbour(pattern, number), totals[number]);
        keep_better(&best, pattern, totals[NEIGHBOURS]);
        if (step < mutations) keep_better(&best, next.pattern, next.score);
        pattern = next.pattern;
        sync_block();
    }
    if (thread_in_block() == 0) {
        patterns[block_in_grid()] = best.pattern;
        scores[block_in_grid()] = best.score;
    }
}
