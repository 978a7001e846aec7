// Operations in which all 32 threads of a warp take part. This header has no kernel.
//
// The host defines COMPUTE_CAPABILITY, such as 90, or 0 if the device is not NVIDIA's. From 80 on,
// each operation is one PTX instruction. On any other device it is emulated through the threads'
// slots, from EMULATION_SLOT on. That is slow and needs a block of one warp, but it lets PoCL and
// Oclgrind test the code that calls it.
#ifndef WARP_H
#define WARP_H

#include "rows.h"

#define EMULATION_SLOT 4  // after the slots that tensor_cores.h uses

// A warp is eight quads of four threads.
DEVICE u32 lane_in_warp(void) { return thread_in_block() % 32; }
DEVICE u32 quad_in_warp(void) { return thread_in_block() / 4 % 8; }
DEVICE u32 lane_in_quad(void) { return thread_in_block() % 4; }

// A warp multiplies 16 rows of 128 bits by 8 columns of 128 bits. Each element of the product is
// the number of bits set in both its row and its column. Thread t of quad q holds:
//
//     RowWords   word t of row q, and word t of row q + 8
//     a u32      word t of column q
//     Product    the elements in rows q and q + 8, and in columns 2t and 2t + 1
typedef struct {
    u32 word[2];
} RowWords;

typedef struct {
    u32 count[2][2];  // [row][column]
} Product;

#if COMPUTE_CAPABILITY >= 80

DEVICE void sync_warp(void) { asm volatile("bar.warp.sync 0xffffffff;" ::: "memory"); }

// The value that thread `lane % 4` of the same quad passes.
DEVICE u32 value_in_quad(u32 value, u32 lane, LOCAL u32 *slots) {
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, 0x1c1f, 0xffffffff;" : "+r"(value) : "r"(lane));
    return value;
}

// A value that all of the warp's threads have, in a form that tells ptxas so.
DEVICE u32 uniform(u32 value) {
    asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, 0xffffffff;" : "+r"(value));
    return value;
}

#define PRODUCT_OPERANDS(sum) \
    "+r"(sum.count[0][0]), "+r"(sum.count[0][1]), "+r"(sum.count[1][0]), "+r"(sum.count[1][1])

DEVICE Product add_product(Product sum, RowWords rows, u32 column, LOCAL u32 *slots) {
    asm volatile(
        "mma.sync.aligned.m16n8k128.row.col.s32.b1.b1.s32.and.popc "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : PRODUCT_OPERANDS(sum)
        : "r"(rows.word[0]), "r"(rows.word[1]), "r"(column));
    return sum;
}

DEVICE Product add_two_products(Product sum, const RowWords *rows, const u32 *columns,
                                LOCAL u32 *slots) {
    asm volatile(
        "mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : PRODUCT_OPERANDS(sum)
        : "r"(rows[0].word[0]), "r"(rows[0].word[1]), "r"(rows[1].word[0]),
          "r"(rows[1].word[1]), "r"(columns[0]), "r"(columns[1]));
    return sum;
}

#else

DEVICE void sync_warp(void) { sync_block(); }

DEVICE u32 uniform(u32 value) { return value; }

DEVICE u32 value_in_quad(u32 value, u32 lane, LOCAL u32 *slots) {
    LOCAL u32 *values = slots - lane_in_warp() + EMULATION_SLOT * BLOCK_SIZE;
    values[lane_in_warp()] = value;
    sync_block();
    value = values[4 * quad_in_warp() + lane % 4];
    sync_block();
    return value;
}

DEVICE Product add_product(Product sum, RowWords rows, u32 column, LOCAL u32 *slots) {
    LOCAL u32 *words = slots - lane_in_warp() + EMULATION_SLOT * BLOCK_SIZE;
    words[lane_in_warp()] = rows.word[0];
    words[32 + lane_in_warp()] = rows.word[1];
    words[64 + lane_in_warp()] = column;
    sync_block();
    for (u32 step = 0; step < 16; step++) {
        u32 row = step / 8, column_in_pair = step / 4 % 2, word = step % 4;
        sum.count[row][column_in_pair] +=
            popcount32(words[32 * row + 4 * quad_in_warp() + word] &
                       words[64 + 4 * (2 * lane_in_quad() + column_in_pair) + word]);
    }
    sync_block();
    return sum;
}

DEVICE Product add_two_products(Product sum, const RowWords *rows, const u32 *columns,
                                LOCAL u32 *slots) {
    return add_product(add_product(sum, rows[0], columns[0], slots), rows[1], columns[1], slots);
}

#endif

#endif
