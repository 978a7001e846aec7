// Gathers the last stage's results into the compact arrays that answer.py describes.
//
// One thread handles one read or one kept chain, and a prefix sum tells it where to write.
#ifndef OUTPUT_H
#define OUTPUT_H

#include "chain_filter.h"
#include "regions.h"

// Copies each read's number of SMEMs to an array for the prefix sum.
KERNEL void count_smems(u32 read_count, GLOBAL const ReadState *RESTRICT read_states,
                        GLOBAL u64 *RESTRICT counts) {
    u32 read_id = thread_in_grid();
    if (read_id < read_count) counts[read_id] = read_states[read_id].smem_count;
}

// One thread per read. `smem_bounds` is the prefix sum of the counts from `count_smems`.
KERNEL void emit_smems(u32 read_count, GLOBAL const ReadState *RESTRICT read_states,
                       GLOBAL const u64 *RESTRICT smem_bounds, GLOBAL const Smem *RESTRICT smems,
                       GLOBAL const u64 *RESTRICT seed_bounds, GLOBAL const Seed *RESTRICT seeds,
                       u32 max_occurrences, GLOBAL u32 *RESTRICT smem_counts,
                       GLOBAL u32 *RESTRICT seed_counts, GLOBAL u32 *RESTRICT begins,
                       GLOBAL u32 *RESTRICT ends, GLOBAL i64 *RESTRICT occurrences,
                       GLOBAL i64 *RESTRICT positions) {
    u32 read_id = thread_in_grid();
    if (read_id >= read_count) return;
    ReadState state = read_states[read_id];
    smem_counts[read_id] = state.smem_count;
    for (u32 i = 0; i < state.smem_count; i++) {
        Smem smem = smems[state.first_smem + i];
        u64 slot = smem_bounds[read_id] + i;
        seed_counts[slot] = seed_count_of(smem, max_occurrences);
        begins[slot] = smem.begin;
        ends[slot] = smem.end;
        occurrences[slot] = occurrences_of(smem);
    }
    for (u64 seed = seed_bounds[read_id]; seed < seed_bounds[read_id + 1]; seed++)
        positions[seed] = seeds[seed].position;
}

// Thread i handles both read i and kept chain i. `counts` gets each chain's seeds, for a prefix
// sum, and a zero at the end, as in `count_regions`.
KERNEL void emit_chains(u32 read_count, GLOBAL const ReadState *RESTRICT read_states,
                        GLOBAL const u64 *RESTRICT seed_bounds,
                        GLOBAL const KeptCounts *RESTRICT kept_bounds,
                        GLOBAL const Seed *RESTRICT seeds,
                        GLOBAL const WeightedChain *RESTRICT chains,
                        GLOBAL u32 *RESTRICT chain_counts, GLOBAL u32 *RESTRICT repeat_bases,
                        GLOBAL u32 *RESTRICT seed_counts, GLOBAL u32 *RESTRICT weights,
                        GLOBAL u64 *RESTRICT counts) {
    u32 read_id = thread_in_grid(), chain_id = thread_in_grid();
    if (read_id < read_count) {
        chain_counts[read_id] =
            kept_chains_before(kept_bounds, read_id + 1) - kept_chains_before(kept_bounds, read_id);
        repeat_bases[read_id] = read_states[read_id].repeat_bases;
    }
    u32 chain_count = kept_chains_before(kept_bounds, read_count);
    if (chain_id == chain_count) counts[chain_id] = 0;
    if (chain_id >= chain_count) return;
    FoundChain chain = find_kept_chain(kept_bounds, read_count, seed_bounds, chains, chain_id);
    seeds += seed_bounds[chain.read_id];
    counts[chain_id] = seed_counts[chain_id] = count_kept_seeds(seeds, chain.first_seed);
    weights[chain_id] = chain_weight(seeds, chain.first_seed);
}

// One thread per kept chain. `slots` is the prefix sum of the counts from `emit_chains`.
KERNEL void emit_seeds(u32 read_count, GLOBAL const u64 *RESTRICT seed_bounds,
                       GLOBAL const KeptCounts *RESTRICT kept_bounds,
                       GLOBAL const Seed *RESTRICT seeds,
                       GLOBAL const WeightedChain *RESTRICT chains,
                       GLOBAL const u64 *RESTRICT slots, GLOBAL u32 *RESTRICT begins,
                       GLOBAL i64 *RESTRICT positions, GLOBAL u32 *RESTRICT lengths,
                       GLOBAL u32 *RESTRICT scores) {
    u32 chain_id = thread_in_grid();
    if (chain_id >= kept_chains_before(kept_bounds, read_count)) return;
    FoundChain chain = find_kept_chain(kept_bounds, read_count, seed_bounds, chains, chain_id);
    seeds += seed_bounds[chain.read_id];
    u64 slot = slots[chain_id];
    for (u32 seed_id = chain.first_seed; seed_id != NONE;) {
        Seed seed = seeds[seed_id];
        seed_id = seed.next;
        if (seed.score == DROPPED) continue;
        begins[slot] = seed.begin;
        positions[slot] = seed.position;
        lengths[slot] = seed.length;
        scores[slot++] = seed.score;
    }
}

// Copies each kept chain's number of regions to 64 bits for the prefix sum. A zero is appended,
// because the prefix sum needs at least one element and there may be no chains.
KERNEL void count_regions(u32 chain_count, GLOBAL const u32 *RESTRICT selected_counts,
                          GLOBAL u64 *RESTRICT counts) {
    u32 chain_id = thread_in_grid();
    if (chain_id > chain_count) return;
    counts[chain_id] = chain_id < chain_count ? selected_counts[chain_id] : 0;
}

// The summed lengths of the chain's seeds that lie inside a region.
DEVICE i32 seed_coverage(GLOBAL const SeedExtension *extensions, KeptChain chain,
                         SeedExtension region) {
    i32 total = 0;
    for (u32 id = chain.first; id < chain.first + chain.count; id++) {
        SeedExtension seed = extensions[id];
        i64 shift = seed.begin - region.begin, text_shift = seed.position - region.position;
        i32 extra_length = seed.length - region.length;
        if (shift >= -region.left && shift + extra_length <= region.right &&
            text_shift >= -region.text_left && text_shift + extra_length <= region.text_right)
            total += seed.length;
    }
    return total;
}

// Thread i handles both read i and kept chain i. `region_bounds` is the prefix sum of the counts
// from `count_regions`.
KERNEL void emit_regions(u32 read_count, GLOBAL const ReadState *RESTRICT read_states,
                         GLOBAL const KeptCounts *RESTRICT kept_bounds,
                         GLOBAL const u64 *RESTRICT region_bounds,
                         GLOBAL const KeptChain *RESTRICT kept_chains,
                         GLOBAL const SeedExtension *RESTRICT extensions,
                         GLOBAL const u32 *RESTRICT selected, GLOBAL u32 *RESTRICT region_counts,
                         GLOBAL u32 *RESTRICT repeat_bases, GLOBAL i32 *RESTRICT begins,
                         GLOBAL i32 *RESTRICT ends, GLOBAL i64 *RESTRICT text_begins,
                         GLOBAL i64 *RESTRICT text_ends, GLOBAL i32 *RESTRICT scores,
                         GLOBAL i32 *RESTRICT path_scores, GLOBAL i32 *RESTRICT bands,
                         GLOBAL i32 *RESTRICT seed_lengths, u32 has_coverages,
                         GLOBAL i32 *RESTRICT seed_coverages) {
    u32 read_id = thread_in_grid(), chain_id = thread_in_grid();
    if (read_id < read_count) {
        region_counts[read_id] = region_bounds[kept_chains_before(kept_bounds, read_id + 1)] -
                                 region_bounds[kept_chains_before(kept_bounds, read_id)];
        repeat_bases[read_id] = read_states[read_id].repeat_bases;
    }
    if (chain_id >= kept_chains_before(kept_bounds, read_count)) return;
    selected += kept_chains[chain_id].first;
    for (u64 slot = region_bounds[chain_id]; slot < region_bounds[chain_id + 1]; slot++) {
        SeedExtension region = extensions[*selected++];
        begins[slot] = region.begin - region.left;
        ends[slot] = region.begin + region.length + region.right;
        text_begins[slot] = region.position - region.text_left;
        text_ends[slot] = region.position + region.length + region.text_right;
        scores[slot] = region.score;
        path_scores[slot] = region.path_score;
        bands[slot] = region.band;
        seed_lengths[slot] = region.length;
        if (has_coverages)
            seed_coverages[slot] = seed_coverage(extensions, kept_chains[chain_id], region);
    }
}

#endif
