// Turns SMEMs into seeds, and seeds into chains.
//
// `locate_seeds` has one thread per seed, as the suffix array look-ups are independent.
// `chain_seeds` has one thread per read, assigned by schedule.h, as each seed is tested against the
// chains that the read's earlier seeds made.
//
// A chain is a linked list through its read's seeds, and is identified by its first seed. Seed
// indexes count from the read's first seed.
#ifndef CHAINING_H
#define CHAINING_H

#include "btree.h"
#include "fm_index.h"
#include "schedule.h"
#include "smem_list.h"

// Special values of a seed's score, for seed_filter.h.
#define DROPPED 0
#define UNSCORED NONE

typedef struct __attribute__((aligned(16))) {
    Row position;       // in the text
    u32 begin, length;  // in the read
    u32 segment;        // NONE if the seed crosses from one segment into the next
    u32 score;          // the length, unless the seed filter changes it
    u32 next;           // the chain's next seed, or NONE
    u32 last;           // the chain's last seed; valid only in its first
} Seed;

typedef struct {
    u32 band, max_gap;  // bwa's -w and -G
} ChainLimits;

// The read's seed `seed_id`, which comes from this SMEM. A frequent SMEM's rows are subsampled.
DEVICE Seed make_seed(const Index *index, Smem smem, u32 seed_id, u32 max_occurrences) {
    Row stride = GREATER(smem.size / max_occurrences, (Row)1), position = smem.row;
    if (smem.size != LOCATED)
        position = locate(index, smem.row + (seed_id - smem.first_seed) * stride);
    u32 length = smem.end - smem.begin, segment = segment_of(index, position);
    if (position + length > index->segment_bounds[segment + 1]) segment = NONE;
    Seed seed = {.position = position, .begin = smem.begin, .length = length, .segment = segment,
                 .score = length, .next = NONE, .last = seed_id};
    return seed;
}

KERNEL void locate_seeds(IndexHeader header, GLOBAL const uint4 *RESTRICT rank_blocks,
                         GLOBAL const Row *RESTRICT superblocks,
                         GLOBAL const Row *RESTRICT suffix_array,
                         GLOBAL const Row *RESTRICT segment_bounds,
                         GLOBAL const Smem *RESTRICT smems,
                         GLOBAL const ReadState *RESTRICT read_states,
                         GLOBAL const u64 *RESTRICT seed_bounds, u32 read_count,
                         u32 max_occurrences, GLOBAL Seed *RESTRICT seeds) {
    Index index = {.header = header, .rank_blocks = rank_blocks, .superblocks = superblocks,
                   .suffix_array = suffix_array, .segment_bounds = segment_bounds};
    u32 thread = thread_in_grid();
    if (thread >= seed_bounds[read_count]) return;
    u32 read_id = find_read(seed_bounds, read_count, thread);
    u32 seed_id = thread - (u32)seed_bounds[read_id];
    u32 low = read_states[read_id].first_smem, high = low + read_states[read_id].smem_count;
    while (high - low > 1) {
        u32 middle = low + (high - low) / 2;
        if (smems[middle].first_seed <= seed_id)
            low = middle;
        else
            high = middle;
    }
    seeds[thread] = make_seed(&index, smems[low], seed_id, max_occurrences);
}

// Returns true if the chain already contains the seed, or if the seed could be appended to it.
DEVICE bool merge_into_chain(GLOBAL Seed *seeds, u32 chain, u32 seed_id, Seed seed,
                             ChainLimits limits) {
    Seed first = seeds[chain];
    if (first.segment != seed.segment) return false;
    // The seed cannot start before the chain does: seeds arrive in order of `begin`, and the chain
    // was found by position.
    Seed last = seeds[first.last];
    i64 read_step = seed.begin - last.begin, text_step = (i64)seed.position - (i64)last.position;
    i64 gap = GREATER(read_step, text_step) - last.length;
    if (gap + seed.length <= 0) return true;
    if (text_step < 0 || gap >= limits.max_gap) return false;
    if (read_step - text_step > limits.band || text_step - read_step > limits.band) return false;
    seeds[first.last].next = seed_id;
    seeds[chain].last = seed_id;
    return true;
}

// Chains one read's seeds, lists the chains by position, and returns their number.
DEVICE u32 chain_read(GLOBAL const u64 *seed_bounds, u32 read_id, ChainLimits limits,
                      GLOBAL Seed *seeds, GLOBAL BtreeNode *nodes, GLOBAL WeightedChain *chains) {
    u32 first = (u32)seed_bounds[read_id], count = (u32)seed_bounds[read_id + 1] - first;
    seeds += first;
    Btree tree = new_btree(nodes + first / MIN_KEYS_PER_NODE + read_id);
    for (u32 seed_id = 0; seed_id < count; seed_id++) {
        Seed seed = seeds[seed_id];
        if (seed.segment == NONE) continue;
        SearchResult found = find_chain(&tree, seed.position);
        if (found.chain == NONE || !merge_into_chain(seeds, found.chain, seed_id, seed, limits))
            insert_chain(&tree, found, seed.position, seed_id);
    }
    return list_chains(&tree, chains + first);
}

KERNEL void chain_seeds(GLOBAL const u32 *RESTRICT schedule, u32 schedule_length,
                        GLOBAL const u64 *RESTRICT seed_bounds, ChainLimits limits,
                        GLOBAL Seed *RESTRICT seeds, GLOBAL BtreeNode *RESTRICT nodes,
                        GLOBAL WeightedChain *RESTRICT chains,
                        GLOBAL ReadState *RESTRICT read_states) {
    u32 read_id = scheduled_read(schedule, schedule_length);
    if (read_id == NONE) return;
    read_states[read_id].chain_count =
        chain_read(seed_bounds, read_id, limits, seeds, nodes, chains);
}

#endif
