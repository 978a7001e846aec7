// Reads and the text (the genome, then its reverse complement) packed as bit planes, so that 32
// bases are compared at once.
//
// A group holds 32 bases, the first in the lowest bit. Its x has the low bit of each base's code,
// its y the high bit, and in a read its z marks the ambiguous bases. One empty group comes first,
// so that a window of 32 bases may begin before base 0.
//
// The packing kernels have one thread per group, so no two threads write the same word.
#ifndef PACKED_BASES_H
#define PACKED_BASES_H

#include "hetbench.h"

// A row of the BWT, or a position in the text: u64 if WIDE_ROWS, and else u32.
typedef ROW_TYPE Row;

#define AMBIGUOUS 4
#define NONE 0xFFFFFFFFu

// The bit planes of any 32 consecutive bases.
typedef struct {
    u32 low, high, ambiguous;
} Window;

typedef struct {
    GLOBAL const uint4 *groups;  // of the whole batch
    u32 start, length;           // in bases
} Read;

DEVICE u32 trailing_zeros(u32 word) { return popcount32(~word & (word - 1)); }

DEVICE u32 funnel_shift(u32 first, u32 second, u32 shift) {
    return (u32)(((u64)second << 32 | first) >> shift % 32);
}

// The 32 bases that end at `end`. Bases outside the read have arbitrary values.
DEVICE Window read_window(Read read, u32 end) {
    u32 offset = read.start + end;
    uint4 first = read.groups[offset / 32], second = read.groups[offset / 32 + 1];
    Window window = {funnel_shift(first.x, second.x, offset),
                     funnel_shift(first.y, second.y, offset),
                     funnel_shift(first.z, second.z, offset)};
    return window;
}

DEVICE Window text_window(GLOBAL const uint2 *text, Row end) {
    uint2 first = text[end / 32], second = text[end / 32 + 1];
    Window window = {funnel_shift(first.x, second.x, (u32)end),
                     funnel_shift(first.y, second.y, (u32)end), 0};
    return window;
}

// A base's code: 0 to 3, or AMBIGUOUS.
DEVICE u32 read_base(Read read, u32 position) {
    u32 offset = read.start + position, bit = offset % 32;
    uint4 group = read.groups[offset / 32 + 1];
    return (group.x >> bit & 1) | (group.y >> bit & 1) << 1 | (group.z >> bit & 1) << 2;
}

DEVICE u32 text_base(GLOBAL const uint2 *text, Row position) {
    uint2 group = text[position / 32 + 1];
    return (group.x >> position % 32 & 1) | (group.y >> position % 32 & 1) << 1;
}

DEVICE u32 mismatch_mask(Window read, Window text) {
    return (read.low ^ text.low) | (read.high ^ text.high) | read.ambiguous;
}

// The length of the exact match, at most `limit`, that ends at `end` in the read and at `text_end`.
DEVICE u32 match_length_backward(Read read, u32 end, GLOBAL const uint2 *text, Row text_end,
                                 u32 limit) {
    u32 length = 0, run = 32;
    while (run == 32 && length < limit) {
        run = leading_zeros32(
            mismatch_mask(read_window(read, end - length), text_window(text, text_end - length)));
        length += run;
    }
    return LESSER(length, limit);
}

// The same for the match that begins at `begin` in the read and at `text_begin`.
DEVICE u32 match_length_forward(Read read, u32 begin, GLOBAL const uint2 *text, Row text_begin,
                                u32 limit) {
    u32 length = 0, run = 32;
    while (run == 32 && length < limit) {
        run = trailing_zeros(mismatch_mask(read_window(read, begin + length + 32),
                                           text_window(text, text_begin + length + 32)));
        length += run;
    }
    return LESSER(length, limit);
}

// Shifts four more bits into the top of `gathered`: bit `plane` of each byte of `codes`.
DEVICE u32 gather_plane(u32 gathered, u32 codes, int plane) {
    return gathered >> 4 | ((codes >> plane & 0x01010101u) * 0x10204080u & 0xF0000000u);
}

// `codes` has one byte per base, for all reads of the batch.
KERNEL void pack_reads(GLOBAL const u8 *RESTRICT codes, u32 base_count, u32 group_count,
                       GLOBAL uint4 *RESTRICT packed_reads) {
    u32 group = thread_in_grid(), low = 0, high = 0, ambiguous = 0;
    if (group >= group_count) return;
#pragma unroll
    for (u32 word = 0; word < 8; word++) {
        u32 first = 32 * (group - 1) + 4 * word, four_codes = 0;
        if (group > 0 && first + 4 <= base_count)
            four_codes = ((GLOBAL const u32 *)codes)[first / 4];
        else if (group > 0)
            for (u32 byte = 0; first + byte < base_count; byte++)
                four_codes |= codes[first + byte] << 8 * byte;
        low = gather_plane(low, four_codes, 0);
        high = gather_plane(high, four_codes, 1);
        ambiguous = gather_plane(ambiguous, four_codes, 2);
    }
    packed_reads[group] = make_uint4(low, high, ambiguous, 0);
}

// `genome` is the forward strand as in bwa's .pac file: four bases per byte, the first on top.
KERNEL void pack_text(GLOBAL const u8 *RESTRICT genome, Row text_length, u32 group_count,
                      GLOBAL uint2 *RESTRICT text) {
    u32 group = thread_in_grid(), low = 0, high = 0;
    if (group >= group_count) return;
    for (u32 bit = 0; group > 0 && bit < 32; bit++) {
        Row position = 32 * (Row)(group - 1) + bit;
        if (position >= text_length) break;
        bool is_reverse = position >= text_length / 2;
        Row forward = is_reverse ? text_length - 1 - position : position;
        u32 base = (genome[forward / 4] >> (6 - 2 * (forward % 4))) ^ (is_reverse ? 3 : 0);
        low |= (base & 1) << bit;
        high |= (base >> 1 & 1) << bit;
    }
    text[group] = make_uint2(low, high);
}

#endif
