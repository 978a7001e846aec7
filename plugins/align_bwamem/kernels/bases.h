// Reads and the text as bit planes, so that 32 bases are compared at once.
//
// An entry holds 32 bases, the first in the lowest bit: their low bits, their high bits and, in a
// read, which are ambiguous. One empty entry comes first, so a stretch may begin before base 0.
#ifndef BASES_H
#define BASES_H

#include "hetbench.h"

// A row of the index, or a position in the text.
#if WIDE
typedef u64 Row;
#else
typedef u32 Row;
#endif

#define AMBIGUOUS 4
#define NONE 0xFFFFFFFFu

typedef struct {
    u32 low, high, ambiguous;
} Stretch;

typedef struct {
    GLOBAL const uint4 *entries;
    u32 start, length;
} Read;

DEVICE u32 trailing_zeros(u32 word) { return popcount32(~word & (word - 1)); }

DEVICE u32 funnel(u32 first, u32 second, u32 shift) {
    return (u32)(((u64)second << 32 | first) >> shift % 32);
}

// The 32 bases that end at `end`. Those outside the read are anything.
DEVICE Stretch read_before(Read read, u32 end) {
    u32 place = read.start + end;
    uint4 first = read.entries[place / 32], second = read.entries[place / 32 + 1];
    Stretch stretch = {funnel(first.x, second.x, place), funnel(first.y, second.y, place),
                       funnel(first.z, second.z, place)};
    return stretch;
}

DEVICE Stretch text_before(GLOBAL const uint2 *text, Row end) {
    uint2 first = text[end / 32], second = text[end / 32 + 1];
    Stretch stretch = {funnel(first.x, second.x, (u32)end), funnel(first.y, second.y, (u32)end), 0};
    return stretch;
}

// A code from 0 to 3, or AMBIGUOUS.
DEVICE u32 read_base(Read read, u32 offset) {
    u32 place = read.start + offset, bit = place % 32;
    uint4 entry = read.entries[place / 32 + 1];
    return (entry.x >> bit & 1) | (entry.y >> bit & 1) << 1 | (entry.z >> bit & 1) << 2;
}

DEVICE u32 text_base(GLOBAL const uint2 *text, Row position) {
    uint2 entry = text[position / 32 + 1];
    return (entry.x >> position % 32 & 1) | (entry.y >> position % 32 & 1) << 1;
}

DEVICE u32 mismatches(Stretch read, Stretch text) {
    return (read.low ^ text.low) | (read.high ^ text.high) | read.ambiguous;
}

// How many bases agree going left from `end` and `position`, up to `most`.
DEVICE u32 agree_leftwards(Read read, u32 end, GLOBAL const uint2 *text, Row position, u32 most) {
    u32 agreed = 0, run = 32;
    while (run == 32 && agreed < most) {
        run = leading_zeros32(
            mismatches(read_before(read, end - agreed), text_before(text, position - agreed)));
        agreed += run;
    }
    return LESSER(agreed, most);
}

DEVICE u32 agree_rightwards(Read read, u32 begin, GLOBAL const uint2 *text, Row position,
                            u32 most) {
    u32 agreed = 0, run = 32;
    while (run == 32 && agreed < most) {
        run = trailing_zeros(mismatches(read_before(read, begin + agreed + 32),
                                        text_before(text, position + agreed + 32)));
        agreed += run;
    }
    return LESSER(agreed, most);
}

// Appends bit `plane` of four codes, a byte each, above those already gathered.
DEVICE u32 gather_plane(u32 gathered, u32 codes, int plane) {
    return gathered >> 4 | ((codes >> plane & 0x01010101u) * 0x10204080u & 0xF0000000u);
}

// A thread for each entry of a batch's `size` bases.
KERNEL void pack_reads(GLOBAL const u8 *RESTRICT codes, u32 size, u32 count,
                       GLOBAL uint4 *RESTRICT entries) {
    u32 entry = thread_in_grid(), low = 0, high = 0, ambiguous = 0;
    if (entry >= count) return;
#pragma unroll
    for (u32 word = 0; word < 8; word++) {
        u32 first = 32 * (entry - 1) + 4 * word, four = 0;
        if (entry > 0 && first + 4 <= size)
            four = ((GLOBAL const u32 *)codes)[first / 4];
        else if (entry > 0)
            for (u32 byte = 0; first + byte < size; byte++) four |= codes[first + byte] << 8 * byte;
        low = gather_plane(low, four, 0);
        high = gather_plane(high, four, 1);
        ambiguous = gather_plane(ambiguous, four, 2);
    }
    entries[entry] = make_uint4(low, high, ambiguous, 0);
}

// A thread for each entry of the text: the genome, from bwa's .pac, and its reverse complement.
KERNEL void pack_text(GLOBAL const u8 *RESTRICT genome, Row text_length, u32 count,
                      GLOBAL uint2 *RESTRICT text) {
    u32 entry = thread_in_grid(), low = 0, high = 0;
    if (entry >= count) return;
    for (u32 bit = 0; entry > 0 && bit < 32; bit++) {
        Row position = 32 * (Row)(entry - 1) + bit;
        if (position >= text_length) break;
        bool is_reverse = position >= text_length / 2;
        Row forward = is_reverse ? text_length - 1 - position : position;
        u32 base = (genome[forward / 4] >> (6 - 2 * (forward % 4))) ^ (is_reverse ? 3 : 0);
        low |= (base & 1) << bit;
        high |= (base >> 1 & 1) << bit;
    }
    text[entry] = make_uint2(low, high);
}

#endif
