// Gathers the answer into the compact arrays of answer.py, with a thread for each read or chain.
#ifndef OUTPUT_H
#define OUTPUT_H

#include "extension.h"

// `before` is the prefix sum of the tallies.
KERNEL void emit_chains(u32 reads, GLOBAL const ReadState *RESTRICT states,
                        GLOBAL const u64 *RESTRICT seed_bounds, GLOBAL const Tally *RESTRICT before,
                        GLOBAL const Seed *RESTRICT seeds, GLOBAL const Ranked *RESTRICT chains,
                        GLOBAL u32 *RESTRICT chain_counts, GLOBAL u32 *RESTRICT repeat_bases,
                        GLOBAL u32 *RESTRICT seed_counts, GLOBAL u32 *RESTRICT weights,
                        GLOBAL u32 *RESTRICT begins, GLOBAL i64 *RESTRICT positions,
                        GLOBAL u32 *RESTRICT lengths, GLOBAL u32 *RESTRICT scores) {
    u32 read = thread_in_grid();
    if (read >= reads) return;
    u32 first_chain = (u32)(before[read] >> 32), written = (u32)before[read];
    u32 count = (u32)(before[read + 1] >> 32) - first_chain;
    seeds += seed_bounds[read];
    chains += seed_bounds[read];
    chain_counts[read] = count;
    repeat_bases[read] = states[read].repeat_bases;
    for (u32 chain = 0; chain < count; chain++) {
        u32 written_before = written;
        for (u32 number = chains[chain].x; number != NONE;) {
            Seed seed = seeds[number];
            number = seed.next;
            if (seed.score == DROPPED) continue;
            begins[written] = seed.begin;
            positions[written] = seed.position;
            lengths[written] = seed.length;
            scores[written++] = seed.score;
        }
        seed_counts[first_chain + chain] = written - written_before;
        weights[first_chain + chain] = weigh(seeds, chains[chain].x);
    }
}

// For the prefix sum, which needs at least one number: so a zero follows.
KERNEL void widen_counts(u32 chains, GLOBAL const u32 *RESTRICT counts, GLOBAL u64 *RESTRICT wide) {
    u32 number = thread_in_grid();
    if (number <= chains) wide[number] = number < chains ? counts[number] : 0;
}

// A thread for each read and for each chain. `regions_before` is the prefix sum of the picks.
KERNEL void emit_regions(u32 reads, GLOBAL const ReadState *RESTRICT states,
                         GLOBAL const Tally *RESTRICT before,
                         GLOBAL const u64 *RESTRICT regions_before,
                         GLOBAL const Survivor *RESTRICT survivors,
                         GLOBAL const Sprout *RESTRICT sprouts, GLOBAL const u32 *RESTRICT picks,
                         GLOBAL u32 *RESTRICT region_counts, GLOBAL u32 *RESTRICT repeat_bases,
                         GLOBAL i32 *RESTRICT begins, GLOBAL i32 *RESTRICT ends,
                         GLOBAL i64 *RESTRICT text_begins, GLOBAL i64 *RESTRICT text_ends,
                         GLOBAL i32 *RESTRICT scores, GLOBAL i32 *RESTRICT path_scores,
                         GLOBAL i32 *RESTRICT bands, GLOBAL i32 *RESTRICT seed_lengths) {
    u32 number = thread_in_grid();
    if (number < reads) {
        region_counts[number] = regions_before[chains_before(before, number + 1)] -
                                regions_before[chains_before(before, number)];
        repeat_bases[number] = states[number].repeat_bases;
    }
    if (number >= chains_before(before, reads)) return;
    picks += survivors[number].first;
    for (u64 place = regions_before[number]; place < regions_before[number + 1]; place++) {
        Sprout sprout = sprouts[*picks++];
        begins[place] = sprout.begin - sprout.left;
        ends[place] = sprout.begin + sprout.length + sprout.right;
        text_begins[place] = sprout.position - sprout.text_left;
        text_ends[place] = sprout.position + sprout.length + sprout.text_right;
        scores[place] = sprout.score;
        path_scores[place] = sprout.path_score;
        bands[place] = sprout.band;
        seed_lengths[place] = sprout.length;
    }
}

KERNEL void count_matches(u32 reads, GLOBAL const ReadState *RESTRICT states,
                          GLOBAL u64 *RESTRICT counts) {
    if (thread_in_grid() < reads) counts[thread_in_grid()] = states[thread_in_grid()].matches;
}

// `before` is the prefix sum of those counts.
KERNEL void emit_matches(u32 reads, GLOBAL const ReadState *RESTRICT states,
                         GLOBAL const u64 *RESTRICT seed_bounds, GLOBAL const u64 *RESTRICT before,
                         GLOBAL const Seed *RESTRICT seeds, GLOBAL const Match *RESTRICT matches,
                         u32 most_located, GLOBAL u32 *RESTRICT match_counts,
                         GLOBAL u32 *RESTRICT located, GLOBAL u32 *RESTRICT begins,
                         GLOBAL u32 *RESTRICT ends, GLOBAL i64 *RESTRICT occurrences,
                         GLOBAL i64 *RESTRICT positions) {
    u32 read = thread_in_grid();
    if (read >= reads) return;
    ReadState state = states[read];
    match_counts[read] = state.matches;
    for (u32 number = 0; number < state.matches; number++) {
        Match match = matches[state.first_match + number];
        u64 place = before[read] + number;
        located[place] = seeds_of(match, most_located);
        begins[place] = match.begin;
        ends[place] = match.end;
        occurrences[place] = occurrences_of(match);
    }
    for (u64 seed = seed_bounds[read]; seed < seed_bounds[read + 1]; seed++)
        positions[seed] = seeds[seed].position;
}

#endif
