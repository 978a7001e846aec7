// From a chain's seeds to regions: what a seed grows into, and which seeds are skipped.
#ifndef REGIONS_H
#define REGIONS_H

#include "banded.h"

#define UNGROWN -1  // as a band

// A seed, and the region that it has grown into, if it has.
typedef struct {
    i64 position;
    i32 begin, length;
    i32 score;                               // the seed's until it has grown, and then the region's
    u32 arrival;                             // its place in the chain
    i32 left, right, text_left, text_right;  // the bases that the region adds on each side
    i32 path_score, band;
} Sprout;

// A chain that has survived the filter. Its sprouts lie together, in the order that they are taken.
typedef struct {
    i64 window_begin, window_end;
    u32 read, first, count, unused;
} Survivor;

DEVICE i32 allowed_gap(Scoring scoring, i32 band, i32 bases) {
    i32 deleted = affordable(scoring.match * bases, scoring.deletion_open, scoring.deletion_extend);
    i32 inserted =
        affordable(scoring.match * bases, scoring.insertion_open, scoring.insertion_extend);
    return LESSER(2 * band, GREATER(deleted, inserted));
}

// By descending score, and among equals the later first. A Shell sort, for the sake of long reads.
DEVICE void sort_sprouts(GLOBAL Sprout *sprouts, u32 count) {
    u32 gap = 1;
    while (gap < count / 3) gap = 3 * gap + 1;
    for (; gap; gap /= 3) {
        for (u32 done = gap; done < count; done++) {
            Sprout own = sprouts[done];
            u32 place = done;
            for (; place >= gap; place -= gap) {
                Sprout other = sprouts[place - gap];
                if (own.score == other.score ? own.arrival < other.arrival
                                             : own.score < other.score)
                    break;
                sprouts[place] = other;
            }
            if (place != done) sprouts[place] = own;
        }
    }
}

DEVICE Side side_of(Scoring scoring, Survivor chain, Sprout seed, i32 read_length, bool is_right,
                    i32 start) {
    i32 end = seed.begin + seed.length;
    i64 text_end = seed.position + seed.length;
    Side left = {seed.position - 1,
                 seed.begin - 1,
                 seed.begin,
                 (i32)(seed.position - chain.window_begin),
                 -1,
                 start,
                 scoring.left_clip};
    Side right = {text_end, end,   read_length - end, (i32)(chain.window_end - text_end),
                  1,        start, scoring.right_clip};
    return is_right ? right : left;
}

// Left and then right. A side that drifts too near the edge of its band is tried again in twice it.
DEVICE Sprout grow(Scoring scoring, i32 band, Read read, GLOBAL const uint2 *text, Survivor chain,
                   Sprout sprout, Columns columns) {
    sprout.score = sprout.path_score = scoring.match * sprout.length;
    sprout.band = band;
#pragma unroll 1
    for (u32 is_right = 0; is_right < 2; is_right++) {
        Side side = side_of(scoring, chain, sprout, read.length, is_right, sprout.score);
        Reach reach;
        bool is_plain = extend_without_gaps(scoring, read, text, side, &reach);
#pragma unroll 1
        for (u32 doubled = 0; side.length && doubled < 2; doubled++) {
            sprout.band = GREATER(sprout.band, band << doubled);
            if (!is_plain)
                reach = extend_in_band(scoring, read, text, side, band << doubled, columns);
            if (reach.drift < band / 2 + band / 4 || (is_right && reach.best == side.start)) break;
        }
        sprout.score = reach.best;
        sprout.path_score += reach.gain;
        if (is_right)
            sprout.right = reach.bases, sprout.text_right = reach.text_bases;
        else
            sprout.left = reach.bases, sprout.text_left = reach.text_bases;
    }
    return sprout;
}

// Whether a seed lies inside a region, near its diagonal, and is not much longer than its seed.
DEVICE bool explains(Scoring scoring, i32 band, i32 read_length, Sprout region, Sprout seed) {
    i32 ahead = seed.begin - region.begin, longer = seed.length - region.length;
    i64 text_ahead = seed.position - region.position;
    i32 before = region.left + ahead, after = region.right - ahead - longer;
    i64 text_before = region.text_left + text_ahead;
    i64 text_after = region.text_right - text_ahead - longer;
    if ((before | after | text_before | text_after) < 0 || 10 * longer > read_length) return false;
    for (u32 at_end = 0; at_end < 2; at_end++) {
        i32 in_read = at_end ? after : before, in_text = at_end ? text_after : text_before;
        i32 shorter = LESSER(in_read, in_text), skew = GREATER(in_read, in_text) - shorter;
        if (skew < region.band && skew < allowed_gap(scoring, band, shorter)) return true;
    }
    return false;
}

// Whether `other` is about as long as the seed, and overlaps it on another diagonal.
DEVICE bool contests(Sprout other, Sprout seed) {
    i32 ahead = other.begin - seed.begin, least = seed.length / 4;
    if (20 * other.length < 19 * seed.length || other.position - seed.position == ahead)
        return false;
    return (ahead >= 0 && seed.length - ahead >= least) ||
           (ahead <= 0 && other.length + ahead >= least);
}

#endif
