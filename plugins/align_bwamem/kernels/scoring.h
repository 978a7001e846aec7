// The scores of an alignment. options.py has the same structure. Needs AMBIGUOUS_PENALTY.
#ifndef SCORING_H
#define SCORING_H

#include "bases.h"

typedef struct {
    i32 match, mismatch;
    i32 deletion_open, insertion_open, deletion_extend, insertion_extend;
    i32 left_clip, right_clip, z_drop;
} Scoring;

#define SCORING_PARAMETERS                                                               \
    i32 match, i32 mismatch, i32 deletion_open, i32 insertion_open, i32 deletion_extend, \
        i32 insertion_extend, i32 left_clip, i32 right_clip, i32 z_drop
#define SCORING                                                                               \
    {match,     mismatch,   deletion_open, insertion_open, deletion_extend, insertion_extend, \
     left_clip, right_clip, z_drop}

DEVICE i32 pair_score(Scoring scoring, u32 read_base, u32 base) {
    i32 penalty = read_base == AMBIGUOUS ? AMBIGUOUS_PENALTY : scoring.mismatch;
    return read_base == base ? scoring.match : -penalty;
}

// One more than the longest gap that a score of `budget` pays for, and at least 1.
DEVICE i32 affordable(i32 budget, i32 open, i32 extend) {
    return budget > open ? (budget - open) / extend + 1 : 1;
}

#endif
