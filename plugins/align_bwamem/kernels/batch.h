// A batch of reads in flat arrays, and each stage's work on one read of it.
//
// Nothing has a fixed size. Seeds are counted and summed before they are made, so read r owns
// elements seed_bounds[r] to seed_bounds[r + 1] of the seeds, the chains and the spans.
#ifndef BATCH_H
#define BATCH_H

#include "filtering.h"

// What the host reads back after seeding.
typedef struct {
    u64 seeds;  // the prefix sum writes its total here
    u32 spare_used, is_exhausted;
    u32 reads_in_bin[BINS + 1];  // the last is padding
} Status;

typedef struct {
    u32 first_match, matches;
    u32 repeat_bases;
    u32 bin, place_in_bin;  // the place is NONE below FIRST_LISTED_BIN
    u32 chains;
} ReadState;

// The host allocates by these sizes.
#define CHECK_SIZE(type, bytes) typedef char type##_size_check[sizeof(type) == bytes ? 1 : -1]
CHECK_SIZE(Match, MATCH_BYTES);
CHECK_SIZE(Seed, SEED_BYTES);
CHECK_SIZE(Node, NODE_BYTES);
CHECK_SIZE(Ranked, RANKED_BYTES);
CHECK_SIZE(Span, SPAN_BYTES);
CHECK_SIZE(ReadState, READ_STATE_BYTES);
CHECK_SIZE(Status, STATUS_BYTES);

// How many chains a read keeps, above how many seeds, so that one prefix sum places both.
typedef u64 Tally;

#define SEEDING_PARAMETERS                                                                       \
    INDEX_PARAMETERS, GLOBAL const uint4 *RESTRICT entries, GLOBAL const u32 *RESTRICT bounds,   \
        u32 reads, u32 shortest_seed, u32 reseed_length, u32 reseed_occurrences,                 \
        u32 round3_occurrences, u32 most_located, u32 capacity, GLOBAL Match *RESTRICT matches,  \
        GLOBAL Status *RESTRICT status, GLOBAL ReadState *RESTRICT states,                       \
        GLOBAL u64 *RESTRICT seed_counts
#define SEED_OPTIONS \
    {shortest_seed, reseed_length, reseed_occurrences, round3_occurrences, most_located}

DEVICE Read read_of(GLOBAL const uint4 *entries, GLOBAL const u32 *bounds, u32 number) {
    Read read = {entries, bounds[number], bounds[number + 1] - bounds[number]};
    return read;
}

// The read that owns a seed.
DEVICE u32 owner_of(GLOBAL const u64 *seed_bounds, u32 reads, u64 seed) {
    u32 read = 0, beyond = reads;
    while (beyond - read > 1) {
        u32 middle = (read + beyond) / 2;
        if (seed_bounds[middle] <= seed)
            read = middle;
        else
            beyond = middle;
    }
    return read;
}

DEVICE u32 own_room_before(GLOBAL const u32 *bounds, u32 number) {
    return MATCHES_A_READ * number + bounds[number] / BASES_A_MATCH;
}

// Finds a read's matches, fills in its state, and returns its number of seeds.
DEVICE u64 seed_read(const Index *index, Read read, SeedOptions options, GLOBAL const u32 *bounds,
                     u32 number, GLOBAL Match *matches, u32 capacity, GLOBAL Status *status,
                     GLOBAL ReadState *state) {
    MatchPool pool = {matches, capacity, &status->spare_used, &status->is_exhausted};
    u32 first = own_room_before(bounds, number);
    MatchList list = {first, 0, own_room_before(bounds, number + 1) - first};
    find_matches(index, read, options, pool, &list);
    u64 seeds = 0;
    u32 repeat_bases = 0, front = 0;
    for (u32 place = list.first; place < list.first + list.count; place++) {
        Match match = matches[place];
        matches[place].seeds_before = (u32)seeds;
        seeds += seeds_of(match, options.most_located);
        if (match.size > options.most_located && match.end > front) {
            repeat_bases += match.end - GREATER(match.begin, front);
            front = match.end;
        }
    }
    u32 bin = LESSER(64 - leading_zeros64(seeds), (u32)BINS - 1);
    u32 place = bin < FIRST_LISTED_BIN ? NONE : fetch_add(&status->reads_in_bin[bin], 1);
    ReadState filled = {list.first, list.count, repeat_bases, bin, place, 0};
    *state = filled;
    return seeds;
}

DEVICE u32 chain_read(GLOBAL const u64 *seed_bounds, u32 read, u32 band, GLOBAL Seed *seeds,
                      GLOBAL Node *nodes, GLOBAL Ranked *chains) {
    u32 first = (u32)seed_bounds[read], count = (u32)seed_bounds[read + 1] - first;
    return chain_seeds(seeds + first, count, band, nodes + first / HALF + read, chains + first);
}

// Filters `count` chains. If the read `is_long`, the seeds that are left are marked for scoring.
DEVICE Tally filter_read(u32 first, u32 count, FilterOptions options, bool is_long,
                         GLOBAL Seed *seeds, GLOBAL Ranked *chains, GLOBAL Span *spans) {
    u32 survivors = filter_chains(seeds + first, chains + first, count, options, spans + first);
    Tally tally = (u64)survivors << 32;
    for (u32 chain = 0; chain < survivors; chain++) {
        for (u32 seed = chains[first + chain].x; seed != NONE; seed = seeds[first + seed].next) {
            if (is_long) seeds[first + seed].score = UNSCORED;
            tally++;
        }
    }
    return tally;
}

#endif
