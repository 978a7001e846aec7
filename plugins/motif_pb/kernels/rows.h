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

typedef uint4 RowBits;  // one bit for each of a row's 128 columns

// Where a sequence begins, in the text and in the match table. An array of these has one extra
// element, which marks the end of the last sequence.
typedef struct {
    u32 position, row;
} SequenceBound;

typedef struct {
    GLOBAL const RowBits *match_table, *valid_windows;
    GLOBAL const uint4 *windows;  // in the form that the method of finding near windows needs
} Tables;

typedef struct {
    u32 sequence;
    u32 first_row, rows;  // in the match table
    u32 position;         // in the text, of the window in the first row and column
    u32 stride;           // the positions between the windows of adjacent columns
} Tile;

// The kernels' `input` is one buffer, because one upload is quicker than three:
//
//     SequenceBound bounds[sequence_count + 1];  u32 starts[start_count];  u8 text[];
DEVICE GLOBAL const u32 *input_starts(GLOBAL const SequenceBound *input, u32 sequence_count) {
    return (GLOBAL const u32 *)(input + sequence_count + 1);
}

DEVICE GLOBAL const u8 *input_text(GLOBAL const SequenceBound *input, u32 sequence_count,
                                   u32 start_count) {
    return (GLOBAL const u8 *)(input_starts(input, sequence_count) + start_count);
}

// The number of rows that a sequence's windows occupy.
DEVICE u32 window_rows(SequenceBound begin, SequenceBound end) {
    return end.row - begin.row - (LENGTH - 1);
}

#define MAJORITY(a, b, c) (((a) & (b)) | ((c) & ((a) | (b))))  // the carry of a full adder

#endif
