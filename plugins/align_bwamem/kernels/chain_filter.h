// The chain filter, which drops chains that overlap a much heavier chain on the read.
//
// One thread handles one read, assigned by schedule.h, as whether a chain is kept depends on the
// heavier chains accepted before it.
//
// bwa compares each chain with every accepted chain. Among accepted chains with the same span on
// the read, only the first can reject a chain or keep it as its runner-up, because the first is the
// heaviest and is compared first. So this filter stores only distinct spans: there are tens of
// those where a repeat gives thousands of chains.
#ifndef CHAIN_FILTER_H
#define CHAIN_FILTER_H

#include "chaining.h"
#include "introsort.h"

#define HAS_RUNNER_UP 1  // the first lighter chain that overlaps it is kept even if it is rejected
#define ON_ALT 2         // it has no effect on a chain that is not on an ALT contig

// The part of the read that an accepted chain spans.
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

// Whether the candidate chain is kept. If it is accepted and its span is new, `spans` gains it.
// `contested` counts the kept chains that overlap an accepted one.
DEVICE bool keep_chain(ChainSpan candidate, ChainFilterOptions options, GLOBAL ChainSpan *spans,
                       u32 *span_count, u32 *contested) {
    bool is_new = true, is_contested = false;
    for (u32 i = 0; i < *span_count; i++) {
        ChainSpan span = spans[i];
        u32 on_alt = span.flags & ON_ALT;
        is_new &=
            candidate.begin != span.begin || candidate.end != span.end || candidate.flags != on_alt;
        i32 overlap = LESSER(candidate.end, span.end) - GREATER(candidate.begin, span.begin);
        u32 shorter = LESSER(candidate.end - candidate.begin, span.end - span.begin);
        if (overlap <= 0 || (float)overlap < options.overlap_fraction * (float)shorter) continue;
        if (shorter >= options.max_gap || on_alt > candidate.flags) continue;
        is_contested = true;
        if (!(span.flags & HAS_RUNNER_UP)) spans[i].flags = span.flags | HAS_RUNNER_UP;
        bool is_light = (float)candidate.weight < options.drop_ratio * (float)span.weight;
        if (is_light && span.weight - candidate.weight >= 2 * options.min_seed_length)
            return !(span.flags & HAS_RUNNER_UP) && ++*contested < options.max_contested;
    }
    if (is_new) spans[(*span_count)++] = candidate;
    return !is_contested || ++*contested < options.max_contested;
}

// Moves the kept chains to the front of `chains`, by descending weight, and returns their number.
DEVICE u32 select_chains(GLOBAL const Seed *seeds, GLOBAL WeightedChain *chains, u32 count,
                         ChainFilterOptions options, GLOBAL const u8 *alt_segments,
                         GLOBAL ChainSpan *spans) {
    u32 candidate_count = 0, kept_count = 0, span_count = 0, contested = 0;
    for (u32 i = 0; i < count; i++) {
        u32 first_seed = chains[i].first_seed;
        WeightedChain chain = {first_seed, chain_weight(seeds, first_seed)};
        if (chain.weight >= options.min_chain_weight) chains[candidate_count++] = chain;
    }
    introsort(chains, candidate_count);
    for (u32 i = 0; i < candidate_count; i++) {
        WeightedChain chain = chains[i];
        Seed first = seeds[chain.first_seed], last = seeds[first.last];
        u32 flags = alt_segments[first.segment] ? ON_ALT : 0;
        ChainSpan span = {first.begin, last.begin + last.length, chain.weight, flags};
        if (keep_chain(span, options, spans, &span_count, &contested)) chains[kept_count++] = chain;
    }
    return kept_count;
}

// Filters the chains of the read whose range of the arrays begins at `first`. If the read
// `needs_seed_filter`, the seeds of its kept chains are marked UNSCORED.
DEVICE KeptCounts filter_read(u32 first, u32 chain_count, ChainFilterOptions options,
                              GLOBAL const u8 *alt_segments, bool needs_seed_filter,
                              GLOBAL Seed *seeds, GLOBAL WeightedChain *chains,
                              GLOBAL ChainSpan *spans) {
    u32 kept = select_chains(seeds + first, chains + first, chain_count, options, alt_segments,
                             spans + first);
    KeptCounts counts = (u64)kept << 32;
    for (u32 i = 0; i < kept; i++) {
        u32 seed_id = chains[first + i].first_seed;
        for (; seed_id != NONE; seed_id = seeds[first + seed_id].next) {
            if (needs_seed_filter) seeds[first + seed_id].score = UNSCORED;
            counts++;
        }
    }
    return counts;
}

// `min_seed_scores` is 0 for a read too short for the seed filter, and empty if all reads are.
KERNEL void filter_chains(GLOBAL const u32 *RESTRICT schedule, u32 schedule_length,
                          GLOBAL const u64 *RESTRICT seed_bounds,
                          GLOBAL const ReadState *RESTRICT read_states, ChainFilterOptions options,
                          GLOBAL const u8 *RESTRICT alt_segments, u32 has_long_reads,
                          GLOBAL const u32 *RESTRICT min_seed_scores,
                          GLOBAL Seed *RESTRICT seeds, GLOBAL WeightedChain *RESTRICT chains,
                          GLOBAL ChainSpan *RESTRICT spans,
                          GLOBAL KeptCounts *RESTRICT kept_counts) {
    u32 read_id = scheduled_read(schedule, schedule_length);
    if (read_id == NONE) return;
    kept_counts[read_id] =
        filter_read((u32)seed_bounds[read_id], read_states[read_id].chain_count, options,
                    alt_segments, has_long_reads && min_seed_scores[read_id], seeds, chains, spans);
}

#endif
