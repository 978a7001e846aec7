// Operations on 32-bit words. Inline PTX names the instructions that NVIDIA's compilers would not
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

// A word of two-bit codes, shifted left by two codes. The new ones are `first` and then `second`,
// each clamped to at most 3. Neither may be negative.
DEVICE u32 shift_in_codes(u32 codes, u32 first, u32 second) {
#if COMPUTE_CAPABILITY >= 80
    asm("cvt.pack.sat.u2.s32.b32 %0, %1, %2, %0;" : "+r"(codes) : "r"(first), "r"(second));
    return codes;
#else
    return codes << 4 | LESSER(first, 3u) << 2 | LESSER(second, 3u);
#endif
}

// The same, but each new code is 1 unless its number is 0. The instruction clamps to signed codes.
DEVICE u32 shift_in_flags(u32 codes, u32 first, u32 second) {
#if COMPUTE_CAPABILITY >= 80
    asm("cvt.pack.sat.s2.s32.b32 %0, %1, %2, %0;" : "+r"(codes) : "r"(first), "r"(second));
    return codes;
#else
    return codes << 4 | LESSER(first, 1u) << 2 | LESSER(second, 1u);
#endif
}

// The complement of `select_bits`.
DEVICE u32 select_zeros(u32 mask, u32 if_set, u32 if_clear) {
#if COMPUTE_CAPABILITY >= 80
    u32 result;
    asm("lop3.b32 %0, %1, %2, %3, 0x1D;" : "=r"(result) : "r"(if_set), "r"(mask), "r"(if_clear));
    return result;
#else
    return ~select_bits(mask, if_set, if_clear);
#endif
}

// One bit for each code of two words: whether its high bit, or its low bit, is zero. The codes of
// `odd` go to the odd bits.
DEVICE u32 high_zeros(u32 odd, u32 even) { return select_zeros(0xAAAAAAAAu, odd, even >> 1); }
DEVICE u32 low_zeros(u32 odd, u32 even) { return select_zeros(0xAAAAAAAAu, odd << 1, even); }

// The least of a number and a pair.
DEVICE u32 least_of(u32 number, const u32 *pair) {
    u32 lesser = LESSER(number, pair[0]);
    return LESSER(lesser, pair[1]);
}

#endif
