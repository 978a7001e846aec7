// The chain filter, which drops chains that overlap a much heavier chain on the read.
//
// A team handles one read. bwa compares each chain with every chain accepted before it. Here the
// loops are exchanged: in each round, the heaviest chain that is still open is accepted, and all
// lighter ones are compared with it at once.
//
// Among accepted chains with the same span on the read, only the first can reject a chain or keep
// it as its runner-up, because the first is the heaviest and is compared first. So only distinct
// spans take a round: there are tens of those where a repeat gives thousands of chains.
#ifndef CHAIN_FILTER_H
#define CHAIN_FILTER_H

#include "chaining.h"
#include "introsort.h"

#define ON_ALT 1     // it has no effect on a chain that is not on an ALT contig
#define CONTESTED 2  // it overlaps an accepted chain
#define REJECTED 4
#define RUNNER_UP 8  // the first to overlap an accepted chain, which is kept even if rejected
#define REPEATED 16  // an accepted chain has the same span

// The part of the read that a chain spans.
typedef struct __attribute__((aligned(16))) {
    u32 begin, end, weight;
    u32 flags;
} ChainSpan;

typedef struct {
    u32 min_seed_length;     // bwa's -k
    u32 min_chain_weight;    // -W
    u32 max_gap;             // -G
    u32 max_contested;       // -N
    float drop_ratio;        // -D
    float overlap_fraction;  // -X
} ChainFilterOptions;

// The number of bases that a chain's seeds cover in the read or in the text, whichever is lower.
DEVICE u32 chain_weight(GLOBAL const Seed *seeds, u32 first_seed) {
    u32 read_covered = 0, text_covered = 0, read_end = 0;
    Row text_end = 0;
    for (u32 seed_id = first_seed; seed_id != NONE;) {
        Seed seed = seeds[seed_id];
        seed_id = seed.next;
        if (seed.score == DROPPED) continue;
        if (seed.begin + seed.length > read_end) {
            read_covered += seed.begin + seed.length - GREATER(seed.begin, read_end);
            read_end = seed.begin + seed.length;
        }
        if (seed.position + seed.length > text_end) {
            text_covered += (u32)(seed.position + seed.length - GREATER(seed.position, text_end));
            text_end = seed.position + seed.length;
        }
    }
    return LESSER(read_covered, text_covered);
}

// The flags that a lighter chain gets from its comparison with an accepted one.
DEVICE u32 judge_chain(ChainSpan candidate, ChainSpan accepted, ChainFilterOptions options) {
    u32 on_alt = candidate.flags & ON_ALT, accepted_on_alt = accepted.flags & ON_ALT;
    bool is_same = candidate.begin == accepted.begin && candidate.end == accepted.end;
    u32 flags = is_same && on_alt == accepted_on_alt ? REPEATED : 0;
    i32 overlap = LESSER(candidate.end, accepted.end) - GREATER(candidate.begin, accepted.begin);
    u32 shorter = LESSER(candidate.end - candidate.begin, accepted.end - accepted.begin);
    if (overlap <= 0 || (float)overlap < options.overlap_fraction * (float)shorter) return flags;
    if (shorter >= options.max_gap || accepted_on_alt > on_alt) return flags;
    bool is_light = (float)candidate.weight < options.drop_ratio * (float)accepted.weight &&
                    accepted.weight - candidate.weight >= 2 * options.min_seed_length;
    return flags | CONTESTED | (is_light ? REJECTED : 0);
}

// Sets the flags of the spans, which are in descending order of weight.
DEVICE void judge_chains(Team team, GLOBAL ChainSpan *spans, u32 count,
                         ChainFilterOptions options) {
    for (u32 accepted = 0; accepted + 1 < count;) {
        sync_team(team);
        ChainSpan span = spans[accepted];
        u32 runner_up = NONE, next = count;
        for (u32 i = accepted + 1 + team.lane; i < count; i += team.size) {
            ChainSpan candidate = spans[i];
            if (candidate.flags & REJECTED) continue;
            u32 flags = judge_chain(candidate, span, options);
            if (flags & ~candidate.flags) spans[i].flags = candidate.flags | flags;
            if (flags & CONTESTED) runner_up = LESSER(runner_up, i);
            if (!((candidate.flags | flags) & (REJECTED | REPEATED))) next = LESSER(next, i);
        }
        runner_up = team_min(team, runner_up);
        if (!team.lane && runner_up != NONE) spans[runner_up].flags |= RUNNER_UP;
        accepted = team_min(team, next);
    }
    sync_team(team);
}

// Moves the chains that are heavy enough to the front, by descending weight. Returns their number.
DEVICE u32 order_chains(Team team, GLOBAL const Seed *seeds, GLOBAL WeightedChain *chains,
                        u32 count, u32 min_weight) {
    u32 candidate_count = 0;
    FOR_EACH_TOGETHER(team, i, count) {
        WeightedChain chain = {i < count ? chains[i].first_seed : NONE, 0};
        chain.weight = chain_weight(seeds, chain.first_seed);
        bool is_candidate = i < count && chain.weight >= min_weight;
        u32 slot = next_slot(team, is_candidate, &candidate_count);
        if (is_candidate) chains[slot] = chain;
    }
    sync_team(team);
    if (!team.lane) introsort(chains, candidate_count);
    sync_team(team);
    return candidate_count;
}

// Moves the kept chains to the front of `chains`, by descending weight, and returns their number.
DEVICE u32 select_chains(Team team, GLOBAL const Seed *seeds, GLOBAL WeightedChain *chains,
                         u32 count, ChainFilterOptions options, GLOBAL const u8 *alt_segments,
                         GLOBAL ChainSpan *spans) {
    count = order_chains(team, seeds, chains, count, options.min_chain_weight);
    if (count < 2) return count;
    FOR_EACH(team, i, count) {
        Seed first = seeds[chains[i].first_seed], last = seeds[first.last];
        u32 flags = alt_segments[first.segment] ? ON_ALT : 0;
        ChainSpan span = {first.begin, last.begin + last.length, chains[i].weight, flags};
        spans[i] = span;
    }
    judge_chains(team, spans, count, options);
    u32 kept_count = 0, contested_count = 0;
    FOR_EACH_TOGETHER(team, i, count) {
        u32 flags = i < count ? spans[i].flags : REJECTED;
        WeightedChain chain = {0, 0};
        bool is_kept = !(flags & REJECTED) || flags & RUNNER_UP;
        if (is_kept) chain = chains[i];
        if (count >= options.max_contested) {
            bool is_contested = is_kept && flags & CONTESTED;
            u32 earlier = next_slot(team, is_contested, &contested_count);
            if (is_contested && earlier + 1 >= options.max_contested) is_kept = false;
        }
        u32 slot = next_slot(team, is_kept, &kept_count);
        if (is_kept) chains[slot] = chain;
    }
    sync_team(team);
    return kept_count;
}

// Filters the chains of the read whose range of the arrays begins at `first`. If the read
// `needs_seed_filter`, the seeds of its kept chains are marked UNSCORED.
DEVICE KeptCounts filter_read(Team team, u32 first, u32 chain_count, ChainFilterOptions options,
                              GLOBAL const u8 *alt_segments, bool needs_seed_filter,
                              GLOBAL Seed *seeds, GLOBAL WeightedChain *chains,
                              GLOBAL ChainSpan *spans) {
    u32 kept = select_chains(team, seeds + first, chains + first, chain_count, options,
                             alt_segments, spans + first);
    u32 seed_count = 0;
    FOR_EACH(team, i, kept) {
        u32 seed_id = chains[first + i].first_seed;
        for (; seed_id != NONE; seed_id = seeds[first + seed_id].next) {
            if (needs_seed_filter) seeds[first + seed_id].score = UNSCORED;
            seed_count++;
        }
    }
    return (u64)kept << 32 | team_sum(team, seed_count);
}

// Chaining and the filter share a kernel, so that the other reads are filtered while a few from
// tandem repeats still build their B-trees. `min_seed_scores` is 0 for a read too short for the
// seed filter, and empty if all reads are.
KERNEL void chain_and_filter(GLOBAL const u32 *RESTRICT schedule, u32 team_count,
                             GLOBAL const u32 *RESTRICT read_bounds,
                             GLOBAL const u64 *RESTRICT seed_bounds, ChainLimits limits,
                             ChainFilterOptions options, GLOBAL const u8 *RESTRICT alt_segments,
                             u32 has_long_reads, GLOBAL const u32 *RESTRICT min_seed_scores,
                             GLOBAL Seed *seeds, GLOBAL BtreeNode *nodes,
                             GLOBAL WeightedChain *chains, GLOBAL ChainSpan *spans,
                             GLOBAL KeptCounts *RESTRICT kept_counts) {
    SHARED u32 values[TEAM_BLOCK];
    Team team = scheduled_team(team_count, values);
    u32 read_id = scheduled_read(team, schedule);
    if (read_id == NONE) return;
    u32 chain_count =
        chain_seeds(team, read_bounds, seed_bounds, read_id, limits, seeds, nodes, chains);
    KeptCounts counts =
        filter_read(team, (u32)seed_bounds[read_id], chain_count, options, alt_segments,
                    has_long_reads && min_seed_scores[read_id], seeds, chains, spans);
    if (!team.lane) kept_counts[read_id] = counts;
}

#endif
