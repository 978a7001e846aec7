// Fills the tables of rows.h before the search: in the `build_tables` kernel or, with ONE_LAUNCH,
// at the start of `branch`.
//
// Thread mapping. The first threads take eight bits of a row each, which are one byte of each bit
// mask. So 16 threads share a row, and none has to combine its bits with another's. The threads
// after those fill the table `windows`, with one thread for each of its entries.
#ifndef TABLES_H
#define TABLES_H

#include "rows.h"

// The sequence that a row belongs to, by binary search. `extra_rows` is as in `rows_before`.
DEVICE Sequence sequence_of_row(Input input, u32 row, u32 extra_rows) {
    if (ONE_TILE) return read_sequence(input, row / (ROW_MULTIPLE + extra_rows));
    u32 index = 0;
    for (u32 stride = 1u << highest_bit(input.sequence_count); stride; stride /= 2) {
        u32 later = index + stride;
        if (later < input.sequence_count && rows_before(input, later, extra_rows) <= row)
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
    u32 row_in_sequence = row - sequence.first_row, low = 0, high = 0, used = 0, valid = 0;
#pragma unroll
    for (u32 bit = 0; bit < 8; bit++) {
        u32 column = column_at_bit(8 * byte + bit);
        u32 position = sequence.position + column * sequence.rows + row_in_sequence;
        u32 first_base = input.text[LESSER(position, sequence.separator)];
        low |= (first_base & 1) << bit;
        high |= (first_base >> 1 & 1) << bit;
        used |= (u32)(column < WINDOWS_PER_ROW) << bit;
        if (!TENSOR_CORES && row_in_sequence < sequence.rows)
            valid |= (u32)is_window(input, sequence, position) << bit;
    }
    for (u32 base = 0; base < 4; base++)
        ((GLOBAL u8 *)(table_buffer + 4 * row + base))[byte] =
            (base & 1 ? low : ~low) & (base & 2 ? high : ~high) & used;
    if (!TENSOR_CORES)
        ((GLOBAL u8 *)(table_buffer + valid_windows_offset(input) + row))[byte] = valid;
}

#if TENSOR_CORES
DEVICE u32 window_entries(Input input) {
    return BITS_PER_ROW * rows_before(input, input.sequence_count, 0);
}

// A row of `windows` has as many entries as it has room for windows, so a thread stores one window.
DEVICE void fill_windows(Input input, u32 entry, GLOBAL uint4 *windows) {
    u32 row = entry / BITS_PER_ROW, column = entry % BITS_PER_ROW;
    Sequence sequence = sequence_of_row(input, row, 0);
    u32 row_in_sequence = row - first_window_row(sequence);
    if (row_in_sequence >= sequence.rows) return;
    u32 position = sequence.position + column * sequence.rows + row_in_sequence;
    bool is_valid = is_window(input, sequence, position);
    Pattern window = read_window(input.text + LESSER(position, sequence.separator - LENGTH));
    store_window(windows, row, column, window, is_valid);
}
#else
DEVICE u32 window_entries(Input input) { return input.bounds[input.sequence_count] / 32 + 1; }

DEVICE void fill_windows(Input input, u32 entry, GLOBAL uint4 *windows) {
    windows[entry] = pack_text(input.text, input.bounds[input.sequence_count], entry);
}
#endif

DEVICE u32 row_threads(Input input) { return match_table_rows(input) * sizeof(RowBits); }

// One thread's share of the tables.
DEVICE void fill_tables(Input input, u32 thread, GLOBAL uint4 *table_buffer) {
    u32 entry = thread - row_threads(input);
    if (thread < row_threads(input))
        fill_table_byte(input, thread / sizeof(RowBits), thread % sizeof(RowBits), table_buffer);
    else if (entry < window_entries(input))
        fill_windows(input, entry, table_buffer + windows_offset(input));
}

#if ONE_LAUNCH

// Orders the thread's accesses to memory, as the whole GPU sees them.
DEVICE void fence_gpu(void) { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

// The blocks of `branch` claim pieces of the tables until none is left, and then wait until all are
// filled. A block waits only for pieces that running blocks have claimed, so this cannot deadlock,
// however few blocks fit on the GPU at once. Later launches find the work done. `claim` is a word
// of shared memory.
DEVICE void build_tables_together(Input input, GLOBAL u32 *counters, GLOBAL uint4 *table_buffer,
                                  LOCAL u32 *claim) {
    GLOBAL u32 *claimed = counters, *filled = counters + 1;
    u32 pieces = DIVIDE_UP(row_threads(input) + window_entries(input), BLOCK_SIZE);
    bool is_leader = thread_in_block() == 0;
    if (is_leader) *claim = fetch_add(claimed, 1);
    sync_block();
    for (u32 piece = *claim; piece < pieces; piece = *claim) {
        u32 next_piece = is_leader ? fetch_add(claimed, 1) : 0;  // early, to hide its latency
        fill_tables(input, piece * BLOCK_SIZE + thread_in_block(), table_buffer);
        sync_block();
        if (is_leader) {
            fence_gpu();
            fetch_add(filled, 1);
            *claim = next_piece;
        }
        sync_block();
    }
    if (is_leader) {
        while (*(volatile GLOBAL u32 *)filled < pieces) continue;
        fence_gpu();
    }
    sync_block();
}

#else

KERNEL void build_tables(GLOBAL const u32 *RESTRICT input_buffer, u32 sequence_count,
                         u32 start_count, GLOBAL uint4 *RESTRICT table_buffer) {
    Input input = split_input(input_buffer, sequence_count, start_count);
    fill_tables(input, thread_in_grid(), table_buffer);
}

#endif

#endif
