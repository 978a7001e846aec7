// The `build_tables` kernel, which fills the tables of rows.h before the search.
//
// Thread mapping. The first threads take eight columns of a row each, which are one byte of each
// bit mask. So 16 threads share a row, and none has to combine its bits with another's. The threads
// after those fill the table `windows`, with one thread for each of its entries.
#ifndef TABLES_H
#define TABLES_H

#include "rows.h"

// The sequence that a row belongs to, by binary search. Each sequence has `extra_rows` beside those
// of its share of the text.
DEVICE Sequence sequence_of_row(Input input, u32 row, u32 extra_rows) {
    u32 index = 0;
    for (u32 stride = 1u << highest_bit(input.sequence_count); stride; stride /= 2) {
        u32 later = index + stride;
        if (later < input.sequence_count &&
            input.bounds[later] / WINDOWS_PER_ROW + later * extra_rows <= row)
            index = later;
    }
    return read_sequence(input, index);
}

// Whether a window begins at this position of the text, and lies within the sequence.
DEVICE bool is_window(Input input, Sequence sequence, u32 position) {
    if (position + LENGTH > sequence.separator) return false;
    u32 all_codes = 0;
#pragma unroll
    for (u32 offset = 0; offset < LENGTH; offset++) all_codes |= input.text[position + offset];
    return all_codes < AMBIGUOUS;
}

// Fills one byte (eight columns) of a row of the match table, and of the valid windows.
DEVICE void fill_table_byte(Input input, u32 row, u32 byte, GLOBAL uint4 *table_buffer) {
    Sequence sequence = sequence_of_row(input, row, LENGTH);
    u32 own_row = row - sequence.first_row, low = 0, high = 0, valid = 0;
#pragma unroll
    for (u32 bit = 0; bit < 8; bit++) {
        u32 position = sequence.position + (8 * byte + bit) * sequence.rows + own_row;
        u32 first_base = input.text[LESSER(position, sequence.separator)];
        low |= (first_base & 1) << bit;
        high |= (first_base >> 1 & 1) << bit;
        if (!TENSOR_CORES && own_row < sequence.rows)
            valid |= (u32)is_window(input, sequence, position) << bit;
    }
    for (u32 base = 0; base < 4; base++)
        ((GLOBAL u8 *)(table_buffer + 4 * row + base))[byte] =
            (base & 1 ? low : ~low) & (base & 2 ? high : ~high);
    if (!TENSOR_CORES)
        ((GLOBAL u8 *)(table_buffer + valid_windows_offset(input) + row))[byte] = valid;
}

#if TENSOR_CORES
// A row of `windows` has as many entries as windows, so a thread stores one window.
DEVICE void fill_windows(Input input, u32 entry, GLOBAL uint4 *windows) {
    u32 row = entry / WINDOWS_PER_ROW, column = entry % WINDOWS_PER_ROW;
    Sequence sequence = sequence_of_row(input, GREATER(row, 1u) - 1, 1);
    u32 own_row = row - first_window_row(sequence);
    if (row != INVALID_ROW && own_row >= sequence.rows) return;
    u32 position = sequence.position + column * sequence.rows + own_row;
    bool is_valid = row != INVALID_ROW && is_window(input, sequence, position);
    Pattern window = read_window(input.text + (is_valid ? position : sequence.position));
    store_window(windows, row, column, window, is_valid);
}
#else
DEVICE void fill_windows(Input input, u32 entry, GLOBAL uint4 *windows) {
    u32 text_size = input.bounds[input.sequence_count];
    if (entry <= text_size / 32) windows[entry] = pack_text(input.text, text_size, entry);
}
#endif

KERNEL void build_tables(GLOBAL const u32 *RESTRICT input_buffer, u32 sequence_count,
                         u32 start_count, GLOBAL uint4 *RESTRICT table_buffer) {
    Input input = split_input(input_buffer, sequence_count, start_count);
    u32 thread = thread_in_grid(), table_bytes = table_rows(input) * sizeof(RowBits);
    if (thread < table_bytes)
        fill_table_byte(input, thread / sizeof(RowBits), thread % sizeof(RowBits), table_buffer);
    else
        fill_windows(input, thread - table_bytes, table_buffer + windows_offset(input));
}

#endif
