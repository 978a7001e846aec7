// Bit-sliced Hamming distances: one pattern against 128 windows, with no population count.
//
// Needs LENGTH, and DISTANCE_PLANES, the bits of LENGTH.
//
// A sequence's windows are dealt into `rows` rows of 128 lanes, so that window = lane * rows + row.
// Position i of the windows in row r is then position 0 of those in row r + i. So a table of
// rows + LENGTH - 1 rows serves every position without a shift:
//
//     unequal[row][base], bit `lane`:   text[lane * rows + row] != base
//
// A pattern picks one entry from each of LENGTH rows, and full adders sum them lane by lane into
// binary planes. That is under two logic operations for a position and 32 windows.
#ifndef SLICED_H
#define SLICED_H

#include "pattern.h"

typedef uint4 Lanes;

typedef struct {
    Lanes plane[DISTANCE_PLANES];  // the least significant first
} Distances;

// Where a sequence lies in the text and in the table. One more entry ends the last.
typedef struct {
    u32 position, row;
} Bound;

DEVICE GLOBAL const u32 *starts_in(GLOBAL const Bound *input, u32 sequences) {
    return (GLOBAL const u32 *)(input + sequences + 1);
}

DEVICE u32 window_rows(Bound begin, Bound end) { return end.row - begin.row - (LENGTH - 1); }

DEVICE Lanes every_lane(u32 word) { return make_uint4(word, word, word, word); }

DEVICE bool any_lane(Lanes lanes) { return (lanes.x | lanes.y | lanes.z | lanes.w) != 0; }

#define MAJORITY(a, b, c) (((a) & (b)) | ((c) & ((a) | (b))))

// Unrolled, the branches here are all decided at compile time, and leave a tree of adders.
DEVICE Distances row_distances(GLOBAL const Lanes *RESTRICT unequal, u32 row, const u32 *bases) {
    Distances sum;
    Lanes waiting[DISTANCE_PLANES];
#pragma unroll
    for (int position = 0; position < LENGTH; position++) {
        // A 32-bit index and then a constant: the address takes one multiply-add.
        Lanes carry = (unequal + (4 * row + bases[position]))[4 * position];
        int arrival = position;  // how many came to this plane before; negative once absorbed
#pragma unroll
        for (int plane = 0; plane < DISTANCE_PLANES; plane++) {
            if (arrival < 0) continue;
            Lanes term = carry;
            bool carries = arrival > 0;
            if (arrival == 0) {
                sum.plane[plane] = term;
            } else if (arrival % 2 == 0) {
                carry = MAJORITY(sum.plane[plane], waiting[plane], term);
                sum.plane[plane] = sum.plane[plane] ^ waiting[plane] ^ term;
            } else if (arrival == (LENGTH >> plane) - 1) {
                carry = sum.plane[plane] & term;
                sum.plane[plane] = sum.plane[plane] ^ term;
            } else {
                waiting[plane] = term;
                carries = false;
            }
            arrival = carries ? (arrival - 1) / 2 : -1;
        }
    }
    return sum;
}

// The least distance among the given lanes; at least LENGTH if there are none.
DEVICE u32 least_distance(const Distances *distances, Lanes among) {
    u32 least = 0;
#pragma unroll
    for (int plane = DISTANCE_PLANES - 1; plane >= 0; plane--) {
        u32 if_any_zero = any_lane(among & ~distances->plane[plane]) ? ~0u : 0;
        KEEP(if_any_zero);
        among = among & ~(distances->plane[plane] & every_lane(if_any_zero));
        least = 2 * least + 1 + if_any_zero;
    }
    return least;
}

// Those of the given lanes whose distance is at most `limit`, which is at most LENGTH.
DEVICE Lanes within(const Distances *distances, Lanes among, u32 limit) {
    Lanes result = every_lane(~0u);
#pragma unroll
    for (int plane = 0; plane < DISTANCE_PLANES; plane++)
        result = MAJORITY(~distances->plane[plane], every_lane(0u - (limit >> plane & 1)), result);
    return result & among;
}

// Fills eight lanes of one row of the table, and of that row's mask of real windows.
DEVICE void slice_byte(GLOBAL const u8 *RESTRICT text, GLOBAL const Bound *RESTRICT bounds,
                       u32 sequences, u32 row, u32 byte, GLOBAL u8 *unequal, GLOBAL u8 *real) {
    u32 sequence = 0;
    for (u32 stride = 1u << highest_bit(sequences); stride; stride /= 2)
        if (sequence + stride < sequences && bounds[sequence + stride].row <= row)
            sequence += stride;
    Bound begin = bounds[sequence], end = bounds[sequence + 1];
    u32 rows = window_rows(begin, end), low = 0, high = 0, windows = 0;
    u32 last = end.position - 1;  // which is ambiguous
#pragma unroll
    for (u32 bit = 0; bit < 8; bit++) {
        u32 position = begin.position + (8 * byte + bit) * rows + row - begin.row;
        u32 base = text[LESSER(position, last)], seen = base;
#pragma unroll
        for (u32 offset = 1; offset < LENGTH; offset++)
            seen |= text[LESSER(position + offset, last)];
        low |= (base & 1) << bit;
        high |= (base >> 1 & 1) << bit;
        windows |= (u32)(seen < AMBIGUOUS) << bit;
    }
    for (u32 base = 0; base < 4; base++)
        unequal[(4 * (u64)row + base) * sizeof(Lanes) + byte] =
            (base & 1 ? ~low : low) | (base & 2 ? ~high : high);
    real[row * sizeof(Lanes) + byte] = windows;
}

// Builds the table, with 16 threads for a row, and the packed text, with a thread for an entry.
// `input` is the bounds, then `count` starts, then the text: one transfer is quicker than three.
KERNEL void slice_text(GLOBAL const Bound *RESTRICT input, u32 sequences, u32 count,
                       GLOBAL u8 *RESTRICT unequal, GLOBAL u8 *RESTRICT real,
                       GLOBAL Packed *RESTRICT packed) {
    GLOBAL const u8 *text = (GLOBAL const u8 *)(starts_in(input, sequences) + count);
    Bound end = input[sequences];
    u32 thread = thread_in_grid(), row = thread / sizeof(Lanes);
    if (row < end.row)
        slice_byte(text, input, sequences, row, thread % sizeof(Lanes), unequal, real);
    if (thread <= end.position / 32) packed[thread] = pack_text(text, end.position, thread);
}

#endif
