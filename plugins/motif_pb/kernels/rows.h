// The layout of the input, and of the tables that the search reads it from. It has no kernel.
//
// A sequence's windows are laid out in `rows` rows of WINDOWS_PER_ROW columns, column by column, so
// that window = column * rows + row. Position i of the windows in row r is then position 0 of the
// windows in row r + i. So a table of rows + LENGTH - 1 rows serves every position with no shifts.
// Each column is one bit of a row:
//
//     match_table[row][base]:   text[column * rows + row] == base
//     valid_windows[row]:       that window holds LENGTH unambiguous bases
//
// The search takes a sequence a tile at a time. A tile is up to TILE_ROWS consecutive rows.
#ifndef ROWS_H
#define ROWS_H

#include "pattern.h"

#define STARTS_PER_BLOCK 32
#define BLOCK_SIZE (STARTS_PER_BLOCK * WARPS_PER_BLOCK)
#define BITS_PER_ROW 128
#define DIVIDE_UP(a, b) (((a) + (b) - 1) / (b))
// A sequence's rows are a multiple of this. The tensor cores' code is unrolled over a whole tile.
#define ROW_MULTIPLE (TENSOR_CORES ? TILE_ROWS : 1)

typedef uint4 RowBits;  // one bit for each of a row's columns

// The kernels' input is one buffer, because one upload is quicker than several. tables.h uses the
// counters, which begin as zeros.
//
//     u32 counters[COUNTERS], bounds[sequence_count + 1], starts[start_count];  u8 text[];
#define COUNTERS 2

typedef struct {
    GLOBAL const u32 *bounds, *starts;
    GLOBAL const u8 *text;
    u32 sequence_count;
} Input;

DEVICE Input split_input(GLOBAL const u32 *buffer, u32 sequence_count, u32 start_count) {
    GLOBAL const u32 *bounds = buffer + COUNTERS, *starts = bounds + sequence_count + 1;
    Input input = {bounds, starts, (GLOBAL const u8 *)(starts + start_count), sequence_count};
    return input;
}

// The rows that come before a sequence's, in a table where each sequence has `extra_rows` beside
// those in which windows begin. This leaves enough room, and needs no sum over earlier sequences.
DEVICE u32 rows_before(Input input, u32 sequence, u32 extra_rows) {
    u32 text_rows = ONE_TILE ? 0 : input.bounds[sequence] / WINDOWS_PER_ROW;
    return text_rows + sequence * (ROW_MULTIPLE + extra_rows);
}

// The match table has LENGTH extra rows for each sequence. One comes before the sequence's first
// row, for tensor_cores.h to read and ignore.
DEVICE u32 match_table_rows(Input input) {
    return rows_before(input, input.sequence_count, LENGTH);
}

typedef struct {
    u32 index;
    u32 position, separator;  // in the text, of its first base and of the ambiguous one at its end
    u32 first_row;            // in the match table
    u32 rows;                 // in which windows may begin
} Sequence;

DEVICE Sequence read_sequence(Input input, u32 index) {
    u32 position = input.bounds[index], end = input.bounds[index + 1];
    u32 windows = end - position - LENGTH;
    u32 multiples = ONE_TILE ? 1 : DIVIDE_UP(windows, ROW_MULTIPLE * WINDOWS_PER_ROW);
    Sequence sequence = {index, position, end - 1, rows_before(input, index, LENGTH) + 1,
                         multiples * ROW_MULTIPLE};
    return sequence;
}

// The tables share one buffer too. Only bit_sliced.h has `valid_windows`.
typedef struct {
    GLOBAL const RowBits *match_table, *valid_windows;
    GLOBAL const uint4 *windows;  // in the form that the method of finding near windows needs
} Tables;

DEVICE u32 valid_windows_offset(Input input) { return 4 * match_table_rows(input); }
DEVICE u32 windows_offset(Input input) { return (TENSOR_CORES ? 4 : 5) * match_table_rows(input); }

#define MAJORITY(a, b, c) (((a) & (b)) | ((c) & ((a) | (b))))  // the carry of a full adder

#endif
