// The one-pass rule, which scores all 3l neighbours of a pattern from a few of the windows. This
// header has no kernel, and each function works on one thread's own pattern.
//
// Let m be the minimum Hamming distance from the pattern to a sequence's windows. For the neighbour
// with base b at position i, the minimum distance is
//     m - 1   if a window at distance m has b at i; else
//     m       if a window at m differs from the pattern at i, or a window at m + 1 has b at i; else
//     m + 1.
// So only two kinds of window matter: the "nearest", at m, and the "near", at m or m + 1. A
// neighbour's "gain" is how far its distance is below m + 1, summed over the sequences.
//
// A neighbour is identified by a position and a substitution. Substitution s (0, 1 or 2) XORs s + 1
// into the base's code. The gains of one substitution are stored as bit planes, with one bit per
// position, so that all positions are added at once.
#ifndef NEAR_WINDOWS_H
#define NEAR_WINDOWS_H

#include "rows.h"

#define SUBSTITUTIONS 3

// A summary of one sequence's near windows. For each substitution, a bit mask of the
// positions at which some window differs from the pattern by that substitution.
typedef struct {
    u32 min_distance;
    u32 nearest[SUBSTITUTIONS];  // over the windows at min_distance
    u32 near[SUBSTITUTIONS];     // over those at min_distance + 1, with or without the nearest
} NearWindows;

// The gain of one substitution at every position.
typedef struct {
    u32 plane[GAIN_PLANES];  // least significant bit first
} Gains;

DEVICE void add_gains(Gains *sum, const Gains *addend) {
    u32 carry = 0;
#pragma unroll
    for (int plane = 0; plane < GAIN_PLANES; plane++) {
        u32 before = sum->plane[plane], term = addend->plane[plane];
        sum->plane[plane] = before ^ term ^ carry;
        carry = MAJORITY(before, term, carry);
    }
}

// The positions at which a substitution does not raise the minimum distance.
DEVICE u32 harmless_positions(const NearWindows *summary, int substitution) {
    return summary->nearest[0] | summary->nearest[1] | summary->nearest[2] |
           summary->near[substitution];
}

// Applies the one-pass rule to a finished sequence, and adds the result to every neighbour's gain.
DEVICE void add_sequence_gains(Gains *gains, const NearWindows *summary) {
#pragma unroll
    for (int substitution = 0; substitution < SUBSTITUTIONS; substitution++) {
        u32 gains_two = summary->nearest[substitution];
        Gains gain = {{harmless_positions(summary, substitution) & ~gains_two, gains_two}};
        add_gains(&gains[substitution], &gain);
    }
}

// The rule also gives a sequence's minimum distance at the next step, if its summary is remembered
// until the neighbour is chosen. `memory` has these words for a start, STARTS_PER_BLOCK apart:
//
//     u32 nearest[SUBSTITUTIONS], harmless[SUBSTITUTIONS], min_distance;
#define REMEMBERED_WORDS (2 * SUBSTITUTIONS + 1)

DEVICE void remember(LOCAL u32 *memory, const NearWindows *summary) {
#pragma unroll
    for (int substitution = 0; substitution < SUBSTITUTIONS; substitution++) {
        memory[substitution * STARTS_PER_BLOCK] = summary->nearest[substitution];
        memory[(SUBSTITUTIONS + substitution) * STARTS_PER_BLOCK] =
            harmless_positions(summary, substitution);
    }
    memory[2 * SUBSTITUTIONS * STARTS_PER_BLOCK] = summary->min_distance;
}

// The minimum distance of a neighbour. `change` is its XOR with the remembered pattern.
DEVICE u32 recall_min_distance(LOCAL const u32 *memory, Pattern change) {
    u32 substitution = (change.low != 0) + 2 * (change.high != 0) - 1;
    u32 position_bit = change.low | change.high;
    u32 nearest = memory[substitution * STARTS_PER_BLOCK];
    u32 harmless = memory[(SUBSTITUTIONS + substitution) * STARTS_PER_BLOCK];
    u32 gain = nearest & position_bit ? 2 : harmless & position_bit ? 1 : 0;
    return memory[2 * SUBSTITUTIONS * STARTS_PER_BLOCK] + 1 - gain;
}

#endif
