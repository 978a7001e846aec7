// A pattern or a window as two bit planes.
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

// The text as planes: entry e holds the low and the high bits of positions 32e to 32e + 31 in x and
// y, and of the next 32 in z and w. Any window lies in one entry, and the whole stays in cache.
typedef uint4 Packed;

DEVICE Packed pack_text(GLOBAL const u8 *RESTRICT text, u32 size, u32 entry) {
    u64 low = 0, high = 0;
#pragma unroll
    for (u32 offset = 0; offset < 64; offset++) {
        u32 base = text[LESSER(32 * entry + offset, size - 1)];
        low = low << 1 | (base & 1);
        high = high << 1 | (base >> 1 & 1);
    }
    return make_uint4((u32)(low >> 32), (u32)(high >> 32), (u32)low, (u32)high);
}

DEVICE u32 plane_at(u32 first, u32 second, u32 position) {
    return (u32)((((u64)first << 32 | second) << position % 32) >> 32) >> (32 - LENGTH);
}

DEVICE Pattern window_in(Packed entry, u32 position) {
    Pattern window = {plane_at(entry.x, entry.z, position), plane_at(entry.y, entry.w, position)};
    return window;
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

#endif
