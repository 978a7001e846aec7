// The layout of the input, and of the tables that the search reads it from. It has no kernel.
//
// A sequence's windows are laid out in `rows` rows of 128 one-bit columns, column by column, so
// that window = column * rows + row. Position i of the windows in row r is then position 0 of the
// windows in row r + i. So a table of rows + LENGTH - 1 rows serves every position with no shifts:
//
//     match_table[row][base], bit `column`:   text[column * rows + row] == base
//     valid_windows[row], bit `column`:       that window holds LENGTH unambiguous bases
//
// The search takes a sequence a tile at a time. A tile is up to TILE_ROWS consecutive rows.
#ifndef ROWS_H
#define ROWS_H

#include "pattern.h"

#define STARTS_PER_BLOCK 32
#define BLOCK_SIZE (STARTS_PER_BLOCK * WARPS_PER_BLOCK)
#define WINDOWS_PER_ROW 128

typedef uint4 RowBits;  // one bit for each of a row's columns

// The kernels' input is one buffer, because one upload is quicker than three:
//
//     u32 bounds[sequence_count + 1];  u32 starts[start_count];  u8 text[];
typedef struct {
    GLOBAL const u32 *bounds, *starts;
    GLOBAL const u8 *text;
    u32 sequence_count;
} Input;

DEVICE Input split_input(GLOBAL const u32 *buffer, u32 sequence_count, u32 start_count) {
    GLOBAL const u32 *starts = buffer + sequence_count + 1;
    Input input = {buffer, starts, (GLOBAL const u8 *)(starts + start_count), sequence_count};
    return input;
}

// Where a sequence's rows begin in the match table. This leaves enough rows for each sequence, and
// at most one too many, with no sum over the earlier sequences.
DEVICE u32 first_table_row(Input input, u32 sequence) {
    return input.bounds[sequence] / WINDOWS_PER_ROW + sequence * LENGTH;
}

DEVICE u32 table_rows(Input input) {
    return first_table_row(input, input.sequence_count) + SPARE_ROWS;
}

typedef struct {
    u32 index;
    u32 position, separator;  // in the text, of its first base and of the ambiguous one at its end
    u32 first_row;            // in the match table
    u32 rows;                 // in which windows begin
} Sequence;

DEVICE Sequence read_sequence(Input input, u32 index) {
    u32 position = input.bounds[index], end = input.bounds[index + 1];
    u32 rows = (end - position - LENGTH + WINDOWS_PER_ROW - 1) / WINDOWS_PER_ROW;
    Sequence sequence = {index, position, end - 1, first_table_row(input, index), rows};
    return sequence;
}

// The tables share one buffer too. Only bit_sliced.h has `valid_windows`.
typedef struct {
    GLOBAL const RowBits *match_table, *valid_windows;
    GLOBAL const uint4 *windows;  // in the form that the method of finding near windows needs
} Tables;

DEVICE u32 valid_windows_offset(Input input) { return 4 * table_rows(input); }
DEVICE u32 windows_offset(Input input) { return (TENSOR_CORES ? 4 : 5) * table_rows(input); }

#define MAJORITY(a, b, c) (((a) & (b)) | ((c) & ((a) | (b))))  // the carry of a full adder

#endif
