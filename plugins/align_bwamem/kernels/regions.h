// How one thread extends a seed into an alignment region, and bwa's rules for skipping a seed.
// The kernels that call these functions are in extension.h.
#ifndef REGIONS_H
#define REGIONS_H

#include "smith_waterman.h"

#define NOT_EXTENDED -1  // as a SeedExtension's band

// A seed of a kept chain and, once the seed is extended, its region.
typedef struct {
    i64 position;                            // of the seed in the text
    i32 begin, length;                       // of the seed in the read
    i32 score;                               // the seed's, and after extension the region's
    u32 index_in_chain;                      // breaks ties between equal scores
    i32 left, right, text_left, text_right;  // the bases that the region adds on each side
    i32 path_score;                          // the score from one end of the region to the other
    i32 band;                                // the widest band tried, or NOT_EXTENDED
} SeedExtension;

// A chain that passed the chain filter.
typedef struct {
    i64 window_begin, window_end;  // the part of the text that its regions may cover
    u32 read_id;
    u32 first, count;  // its range of the SeedExtensions, in the order in which bwa takes the seeds
    u32 padding;
} KeptChain;

// The longest gap that bwa allows for in an alignment of this many read bases.
DEVICE i32 max_gap_length(Scoring scoring, i32 band, i32 bases) {
    i32 budget = scoring.match * bases;
    i32 max_deletion = gap_limit(budget, scoring.deletion_open, scoring.deletion_extend);
    i32 max_insertion = gap_limit(budget, scoring.insertion_open, scoring.insertion_extend);
    return LESSER(2 * band, GREATER(max_deletion, max_insertion));
}

// Sorts by descending score, with the later seed first among equals. It is a Shell sort because a
// long read's chain has thousands of seeds.
DEVICE void sort_by_score(GLOBAL SeedExtension *extensions, u32 count) {
    u32 gap = 1;
    while (gap < count / 3) gap = 3 * gap + 1;
    for (; gap; gap /= 3) {
        for (u32 next = gap; next < count; next++) {
            SeedExtension seed = extensions[next];
            u32 slot = next;
            for (; slot >= gap; slot -= gap) {
                SeedExtension other = extensions[slot - gap];
                if (seed.score == other.score ? seed.index_in_chain < other.index_in_chain
                                              : seed.score < other.score)
                    break;
                extensions[slot] = other;
            }
            if (slot != next) extensions[slot] = seed;
        }
    }
}

DEVICE Side side_of(Scoring scoring, KeptChain chain, SeedExtension seed, i32 read_length,
                    bool is_right, i32 start_score) {
    i32 end = seed.begin + seed.length;
    i64 text_end = seed.position + seed.length;
    Side left = {.text_first = seed.position - 1, .first = seed.begin - 1, .length = seed.begin,
                 .text_length = (i32)(seed.position - chain.window_begin), .step = -1,
                 .start_score = start_score, .clip_penalty = scoring.left_clip};
    Side right = {.text_first = text_end, .first = end, .length = read_length - end,
                  .text_length = (i32)(chain.window_end - text_end), .step = 1,
                  .start_score = start_score, .clip_penalty = scoring.right_clip};
    return is_right ? right : left;
}

// Extends the seed to the left and then to the right. A side whose alignment comes near the edge of
// the band is computed again with twice the band.
DEVICE SeedExtension extend_seed(Scoring scoring, i32 band, Read read, GLOBAL const uint2 *text,
                                 KeptChain chain, SeedExtension region, Columns columns) {
    region.score = region.path_score = scoring.match * region.length;
    region.band = band;
#pragma unroll 1
    for (u32 is_right = 0; is_right < 2; is_right++) {
        Side side = side_of(scoring, chain, region, read.length, is_right, region.score);
        SideResult result;
        bool is_ungapped = extend_ungapped(scoring, read, text, side, &result);
#pragma unroll 1
        for (u32 doubled = 0; side.length && doubled < 2; doubled++) {
            region.band = GREATER(region.band, band << doubled);
            if (!is_ungapped)
                result = extend_banded(scoring, read, text, side, band << doubled, columns);
            if (result.max_offset < band / 2 + band / 4) break;
            if (is_right && result.best_score == side.start_score) break;
        }
        region.score = result.best_score;
        region.path_score += result.gain;
        if (is_right)
            region.right = result.bases, region.text_right = result.text_bases;
        else
            region.left = result.bases, region.text_left = result.text_bases;
    }
    return region;
}

// Whether a seed lies inside a region, near its diagonal, and is not much longer than the region's
// own seed. Extending such a seed would probably give the same region again.
DEVICE bool region_covers(Scoring scoring, i32 band, i32 read_length, SeedExtension region,
                          SeedExtension seed) {
    i32 shift = seed.begin - region.begin, extra_length = seed.length - region.length;
    i64 text_shift = seed.position - region.position;
    // The bases of the region before and after the seed.
    i32 before = region.left + shift, after = region.right - shift - extra_length;
    i64 text_before = region.text_left + text_shift;
    i64 text_after = region.text_right - text_shift - extra_length;
    if ((before | after | text_before | text_after) < 0 || 10 * extra_length > read_length)
        return false;
    for (u32 at_end = 0; at_end < 2; at_end++) {
        i32 in_read = at_end ? after : before, in_text = at_end ? text_after : text_before;
        i32 shorter = LESSER(in_read, in_text), gap = GREATER(in_read, in_text) - shorter;
        if (gap < region.band && gap < max_gap_length(scoring, band, shorter)) return true;
    }
    return false;
}

// Whether `other` is about as long as the seed, and overlaps it on another diagonal. The seed may
// then lead to a different alignment, so it is extended even if a region covers it.
DEVICE bool overlaps_off_diagonal(SeedExtension other, SeedExtension seed) {
    i32 shift = other.begin - seed.begin, min_overlap = seed.length / 4;
    if (20 * other.length < 19 * seed.length || other.position - seed.position == shift)
        return false;
    return (shift >= 0 && seed.length - shift >= min_overlap) ||
           (shift <= 0 && other.length + shift >= min_overlap);
}

#endif
