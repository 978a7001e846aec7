// Dedup and patch: removes a read's redundant regions, and merges those that are colinear.
//
// A team handles one read. In the order of their ends in the text, each hit is compared with those
// before it. Only nearby hits affect each other, so each cluster of those gets a thread.
#ifndef DEDUP_PATCH_H
#define DEDUP_PATCH_H

#include "global_alignment.h"

// What a thread needs to patch hits. Few threads need a matrix, so each takes a row of a pool for
// its edge on first use. If the pool runs out, the host repeats the kernel with a larger one.
typedef struct {
    bool is_on, has_patched;
    Read read;
    GLOBAL const uint2 *text;
    GLOBAL i32 *pool;
    GLOBAL u32 *rows_taken;
    u32 pool_rows, row_words, own_row;
} Patcher;

// `earlier` is the hit that ends first in the text.
DEVICE bool is_redundant(Hit earlier, Hit later) {
    i64 text_overlap = text_end(earlier) - later.text_begin;
    i32 overlap =
        earlier.begin < later.begin ? earlier.end - later.begin : later.end - earlier.begin;
    i32 shorter = LESSER(earlier.end - earlier.begin, later.end - later.begin);
    i32 shorter_text = LESSER(earlier.text_length, later.text_length);
    return text_overlap > 0 && (float)text_overlap > REDUNDANT_OVERLAP * (float)shorter_text &&
           (float)overlap > REDUNDANT_OVERLAP * (float)shorter;
}

// A hit that ends this many bases before `later` begins, or more, has no effect on it.
DEVICE i32 reach_before(Rules rules, const Patcher *patcher, Hit later) {
    return patcher->is_on && later.begin ? later.begin + 2 * rules.band : 0;
}

// The score of a global alignment. Any that is below `min_score` may be reported as less.
DEVICE i32 patched_score(Scoring scoring, Patcher *patcher, Pieces pieces, i32 band,
                         i32 min_score) {
    if (perfect_score(scoring, pieces) < min_score) return 0;
    OneGap path = place_one_gap(scoring, pieces);
    band = matrix_band(scoring, pieces, path, band, min_score);
    if (!band) return path.score;
    if (patcher->own_row == NONE) patcher->own_row = fetch_add(patcher->rows_taken, 1);
    if (patcher->own_row >= patcher->pool_rows) return 0;
    GLOBAL i32 *edge = patcher->pool + (u64)patcher->own_row * patcher->row_words;
    return fill_matrix(scoring, pieces, band, edge, 0);
}

// Merges `earlier` into `later`, if they are colinear and align well enough as one.
DEVICE bool try_patch(Scoring scoring, Rules rules, Patcher *patcher, Hit earlier, Hit *later) {
    if (earlier.text_begin < rules.genome_length && later->text_begin >= rules.genome_length)
        return false;
    if (earlier.begin >= later->begin || earlier.end >= later->end) return false;
    if (earlier.text_begin >= later->text_begin || text_end(earlier) >= text_end(*later))
        return false;
    Hit merged = *later;
    merged.begin = earlier.begin, merged.text_begin = earlier.text_begin;
    merged.text_length = (i32)(text_end(*later) - earlier.text_begin);
    double length = merged.end - merged.begin, text_length = merged.text_length;
    i32 text_overlap = (i32)(text_end(earlier) - later->text_begin);
    i32 overlap = earlier.end - later->begin, shift = (i32)abs(text_overlap - overlap);
    i32 tolerance = LESSER(text_overlap, overlap) < 0 ? 1 : 2;
    if (shift > 2 * tolerance * rules.band) return false;
    if (fabs(text_overlap / text_length - overlap / length) >= tolerance * MAX_PATCH_SHIFT)
        return false;
    double ratio = length / (earlier.end - earlier.begin + later->end - later->begin);
    double text_ratio = text_length / (earlier.text_length + later->text_length);
    i32 expected = rounded(product(GREATER(ratio, text_ratio), earlier.score + later->score));
    merged.band = LESSER(4 * rules.band, shift + earlier.band + later->band);
    Pieces pieces = pieces_of(rules, patcher->read, patcher->text, merged);
    i32 min_score = (i32)(expected * MIN_PATCH_SCORE_RATIO);
    merged.score = merged.path_score =
        patched_score(scoring, patcher, pieces, merged.band, min_score);
    if (merged.score <= 0 || (double)merged.score / expected < MIN_PATCH_SCORE_RATIO)
        return false;
    merged.seed_coverage = GREATER(merged.seed_coverage, earlier.seed_coverage);
    *later = merged;
    return patcher->has_patched = true;
}

// Compares each hit of a cluster with those before it, nearest first. The items of `stack` list
// those, without most of the ones that have been removed.
DEVICE void dedup_cluster(Scoring scoring, Rules rules, Patcher *patcher, GLOBAL Hit *hits,
                          u32 count, GLOBAL SortEntry *stack) {
    u32 height = 0;
    for (u32 i = 0; i < count; i++) {
        Hit later = hits[i];
        for (u32 level = height; level-- > 0 && later.begin != later.end;) {
            GLOBAL Hit *stored = hits + stack[level].item;
            Hit earlier = *stored;
            i32 reach = LESSER(rules.max_gap, reach_before(rules, patcher, later));
            if (earlier.contig != later.contig || later.text_begin >= text_end(earlier) + reach)
                break;
            bool is_removed = earlier.begin == earlier.end;
            if (!is_removed && is_redundant(earlier, later)) {
                is_removed = later.score >= earlier.score;
                if (!is_removed) later.end = later.begin;
            } else if (!is_removed && patcher->is_on) {
                is_removed = try_patch(scoring, rules, patcher, earlier, &later);
            }
            if (is_removed) stored->end = earlier.begin;
            if (is_removed && level + 1 == height) height--;
        }
        hits[i] = later;
        if (later.begin != later.end) stack[height++].item = i;
    }
}

// Moves the hits that remain to the front, best first, and returns their number.
DEVICE u32 dedup_and_patch(Team team, Scoring scoring, Rules rules, Patcher *patcher,
                           GLOBAL Hit *hits, u32 count, Scratch scratch) {
    sync_team(team);
    if (count < 2) return count;
    u32 reach = 0;
    FOR_EACH(team, i, count) {
        Hit hit = hits[i];
        scratch.entries[i] = sort_entry(text_end(hit), 0, i);
        reach = GREATER(reach, (u32)(hit.text_length + reach_before(rules, patcher, hit)));
    }
    reach = team_max(team, reach);
    GLOBAL SortEntry *sorted = sort_as_bwa(team, scratch, count);
    copy_in_order(team, hits, sorted, count, scratch.hits);
    FOR_EACH(team, first, count) {
        if (first && sorted[first].major - sorted[first - 1].major <= reach) continue;
        u32 end = first + 1;
        while (end < count && sorted[end].major - sorted[end - 1].major <= reach) end++;
        if (end - first > 1)
            dedup_cluster(scoring, rules, patcher, scratch.hits + first, end - first,
                          sorted + first);
    }
    sync_team(team);
    u32 left = 0, kept = 0;
    FOR_EACH_TOGETHER(team, i, count) {
        Hit hit = scratch.hits[LESSER(i, count - 1)];
        bool is_left = i < count && hit.begin != hit.end;
        u32 slot = next_slot(team, is_left, &left);
        if (is_left) scratch.hits[slot] = hit, scratch.entries[slot] = by_score(hit, slot);
    }
    sorted = sort_as_bwa(team, scratch, left);
    // Of any hits that tie, one stays.
    FOR_EACH_TOGETHER(team, i, left) {
        bool is_kept = i < left && (!i || goes_before(sorted[i - 1], sorted[i], false));
        u32 slot = next_slot(team, is_kept, &kept);
        if (is_kept) hits[slot] = scratch.hits[sorted[i].item];
    }
    sync_team(team);
    return kept;
}

// One thread per read. Its work in all later stages grows with its own and its mate's regions.
KERNEL void weigh_reads(GLOBAL const u32 *RESTRICT region_counts, GLOBAL const u8 *RESTRICT ends,
                        u32 read_count, GLOBAL u64 *RESTRICT counts, GLOBAL u64 *RESTRICT work) {
    u32 read_id = thread_in_grid();
    if (read_id >= read_count) return;
    u32 mate = mate_of(ends, read_id);
    counts[read_id] = region_counts[read_id];
    work[read_id] = (u64)region_counts[read_id] + (mate == read_id ? 0 : region_counts[mate]);
}

// Makes hits of the arrays that `emit_regions` wrote.
KERNEL void dedup_hits(GLOBAL const u32 *RESTRICT schedule, u32 team_count, Scoring scoring,
                       Rules rules, GLOBAL const uint2 *RESTRICT text,
                       GLOBAL const u64 *RESTRICT contig_bounds, u32 contig_count,
                       GLOBAL const u8 *RESTRICT alt_segments,
                       GLOBAL const uint4 *RESTRICT packed_reads,
                       GLOBAL const u32 *RESTRICT read_bounds,
                       GLOBAL const u64 *RESTRICT region_bounds,
                       GLOBAL const u32 *RESTRICT repeat_bases, GLOBAL const i32 *RESTRICT begins,
                       GLOBAL const i32 *RESTRICT ends, GLOBAL const i64 *RESTRICT text_begins,
                       GLOBAL const i64 *RESTRICT text_ends, GLOBAL const i32 *RESTRICT scores,
                       GLOBAL const i32 *RESTRICT path_scores, GLOBAL const i32 *RESTRICT bands,
                       GLOBAL const i32 *RESTRICT seed_coverages, GLOBAL i32 *row_pool,
                       u32 pool_rows, u32 row_words, GLOBAL u32 *rows_taken, GLOBAL Hit *spare_hits,
                       GLOBAL SortEntry *entries, GLOBAL WeightedChain *weighted, GLOBAL Hit *hits,
                       GLOBAL HitList *RESTRICT lists) {
    SHARED u32 values[TEAM_BLOCK];
    Team team = scheduled_team(team_count, values);
    u32 read_id = scheduled_read(team, schedule);
    if (read_id == NONE) return;
    u32 first = (u32)region_bounds[read_id], count = (u32)region_bounds[read_id + 1] - first;
    for (u32 i = first + team.lane; i < first + count; i += team.size) {
        i64 start = text_begins[i], on_other_strand = 2 * rules.genome_length - 1 - start;
        u32 contig = find_range(contig_bounds, contig_count, LESSER(start, on_other_strand));
        Hit hit = {.text_begin = start, .text_length = (i32)(text_ends[i] - start),
                   .begin = begins[i], .end = ends[i], .score = scores[i],
                   .path_score = path_scores[i], .band = bands[i],
                   .seed_coverage = seed_coverages[i], .contig = contig,
                   .is_alt = alt_segments[contig]};
        hits[i] = hit;
    }
    Read read = get_read(packed_reads, read_bounds, read_id);
    Patcher patcher = {true, false, read, text, row_pool, rows_taken, pool_rows, row_words, NONE};
    count = dedup_and_patch(team, scoring, rules, &patcher, hits + first, count,
                            scratch_at(first, spare_hits, entries, weighted));
    // OpenCL need not round a quotient of floats correctly, but this gives the same.
    float repeat_fraction = (float)((double)repeat_bases[read_id] / GREATER(read.length, 1u));
    HitList list = {first, count, !team_or(team, patcher.has_patched), repeat_fraction};
    if (!team.lane) lists[read_id] = list;
}

#endif
