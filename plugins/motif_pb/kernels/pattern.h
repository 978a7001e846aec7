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

// One entry of the packed text. Entry e has the low and high planes of positions 32e to 32e + 31 in
// x and y, and those of the next 32 positions in z and w. Entries overlap so that any window takes
// a single load, and the packed text is small enough to stay in cache.
typedef uint4 PackedText;

DEVICE PackedText pack_text(GLOBAL const u8 *RESTRICT text, u32 text_size, u32 entry) {
    u64 low = 0, high = 0;
#pragma unroll
    for (u32 offset = 0; offset < 64; offset++) {
        u32 base = text[LESSER(32 * entry + offset, text_size - 1)];
        low = low << 1 | (base & 1);
        high = high << 1 | (base >> 1 & 1);
    }
    return make_uint4((u32)(low >> 32), (u32)(high >> 32), (u32)low, (u32)high);
}

// The LENGTH bits that begin at bit `position % 32`, from the top, of two consecutive words.
DEVICE u32 extract_plane(u32 first, u32 second, u32 position) {
    return (u32)((((u64)first << 32 | second) << position % 32) >> 32) >> (32 - LENGTH);
}

// The window at a position of the text, given entry `position / 32` of the packed text.
DEVICE Pattern extract_window(PackedText entry, u32 position) {
    Pattern window = {extract_plane(entry.x, entry.z, position),
                      extract_plane(entry.y, entry.w, position)};
    return window;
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
