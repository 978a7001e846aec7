// Distance histograms, which `bench motif` ranks patterns by: for each pattern and each group of
// sequences, the number of sequences at each minimum Hamming distance from the pattern.
//
// Thread mapping. A thread takes one pattern and one sequence, and slides a window along the
// sequence as two bit planes. The threads of a block have different patterns and the same sequence:
// their loops are equally long, and their loads are broadcasts.
//
// The host defines STRANDS: 1 to compare each pattern alone, or 2 to compare its reverse complement
// too. The motif length is a kernel argument, so one compiled program serves a range of lengths.
#ifndef HISTOGRAM_H
#define HISTOGRAM_H

#include "hetbench.h"

#define AMBIGUOUS 4  // the code of any letter other than A, C, G and T

// Bits 0, 2, 4 and so on of a word, packed together.
DEVICE u32 even_bits(u64 word) {
    word &= 0x5555555555555555UL;
    word = (word | word >> 1) & 0x3333333333333333UL;
    word = (word | word >> 2) & 0x0F0F0F0F0F0F0F0FUL;
    word = (word | word >> 4) & 0x00FF00FF00FF00FFUL;
    word = (word | word >> 8) & 0x0000FFFF0000FFFFUL;
    return (u32)(word | word >> 16);
}

// The minimum distance from a pattern, in any of its orientations, to a window of text[begin, end).
DEVICE u32 min_distance(GLOBAL const u64 *RESTRICT orientations, u32 length,
                        GLOBAL const u8 *RESTRICT text, u32 begin, u32 end) {
    u32 pattern_low[STRANDS], pattern_high[STRANDS];
#pragma unroll
    for (int strand = 0; strand < STRANDS; strand++) {
        pattern_low[strand] = even_bits(orientations[strand]);
        pattern_high[strand] = even_bits(orientations[strand] >> 1);
    }
    u32 window_mask = 0xFFFFFFFFu >> (32 - length), minimum = length;
    u32 low = 0, high = 0, unambiguous_run = 0;
    for (u32 position = begin; position < end; position++) {
        u32 base = text[position];
        low = low << 1 | (base & 1);
        high = high << 1 | (base >> 1 & 1);
        unambiguous_run = base == AMBIGUOUS ? 0 : unambiguous_run + 1;
        if (unambiguous_run < length) continue;
#pragma unroll
        for (int strand = 0; strand < STRANDS; strand++) {
            u32 mismatches = (low ^ pattern_low[strand]) | (high ^ pattern_high[strand]);
            u32 distance = popcount32(mismatches & window_mask);
            minimum = LESSER(minimum, distance);
        }
    }
    return minimum;
}

// Adds the sequences from `first_sequence` onwards to `counts`, which is indexed
// [pattern][group][distance]. `threads_per_sequence` must be a multiple of the block size.
KERNEL void count_distances(GLOBAL const u64 *RESTRICT orientations, GLOBAL const u8 *RESTRICT text,
                            GLOBAL const u32 *RESTRICT bounds, GLOBAL const u32 *RESTRICT groups,
                            u32 pattern_count, u32 length, u32 group_count,
                            u32 threads_per_sequence, u32 first_sequence, GLOBAL u32 *counts) {
    u32 pattern = thread_in_grid() % threads_per_sequence;
    u32 sequence = first_sequence + thread_in_grid() / threads_per_sequence;
    if (pattern >= pattern_count) return;
    u32 distance = min_distance(orientations + STRANDS * pattern, length, text, bounds[sequence],
                                bounds[sequence + 1]);
    fetch_add(counts + (pattern * group_count + groups[sequence]) * (length + 1) + distance, 1u);
}

#endif
