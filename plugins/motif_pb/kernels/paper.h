// The mapping of Nguyen Tan An, Tran Van Lang and Nguyen Gia Khoa (FAIR 2015), untuned.
//
// Needs LENGTH. An l-mer is one integer, two bits a base, and all l-mers lie in global memory. One
// thread runs the whole search of one start, so consecutive blocks take consecutive stretches of
// the sequences. Each neighbour is scored by a full scan.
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
    Lmer unequal = a ^ b;
    return count_bits((unequal | unequal >> 1) & (Lmer)0x5555555555555555UL);
}

DEVICE u32 score_of(Lmer pattern, GLOBAL const Lmer *lmers, GLOBAL const u32 *bounds,
                    u32 sequences) {
    u32 score = 0;
    for (u32 sequence = 0; sequence < sequences; sequence++) {
        u32 least = LENGTH, end = bounds[sequence + 1];
        for (u32 window = bounds[sequence]; window < end; window++)
            least = LESSER(least, hamming_distance(pattern, lmers[window]));
        score += least;
    }
    return score;
}

DEVICE void keep_better(u32 score, Lmer pattern, u32 *best_score, Lmer *best) {
    if (score < *best_score || (score == *best_score && pattern < *best)) {
        *best_score = score;
        *best = pattern;
    }
}

KERNEL void pack_lmers(GLOBAL const u8 *text, GLOBAL const u32 *positions, u32 count,
                       GLOBAL Lmer *lmers) {
    u32 window = thread_in_grid();
    if (window < count) lmers[window] = lmer_at(text, positions[window]);
}

// Searches the starts from `first` up to `end`. `answer` is `count` patterns, then their scores.
KERNEL void branch(GLOBAL const u8 *text, GLOBAL const Lmer *lmers, GLOBAL const u32 *bounds,
                   GLOBAL const u32 *starts, u32 sequences, u32 count, u32 first, u32 end,
                   u32 mutations, GLOBAL u64 *answer) {
    u32 start = first + thread_in_grid();
    if (start >= end) return;
    Lmer pattern = lmer_at(text, starts[start]), best = pattern;
    u32 best_score = score_of(pattern, lmers, bounds, sequences);
    for (u32 step = 0; step < mutations; step++) {
        Lmer next = 0;
        u32 next_score = ~0u;
        for (u32 position = 0; position < LENGTH; position++) {
            for (Lmer change = 1; change < 4; change++) {
                Lmer neighbour = pattern ^ change << 2 * position;
                u32 score = score_of(neighbour, lmers, bounds, sequences);
                keep_better(score, neighbour, &next_score, &next);
            }
        }
        pattern = next;
        keep_better(next_score, next, &best_score, &best);
    }
    answer[start] = best;
    ((GLOBAL i32 *)(answer + count))[start] = best_score;
}

#endif
