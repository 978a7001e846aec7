// Kernels that multiply matrices of ones on the tensor cores, with no access to global memory.
//
// Each thread has SUMS = 32 accumulators, and a step adds one dot product to each. So their total
// is the number of the thread's multiply-adds, by which a test knows that none was left out.
#include "hetbench.h"

#define FOUR(kind, first)                                                                          \
    kind(sums[first]), kind(sums[first + 1]), kind(sums[first + 2]), kind(sums[first + 3])

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// On Hopper, four warps multiply 64 rows in their registers by 64 columns in shared memory.
#define TILE_WORDS 512
#define IN_FLIGHT 16  // instructions before a wait; `steps` is a multiple of this
#define ALL_SUMS(kind)                                                                             \
    FOUR(kind, 0), FOUR(kind, 4), FOUR(kind, 8), FOUR(kind, 12), FOUR(kind, 16), FOUR(kind, 20),   \
        FOUR(kind, 24), FOUR(kind, 28)

// The tile's address, and then the distances between its blocks of 8 x 16 bytes, all over 16.
DEVICE u64 describe(const u32 *tile) {
    return (u64)(__cvta_generic_to_shared(tile) >> 4 & 0x3FFF) | (u64)8 << 16 | (u64)16 << 32;
}

#define PROBE_BODY(kind, depth, sum, input, flags)                                                 \
    __shared__ __align__(128) u32 tile[TILE_WORDS];                                                \
    for (u32 word = thread_in_block(); word < TILE_WORDS; word += blockDim.x) tile[word] = ones;   \
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");                                   \
    sync_block();                                                                                  \
    uint4 rows = ((uint4 *)tile)[thread_in_block() % 32];                                          \
    _Pragma("unroll 1") for (u32 step = 0; step < steps; step += IN_FLIGHT) {                      \
        asm volatile("wgmma.fence.sync.aligned;" : ALL_SUMS(kind)::"memory");                      \
        _Pragma("unroll") for (u32 queued = 0; queued < IN_FLIGHT; queued++) asm volatile(         \
            "wgmma.mma_async.sync.aligned.m64n64k" depth sum input input                           \
            " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17,"    \
            " %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31},"              \
            " {%32, %33, %34, %35}, %36, 1" flags ";"                                              \
            : ALL_SUMS(kind)                                                                       \
            : "r"(rows.x), "r"(rows.y), "r"(rows.z), "r"(rows.w), "l"(describe(tile)));            \
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"           \
                     : ALL_SUMS(kind)::"memory");                                                  \
    }

#else

// Elsewhere, a warp multiplies 16 rows by 8 columns, in independent chains.
#define PROBE_BODY(kind, depth, sum, input, flags)                                                 \
    for (u32 step = 0; step < steps; step++) {                                                     \
        _Pragma("unroll") for (u32 first = 0; first < SUMS; first += 4) asm volatile(              \
            "mma.sync.aligned.m16n8k" depth ".row.col" sum input input sum                         \
            " {%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, %3};"                     \
            : FOUR(kind, first)                                                                    \
            : "r"(ones));                                                                          \
    }

#endif

// `pattern` is a word of ones in the input's type. It is hidden from the compiler by `steps`.
// `flags` are Hopper's: not to negate the two matrices and, for 16 bits, not to transpose.
#define PROBE(name, pattern, Sum, kind, depth, sum, input, flags)                                  \
    KERNEL void name(u32 steps, float *sinks) {                                                    \
        u32 ones = steps ? pattern : 0;                                                            \
        Sum sums[SUMS] = {}, total = 0;                                                            \
        PROBE_BODY(kind, depth, sum, input, flags)                                                 \
        for (u32 place = 0; place < SUMS; place++) total += sums[place];                           \
        sinks[thread_in_grid()] = total;                                                           \
    }

PROBE(multiply_tf32, 0x3F800000, float, "+f", "8", ".f32", ".tf32", ", 1, 1")
PROBE(multiply_float16, 0x3C003C00, float, "+f", "16", ".f32", ".f16", ", 1, 1, 0")
PROBE(multiply_bfloat16, 0x3F803F80, float, "+f", "16", ".f32", ".bf16", ", 1, 1, 0")
PROBE(multiply_int8, 0x01010101, int, "+r", "32", ".s32", ".s8", "")
#if __CUDA_ARCH__ >= 890
PROBE(multiply_float8, 0x38383838, float, "+f", "32", ".f32", ".e4m3", ", 1, 1")
#endif
