// For each pattern, how many sequences of each bin lie at each least distance from it.
//
// Needs STRANDS, the number of forms that a pattern has: itself, and perhaps its reverse
// complement. The length is an argument, so one program serves a range of lengths.
//
// A thread takes one pattern and one sequence, and slides a window along it as two bit planes. The
// threads of a block have different patterns and the same sequence: their loops are equally long,
// and their loads are broadcasts.
#ifndef TALLY_H
#define TALLY_H

#include "hetbench.h"

#define AMBIGUOUS 4

// Bits 0, 2, 4 and so on of a word, side by side.
DEVICE u32 even_bits(u64 word) {
    word &= 0x5555555555555555UL;
    word = (word | word >> 1) & 0x3333333333333333UL;
    word = (word | word >> 2) & 0x0F0F0F0F0F0F0F0FUL;
    word = (word | word >> 4) & 0x00FF00FF00FF00FFUL;
    word = (word | word >> 8) & 0x0000FFFF0000FFFFUL;
    return (u32)(word | word >> 16);
}

DEVICE u32 least_distance(GLOBAL const u64 *RESTRICT forms, u32 length,
                          GLOBAL const u8 *RESTRICT text, u32 begin, u32 end) {
    u32 own_low[STRANDS], own_high[STRANDS];
#pragma unroll
    for (int strand = 0; strand < STRANDS; strand++) {
        own_low[strand] = even_bits(forms[strand]);
        own_high[strand] = even_bits(forms[strand] >> 1);
    }
    u32 inside = 0xFFFFFFFFu >> (32 - length), least = length;
    u32 low = 0, high = 0, in_a_row = 0;
    for (u32 position = begin; position < end; position++) {
        u32 base = text[position];
        low = low << 1 | (base & 1);
        high = high << 1 | (base >> 1 & 1);
        in_a_row = base == AMBIGUOUS ? 0 : in_a_row + 1;
        if (in_a_row < length) continue;
#pragma unroll
        for (int strand = 0; strand < STRANDS; strand++) {
            u32 unequal = (low ^ own_low[strand]) | (high ^ own_high[strand]);
            u32 distance = popcount32(unequal & inside);
            least = LESSER(least, distance);
        }
    }
    return least;
}

// Adds the sequences from `first` on to `counts`, which is [pattern][bin][distance]. Each sequence
// has `stride` threads, a whole number of blocks.
KERNEL void tally(GLOBAL const u64 *RESTRICT forms, GLOBAL const u8 *RESTRICT text,
                  GLOBAL const u32 *RESTRICT bounds, GLOBAL const u32 *RESTRICT bins, u32 patterns,
                  u32 length, u32 bin_count, u32 stride, u32 first, GLOBAL u32 *counts) {
    u32 pattern = thread_in_grid() % stride, sequence = first + thread_in_grid() / stride;
    if (pattern >= patterns) return;
    u32 least = least_distance(forms + STRANDS * pattern, length, text, bounds[sequence],
                               bounds[sequence + 1]);
    fetch_add(counts + (pattern * bin_count + bins[sequence]) * (length + 1) + least, 1u);
}

#endif
