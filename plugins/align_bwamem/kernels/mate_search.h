// The local alignments of mate rescue: each looks for a read in a window of the text near its mate.
// reference/local_alignment.py defines them, with their padding and blocks.
//
// One thread handles one search. It takes STRIP columns at a time, in registers, down all rows, so
// global memory holds only each row's state at the strip's edge, and a read may have any length.
// Where the device is fast with 16-bit pairs, and the scores fit, it takes two strips at once.
#ifndef MATE_SEARCH_H
#define MATE_SEARCH_H

#include "score_pairs.h"
#include "scoring.h"
#include "searches.h"

#define STRIP 16
#define BEYOND_READ (-(1 << 29))  // the score of a column past the padding
#define LEAST_BYTE (-128)

// The first `length` columns against `rows` rows. Of those, the first `flipped_rows` are taken in
// reverse order; and if there are any such, so are the columns.
typedef struct {
    i32 length, rows, flipped_rows;
} Pass;

// The code of a column's base, as the pass sees it.
DEVICE i32 column_code(GLOBAL const u8 *bases, MateSearch search, Pass pass, i32 column) {
    i32 at = pass.flipped_rows ? pass.length - 1 - column : column;
    i32 code = bases[search.first_base + (search.is_reverse ? search.length - 1 - at : at)];
    return search.is_reverse && code != AMBIGUOUS ? code ^ 3 : code;
}

DEVICE u32 row_code(GLOBAL const uint2 *text, MateSearch search, Pass pass, i32 row) {
    i32 offset = row < pass.flipped_rows ? pass.flipped_rows - 1 - row : row;
    return text_base(text, (Row)(search.window_begin + offset));
}

// `best` is a score times STRIP, plus the columns that follow it in the strip from `first` on.
DEVICE uint4 with_best(uint4 edge, u32 best, i32 first) {
    if (best / STRIP > edge.z) edge.z = best / STRIP, edge.w = first + STRIP - 1 - best % STRIP;
    return edge;
}

// Row r ends up with its best score in edges[r * stride].z, and the first column with that in .w.
// Between strips, .x has the row's last cell, and .y the insertion that leaves it. `has_cuts`
// says that insertions open for free. It is a constant in each call, so others do not pay for it.
DEVICE void fill_rows(Scoring scoring, GLOBAL const u8 *bases, GLOBAL const uint2 *text,
                      MateSearch search, Pass pass, GLOBAL uint4 *edges, u64 stride,
                      bool has_cuts) {
    i32 deletion_cost = scoring.deletion_open + scoring.deletion_extend;
    i32 insertion_cost = scoring.insertion_open + scoring.insertion_extend;
    i32 block = (pass.length + search.blocks - 1) / search.blocks;
    for (i32 first = 0; first < block * search.blocks; first += STRIP) {
        i32 codes[STRIP], mismatches[STRIP], cells[STRIP], deletions[STRIP];
        u32 cuts = 0;
#pragma unroll
        for (i32 i = 0; i < STRIP; i++) {
            i32 column = first + i, code = AMBIGUOUS;
            mismatches[i] = column < block * search.blocks ? 0 : BEYOND_READ;
            if (column < pass.length) {
                code = column_code(bases, search, pass, column);
                mismatches[i] = code == AMBIGUOUS ? -AMBIGUOUS_PENALTY : -scoring.mismatch;
            }
            codes[i] = code;
            cells[i] = deletions[i] = 0;
            cuts |= (u32)(has_cuts && column % block == 0) << i;
        }
        i32 corner = 0;
        uint4 next_edge = make_uint4(0, 0, 0, 0);
        if (first) next_edge = edges[0];
        for (i32 row = 0; row < pass.rows; row++) {
            uint4 edge = next_edge;  // loaded a row early, to hide its latency
            if (first && row + 1 < pass.rows) next_edge = edges[(row + 1) * stride];
            i32 base = row_code(text, search, pass, row);
            i32 diagonal = corner, insertion = edge.y, best = 0;
            corner = edge.x;
#pragma unroll
            for (i32 i = 0; i < STRIP; i++) {
                i32 entering = insertion;
                if (cuts >> i & 1) insertion = 0;
                i32 cell = diagonal + (codes[i] == base ? scoring.match : mismatches[i]);
                cell = GREATER(GREATER(cell, deletions[i]), insertion);
                diagonal = cells[i];
                cells[i] = has_cuts ? GREATER(cell, entering) : cell;
                i32 deletion =
                    GREATER(deletions[i] - scoring.deletion_extend, cell - deletion_cost);
                deletions[i] = GREATER(deletion, 0);
                insertion = GREATER(insertion - scoring.insertion_extend, cell - insertion_cost);
                best = GREATER(best, cell * STRIP + STRIP - 1 - i);
            }
            edge = with_best(edge, best, first);
            edges[row * stride] = make_uint4(cells[STRIP - 1], insertion, edge.z, edge.w);
        }
    }
}

// A column's score against each of the four bases, as signed bytes.
DEVICE u32 column_profile(Scoring scoring, GLOBAL const u8 *bases, MateSearch search, Pass pass,
                          i32 column, i32 padded_length) {
    if (column >= pass.length) return column < padded_length ? 0 : 0x01010101u * (u8)LEAST_BYTE;
    u32 code = column_code(bases, search, pass, column), profile = 0;
    for (u32 base = 0; base < 4; base++)
        profile |= (u32)(u8)pair_score(scoring, code, base) << 8 * base;
    return profile;
}

// A score must leave room for its column. A column past the padding scores only LEAST_BYTE, so a
// step into it must not be cheaper than a deletion beside it.
DEVICE bool fits_pairs(Scoring scoring, MateSearch search) {
    return PAIRS_SCORES && scoring.insertion_open &&
           scoring.match * search.length < (1 << 15) / STRIP &&
           scoring.deletion_open + scoring.deletion_extend <= -LEAST_BYTE;
}

// `fill_rows` for two strips at once. The high halves hold the second, which is one row behind.
DEVICE void fill_rows_in_pairs(Scoring scoring, GLOBAL const u8 *bases, GLOBAL const uint2 *text,
                               MateSearch search, Pass pass, GLOBAL uint4 *edges, u64 stride) {
    ScorePair deletion_step = in_both(-scoring.deletion_extend);
    ScorePair insertion_step = in_both(-scoring.insertion_extend);
    ScorePair new_deletion = in_both(-scoring.deletion_open - scoring.deletion_extend);
    ScorePair new_insertion = in_both(-scoring.insertion_open - scoring.insertion_extend);
    i32 padded_length = (pass.length + search.blocks - 1) / search.blocks * search.blocks;
    for (i32 first = 0; first < padded_length; first += 2 * STRIP) {
        u32 lows[STRIP], highs[STRIP];
        ScorePair cells[STRIP], deletions[STRIP];
#pragma unroll
        for (i32 i = 0; i < STRIP; i++) {
            lows[i] = column_profile(scoring, bases, search, pass, first + i, padded_length);
            highs[i] =
                column_profile(scoring, bases, search, pass, first + STRIP + i, padded_length);
            cells[i] = deletions[i] = 0;
        }
        ScorePair corner = 0, insertion = 0;
        u32 base = 0;
        uint4 behind = make_uint4(0, 0, 0, 0), next_edge = behind;
        if (first) next_edge = edges[0];
        for (i32 row = 0; row <= pass.rows; row++) {
            uint4 edge = next_edge;
            if (first && row + 1 < pass.rows) next_edge = edges[(row + 1) * stride];
            u32 base_behind = base;
            if (row < pass.rows) base = row_code(text, search, pass, row);
            ScorePair diagonal = corner, best = 0;
            corner = score_pair(edge.x, low_score(cells[STRIP - 1]));
            insertion = score_pair(edge.y, low_score(insertion));
#pragma unroll
            for (i32 i = 0; i < STRIP; i++) {
                ScorePair score = look_up_pair(lows[i], highs[i], base, base_behind);
                ScorePair cell = max_pairs(add_pairs(diagonal, score), deletions[i]);
                diagonal = cells[i];
                cells[i] = cell = max_pairs(cell, insertion);
                deletions[i] = max_pairs_or_zero(add_pairs(deletions[i], deletion_step),
                                                 add_pairs(cell, new_deletion));
                insertion =
                    max_pairs(add_pairs(insertion, insertion_step), add_pairs(cell, new_insertion));
                best = max_pairs(best, cell * STRIP + in_both(STRIP - 1 - i));
            }
            if (row) {
                behind = with_best(behind, high_score(best), first + STRIP);
                edges[(row - 1) * stride] = make_uint4(high_score(cells[STRIP - 1]),
                                                       high_score(insertion), behind.z, behind.w);
            } else {  // the second strip has not begun
#pragma unroll
                for (i32 i = 0; i < STRIP; i++) cells[i] &= 0xFFFF, deletions[i] &= 0xFFFF;
            }
            behind = with_best(edge, low_score(best), first);
        }
    }
}

// The highest peak among the rows' scores that is not near the match's last row, or -1.
DEVICE i32 tandem_score(Scoring scoring, i32 min_score, MateMatch match, i32 rows,
                        GLOBAL const uint4 *edges, u64 stride) {
    i32 reach = (match.score + scoring.match - 1) / scoring.match, last = match.end_row - 1;
    i32 tandem = -1, peak = -1, peak_row = -2;
    for (i32 row = 0; row <= rows; row++) {
        i32 score = row < rows ? edges[row * stride].z : 0;
        if (row < rows && score < min_score) continue;
        if (row < rows && row == peak_row + 1) {
            if (score > peak) peak = score, peak_row = row;
            continue;
        }
        if (peak_row < last - reach || peak_row > last + reach) tandem = GREATER(tandem, peak);
        peak = score, peak_row = row;
    }
    return tandem;
}

// The first pass finds the match's end, and the second, which runs backwards from there, its start.
DEVICE MateMatch search_mate(Scoring scoring, i32 min_score, GLOBAL const u8 *bases,
                             GLOBAL const uint2 *text, MateSearch search, GLOBAL uint4 *edges,
                             u64 stride) {
    MateMatch match = {0, 0, 0, 0, 0, 0}, nothing = match;
    if (!search.length) return nothing;
    Pass pass = {search.length, search.rows, 0};
#pragma unroll 1
    while (true) {
        if (fits_pairs(scoring, search))
            fill_rows_in_pairs(scoring, bases, text, search, pass, edges, stride);
        else if (scoring.insertion_open)
            fill_rows(scoring, bases, text, search, pass, edges, stride, false);
        else
            fill_rows(scoring, bases, text, search, pass, edges, stride, true);
        if (pass.flipped_rows) break;
        for (i32 row = 0; row < search.rows; row++) {
            uint4 edge = edges[row * stride];
            if ((i32)edge.z > match.score)
                match.score = edge.z, match.end = edge.w + 1, match.end_row = row + 1;
        }
        if (match.score < min_score) return nothing;
        match.tandem_score = tandem_score(scoring, min_score, match, search.rows, edges, stride);
        pass.length = match.end, pass.flipped_rows = match.end_row;
        // The match can afford only this many deleted bases, unless insertions are cut.
        i32 deleted = (scoring.match * match.end - match.score) / scoring.deletion_extend;
        if (scoring.insertion_open) pass.rows = LESSER(match.end_row, match.end + deleted);
    }
    for (i32 row = 0; row < pass.rows; row++) {
        uint4 edge = edges[row * stride];
        if ((i32)edge.z < match.score) continue;
        match.begin = match.end - 1 - edge.w, match.first_row = match.end_row - 1 - row;
        return (i32)edge.z == match.score ? match : nothing;
    }
    return nothing;
}

// The threads share the searches from `first_search` on, as memory may not suffice for one thread
// each. `edges` has `thread_count` elements for each row of the longest window.
KERNEL void search_mates(GLOBAL const uint2 *RESTRICT text, GLOBAL const u8 *RESTRICT bases,
                         Scoring scoring, i32 min_score,
                         GLOBAL const MateSearch *RESTRICT searches, u32 first_search,
                         u32 search_count, u32 thread_count, GLOBAL uint4 *RESTRICT edges,
                         GLOBAL MateMatch *RESTRICT matches) {
    if (thread_in_grid() >= thread_count) return;
    for (u32 i = first_search + thread_in_grid(); i < search_count; i += thread_count)
        matches[i] = search_mate(scoring, min_score, bases, text, searches[i],
                                 edges + thread_in_grid(), thread_count);
}

#endif
