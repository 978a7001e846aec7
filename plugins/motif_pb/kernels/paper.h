// Pattern Branching with the thread mapping of Nguyen Tan An, Tran Van Lang and Nguyen Gia Khoa
// (FAIR 2015). It is left untuned, as the baseline for branch.h.
//
// Thread mapping. One thread runs the whole search from one start, so threads never communicate,
// and consecutive blocks take consecutive stretches of the sequences. Each neighbour is scored by a
// full scan of all l-mers, which are in global memory as integers with two bits per base.
//
// The host defines LENGTH, the motif length l.
#ifndef PAPER_H
#define PAPER_H

#include "hetbench.h"

#if LENGTH <= 16
typedef u32 Lmer;
#define count_bits popcount32
#else
typedef u64 Lmer;
#define count_bits popcount64
#endif

DEVICE Lmer lmer_at(GLOBAL const u8 *text, u32 position) {
    Lmer lmer = 0;
    for (u32 offset = 0; offset < LENGTH; offset++) lmer = lmer << 2 | text[position + offset];
    return lmer;
}

DEVICE u32 hamming_distance(Lmer a, Lmer b) {
    Lmer differences = a ^ b;
    return count_bits((differences | differences >> 1) & (Lmer)0x5555555555555555UL);
}

// The sum, over the sequences, of the minimum distance from the pattern to an l-mer. Sequence s has
// the l-mers from bounds[s] up to bounds[s + 1].
DEVICE u32 pattern_score(Lmer pattern, GLOBAL const Lmer *lmers, GLOBAL const u32 *bounds,
                         u32 sequence_count) {
    u32 score = 0;
    for (u32 sequence = 0; sequence < sequence_count; sequence++) {
        u32 min_distance = LENGTH, end = bounds[sequence + 1];
        for (u32 window = bounds[sequence]; window < end; window++)
            min_distance = LESSER(min_distance, hamming_distance(pattern, lmers[window]));
        score += min_distance;
    }
    return score;
}

DEVICE void keep_better(u32 score, Lmer pattern, u32 *best_score, Lmer *best) {
    if (score < *best_score || (score == *best_score && pattern < *best)) {
        *best_score = score;
        *best = pattern;
    }
}

// Packs the l-mer at each of `positions` into an integer, with one thread per l-mer.
KERNEL void pack_lmers(GLOBAL const u8 *text, GLOBAL const u32 *positions, u32 lmer_count,
                       GLOBAL Lmer *lmers) {
    u32 window = thread_in_grid();
    if (window < lmer_count) lmers[window] = lmer_at(text, positions[window]);
}

// Searches from each start in [first_start, end_start). `answer` holds `start_count` patterns,
// followed by their 32-bit scores.
KERNEL void branch(GLOBAL const u8 *text, GLOBAL const Lmer *lmers, GLOBAL const u32 *bounds,
                   GLOBAL const u32 *starts, u32 sequence_count, u32 start_count, u32 first_start,
                   u32 end_start, u32 mutations, GLOBAL u64 *answer) {
    u32 start = first_start + thread_in_grid();
    if (start >= end_start) return;
    Lmer pattern = lmer_at(text, starts[start]), best = pattern;
    u32 best_score = pattern_score(pattern, lmers, bounds, sequence_count);
    for (u32 step = 0; step < mutations; step++) {
        Lmer next = 0;
        u32 next_score = ~0u;
        for (u32 position = 0; position < LENGTH; position++) {
            for (Lmer substitution = 1; substitution < 4; substitution++) {
                Lmer neighbour = pattern ^ substitution << 2 * position;
                u32 score = pattern_score(neighbour, lmers, bounds, sequence_count);
                keep_better(score, neighbour, &next_score, &next);
            }
        }
        pattern = next;
        keep_better(next_score, next, &best_score, &best);
    }
    answer[start] = best;
    ((GLOBAL i32 *)(answer + start_count))[start] = best_score;
}

#endif
