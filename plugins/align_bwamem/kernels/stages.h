// The tuned kernels: one for each stage, each with the mapping to threads that suits it.
//
// Seeding has a thread a read, and look-up a thread a seed. Chaining and the filter are sequential
// in a read, and in a repeat-rich genome a few reads have thousands of seeds. So `schedule` lists
// those reads by their number of seeds, most first. They start at once, with few or no other reads
// in their warps to wait for, while the rest of the device works through the ordinary ones.
#ifndef STAGES_H
#define STAGES_H

#include "batch.h"
#include "extension.h"
#include "output.h"
#include "scan.h"

BOUNDED_KERNEL(SEED_BLOCK, SEED_BLOCKS_A_UNIT) void seed(SEEDING_PARAMETERS) {
    Index index = WHOLE_INDEX;
    SeedOptions options = SEED_OPTIONS;
    u32 number = thread_in_grid();
    if (number >= reads) return;
    seed_counts[number] = seed_read(&index, read_of(entries, bounds, number), options, bounds,
                                    number, matches, capacity, status, states + number);
}

KERNEL void locate(INDEX_PARAMETERS, GLOBAL const Match *RESTRICT matches,
                   GLOBAL const ReadState *RESTRICT states, GLOBAL const u64 *RESTRICT seed_bounds,
                   u32 reads, u32 most_located, GLOBAL Seed *RESTRICT seeds) {
    Index index = WHOLE_INDEX;
    u32 seed = thread_in_grid();
    if (seed >= seed_bounds[reads]) return;
    u32 read = owner_of(seed_bounds, reads, seed), number = seed - (u32)seed_bounds[read];
    u32 match = states[read].first_match, beyond = match + states[read].matches;
    while (beyond - match > 1) {
        u32 middle = match + (beyond - match) / 2;
        if (matches[middle].seeds_before <= number)
            match = middle;
        else
            beyond = middle;
    }
    seeds[seed] = make_seed(&index, matches[match], number, most_located);
}

// Gives each read a thread of the next two kernels: `work` gets the read's number plus one there.
// `bins` has each bin's first thread and the spacing of its reads; bin 0 stands for the unlisted.
KERNEL void schedule(GLOBAL const ReadState *RESTRICT states, u32 reads,
                     GLOBAL const uint2 *RESTRICT bins, GLOBAL u32 *RESTRICT work) {
    u32 read = thread_in_grid();
    if (read >= reads) return;
    ReadState state = states[read];
    uint2 bin = bins[state.place_in_bin == NONE ? 0 : state.bin];
    work[bin.x + bin.y * (state.place_in_bin == NONE ? read : state.place_in_bin)] = read + 1;
}

DEVICE u32 scheduled_read(GLOBAL const u32 *work, u32 threads) {
    return thread_in_grid() < threads ? work[thread_in_grid()] - 1 : NONE;
}

KERNEL void chain(GLOBAL const u32 *RESTRICT work, u32 threads,
                  GLOBAL const u64 *RESTRICT seed_bounds, u32 band, GLOBAL Seed *RESTRICT seeds,
                  GLOBAL Node *RESTRICT nodes, GLOBAL Ranked *RESTRICT chains,
                  GLOBAL ReadState *RESTRICT states) {
    u32 read = scheduled_read(work, threads);
    if (read != NONE)
        states[read].chains = chain_read(seed_bounds, read, band, seeds, nodes, chains);
}

KERNEL void filter(GLOBAL const u32 *RESTRICT work, u32 threads,
                   GLOBAL const u64 *RESTRICT seed_bounds, GLOBAL const ReadState *RESTRICT states,
                   u32 shortest_seed, u32 least_weight, float drop_ratio, u32 has_long_reads,
                   GLOBAL const u32 *RESTRICT least_scores, GLOBAL Seed *RESTRICT seeds,
                   GLOBAL Ranked *RESTRICT chains, GLOBAL Span *RESTRICT spans,
                   GLOBAL Tally *RESTRICT tallies) {
    FilterOptions options = {shortest_seed, least_weight, drop_ratio};
    u32 read = scheduled_read(work, threads);
    if (read == NONE) return;
    tallies[read] = filter_read((u32)seed_bounds[read], states[read].chains, options,
                                has_long_reads && least_scores[read], seeds, chains, spans);
}

// The long-read filter, with a thread for each seed.
KERNEL void score_seeds(INDEX_PARAMETERS, GLOBAL const uint4 *RESTRICT entries,
                        GLOBAL const u32 *RESTRICT bounds, u32 reads, SCORING_PARAMETERS,
                        GLOBAL const u64 *RESTRICT seed_bounds,
                        GLOBAL const u32 *RESTRICT least_scores, GLOBAL Seed *RESTRICT seeds,
                        GLOBAL u32 *RESTRICT tally_halves) {
    Index index = WHOLE_INDEX;
    u32 seed = thread_in_grid();
    if (seed >= seed_bounds[reads] || seeds[seed].score != UNSCORED) return;
    u32 read = owner_of(seed_bounds, reads, seed);
    Scoring scoring = SCORING;
    u32 score = flanked_score(&index, scoring, read_of(entries, bounds, read), seeds[seed],
                              least_scores[read]);
    seeds[seed].score = score;
    if (score == DROPPED) fetch_add(tally_halves + 2 * read, ~0u);
}

#endif
