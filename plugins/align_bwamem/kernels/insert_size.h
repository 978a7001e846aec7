// The orientation and distance of a pair's hits. The host estimates the insert sizes from the
// distances that `count_distances` gives it, with postprocess/insert_size.py.
#ifndef INSERT_SIZE_H
#define INSERT_SIZE_H

#include "hits.h"

#define FF 0
#define FR 1
#define RF 2
#define RR 3

// A distance from `low` to `high` is proper. An orientation that is not usable has a negative
// `high`.
typedef struct {
    double mean, deviation;
    i64 high, low;
} InsertSize;

typedef struct {
    u32 orientation;
    i64 distance;
} Placement;

// Of two hits, by where they start in the text.
DEVICE Placement placement_of(Rules rules, i64 start, i64 other) {
    bool is_one_strand = (start < rules.genome_length) == (other < rules.genome_length);
    i64 offset = (is_one_strand ? other : 2 * rules.genome_length - 1 - other) - start;
    u32 orientation = is_one_strand ? (offset > 0 ? FF : RR) : (offset > 0 ? FR : RF);
    Placement placement = {orientation, (i64)abs(offset)};
    return placement;
}

DEVICE bool is_proper(GLOBAL const InsertSize *sizes, Placement placement) {
    return sizes[placement.orientation].low <= placement.distance &&
           placement.distance <= sizes[placement.orientation].high;
}

// The four insert sizes for a read: those of its batch, in bwa's sense of the word.
DEVICE GLOBAL const InsertSize *sizes_for(GLOBAL const InsertSize *insert_sizes,
                                          GLOBAL const u64 *batch_bounds, u32 batch_count,
                                          u32 read_id) {
    return insert_sizes + 4 * find_range(batch_bounds, batch_count, read_id);
}

DEVICE bool is_unique(Scoring scoring, Rules rules, GLOBAL const Hit *hits, u32 count) {
    u32 rival = 1;
    while (rival < count && !are_rivals(rules, hits[rival], hits[0])) rival++;
    i32 score = rival < count ? hits[rival].score : scoring.match * rules.min_seed_length;
    return score <= MAX_RIVAL_RATIO * hits[0].score;
}

// One thread per read. A first end gets 4 × the distance of the pair's best hits + their
// orientation, if the pair counts. All other reads get 0.
KERNEL void count_distances(Scoring scoring, Rules rules, GLOBAL const u8 *RESTRICT ends,
                            u32 read_count, GLOBAL const HitList *RESTRICT lists,
                            GLOBAL const Hit *RESTRICT hits, GLOBAL i64 *RESTRICT counted) {
    u32 read_id = thread_in_grid();
    if (read_id >= read_count) return;
    counted[read_id] = 0;
    if (ends[read_id] != FIRST_END) return;
    HitList one = lists[read_id], other = lists[read_id + 1];
    if (!one.count || !other.count || hits[one.first].contig != hits[other.first].contig) return;
    Placement placement =
        placement_of(rules, hits[one.first].text_begin, hits[other.first].text_begin);
    if (placement.distance < 1 || placement.distance > MAX_DISTANCE) return;
    if (is_unique(scoring, rules, hits + one.first, one.count) &&
        is_unique(scoring, rules, hits + other.first, other.count))
        counted[read_id] = 4 * placement.distance + placement.orientation;
}

#endif
