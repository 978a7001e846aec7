// Banded global alignment of part of a read with the genome's forward strand, by one thread.
// reference/global_alignment.py defines it. This header has no kernels.
//
// The best path with at most one gap comes first, from comparisons of 32 bases at a time. Its score
// bounds how far a better path could stray, so most reads need no matrix, and most others a narrow
// one. The matrix is filled STRIP_ROWS rows at a time, in registers, so global memory holds only
// each column's state at the strip's edge.
#ifndef GLOBAL_ALIGNMENT_H
#define GLOBAL_ALIGNMENT_H

#include "hits.h"

// A CIGAR operation is stored as `length << 2 | kind`.
#define MATCH 0
#define DELETION 1
#define INSERTION 2
// A cell's move is the kind of step that its best path ends in, and whether the gaps that leave the
// cell are extended, not opened:   | insertion extended | deletion extended | kind, 2 bits |
#define IS_EXTENDED(kind) (2 << (kind))
#define STRIP_ROWS 8  // so that their moves in one column fill a word
#define UNREACHED (-(1 << 30))

// What is aligned: a column for each base of the read, and a row for each of the text. On the
// reverse strand both run backwards, which compares them as the forward strand has them.
typedef struct {
    Read read;
    GLOBAL const uint2 *text;
    i64 text_first;
    i32 first, columns, rows, step;
} Pieces;

// The best path with one gap, or none.
typedef struct {
    i32 score;
    i32 before;         // the bases before the gap
    bool could_split;   // a path with two gaps of the same kind might score as much
} OneGap;

DEVICE Pieces pieces_of(Rules rules, Read read, GLOBAL const uint2 *text, Hit hit) {
    bool is_reverse = hit.text_begin >= rules.genome_length;
    Pieces pieces = {read, text, is_reverse ? text_end(hit) - 1 : hit.text_begin,
                     is_reverse ? hit.end - 1 : hit.begin, hit.end - hit.begin, hit.text_length,
                     is_reverse ? -1 : 1};
    return pieces;
}

DEVICE u32 column_base(Pieces pieces, i32 column) {
    return read_base(pieces.read, pieces.first + pieces.step * column);
}

DEVICE u32 row_base(Pieces pieces, i32 row) {
    return text_base(pieces.text, (Row)(pieces.text_first + pieces.step * row));
}

// On the `length` cells of the diagonal from this column and row, the first mismatch from `offset`
// on. If there is none, it is `length`.
DEVICE i32 next_mismatch(Pieces pieces, i32 column, i32 row, i32 length, i32 offset) {
    u32 at = pieces.first + pieces.step * (column + offset), rest = length - offset;
    Row position = pieces.text_first + pieces.step * (row + offset);
    if (pieces.step > 0)
        return offset + match_length_forward(pieces.read, at, pieces.text, position, rest);
    return offset + match_length_backward(pieces.read, at + 1, pieces.text, position + 1, rest);
}

DEVICE i32 length_gap(Pieces pieces) { return (i32)abs(pieces.rows - pieces.columns); }

// The score with no mismatch, and only the gap that the lengths call for.
DEVICE i32 perfect_score(Scoring scoring, Pieces pieces) {
    i32 gap = length_gap(pieces);
    i32 cost = pieces.rows > pieces.columns
                   ? scoring.deletion_open + gap * scoring.deletion_extend
                   : scoring.insertion_open + gap * scoring.insertion_extend;
    return scoring.match * LESSER(pieces.rows, pieces.columns) - (gap ? cost : 0);
}

DEVICE i32 mismatch_loss(Scoring scoring, Pieces pieces, i32 column) {
    return scoring.match - pair_score(scoring, column_base(pieces, column), NONE);
}

// The path starts on the diagonal of the first cell, the head, and ends on that of the last, the
// tail. Among equally good places for the gap, it takes the first.
DEVICE OneGap place_one_gap(Scoring scoring, Pieces pieces) {
    i32 shorter = LESSER(pieces.rows, pieces.columns), gap = length_gap(pieces);
    i32 tail_column = pieces.columns - shorter, tail_row = pieces.rows - shorter;
    // `change` is the loss of the head so far, less that of the tail so far, which it replaces.
    i32 tail_loss = 0, change = 0, least_change = 0, before = 0;
    i32 in_head = gap ? -1 : shorter, in_tail = -1;
    while (true) {
        in_tail = next_mismatch(pieces, tail_column, tail_row, shorter, in_tail + 1);
        if (in_tail == shorter) break;
        while (in_head <= in_tail) {
            if (in_head >= 0) change += mismatch_loss(scoring, pieces, in_head);
            in_head = next_mismatch(pieces, 0, 0, shorter, in_head + 1);
        }
        i32 loss = mismatch_loss(scoring, pieces, tail_column + in_tail);
        change -= loss, tail_loss += loss;
        if (gap && change < least_change) least_change = change, before = in_tail + 1;
    }
    i32 loss = tail_loss + least_change;
    i32 gap_open = pieces.rows > pieces.columns ? scoring.deletion_open : scoring.insertion_open;
    OneGap path = {perfect_score(scoring, pieces) - loss, before, gap > 1 && loss >= gap_open};
    return path;
}

// How many diagonals a path can stray beyond those of the corners and still reach `score`. A detour
// needs one gap of each kind. Each further diagonal lengthens both and loses one match.
DEVICE i32 max_detour(Scoring scoring, Pieces pieces, i32 score) {
    i32 spare = scoring.match * LESSER(pieces.columns, pieces.rows) - score;
    i32 excess = pieces.rows - pieces.columns;
    spare -= scoring.deletion_open + scoring.deletion_extend * GREATER(excess, 0);
    spare -= scoring.insertion_open + scoring.insertion_extend * GREATER(-excess, 0);
    spare -= !excess;  // the plain diagonal wins a tie
    return GREATER(spare, 0) / (scoring.deletion_extend + scoring.insertion_extend + scoring.match);
}

// The band of the matrix, if bwa is asked for `band`, or 0 if `path` is the result. Paths that
// score less than `min_score` are of no interest.
DEVICE i32 matrix_band(Scoring scoring, Pieces pieces, OneGap path, i32 band, i32 min_score) {
    i32 gap = length_gap(pieces);
    i32 detour = band || gap ? max_detour(scoring, pieces, GREATER(path.score, min_score - 1)) : 0;
    if (!detour && !path.could_split) return 0;
    i32 budget = scoring.match * ((pieces.columns + 1) / 2);
    i32 max_deletion = gap_limit(budget, scoring.deletion_open, scoring.deletion_extend);
    i32 max_insertion = gap_limit(budget, scoring.insertion_open, scoring.insertion_extend);
    band = LESSER(band, (GREATER(max_deletion, max_insertion) + gap + 1) / 2);
    return LESSER(GREATER(band, gap + 3), gap + detour);
}

// The first column of the band, in the strip that has this row.
DEVICE i32 first_column(i32 row, i32 band) { return GREATER(row - row % STRIP_ROWS - band, 0); }

DEVICE i64 strip_width(Pieces pieces, i32 band) {
    return LESSER(2 * band + STRIP_ROWS, pieces.columns);
}

// The word that has a cell's move.
DEVICE i64 move_word(Pieces pieces, i32 band, i32 row, i32 column) {
    return row / STRIP_ROWS * strip_width(pieces, band) + column - first_column(row, band);
}

// The score at the matrix's border, after a gap of this length.
DEVICE i32 border_score(i32 length, i32 gap_open, i32 gap_extend) {
    return length ? -gap_open - length * gap_extend : 0;
}

// Returns the score. `moves` may be null. `edge` has two words for each column: the best score of
// the cell above the strip (H), and that of a deletion into the cell below it (E). A gap opens only
// after a match or mismatch, so it is enough to rule those out outside the band.
DEVICE i32 fill_matrix(Scoring scoring, Pieces pieces, i32 band, GLOBAL i32 *edge,
                       GLOBAL u32 *moves) {
    for (i32 column = 0; column < pieces.columns; column++) {
        edge[2 * column] =
            border_score(column + 1, scoring.insertion_open, scoring.insertion_extend);
        edge[2 * column + 1] = UNREACHED;
    }
    i32 cells[STRIP_ROWS], insertions[STRIP_ROWS];
    u32 bases[STRIP_ROWS];
    for (i32 top = 0; top < pieces.rows; top += STRIP_ROWS) {
#pragma unroll
        for (i32 i = 0; i < STRIP_ROWS; i++) {
            bases[i] = row_base(pieces, LESSER(top + i, pieces.rows - 1));
            cells[i] = border_score(top + i + 1, scoring.deletion_open, scoring.deletion_extend);
            insertions[i] = UNREACHED;
        }
        i32 low = first_column(top, band), high = LESSER(top + STRIP_ROWS + band, pieces.columns);
        i32 corner = border_score(top, scoring.deletion_open, scoring.deletion_extend);
        if (low) corner = edge[2 * (low - 1)];
        for (i32 column = low; column < high; column++) {
            i32 diagonal = corner, deletion = edge[2 * column + 1];
            u32 base = column_base(pieces, column), word = 0;
            corner = edge[2 * column];
#pragma unroll
            for (i32 i = 0; i < STRIP_ROWS; i++) {
                bool is_inside = (u32)(top + i - column + band) <= 2 * (u32)band;
                i32 paired = is_inside ? diagonal + pair_score(scoring, base, bases[i]) : UNREACHED;
                i32 new_deletion = paired - scoring.deletion_open, best = GREATER(paired, deletion);
                i32 new_insertion = paired - scoring.insertion_open;
                u32 move = insertions[i] > best ? INSERTION : deletion > paired ? DELETION : MATCH;
                if (deletion > new_deletion) move |= IS_EXTENDED(DELETION);
                if (insertions[i] > new_insertion) move |= IS_EXTENDED(INSERTION);
                word |= move << 4 * i;
                diagonal = cells[i];
                cells[i] = GREATER(best, insertions[i]);
                deletion = GREATER(deletion, new_deletion) - scoring.deletion_extend;
                insertions[i] = GREATER(insertions[i], new_insertion) - scoring.insertion_extend;
            }
            edge[2 * column] = cells[STRIP_ROWS - 1], edge[2 * column + 1] = deletion;
            if (moves) moves[move_word(pieces, band, top, column)] = word;
        }
    }
    i32 score = 0;
#pragma unroll
    for (i32 i = 0; i < STRIP_ROWS; i++)
        if (i == (pieces.rows - 1) % STRIP_ROWS) score = cells[i];
    return score;
}

// Writes the best path's operations so that they end at `end`, and returns their number.
DEVICE u32 trace_back(Pieces pieces, i32 band, GLOBAL const u32 *moves, GLOBAL u32 *end) {
    i32 row = pieces.rows - 1, column = pieces.columns - 1, count = 0;
    u32 kind = MATCH, operation = 0;
    while (row >= 0 || column >= 0) {
        if (row < 0 || column < 0) {
            kind = row < 0 ? INSERTION : DELETION;
        } else {
            u32 move = moves[move_word(pieces, band, row, column)] >> 4 * (row % STRIP_ROWS);
            kind = kind == MATCH ? move & 3 : move & IS_EXTENDED(kind) ? kind : MATCH;
        }
        if (!count || (operation & 3) != kind) operation = kind, count++;
        end[-count] = operation += 1 << 2;
        row -= kind != INSERTION, column -= kind != DELETION;
    }
    return count;
}

// The same for a path with one gap, which has at most three operations.
DEVICE u32 write_one_gap(Pieces pieces, OneGap path, GLOBAL u32 *end) {
    i32 after = LESSER(pieces.rows, pieces.columns) - path.before, count = 0;
    u32 kind = pieces.rows > pieces.columns ? DELETION : INSERTION;
    if (after) end[-++count] = after << 2 | MATCH;
    if (length_gap(pieces)) end[-++count] = length_gap(pieces) << 2 | kind;
    if (path.before) end[-++count] = path.before << 2 | MATCH;
    return count;
}

#endif
