// Two signed 16-bit scores in a word:   | high half | low half |   This header has no kernels.
//
// From compute capability 9.0 on, NVIDIA's GPUs take one instruction for each function here, and
// for a maximum of a sum. The plain versions let other devices test the code that uses them.
#ifndef SCORE_PAIRS_H
#define SCORE_PAIRS_H

#include "hetbench.h"

typedef u32 ScorePair;

DEVICE ScorePair score_pair(i32 low, i32 high) { return (u32)high << 16 | (low & 0xFFFF); }
DEVICE ScorePair in_both(i32 score) { return score_pair(score, score); }
DEVICE i32 low_score(ScorePair pair) { return (short)pair; }
DEVICE i32 high_score(ScorePair pair) { return (i32)pair >> 16; }

#if defined(NVIDIA_PTX) && PAIRS_SCORES

DEVICE ScorePair add_pairs(ScorePair one, ScorePair other) {
    asm("add.s16x2 %0, %0, %1;" : "+r"(one) : "r"(other));
    return one;
}

DEVICE ScorePair max_pairs(ScorePair one, ScorePair other) {
    asm("max.s16x2 %0, %0, %1;" : "+r"(one) : "r"(other));
    return one;
}

DEVICE ScorePair max_pairs_or_zero(ScorePair one, ScorePair other) {
    asm("max.s16x2.relu %0, %0, %1;" : "+r"(one) : "r"(other));
    return one;
}

// The signed byte number `low` of `lows`, and number `high` of `highs`.
DEVICE ScorePair look_up_pair(u32 lows, u32 highs, u32 low, u32 high) {
    u32 selector = 0xC480 + 0x11 * low + 0x1100 * high;  // a digit from 8 on copies a byte's sign
    asm("prmt.b32 %0, %0, %1, %2;" : "+r"(lows) : "r"(highs), "r"(selector));
    return lows;
}

#else

DEVICE ScorePair add_pairs(ScorePair one, ScorePair other) {
    return score_pair(low_score(one) + low_score(other), high_score(one) + high_score(other));
}

DEVICE ScorePair max_pairs(ScorePair one, ScorePair other) {
    return score_pair(GREATER(low_score(one), low_score(other)),
                      GREATER(high_score(one), high_score(other)));
}

DEVICE ScorePair max_pairs_or_zero(ScorePair one, ScorePair other) {
    return max_pairs(max_pairs(one, other), 0);
}

DEVICE ScorePair look_up_pair(u32 lows, u32 highs, u32 low, u32 high) {
    return score_pair((i32)(lows << (24 - 8 * low)) >> 24, (i32)(highs << (24 - 8 * high)) >> 24);
}

#endif
#endif
