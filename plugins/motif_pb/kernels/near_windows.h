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

// A summary of one sequence's near windows so far. For each substitution, a bit mask of the
// positions at which some window differs from the pattern by that substitution.
typedef struct {
    u32 min_distance;
    u32 nearest[SUBSTITUTIONS];  // over the windows at min_distance
    u32 near[SUBSTITUTIONS];     // over the windows at min_distance or min_distance + 1
} NearWindows;

// The gain of one substitution at every position.
typedef struct {
    u32 plane[GAIN_PLANES];  // least significant bit first
} Gains;

// Sets a new minimum distance, and drops from the summary the windows that are now too far.
DEVICE void lower_min_distance(NearWindows *summary, u32 min_distance) {
    u32 decrease = summary->min_distance - min_distance;
#pragma unroll
    for (int substitution = 0; substitution < SUBSTITUTIONS; substitution++) {
        if (decrease > 0) {
            summary->near[substitution] = decrease == 1 ? summary->nearest[substitution] : 0;
            summary->nearest[substitution] = 0;
        }
    }
    summary->min_distance = min_distance;
}

DEVICE void add_gains(Gains *sum, const Gains *addend) {
    u32 carry = 0;
#pragma unroll
    for (int plane = 0; plane < GAIN_PLANES; plane++) {
        u32 before = sum->plane[plane], term = addend->plane[plane];
        sum->plane[plane] = before ^ term ^ carry;
        carry = MAJORITY(before, term, carry);
    }
}

// Applies the one-pass rule to a finished sequence, and adds the result to every neighbour's gain.
DEVICE void add_sequence_gains(Gains *gains, const NearWindows *summary) {
    u32 nearest_mismatches = summary->nearest[0] | summary->nearest[1] | summary->nearest[2];
#pragma unroll
    for (int substitution = 0; substitution < SUBSTITUTIONS; substitution++) {
        u32 gains_two = summary->nearest[substitution];
        Gains gain = {{(nearest_mismatches | summary->near[substitution]) & ~gains_two, gains_two}};
        add_gains(&gains[substitution], &gain);
    }
}

#endif
