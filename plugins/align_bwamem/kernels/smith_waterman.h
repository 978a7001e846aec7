// Banded Smith-Waterman extension of one side of a seed, as in bwa.
//
// One thread computes a whole matrix, row by row: the matrices are small and many, and each row's
// range of columns depends on the row before. Rows are text bases and columns are read bases.
//
// Two shortcuts leave the result unchanged:
//
// - If the main diagonal loses less to mismatches than the cheapest gap costs, every other cell
//   scores below a cell of the diagonal. Then no matrix is needed, and 32 bases are compared at
//   once.
// - Once the rows outnumber the columns, each further row costs one more deleted base. The loop
//   ends when even a perfect match could not make up for those deletions.
#ifndef SMITH_WATERMAN_H
#define SMITH_WATERMAN_H

#include "scoring.h"

#define PACKED_SCORE_BITS 14

// The bases on one side of a seed, starting next to the seed.
typedef struct {
    i64 text_first;
    i32 first, length, text_length;
    i32 step;  // -1 for the left side, 1 for the right
    i32 start_score;
    i32 clip_penalty;
} Side;

typedef struct {
    i32 bases, text_bases;  // how far the alignment goes
    i32 best_score;
    i32 gain;        // the score at the alignment's end, less the start score
    i32 max_offset;  // the greatest distance from the diagonal at which a new best score was found
} SideResult;

// What the next row needs in one column.
typedef struct {
    i32 diagonal;  // H of the cell above and to the left
    i32 deletion;  // E: the score of a deletion into this cell
    u32 base;      // of the read
} Column;

// A thread's columns. In shared memory a column is one word, and a thread uses only its own bank:
//
//     | diagonal, 14 bits | deletion, 14 bits | base, 4 bits |
//
// In global memory it is two words:
//
//     x: | diagonal, 32 bits |    y: | deletion, 28 bits | base, 4 bits |
//
// `is_shared` is a constant in each kernel, so the choice costs nothing.
typedef struct {
    bool is_shared;
    LOCAL u32 *shared_words;
    u32 stride;  // between the shared words of consecutive columns
    GLOBAL uint2 *global_pairs;
} Columns;

DEVICE Column load_column(Columns columns, i32 j) {
    Column column;
    if (columns.is_shared) {
        u32 word = columns.shared_words[j * columns.stride];
        column.diagonal = word >> (4 + PACKED_SCORE_BITS);
        column.deletion = word >> 4 & ((1 << PACKED_SCORE_BITS) - 1);
        column.base = word & 15;
    } else {
        uint2 pair = columns.global_pairs[j];
        column.diagonal = pair.x, column.deletion = pair.y >> 4, column.base = pair.y & 15;
    }
    return column;
}

DEVICE void store_column(Columns columns, i32 j, i32 diagonal, i32 deletion, u32 base) {
    u32 low_bits = (u32)deletion * 16 + base;
    if (columns.is_shared)
        columns.shared_words[j * columns.stride] = diagonal * (16u << PACKED_SCORE_BITS) + low_bits;
    else
        columns.global_pairs[j] = make_uint2(diagonal, low_bits);
}

DEVICE bool is_zero(Column column) { return !(column.diagonal | column.deletion); }

// The alignment ends at its best cell, unless clipping there costs more than reaching the read's
// end, which scores `end_score` after `end_rows` text bases.
DEVICE SideResult choose_end(Side side, SideResult best, i32 end_score, i32 end_rows) {
    SideResult result = best;
    result.gain = result.best_score - side.start_score;
    if (end_score > 0 && end_score > result.best_score - side.clip_penalty) {
        result.bases = side.length;
        result.text_bases = end_rows;
        result.gain = end_score - side.start_score;
    }
    return result;
}

// The first shortcut. Returns false if it does not apply.
DEVICE bool extend_ungapped(Scoring scoring, Read read, GLOBAL const uint2 *text, Side side,
                            SideResult *result) {
    i32 loss_limit = LESSER(scoring.deletion_open + scoring.deletion_extend,
                            scoring.insertion_open + scoring.insertion_extend);
    loss_limit = LESSER(loss_limit, side.start_score);
    if (scoring.z_drop) loss_limit = LESSER(loss_limit, scoring.z_drop);
    if (side.text_length < side.length) return false;
    SideResult best = {.best_score = side.start_score};
    i32 score = side.start_score, done = 0;
    while (done < side.length) {
        i32 offset = side.first + side.step * done, rest = side.length - done;
        Row position = side.text_first + side.step * done;
        i32 run = side.step > 0 ? match_length_forward(read, offset, text, position, rest)
                                : match_length_backward(read, offset + 1, text, position + 1, rest);
        score += scoring.match * run, done += run;
        if (score > best.best_score) best.best_score = score, best.bases = best.text_bases = done;
        if (run == rest) break;
        score += pair_score(scoring, read_base(read, offset + side.step * run), NONE), done++;
        if (side.start_score + scoring.match * done - score >= loss_limit) return false;
    }
    *result = choose_end(side, best, score, side.length);
    return true;
}

// The score above the first row, where the read's bases up to column j are inserted.
DEVICE i32 top_border(Scoring scoring, Side side, i32 j) {
    return side.start_score - scoring.insertion_open - (j + 1) * scoring.insertion_extend;
}

// `columns` must hold side.length + 1 columns.
DEVICE SideResult extend_banded(Scoring scoring, Read read, GLOBAL const uint2 *text, Side side,
                                i32 band, Columns columns) {
    i32 length = side.length, budget = scoring.match * length + side.clip_penalty;
    i32 max_insertion = gap_limit(budget, scoring.insertion_open, scoring.insertion_extend);
    i32 max_deletion = gap_limit(budget, scoring.deletion_open, scoring.deletion_extend);
    band = LESSER(band, LESSER(max_insertion, max_deletion));
    for (i32 j = 0; j <= length; j++) {
        i32 border = j ? top_border(scoring, side, j - 1) : side.start_score;
        u32 base = j < length ? read_base(read, side.first + side.step * j) : 0;
        store_column(columns, j, GREATER(border, 0), 0, base);
    }
    // As in bwa, a column that no row has reached still holds the top border, so a path can start
    // from that score in any later row. The second shortcut must allow for the best such path.
    i32 border_bound = top_border(scoring, side, band + 1) + scoring.match * (length - band - 2);
    i32 perfect = side.start_score + scoring.match * length;
    SideResult best = {.best_score = side.start_score};
    i32 low = 0, high = length, end_score = 0, end_rows = 0;
    for (i32 row = 0; row < side.text_length; row++) {
        low = GREATER(low, row - band), high = LESSER(high, LESSER(row + band + 1, length));
        if (low >= high) break;
        if (row >= length) {
            i32 bound =
                perfect - scoring.deletion_open - scoring.deletion_extend * (row - length + 1);
            i32 needed = GREATER(end_score, best.best_score - side.clip_penalty + 1);
            if (GREATER(bound, border_bound) < needed) break;
        }
        u32 base = text_base(text, side.text_first + side.step * row);
        i32 left_border =
            side.start_score - scoring.deletion_open - (row + 1) * scoring.deletion_extend;
        i32 cell = low ? 0 : left_border;
        cell = GREATER(cell, 0);
        i32 row_max = 0, row_max_bases = 0, insertion = 0;
        Column column = load_column(columns, low);
#pragma unroll 4
        for (i32 j = low; j < high; j++) {
            Column next = load_column(columns, j + 1);  // loaded early to hide its latency
            i32 paired = column.diagonal + pair_score(scoring, column.base, base);
            paired = column.diagonal ? paired : 0;
            i32 deletion = GREATER(column.deletion, paired - scoring.deletion_open);
            deletion = GREATER(deletion - scoring.deletion_extend, 0);
            store_column(columns, j, cell, deletion, column.base);
            cell = GREATER(GREATER(paired, column.deletion), insertion);
            insertion =
                GREATER(insertion, paired - scoring.insertion_open) - scoring.insertion_extend;
            row_max_bases = cell >= row_max ? j + 1 : row_max_bases;
            row_max = GREATER(row_max, cell);
            column = next;
        }
        store_column(columns, high, cell, 0, column.base);

        if (high == length && cell >= end_score) end_score = cell, end_rows = row + 1;
        if (!row_max) break;
        if (row_max > best.best_score) {
            i32 offset = GREATER(row_max_bases - row - 1, row + 1 - row_max_bases);
            SideResult better = {.bases = row_max_bases, .text_bases = row + 1,
                                 .best_score = row_max,
                                 .max_offset = GREATER(best.max_offset, offset)};
            best = better;
        } else if (scoring.z_drop) {
            i64 gap = (row + 1 - best.text_bases) - (row_max_bases - best.bases);
            i64 cost = gap > 0 ? gap * scoring.deletion_extend : -gap * scoring.insertion_extend;
            if (best.best_score - row_max - cost > scoring.z_drop) break;
        }
        // The next row runs from the first non-zero column to the column after the last.
        while (is_zero(load_column(columns, low))) low++;
        while (is_zero(load_column(columns, high))) high--;
        high += 2;
    }
    return choose_end(side, best, end_score, end_rows);
}

#endif
