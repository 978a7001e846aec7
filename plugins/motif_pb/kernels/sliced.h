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

// Builds the table, and each row's mask of real windows. A thread fills 32 lanes of one row.
KERNEL void slice_text(GLOBAL const u8 *RESTRICT text, GLOBAL const u8 *RESTRICT is_window,
                       GLOBAL const Bound *RESTRICT bounds, u32 sequences,
                       GLOBAL u32 *RESTRICT unequal, GLOBAL u32 *RESTRICT real) {
    u32 row = thread_in_grid() / 4, word = thread_in_grid() % 4;
    if (row >= bounds[sequences].row) return;
    u32 sequence = 0;
    for (u32 stride = 1u << highest_bit(sequences); stride; stride /= 2)
        if (sequence + stride < sequences && bounds[sequence + stride].row <= row)
            sequence += stride;
    Bound begin = bounds[sequence], end = bounds[sequence + 1];
    u32 rows = window_rows(begin, end), low = 0, high = 0, windows = 0;
#pragma unroll
    for (u32 bit = 0; bit < 32; bit++) {
        u32 position = begin.position + (32 * word + bit) * rows + row - begin.row;
        position = LESSER(position, end.position - 1);  // which is ambiguous, and so no window
        low |= (text[position] & 1u) << bit;
        high |= (text[position] >> 1 & 1u) << bit;
        windows |= (u32)is_window[position] << bit;
    }
    for (u32 base = 0; base < 4; base++)
        unequal[16 * row + 4 * base + word] = (base & 1 ? ~low : low) | (base & 2 ? ~high : high);
    real[4 * row + word] = windows;
}

#endif
