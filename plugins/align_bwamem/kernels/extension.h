// The kernels of seed extension, which turns the seeds of kept chains into alignment regions.
//
// bwa takes a read's seeds one after another, and skips a seed that an earlier region covers. But a
// seed's region does not depend on other regions, so seeds can be extended in parallel, and only
// the selection of seeds is sequential. The selection is made in rounds. In each, `select_seeds`
// has one thread per chain, which selects its seeds given what the read's earlier chains selected
// in the previous round, and requests those that are not yet extended. A round that changes no
// selection has reached bwa's result: the first chain is then right, so the second is, and so on.
// A read from a repeat has thousands of chains, of which few share any text. So the first round
// notes each chain's *neighbours*, and the later rounds look only at those.
//
// Requests are binned by the lengths of the seed's two sides, so that the threads of a warp have
// matrices of similar size. `extend_short` has one thread per request, with the matrix row in
// shared memory; the longer the sides, the fewer threads of a block are active. `extend_long` takes
// the requests that do not fit there, and uses global memory.
#ifndef EXTENSION_H
#define EXTENSION_H

#include "chaining.h"
#include "regions.h"

// What the host reads back after each round.
typedef struct {
    u32 changed_chains, request_count;
    u32 requests_in_bin[LONG_BIN + 1];
} RoundStatus;

// A seed that was selected and is not yet extended.
typedef struct __attribute__((aligned(16))) {
    u32 chain_id, extension_id, bin, index_in_bin;
} ExtensionRequest;

// The threads that serve one bin of requests.
typedef struct __attribute__((aligned(8))) {
    u32 first_thread;
    u32 active_threads;  // per block
} ExtensionBin;

// The work of one thread of `extend_short` or `extend_long`.
typedef struct __attribute__((aligned(16))) {
    u32 chain_id, extension_id;
    u32 active_threads;  // in this block; 0 if this thread has no task
    u32 padding;
} ExtensionTask;

// One thread per kept chain, which finds the chain's text window and lists its seeds in order.
KERNEL void prepare_extensions(Row text_length, GLOBAL const Row *RESTRICT segment_bounds,
                               GLOBAL const u32 *RESTRICT read_bounds, u32 read_count,
                               Scoring scoring, i32 band,
                               GLOBAL const KeptCounts *RESTRICT kept_bounds,
                               GLOBAL const u64 *RESTRICT seed_bounds,
                               GLOBAL const Seed *RESTRICT seeds,
                               GLOBAL const WeightedChain *RESTRICT chains,
                               GLOBAL u32 *RESTRICT extensions_used,
                               GLOBAL KeptChain *RESTRICT kept_chains,
                               GLOBAL SeedExtension *RESTRICT extensions) {
    u32 chain_id = thread_in_grid();
    if (chain_id >= kept_chains_before(kept_bounds, read_count)) return;
    FoundChain found = find_kept_chain(kept_bounds, read_count, seed_bounds, chains, chain_id);
    u32 read_id = found.read_id, first_seed = found.first_seed;
    i32 read_length = read_bounds[read_id + 1] - read_bounds[read_id];
    seeds += seed_bounds[read_id];
    u32 count = count_kept_seeds(seeds, first_seed);
    KeptChain chain = {.window_begin = (i64)text_length, .window_end = 0, .read_id = read_id,
                       .first = fetch_add(extensions_used, count)};
    for (u32 seed_id = first_seed; seed_id != NONE;) {
        Seed seed = seeds[seed_id];
        seed_id = seed.next;
        if (seed.score == DROPPED) continue;
        SeedExtension extension = {.position = (i64)seed.position, .begin = (i32)seed.begin,
                                   .length = (i32)seed.length, .score = (i32)seed.score,
                                   .index_in_chain = chain.count, .band = NOT_EXTENDED};
        extensions[chain.first + chain.count++] = extension;
        i64 read_start = extension.position - extension.begin;  // in the text, without gaps
        i32 bases_after = read_length - extension.begin - extension.length;
        i64 begin = read_start - max_gap_length(scoring, band, extension.begin);
        i64 end = read_start + read_length + max_gap_length(scoring, band, bases_after);
        chain.window_begin = LESSER(chain.window_begin, begin);
        chain.window_end = GREATER(chain.window_end, end);
    }
    u32 segment = seeds[first_seed].segment;
    chain.window_begin = GREATER(chain.window_begin, (i64)segment_bounds[segment]);
    chain.window_end = LESSER(chain.window_end, (i64)segment_bounds[segment + 1]);
    sort_by_score(extensions + chain.first, count);
    kept_chains[chain_id] = chain;
}

// Whether the region of any of `count` selected seeds covers `seed`.
DEVICE bool is_covered(Scoring scoring, i32 band, i32 read_length,
                       GLOBAL const SeedExtension *extensions, GLOBAL const u32 *selected,
                       u32 count, SeedExtension seed) {
    for (u32 i = 0; i < count; i++) {
        SeedExtension region = extensions[selected[i]];
        if (region.band != NOT_EXTENDED && region_covers(scoring, band, read_length, region, seed))
            return true;
    }
    return false;
}

// The chains of a read that come before a given one, cut into at most 64 stripes of equal size.
typedef struct {
    u32 first, end, stripe_size;
} EarlierChains;

DEVICE EarlierChains earlier_chains(u32 first_chain, u32 chain_id) {
    EarlierChains earlier = {first_chain, chain_id, (chain_id - first_chain) / 64 + 1};
    return earlier;
}

// A bit for each stripe that has a neighbour: a chain whose window may hold a seed of this one.
DEVICE u64 find_neighbours(GLOBAL const KeptChain *kept_chains,
                           GLOBAL const SeedExtension *extensions, EarlierChains earlier) {
    if (earlier.first == earlier.end) return 0;
    KeptChain chain = kept_chains[earlier.end];
    i64 lowest = chain.window_end, highest = chain.window_begin;
    for (u32 id = chain.first; id < chain.first + chain.count; id++) {
        lowest = LESSER(lowest, extensions[id].position);
        highest = GREATER(highest, extensions[id].position);
    }
    u64 neighbours = 0;
    for (u32 id = earlier.first; id < earlier.end; id++) {
        i64 begin = kept_chains[id].window_begin, end = kept_chains[id].window_end;
        if (begin <= highest && lowest < end)
            neighbours |= (u64)1 << (id - earlier.first) / earlier.stripe_size;
    }
    return neighbours;
}

// What each chain selected in the previous round.
typedef struct {
    GLOBAL const KeptChain *kept_chains;
    GLOBAL const SeedExtension *extensions;
    GLOBAL const u32 *counts, *selected;
} PreviousRound;

DEVICE bool is_covered_by_neighbour(Scoring scoring, i32 band, i32 read_length,
                                    PreviousRound previous, EarlierChains earlier, u64 neighbours,
                                    SeedExtension seed) {
    while (neighbours) {
        u32 stripe = 63 - leading_zeros64(neighbours);
        neighbours ^= (u64)1 << stripe;
        u32 first = earlier.first + stripe * earlier.stripe_size;
        u32 end = LESSER(first + earlier.stripe_size, earlier.end);
        for (u32 id = first; id < end; id++) {
            KeptChain other = previous.kept_chains[id];
            if (other.window_begin <= seed.position && seed.position < other.window_end &&
                is_covered(scoring, band, read_length, previous.extensions,
                           previous.selected + other.first, previous.counts[id], seed))
                return true;
        }
    }
    return false;
}

// A seed's bin is the pair of its sides' size classes, where class 0 needs no matrix. It is
// LONG_BIN if a side is too long for shared memory, or a score too large for a packed column.
DEVICE u32 extension_bin(Scoring scoring, Read read, GLOBAL const uint2 *text, KeptChain chain,
                         SeedExtension seed) {
    if ((scoring.match * read.length) >> PACKED_SCORE_BITS) return LONG_BIN;
    u32 bin = 0;
#pragma unroll 1
    for (u32 is_right = 0; is_right < 2; is_right++) {
        // The right side's real start score is at least the seed's. If the ungapped shortcut
        // applies with the seed's score, it will apply with the real one too.
        Side side =
            side_of(scoring, chain, seed, read.length, is_right, scoring.match * seed.length);
        SideResult result;
        bool is_ungapped = extend_ungapped(scoring, read, text, side, &result);
        u32 size_class = is_ungapped ? 0 : side.length / COLUMNS_PER_CLASS + 1;
        if (size_class >= SIZE_CLASSES) return LONG_BIN;
        bin = bin * SIZE_CLASSES + size_class;
    }
    return bin;
}

// One round of the selection. A chain's selected seeds are indexes into `extensions`, stored in
// `selected` from chain.first on. The `changes` arrays count each read's chains whose selection
// changed: in the previous round, in this round, and in the next, whose counts are zeroed here.
KERNEL void select_seeds(GLOBAL const uint2 *RESTRICT text,
                         GLOBAL const uint4 *RESTRICT packed_reads,
                         GLOBAL const u32 *RESTRICT read_bounds, u32 read_count, Scoring scoring,
                         i32 band, GLOBAL const KeptCounts *RESTRICT kept_bounds,
                         GLOBAL const KeptChain *RESTRICT kept_chains,
                         GLOBAL const SeedExtension *RESTRICT extensions, u32 is_first_round,
                         GLOBAL u64 *RESTRICT neighbour_stripes,
                         GLOBAL const u32 *RESTRICT previous_changes, GLOBAL u32 *RESTRICT changes,
                         GLOBAL u32 *RESTRICT next_changes,
                         GLOBAL const u32 *RESTRICT previous_counts,
                         GLOBAL const u32 *RESTRICT previous_selected, GLOBAL u32 *RESTRICT counts,
                         GLOBAL u32 *RESTRICT selected, GLOBAL ExtensionRequest *RESTRICT requests,
                         GLOBAL RoundStatus *RESTRICT status) {
    u32 chain_id = thread_in_grid();
    if (chain_id >= kept_chains_before(kept_bounds, read_count)) return;
    KeptChain chain = kept_chains[chain_id];
    u32 first_chain = kept_chains_before(kept_bounds, chain.read_id);
    if (chain_id == first_chain) next_changes[chain.read_id] = 0;
    // If nothing changed for this read, both copies of its selection are already final.
    if (!is_first_round && !previous_changes[chain.read_id]) return;
    Read read = get_read(packed_reads, read_bounds, chain.read_id);
    PreviousRound previous = {kept_chains, extensions, previous_counts, previous_selected};
    EarlierChains earlier = earlier_chains(first_chain, chain_id);
    u64 neighbours = 0;  // in the first round, no chain has selected anything
    if (is_first_round)
        neighbour_stripes[chain_id] = find_neighbours(kept_chains, extensions, earlier);
    else
        neighbours = neighbour_stripes[chain_id];
    u32 count = 0, previous_count = is_first_round ? 0 : previous_counts[chain_id];
    bool is_changed = is_first_round;
    selected += chain.first;
    for (u32 id = chain.first; id < chain.first + chain.count; id++) {
        SeedExtension seed = extensions[id];
        bool is_skipped = is_covered(scoring, band, read.length, extensions, selected, count, seed);
        is_skipped = is_skipped || is_covered_by_neighbour(scoring, band, read.length, previous,
                                                           earlier, neighbours, seed);
        for (u32 i = 0; i < count && is_skipped; i++)
            is_skipped = !overlaps_off_diagonal(extensions[selected[i]], seed);
        if (is_skipped) continue;
        is_changed =
            is_changed || count >= previous_count || previous_selected[chain.first + count] != id;
        selected[count++] = id;
        if (seed.band != NOT_EXTENDED) continue;
        u32 bin = extension_bin(scoring, read, text, chain, seed);
        ExtensionRequest request = {chain_id, id, bin, fetch_add(&status->requests_in_bin[bin], 1)};
        requests[fetch_add(&status->request_count, 1)] = request;
        // Requesting the later seeds speculatively saves rounds. It does not pay in the first
        // round, whose region usually covers them all, or for a long read, which has too many.
        if (is_first_round || read.length > MAX_SPECULATIVE_READ_LENGTH) break;
    }
    counts[chain_id] = count;
    if (is_changed || count != previous_count) {
        fetch_add(changes + chain.read_id, 1);
        fetch_add(&status->changed_chains, 1);
    }
}

// One thread per request, which it hands to an active thread of its bin. `tasks` starts as zeros.
KERNEL void schedule_extensions(GLOBAL const ExtensionRequest *RESTRICT requests, u32 request_count,
                                GLOBAL const ExtensionBin *RESTRICT bins,
                                GLOBAL ExtensionTask *RESTRICT tasks) {
    if (thread_in_grid() >= request_count) return;
    ExtensionRequest request = requests[thread_in_grid()];
    ExtensionBin bin = bins[request.bin];
    u32 thread = request.index_in_bin / bin.active_threads * EXTENSION_BLOCK +
                 request.index_in_bin % bin.active_threads;
    ExtensionTask task = {request.chain_id, request.extension_id, bin.active_threads, 0};
    tasks[bin.first_thread + thread] = task;
}

BOUNDED_KERNEL(EXTENSION_BLOCK, 6)  // as many blocks per compute unit as shared memory allows
void extend_short(GLOBAL const uint2 *RESTRICT text, GLOBAL const uint4 *RESTRICT packed_reads,
                  GLOBAL const u32 *RESTRICT read_bounds, Scoring scoring, i32 band,
                  GLOBAL const KeptChain *RESTRICT kept_chains,
                  GLOBAL const ExtensionTask *RESTRICT tasks, u32 first_task,
                  GLOBAL SeedExtension *RESTRICT extensions) {
    SHARED u32 words[SHARED_COLUMNS];
    ExtensionTask task = tasks[first_task + thread_in_grid()];
    if (!task.active_threads) return;
    KeptChain chain = kept_chains[task.chain_id];
    Columns columns = {.is_shared = true, .shared_words = words + thread_in_block(),
                       .stride = task.active_threads};
    Read read = get_read(packed_reads, read_bounds, chain.read_id);
    extensions[task.extension_id] =
        extend_seed(scoring, band, read, text, chain, extensions[task.extension_id], columns);
}

// The threads share the first `task_count` tasks, as memory may not suffice for one thread each.
KERNEL void extend_long(GLOBAL const uint2 *RESTRICT text,
                        GLOBAL const uint4 *RESTRICT packed_reads,
                        GLOBAL const u32 *RESTRICT read_bounds, Scoring scoring, i32 band,
                        GLOBAL const KeptChain *RESTRICT kept_chains,
                        GLOBAL const ExtensionTask *RESTRICT tasks, u32 task_count,
                        u32 thread_count, u32 columns_per_thread,
                        GLOBAL uint2 *RESTRICT column_pairs,
                        GLOBAL SeedExtension *RESTRICT extensions) {
    if (thread_in_grid() >= thread_count) return;
    Columns columns = {.is_shared = false,
                       .global_pairs = column_pairs + (u64)thread_in_grid() * columns_per_thread};
    for (u32 i = thread_in_grid(); i < task_count; i += thread_count) {
        ExtensionTask task = tasks[i];
        KeptChain chain = kept_chains[task.chain_id];
        Read read = get_read(packed_reads, read_bounds, chain.read_id);
        extensions[task.extension_id] =
            extend_seed(scoring, band, read, text, chain, extensions[task.extension_id], columns);
    }
}

#endif
