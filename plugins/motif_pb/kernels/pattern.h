// A pattern or a window as two bit planes, and the kernel that packs the text's windows.
//
// Needs LENGTH. With A = 00, C = 01, G = 10 and T = 11, the first base is the highest bit:
//
//              A C G T
//     high     0 0 1 1
//     low      0 1 0 1
#ifndef PATTERN_H
#define PATTERN_H

#include "hetbench.h"

#define AMBIGUOUS 4
#define ALL_POSITIONS (0xFFFFFFFFu >> (32 - LENGTH))

typedef struct {
    u32 low, high;
} Pattern;

typedef struct {
    u32 score;
    Pattern pattern;
} Scored;

DEVICE u32 highest_bit(u32 word) { return 31 - leading_zeros32(word); }

DEVICE Pattern load_pattern(GLOBAL const uint2 *RESTRICT windows, u32 position) {
    uint2 planes = windows[position];
    Pattern pattern = {planes.x, planes.y};
    return pattern;
}

DEVICE u32 base_at(Pattern pattern, int position) {
    int bit = LENGTH - 1 - position;
    return (pattern.low >> bit & 1) | (pattern.high >> bit & 1) << 1;
}

// Whether `a` comes first in the order A < C < G < T.
DEVICE bool precedes(Pattern a, Pattern b) {
    u32 unequal = (a.low ^ b.low) | (a.high ^ b.high);
    u32 first = 1u << highest_bit(unequal | 1);
    return (((a.high ^ b.high) & first ? b.high : b.low) & first & unequal) != 0;
}

DEVICE bool is_better(Scored a, Scored b) {
    return a.score < b.score || (a.score == b.score && precedes(a.pattern, b.pattern));
}

// Two bits a base, as the answer has it.
DEVICE u64 interleave(Pattern pattern) {
    u64 packed = 0;
    for (int position = 0; position < LENGTH; position++)
        packed = packed << 2 | base_at(pattern, position);
    return packed;
}

// A thread for each position of the text.
KERNEL void pack_windows(GLOBAL const u8 *RESTRICT text, u32 size, GLOBAL uint2 *RESTRICT windows,
                         GLOBAL u8 *RESTRICT is_window) {
    u32 position = thread_in_grid(), low = 0, high = 0, seen = 0;
    if (position >= size) return;
#pragma unroll
    for (u32 offset = 0; offset < LENGTH; offset++) {
        u32 base = text[LESSER(position + offset, size - 1)];  // the text ends in an ambiguous base
        low = low << 1 | (base & 1);
        high = high << 1 | (base >> 1 & 1);
        seen |= base;
    }
    windows[position] = make_uint2(low, high);
    is_window[position] = seen < AMBIGUOUS;
}

#endif
