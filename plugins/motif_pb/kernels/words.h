// Operations on 32-bit words that are one instruction each, which NVIDIA's compilers would not
// choose themselves. This header has no kernel. warp.h explains COMPUTE_CAPABILITY.
#ifndef WORDS_H
#define WORDS_H

#include "hetbench.h"

// The bits of `if_set` where the mask has a 1, and those of `if_clear` elsewhere.
DEVICE u32 select_bits(u32 mask, u32 if_set, u32 if_clear) {
#if COMPUTE_CAPABILITY >= 80
    u32 result;
    asm("lop3.b32 %0, %1, %2, %3, 0xE2;" : "=r"(result) : "r"(if_set), "r"(mask), "r"(if_clear));
    return result;
#else
    return (if_set & mask) | (if_clear & ~mask);
#endif
}

// `bits` shifted left by one, with the top bit of `word` shifted in.
DEVICE u32 shift_in_top_bit(u32 bits, u32 word) {
#if COMPUTE_CAPABILITY >= 80
    asm("shf.l.wrap.b32 %0, %1, %0, 1;" : "+r"(bits) : "r"(word));
    return bits;
#else
    return (u32)(((u64)bits << 32 | word) >> 31);  // Oclgrind lacks what the 32-bit form becomes
#endif
}

// `even + 256 * odd`, for words whose 16-bit halves are below 256. A byte permutation runs on the
// logic unit, whereas a multiply-add would share a unit with the rest of the counts' packing.
DEVICE u32 interleave_halves(u32 even, u32 odd) {
#if COMPUTE_CAPABILITY >= 80
    asm("prmt.b32 %0, %0, %1, 0x6240;" : "+r"(even) : "r"(odd));
    return even;
#else
    return even + 256 * odd;
#endif
}

// The maximum of each 16-bit half.
DEVICE u32 max_of_halves(u32 a, u32 b) {
#if COMPUTE_CAPABILITY >= 90
    asm("max.u16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#else
    return (GREATER(a, b) & 0xFFFF0000u) | GREATER(a & 0xFFFFu, b & 0xFFFFu);
#endif
}

#endif
