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
// as signed numbers that are clamped to the range from -2 to 1.
DEVICE u32 shift_in_codes(u32 codes, u32 first, u32 second) {
#if COMPUTE_CAPABILITY >= 80
    asm("cvt.pack.sat.s2.s32.b32 %0, %1, %2, %0;" : "+r"(codes) : "r"(first), "r"(second));
    return codes;
#else
    return codes << 4 | (GREATER(LESSER((i32)first, 1), -2) & 3) << 2 |
           (GREATER(LESSER((i32)second, 1), -2) & 3);
#endif
}

// The high bits, or the low bits, of two words of codes. Those of `odd` go to the odd bits.
DEVICE u32 high_bits(u32 odd, u32 even) { return select_bits(0xAAAAAAAAu, odd, even >> 1); }
DEVICE u32 low_bits(u32 odd, u32 even) { return select_bits(0xAAAAAAAAu, odd << 1, even); }

// The least of a number and a pair.
DEVICE u32 least_of(u32 number, const u32 *pair) {
    u32 lesser = LESSER(number, pair[0]);
    return LESSER(lesser, pair[1]);
}

#endif
