// The `build_tables` kernel, which fills the tables of rows.h before the search.
//
// Thread mapping. A thread takes eight columns of a row, which are one byte of each bit mask. So 16
// threads share a row, and none has to combine its bits with another's.
#ifndef TABLES_H
#define TABLES_H

#include "rows.h"

// The sequence that a row of the match table belongs to, by binary search.
DEVICE u32 sequence_of_row(GLOBAL const SequenceBound *RESTRICT bounds, u32 sequence_count,
                           u32 row) {
    u32 sequence = 0;
    for (u32 stride = 1u << highest_bit(sequence_count); stride; stride /= 2)
        if (sequence + stride < sequence_count && bounds[sequence + stride].row <= row)
            sequence += stride;
    return sequence;
}

// Fills one byte (eight columns) of a row of the tables.
DEVICE void fill_table_byte(GLOBAL const u8 *RESTRICT text,
                            GLOBAL const SequenceBound *RESTRICT bounds, u32 sequence_count,
                            u32 row, u32 byte, GLOBAL u8 *RESTRICT match_table,
                            GLOBAL u8 *RESTRICT valid_windows, GLOBAL uint4 *RESTRICT windows) {
    u32 sequence = sequence_of_row(bounds, sequence_count, row);
    SequenceBound begin = bounds[sequence], end = bounds[sequence + 1];
    u32 rows = window_rows(begin, end), low = 0, high = 0, valid = 0;
    u32 separator = end.position - 1;  // ambiguous, so a window that runs off the end is invalid
#pragma unroll
    for (u32 bit = 0; bit < 8; bit++) {
        u32 position = begin.position + (8 * byte + bit) * rows + row - begin.row;
        u32 first_base = text[LESSER(position, separator)], all_codes = AMBIGUOUS;
        low |= (first_base & 1) << bit;
        high |= (first_base >> 1 & 1) << bit;
        if (row - begin.row >= rows) continue;  // no window begins in this row
        bool fits = position + LENGTH <= separator;
        GLOBAL const u8 *bases = text + (fits ? position : begin.position);
        if (fits) all_codes = 0;
#pragma unroll
        for (u32 offset = 0; offset < LENGTH; offset++) all_codes |= bases[offset];
        valid |= (u32)(all_codes < AMBIGUOUS) << bit;
#if TENSOR_CORES
        store_window(windows, sequence, row, 8 * byte + bit, read_window(bases),
                     all_codes < AMBIGUOUS);
#endif
    }
    for (u32 base = 0; base < 4; base++)
        match_table[(4 * (u64)row + base) * sizeof(RowBits) + byte] =
            (base & 1 ? low : ~low) & (base & 2 ? high : ~high);
    valid_windows[row * sizeof(RowBits) + byte] = valid;
}

// Needs 16 threads per row and, without tensor cores, one per entry of the packed text.
KERNEL void build_tables(GLOBAL const SequenceBound *RESTRICT input, u32 sequence_count,
                         u32 start_count, GLOBAL u8 *RESTRICT match_table,
                         GLOBAL u8 *RESTRICT valid_windows, GLOBAL uint4 *RESTRICT windows) {
    GLOBAL const u8 *text = input_text(input, sequence_count, start_count);
    SequenceBound end = input[sequence_count];
    u32 thread = thread_in_grid(), row = thread / sizeof(RowBits);
    if (row < end.row + SPARE_ROWS)
        fill_table_byte(text, input, sequence_count, row, thread % sizeof(RowBits), match_table,
                        valid_windows, windows);
#if !TENSOR_CORES
    if (thread <= end.position / 32) windows[thread] = pack_text(text, end.position, thread);
#endif
}

#endif
