// The alignment scores that the seed filter and seed extension use. This header has no kernels.
#ifndef SCORING_H
#define SCORING_H

#include "packed_bases.h"

// All values are non-negative. A gap of n bases costs open + n * extend.
typedef struct {
    i32 match, mismatch;                    // bwa's -A and -B
    i32 deletion_open, insertion_open;      // -O
    i32 deletion_extend, insertion_extend;  // -E
    i32 left_clip, right_clip;              // -L
    i32 z_drop;                             // -d; 0 is off
} Scoring;

DEVICE i32 pair_score(Scoring scoring, u32 read_code, u32 text_code) {
    i32 penalty = read_code == AMBIGUOUS ? AMBIGUOUS_PENALTY : scoring.mismatch;
    return read_code == text_code ? scoring.match : -penalty;
}

// One more than the length of the longest gap that costs at most `budget`, and at least 1.
DEVICE i32 gap_limit(i32 budget, i32 open, i32 extend) {
    return budget > open ? (budget - open) / extend + 1 : 1;
}

#endif
