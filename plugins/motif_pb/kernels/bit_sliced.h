// Bit-sliced Hamming distances: one thread compares its pattern with 128 windows at once, using
// only logic operations and no population count.
//
// The host defines LENGTH, and DISTANCE_PLANES, the number of bits in LENGTH.
//
// A sequence's windows are laid out in `rows` rows of 128 one-bit columns, column by column, so
// that window = column * rows + row. Position i of the windows in row r is then position 0 of the
// windows in row r + i. So a table of rows + LENGTH - 1 rows serves every position with no shifts:
//
//     mismatch_table[row][base], bit `column`:   text[column * rows + row] != base
//
// A pattern's bases select one entry from each of LENGTH consecutive rows. Full adders sum those
// entries, column by column, into the bit planes of 128 distances. That costs less than two logic
// operations per position for every 32 windows.
//
// The `build_tables` kernel fills the table before the search. Each thread writes one byte (eight
// columns) of a row, so 16 threads share a row and none has to combine its bits with another's.
#ifndef BIT_SLICED_H
#define BIT_SLICED_H

#include "pattern.h"

typedef uint4 RowBits;  // one bit for each of a row's 128 columns

// The Hamming distances from one pattern to the 128 windows of a row.
typedef struct {
    RowBits plane[DISTANCE_PLANES];  // least significant bit first
} Distances;

// Where a sequence begins, in the text and in the mismatch table. An array of these has one extra
// element, which marks the end of the last sequence.
typedef struct {
    u32 position, row;
} SequenceBound;

// The kernels' `input` is one buffer, because one upload is quicker than three:
//
//     SequenceBound bounds[sequence_count + 1];  u32 starts[start_count];  u8 text[];
DEVICE GLOBAL const u32 *input_starts(GLOBAL const SequenceBound *input, u32 sequence_count) {
    return (GLOBAL const u32 *)(input + sequence_count + 1);
}

// The number of rows that a sequence's windows occupy.
DEVICE u32 window_rows(SequenceBound begin, SequenceBound end) {
    return end.row - begin.row - (LENGTH - 1);
}

DEVICE RowBits repeat_word(u32 word) { return make_uint4(word, word, word, word); }

DEVICE bool any_set(RowBits bits) { return (bits.x | bits.y | bits.z | bits.w) != 0; }

#define MAJORITY(a, b, c) (((a) & (b)) | ((c) & ((a) | (b))))  // the carry of a full adder

// The distances from the pattern with these `bases` to the windows of a row. Once the loops are
// unrolled, every branch is decided at compile time, and a tree of carry-save adders remains.
DEVICE Distances row_distances(GLOBAL const RowBits *RESTRICT mismatch_table, u32 row,
                               const u32 *bases) {
    Distances sum;
    RowBits pending[DISTANCE_PLANES];  // a term that waits for another, to share a full adder
#pragma unroll
    for (int position = 0; position < LENGTH; position++) {
        // With a 32-bit index and then a constant offset, the address takes one multiply-add.
        RowBits carry = (mismatch_table + (4 * row + bases[position]))[4 * position];
        int earlier_terms = position;  // the terms that this plane has had; -1 ends the carries
#pragma unroll
        for (int plane = 0; plane < DISTANCE_PLANES; plane++) {
            if (earlier_terms < 0) continue;
            RowBits term = carry;
            bool has_carry = earlier_terms > 0;
            if (earlier_terms == 0) {
                sum.plane[plane] = term;
            } else if (earlier_terms % 2 == 0) {  // a full adder
                carry = MAJORITY(sum.plane[plane], pending[plane], term);
                sum.plane[plane] = sum.plane[plane] ^ pending[plane] ^ term;
            } else if (earlier_terms == (LENGTH >> plane) - 1) {  // the last term: a half adder
                carry = sum.plane[plane] & term;
                sum.plane[plane] = sum.plane[plane] ^ term;
            } else {
                pending[plane] = term;
                has_carry = false;
            }
            earlier_terms = has_carry ? (earlier_terms - 1) / 2 : -1;
        }
    }
    return sum;
}

// The minimum distance among the given columns, or at least LENGTH if none is given.
DEVICE u32 min_row_distance(const Distances *distances, RowBits columns) {
    u32 minimum = 0;
#pragma unroll
    for (int plane = DISTANCE_PLANES - 1; plane >= 0; plane--) {
        u32 if_any_zero = any_set(columns & ~distances->plane[plane]) ? ~0u : 0;
        KEEP(if_any_zero);
        columns = columns & ~(distances->plane[plane] & repeat_word(if_any_zero));
        minimum = 2 * minimum + 1 + if_any_zero;
    }
    return minimum;
}

// Those of the given columns whose distance is at most `limit`. `limit` must not exceed LENGTH.
DEVICE RowBits columns_within(const Distances *distances, RowBits columns, u32 limit) {
    RowBits result = repeat_word(~0u);
#pragma unroll
    for (int plane = 0; plane < DISTANCE_PLANES; plane++)
        result = MAJORITY(~distances->plane[plane], repeat_word(0u - (limit >> plane & 1)), result);
    return result & columns;
}

// Fills one byte (eight columns) of a row of the mismatch table, and the same byte of
// `valid_windows`, which marks the columns that hold LENGTH unambiguous bases.
DEVICE void fill_table_byte(GLOBAL const u8 *RESTRICT text,
                            GLOBAL const SequenceBound *RESTRICT bounds, u32 sequence_count,
                            u32 row, u32 byte, GLOBAL u8 *mismatch_table,
                            GLOBAL u8 *valid_windows) {
    u32 sequence = 0;  // the one that the row belongs to, by binary search
    for (u32 stride = 1u << highest_bit(sequence_count); stride; stride /= 2)
        if (sequence + stride < sequence_count && bounds[sequence + stride].row <= row)
            sequence += stride;
    SequenceBound begin = bounds[sequence], end = bounds[sequence + 1];
    u32 rows = window_rows(begin, end), low = 0, high = 0, valid = 0;
    u32 separator = end.position - 1;  // ambiguous, so a window that runs off the end is invalid
#pragma unroll
    for (u32 bit = 0; bit < 8; bit++) {
        u32 position = begin.position + (8 * byte + bit) * rows + row - begin.row;
        u32 base = text[LESSER(position, separator)], all_codes = base;
#pragma unroll
        for (u32 offset = 1; offset < LENGTH; offset++)
            all_codes |= text[LESSER(position + offset, separator)];
        low |= (base & 1) << bit;
        high |= (base >> 1 & 1) << bit;
        valid |= (u32)(all_codes < AMBIGUOUS) << bit;
    }
    for (u32 base = 0; base < 4; base++)
        mismatch_table[(4 * (u64)row + base) * sizeof(RowBits) + byte] =
            (base & 1 ? ~low : low) | (base & 2 ? ~high : high);
    valid_windows[row * sizeof(RowBits) + byte] = valid;
}

// Builds `mismatch_table` and `valid_windows` with 16 threads per row, and `packed_text` with one
// thread per entry.
KERNEL void build_tables(GLOBAL const SequenceBound *RESTRICT input, u32 sequence_count,
                         u32 start_count, GLOBAL u8 *RESTRICT mismatch_table,
                         GLOBAL u8 *RESTRICT valid_windows,
                         GLOBAL PackedText *RESTRICT packed_text) {
    GLOBAL const u8 *text = (GLOBAL const u8 *)(input_starts(input, sequence_count) + start_count);
    SequenceBound end = input[sequence_count];
    u32 thread = thread_in_grid(), row = thread / sizeof(RowBits);
    if (row < end.row)
        fill_table_byte(text, input, sequence_count, row, thread % sizeof(RowBits), mismatch_table,
                        valid_windows);
    if (thread <= end.position / 32) packed_text[thread] = pack_text(text, end.position, thread);
}

#endif
