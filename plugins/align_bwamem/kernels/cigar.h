// Computes the CIGAR, final position and edit distance of each *alignment*: a hit that has a
// record, or is listed in an XA tag.
//
// One thread handles one alignment. `size_cigars` first finds the widest matrix that it could need,
// and a prefix sum then gives it a range of `words`:
//
//     | room for the operations, which end where it does | the matrix's edge | its moves |
//
// The alignments that may need a matrix get the first threads, so that they fill their warps.
#ifndef CIGAR_H
#define CIGAR_H

#include "global_alignment.h"
#include "mark_primary.h"

// An unmapped read has one of these too.
typedef struct {
    u32 read_id;
    u32 hit;           // among the ranked hits of all reads, or NONE
    i32 listed_mapq;   // as the XB tag gives it
    i32 skipped_rows;  // of a leading deletion, which is left out
    i64 position;      // of its leftmost base, on the genome's forward strand
    i64 five_prime;    // the same of its first base in the read
    u32 cigar_begin, cigar_length;  // in `words`
    i32 edit_distance;
} Alignment;

// `alignment_bounds` is the prefix sum of the counts from `count_alignments`.
KERNEL void list_alignments(GLOBAL const u32 *RESTRICT schedule, u32 team_count, Scoring scoring,
                            Rules rules, GLOBAL const HitList *RESTRICT lists,
                            GLOBAL Hit *RESTRICT ranked_hits, GLOBAL Mark *RESTRICT marks,
                            GLOBAL const u64 *RESTRICT alignment_bounds,
                            GLOBAL Alignment *RESTRICT alignments) {
    SHARED u32 values[TEAM_BLOCK];
    Team team = scheduled_team(team_count, values);
    u32 read_id = scheduled_read(team, schedule), count = 0;
    if (read_id == NONE) return;
    Ranked ranked = ranked_at(lists[read_id], ranked_hits, marks);
    alignments += alignment_bounds[read_id];
    Alignment alignment = {.read_id = read_id, .hit = NONE};
    FOR_EACH_TOGETHER(team, i, ranked.count) {
        bool is_listed =
            i < ranked.count && (ranked.marks[i].is_printed || ranked.marks[i].is_alternative);
        u32 slot = next_slot(team, is_listed, &count);
        if (!is_listed) continue;
        alignment.hit = lists[read_id].first + i;
        if (rules.lists_scores) alignment.listed_mapq = mapping_quality(scoring, rules, ranked, i);
        alignments[slot] = alignment;
    }
    if (!count && !team.lane) alignments[0] = alignment;
}

// The band that a gap of one kind could need, in a hit that is `loss` short of perfect.
DEVICE i32 band_for_gap(i32 loss, i32 gap, i32 match, i32 gap_open, i32 gap_extend) {
    if (!gap && loss < 2 * (gap_open + gap_extend - match)) return 0;
    return GREATER(gap, (loss - gap_open + 2 * gap_extend) / gap_extend);
}

// The band doubles from one attempt to the next.
DEVICE i32 band_of_attempt(Scoring scoring, Rules rules, Hit hit, Pieces pieces, u32 attempt) {
    i32 loss = scoring.match * LESSER(pieces.columns, pieces.rows) - hit.path_score;
    i32 gap = length_gap(pieces);
    i32 deletion =
        band_for_gap(loss, gap, scoring.match, scoring.deletion_open, scoring.deletion_extend);
    i32 insertion =
        band_for_gap(loss, gap, scoring.match, scoring.insertion_open, scoring.insertion_extend);
    i32 band = GREATER(deletion, insertion);
    if (band > rules.band) band = LESSER(band, hit.band);
    return LESSER(band << attempt, 4 * rules.band);
}

DEVICE i32 widest_matrix(Scoring scoring, Rules rules, Hit hit, Pieces pieces, OneGap path) {
    i32 band = band_of_attempt(scoring, rules, hit, pieces, MAX_ATTEMPTS - 1);
    return matrix_band(scoring, pieces, path, band, UNREACHED);
}

DEVICE u32 max_operations(Pieces pieces, i32 matrix_width) {
    return matrix_width ? 2 * pieces.columns + 1 : 3;
}

DEVICE u32 edge_words(Pieces pieces) { return 2 * pieces.columns; }

// `order` gets the alignment for each thread of `compute_cigars`. It is filled from both ends,
// whose lengths are `taken`, which starts as zeros.
KERNEL void size_cigars(Scoring scoring, Rules rules, GLOBAL const uint2 *RESTRICT text,
                        GLOBAL const uint4 *RESTRICT packed_reads,
                        GLOBAL const u32 *RESTRICT read_bounds,
                        GLOBAL const Hit *RESTRICT ranked_hits,
                        GLOBAL const Alignment *RESTRICT alignments, u32 alignment_count,
                        GLOBAL u64 *RESTRICT counts, GLOBAL u32 *RESTRICT taken,
                        GLOBAL u32 *RESTRICT order) {
    u32 number = thread_in_grid();
    if (number >= alignment_count) return;
    u64 size = 0;
    i32 band = 0;
    if (alignments[number].hit != NONE) {
        Hit hit = ranked_hits[alignments[number].hit];
        Read read = get_read(packed_reads, read_bounds, alignments[number].read_id);
        Pieces pieces = pieces_of(rules, read, text, hit);
        band = widest_matrix(scoring, rules, hit, pieces, place_one_gap(scoring, pieces));
        size = max_operations(pieces, band);
        i32 strips = (pieces.rows + STRIP_ROWS - 1) / STRIP_ROWS;
        if (band) size += edge_words(pieces) + strips * strip_width(pieces, band);
    }
    counts[number] = size;
    if (band)
        order[fetch_add(taken, 1)] = number;
    else
        order[alignment_count - 1 - fetch_add(taken + 1, 1)] = number;
}

// Aligns with ever wider bands, until the score is about that of extension. Returns the number of
// operations, which end at `end`.
DEVICE u32 find_path(Scoring scoring, Rules rules, Hit hit, Pieces pieces, OneGap path,
                     GLOBAL u32 *end) {
    GLOBAL u32 *moves = end + edge_words(pieces);
    i32 previous_score = 0, width = 0;
#pragma unroll 1
    for (u32 attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        i32 band = band_of_attempt(scoring, rules, hit, pieces, attempt), score = path.score;
        i32 previous_width = width;
        width = matrix_band(scoring, pieces, path, band, UNREACHED);
        if (attempt && width == previous_width) break;  // which would give the same score
        if (width) score = fill_matrix(scoring, pieces, width, (GLOBAL i32 *)end, moves);
        if (band == 4 * rules.band || (attempt && score == previous_score)) break;
        if (score >= hit.path_score - scoring.match) break;
        previous_score = score;
    }
    if (!width) return write_one_gap(pieces, path, end);
    return trace_back(pieces, width, moves, end);
}

// How many operations NM and MD count. They leave out a trailing deletion.
DEVICE u32 edit_operations(Alignment alignment, GLOBAL const u32 *words) {
    u32 last = words[alignment.cigar_begin + alignment.cigar_length - 1];
    return alignment.cigar_length - ((last & 3) == DELETION);
}

DEVICE i32 edit_distance(Pieces pieces, Alignment alignment, GLOBAL const u32 *words) {
    i32 edits = 0, column = 0, row = alignment.skipped_rows;
    for (u32 i = 0, count = edit_operations(alignment, words); i < count; i++) {
        u32 operation = words[alignment.cigar_begin + i];
        i32 length = operation >> 2, kind = operation & 3;
        if (kind != MATCH) edits += length;
        for (i32 offset = -1; kind == MATCH && offset < length; edits += offset < length)
            offset = next_mismatch(pieces, column, row, length, offset + 1);
        if (kind != DELETION) column += length;
        if (kind != INSERTION) row += length;
    }
    return edits;
}

// `word_bounds` is the prefix sum of the counts from `size_cigars`.
KERNEL void compute_cigars(Scoring scoring, Rules rules, GLOBAL const uint2 *RESTRICT text,
                           GLOBAL const uint4 *RESTRICT packed_reads,
                           GLOBAL const u32 *RESTRICT read_bounds,
                           GLOBAL const Hit *RESTRICT ranked_hits,
                           GLOBAL Alignment *RESTRICT alignments, u32 alignment_count,
                           GLOBAL const u64 *RESTRICT word_bounds,
                           GLOBAL const u32 *RESTRICT order, GLOBAL u32 *words) {
    if (thread_in_grid() >= alignment_count) return;
    u32 number = order[thread_in_grid()];
    Alignment alignment = alignments[number];
    if (alignment.hit == NONE) return;
    Hit hit = ranked_hits[alignment.hit];
    Pieces pieces =
        pieces_of(rules, get_read(packed_reads, read_bounds, alignment.read_id), text, hit);
    OneGap path = place_one_gap(scoring, pieces);
    u32 end = (u32)word_bounds[number] +
              max_operations(pieces, widest_matrix(scoring, rules, hit, pieces, path));
    alignment.cigar_length = find_path(scoring, rules, hit, pieces, path, words + end);
    alignment.cigar_begin = end - alignment.cigar_length;
    // bwa drops a leading deletion, or else a trailing one, but never both.
    i32 rows = pieces.rows;
    if ((words[alignment.cigar_begin] & 3) == DELETION)
        alignment.skipped_rows = words[alignment.cigar_begin++] >> 2, alignment.cigar_length--;
    else if ((words[end - 1] & 3) == DELETION)
        rows -= words[end - 1] >> 2, alignment.cigar_length--;
    bool is_reverse = pieces.step < 0;
    i64 start = is_reverse ? 2 * rules.genome_length - text_end(hit) : hit.text_begin;
    alignment.position = start + alignment.skipped_rows;
    alignment.five_prime = is_reverse ? start + rows - 1 : alignment.position;
    alignment.edit_distance = edit_distance(pieces, alignment, words);
    alignments[number] = alignment;
}

#endif
