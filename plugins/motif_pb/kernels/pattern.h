// Patterns and windows (the l-mers of the text), each stored as two bit planes.
//
// This header has no kernel. Each function works on one thread's own pattern, which fits in two
// registers. With planes, a Hamming distance takes two logic operations and a population count.
//
// The host defines LENGTH, the motif length l. With A = 00, C = 01, G = 10 and T = 11, one plane
// holds every base's high bit and the other its low bit. The first base is the most significant:
//
//              A C G T
//     high     0 0 1 1
//     low      0 1 0 1
#ifndef PATTERN_H
#define PATTERN_H

#include "hetbench.h"

#define AMBIGUOUS 4  // the code of any letter other than A, C, G and T
#define ALL_POSITIONS (0xFFFFFFFFu >> (32 - LENGTH))

typedef struct {
    u32 low, high;
} Pattern;

typedef struct {
    u32 score;
    Pattern pattern;
} ScoredPattern;

// The window that begins at `bases`.
DEVICE Pattern read_window(GLOBAL const u8 *RESTRICT bases) {
    Pattern window = {0, 0};
#pragma unroll
    for (int position = 0; position < LENGTH; position++) {
        window.low = window.low << 1 | (bases[position] & 1);
        window.high = window.high << 1 | (bases[position] >> 1 & 1);
    }
    return window;
}

// A bit mask of the positions at which the pattern has this base.
DEVICE u32 positions_of(Pattern pattern, u32 base) {
    return (base & 1 ? pattern.low : ~pattern.low) & (base & 2 ? pattern.high : ~pattern.high) &
           ALL_POSITIONS;
}

DEVICE u32 base_at(Pattern pattern, int position) {
    int bit = LENGTH - 1 - position;
    return (pattern.low >> bit & 1) | (pattern.high >> bit & 1) << 1;
}

// Whether `a` comes before `b` in alphabetical order.
DEVICE bool precedes(Pattern a, Pattern b) {
    u32 mismatches = (a.low ^ b.low) | (a.high ^ b.high);
    u32 first = 1u << highest_bit(mismatches | 1);
    return (((a.high ^ b.high) & first ? b.high : b.low) & first & mismatches) != 0;
}

DEVICE bool is_better(ScoredPattern a, ScoredPattern b) {
    return a.score < b.score || (a.score == b.score && precedes(a.pattern, b.pattern));
}

// The pattern in the answer's format: one integer with two bits per base.
DEVICE u64 interleave_planes(Pattern pattern) {
    u64 packed = 0;
    for (int position = 0; position < LENGTH; position++)
        packed = packed << 2 | base_at(pattern, position);
    return packed;
}

#endif
