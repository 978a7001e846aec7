// Banded Smith-Waterman extension of one side of a seed, by one thread.
//
// Rows are bases of the text and columns bases of the read. Two shortcuts leave the result as it
// is:
//
// - If the diagonal loses less to mismatches than the cheapest gap costs, every cell off it scores
//   below a cell on it. Then no matrix is needed, and 32 bases are compared at a time.
// - Once the rows outnumber the columns, each further row costs one more deleted base. The rows end
//   when even a perfect match could not pay for that.
#ifndef BANDED_H
#define BANDED_H

#include "scoring.h"

#define PACKED_SCORE_BITS 14

// The bases that follow a seed in one direction, which `step` gives as 1 or -1.
typedef struct {
    i64 text_first;
    i32 first, length, text_length, step;
    i32 start;  // the score so far
    i32 clip;
} Side;

typedef struct {
    i32 bases, text_bases, best, gain;
    i32 drift;  // how far from the diagonal a new best was ever found
} Reach;

// The cell above and to the left, the deletion that enters, and the read's base.
typedef struct {
    i32 diagonal, deletion;
    u32 base;
} Column;

// A thread's columns. In shared memory a column is a word, and a thread keeps to its own bank:
//
//     | diagonal, 14 bits | deletion, 14 bits | base, 4 bits |
//
// In global memory it is two, with the base below the deletion. `is_shared` is a constant in each
// kernel, so the choice costs nothing.
typedef struct {
    bool is_shared;
    LOCAL u32 *words;
    u32 stride;
    GLOBAL uint2 *pairs;
} Columns;

DEVICE Column column_at(Columns columns, i32 number) {
    Column column;
    if (columns.is_shared) {
        u32 word = columns.words[number * columns.stride];
        column.diagonal = word >> (4 + PACKED_SCORE_BITS);
        column.deletion = word >> 4 & ((1 << PACKED_SCORE_BITS) - 1);
        column.base = word & 15;
    } else {
        uint2 pair = columns.pairs[number];
        column.diagonal = pair.x, column.deletion = pair.y >> 4, column.base = pair.y & 15;
    }
    return column;
}

DEVICE void set_column(Columns columns, i32 number, i32 diagonal, i32 deletion, u32 base) {
    u32 lower = (u32)deletion * 16 + base;
    if (columns.is_shared)
        columns.words[number * columns.stride] = diagonal * (16u << PACKED_SCORE_BITS) + lower;
    else
        columns.pairs[number] = make_uint2(diagonal, lower);
}

DEVICE bool is_dead(Column column) { return !(column.diagonal | column.deletion); }

// The side ends at its best cell, unless clipping there would cost more than going on to the end.
DEVICE Reach settle(Side side, Reach at_best, i32 at_end, i32 end_rows) {
    Reach reach = at_best;
    reach.gain = reach.best - side.start;
    if (at_end > 0 && at_end > reach.best - side.clip)
        reach.bases = side.length, reach.text_bases = end_rows, reach.gain = at_end - side.start;
    return reach;
}

// The first shortcut. It returns false where it does not apply.
DEVICE bool extend_without_gaps(Scoring scoring, Read read, GLOBAL const uint2 *text, Side side,
                                Reach *reach) {
    i32 limit = LESSER(scoring.deletion_open + scoring.deletion_extend,
                       scoring.insertion_open + scoring.insertion_extend);
    limit = LESSER(limit, side.start);
    if (scoring.z_drop) limit = LESSER(limit, scoring.z_drop);
    if (side.text_length < side.length) return false;
    Reach at_best = {0, 0, side.start, 0, 0};
    i32 score = side.start, done = 0;
    while (done < side.length) {
        i32 offset = side.first + side.step * done, rest = side.length - done;
        Row position = side.text_first + side.step * done;
        i32 run = side.step > 0 ? agree_rightwards(read, offset, text, position, rest)
                                : agree_leftwards(read, offset + 1, text, position + 1, rest);
        score += scoring.match * run, done += run;
        if (score > at_best.best) at_best.best = score, at_best.bases = at_best.text_bases = done;
        if (run == rest) break;
        score += pair_score(scoring, read_base(read, offset + side.step * run), NONE), done++;
        if (side.start + scoring.match * done - score >= limit) return false;
    }
    *reach = settle(side, at_best, score, side.length);
    return true;
}

DEVICE i32 top_border(Scoring scoring, Side side, i32 column) {
    return side.start - scoring.insertion_open - (column + 1) * scoring.insertion_extend;
}

// Needs side.length + 1 columns.
DEVICE Reach extend_in_band(Scoring scoring, Read read, GLOBAL const uint2 *text, Side side,
                            i32 band, Columns columns) {
    i32 length = side.length, budget = scoring.match * length + side.clip;
    i32 inserted = affordable(budget, scoring.insertion_open, scoring.insertion_extend);
    i32 deleted = affordable(budget, scoring.deletion_open, scoring.deletion_extend);
    band = LESSER(band, LESSER(inserted, deleted));
    for (i32 number = 0; number <= length; number++) {
        i32 border = number ? top_border(scoring, side, number - 1) : side.start;
        u32 base = number < length ? read_base(read, side.first + side.step * number) : 0;
        set_column(columns, number, GREATER(border, 0), 0, base);
    }
    // As in bwa, a column that no row has reached still holds the top border, however late.
    i32 late_border = top_border(scoring, side, band + 1) + scoring.match * (length - band - 2);
    i32 perfect = side.start + scoring.match * length;
    Reach at_best = {0, 0, side.start, 0, 0};
    i32 low = 0, high = length, at_end = 0, end_rows = 0;
    for (i32 row = 0; row < side.text_length; row++) {
        low = GREATER(low, row - band), high = LESSER(high, LESSER(row + band + 1, length));
        if (low >= high) break;
        if (row >= length) {
            i32 most =
                perfect - scoring.deletion_open - scoring.deletion_extend * (row - length + 1);
            if (GREATER(most, late_border) < GREATER(at_end, at_best.best - side.clip + 1)) break;
        }
        u32 base = text_base(text, side.text_first + side.step * row);
        i32 cell =
            low ? 0 : side.start - scoring.deletion_open - (row + 1) * scoring.deletion_extend;
        cell = GREATER(cell, 0);
        i32 peak = 0, peak_columns = 0, insertion = 0;
        Column column = column_at(columns, low);
#pragma unroll 4
        for (i32 number = low; number < high; number++) {
            Column next = column_at(columns, number + 1);  // early, to hide its latency
            i32 paired = column.diagonal + pair_score(scoring, column.base, base);
            paired = column.diagonal ? paired : 0;
            i32 deletion = GREATER(column.deletion, paired - scoring.deletion_open);
            deletion = GREATER(deletion - scoring.deletion_extend, 0);
            set_column(columns, number, cell, deletion, column.base);
            cell = GREATER(GREATER(paired, column.deletion), insertion);
            insertion =
                GREATER(insertion, paired - scoring.insertion_open) - scoring.insertion_extend;
            peak_columns = cell >= peak ? number + 1 : peak_columns;
            peak = GREATER(peak, cell);
            column = next;
        }
        set_column(columns, high, cell, 0, column.base);

        if (high == length && cell >= at_end) at_end = cell, end_rows = row + 1;
        if (!peak) break;
        if (peak > at_best.best) {
            i32 drift = GREATER(peak_columns - row - 1, row + 1 - peak_columns);
            Reach better = {peak_columns, row + 1, peak, 0, GREATER(at_best.drift, drift)};
            at_best = better;
        } else if (scoring.z_drop) {
            i64 skew = (row + 1 - at_best.text_bases) - (peak_columns - at_best.bases);
            i64 gap = skew > 0 ? skew * scoring.deletion_extend : -skew * scoring.insertion_extend;
            if (at_best.best - peak - gap > scoring.z_drop) break;
        }
        while (is_dead(column_at(columns, low))) low++;
        while (is_dead(column_at(columns, high))) high--;
        high += 2;
    }
    return settle(side, at_best, at_end, end_rows);
}

#endif
