// Turns SMEMs into seeds, and seeds into chains.
//
// `locate_seeds` has one thread per seed, as the suffix array look-ups are independent.
// `chain_seeds` has a team per read. Each seed is tested against the chains that the read's earlier
// seeds made, so one thread takes them in order, with a B-tree. But seeds that are far apart in the
// text never share a chain. So a block sorts its read's seeds by position, and gives each *cluster*
// of nearby seeds a thread. If a cluster cannot be chained so, one thread builds the B-tree after
// all, but takes over what the other clusters have settled.
//
// A chain is a linked list through its read's seeds, and is identified by its first seed. Seed
// indexes count from the read's first seed.
#ifndef CHAINING_H
#define CHAINING_H

#include "btree.h"
#include "fm_index.h"
#include "merge_sort.h"
#include "schedule.h"
#include "smem_list.h"

// Special values of a seed's score, for seed_filter.h.
#define DROPPED 0
#define UNSCORED NONE
// A cluster takes time that grows with the square of its seeds, so a larger one needs the B-tree.
#define MAX_CLUSTER_SEEDS 128
// What its cluster has settled for a seed.
#define UNSETTLED 0
#define STARTS_CHAIN 1
#define IS_MERGED 2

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

// The read's seed `seed_id`, which is this SMEM's seed `number`. Frequent SMEMs are subsampled.
DEVICE Seed make_seed(const Index *index, Smem smem, u32 number, u32 seed_id, u32 max_occurrences) {
    Row stride = GREATER(smem.size / max_occurrences, (Row)1), position = smem.row;
    if (smem.size != LOCATED) position = locate(index, smem.row + number * stride);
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
                         GLOBAL const Smem *RESTRICT smems, GLOBAL const u32 *RESTRICT first_seeds,
                         GLOBAL const ReadState *RESTRICT read_states,
                         GLOBAL const u64 *RESTRICT seed_bounds, u32 read_count,
                         u32 max_occurrences, GLOBAL Seed *RESTRICT seeds) {
    Index index = {.header = header, .rank_blocks = rank_blocks, .superblocks = superblocks,
                   .suffix_array = suffix_array, .segment_bounds = segment_bounds};
    u32 thread = thread_in_grid();
    if (thread >= seed_bounds[read_count]) return;
    u32 read_id = find_range(seed_bounds, read_count, thread);
    u32 seed_id = thread - (u32)seed_bounds[read_id];
    u32 low = read_states[read_id].first_smem, high = low + read_states[read_id].smem_count;
    while (high - low > 1) {
        u32 middle = low + (high - low) / 2;
        if (first_seeds[middle] <= seed_id)
            low = middle;
        else
            high = middle;
    }
    seeds[thread] =
        make_seed(&index, smems[low], seed_id - first_seeds[low], seed_id, max_occurrences);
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

// A read's range of the nodes. It is also large enough to sort the read's seeds in.
DEVICE GLOBAL BtreeNode *nodes_of(GLOBAL BtreeNode *nodes, u32 first_seed, u32 read_id) {
    return nodes + first_seed / MIN_KEYS_PER_NODE + read_id;
}
typedef char room_to_sort[sizeof(BtreeNode) >= 2 * MIN_KEYS_PER_NODE * sizeof(SortEntry) ? 1 : -1];

// Chains one read's seeds, lists the chains by position, and returns their number. If
// `after_clusters`, the weight in each seed's element of `chains` says what is settled for it.
DEVICE u32 chain_read(GLOBAL const u64 *seed_bounds, u32 read_id, ChainLimits limits,
                      GLOBAL Seed *seeds, GLOBAL BtreeNode *nodes, GLOBAL WeightedChain *chains,
                      bool after_clusters) {
    u32 first = (u32)seed_bounds[read_id], count = (u32)seed_bounds[read_id + 1] - first;
    seeds += first, chains += first;
    Btree tree = new_btree(nodes_of(nodes, first, read_id));
    for (u32 seed_id = 0; seed_id < count; seed_id++) {
        u32 settled = after_clusters ? chains[seed_id].weight : UNSETTLED;
        if (settled == IS_MERGED) continue;
        Seed seed = seeds[seed_id];
        if (seed.segment == NONE) continue;
        SearchResult found = find_chain(&tree, seed.position);
        if (settled == STARTS_CHAIN || found.chain == NONE ||
            !merge_into_chain(seeds, found.chain, seed_id, seed, limits))
            insert_chain(&tree, found, seed.position, seed_id);
    }
    return list_chains(&tree, chains);
}

// Chains the seeds of one cluster, whose entries are sorted by position and then by seed, and sets
// each `minor` to what is settled. Fails if two chains have the same key: see btree.h.
DEVICE bool chain_cluster(GLOBAL SortEntry *cluster, u32 count, ChainLimits limits,
                          GLOBAL Seed *seeds) {
    for (u32 done = 0, least_id = 0; done < count; done++) {
        u32 place = 0, seed_id = NONE;
        for (u32 i = 0; i < count; i++)
            if (cluster[i].item >= least_id && cluster[i].item < seed_id)
                place = i, seed_id = cluster[i].item;
        least_id = seed_id + 1;
        Seed seed = seeds[seed_id];
        cluster[place].minor = IS_MERGED;
        if (seed.segment == NONE) continue;
        u32 after = place;  // the entry after the chain to test
        while (after && cluster[after - 1].minor != STARTS_CHAIN) after--;
        if (after && merge_into_chain(seeds, cluster[after - 1].item, seed_id, seed, limits))
            continue;
        if (after && cluster[after - 1].major == seed.position) return false;
        cluster[place].minor = STARTS_CHAIN;
    }
    return true;
}

// `chain_read` by clusters, on the read's own ranges of the arrays. If a cluster fails, its seeds
// are left as they were, and the result is NONE.
DEVICE u32 chain_by_clusters(Team team, u32 count, u32 read_length, ChainLimits limits,
                             GLOBAL Seed *seeds, GLOBAL SortEntry *entries,
                             GLOBAL WeightedChain *chains) {
    FOR_EACH(team, i, count) entries[i] = sort_entry(seeds[i].position, UNSETTLED, i);
    GLOBAL SortEntry *sorted = merge_sort(team, entries, count);
    u32 reach = read_length + limits.band, has_failed = 0;
    FOR_EACH(team, first, count) {
        if (first && sorted[first].major - sorted[first - 1].major <= reach) continue;
        u32 end = first + 1;
        while (end < count && sorted[end].major - sorted[end - 1].major <= reach) end++;
        if (end - first <= MAX_CLUSTER_SEEDS &&
            chain_cluster(sorted + first, end - first, limits, seeds))
            continue;
        has_failed = true;
        for (u32 i = first; i < end; i++) {
            u32 seed_id = sorted[i].item;
            sorted[i].minor = UNSETTLED, seeds[seed_id].next = NONE, seeds[seed_id].last = seed_id;
        }
    }
    if (team_or(team, has_failed)) {
        FOR_EACH(team, i, count) chains[sorted[i].item].weight = sorted[i].minor;
        sync_team(team);
        return NONE;
    }
    u32 chain_count = 0;
    FOR_EACH_TOGETHER(team, i, count) {
        bool is_chain = i < count && sorted[i].minor == STARTS_CHAIN;
        u32 slot = next_slot(team, is_chain, &chain_count);
        if (is_chain) chains[slot].first_seed = sorted[i].item;
    }
    return chain_count;
}

// `chain_read` for a team of any size. All its threads get the number of chains.
DEVICE u32 chain_seeds(Team team, GLOBAL const u32 *read_bounds, GLOBAL const u64 *seed_bounds,
                       u32 read_id, ChainLimits limits, GLOBAL Seed *seeds, GLOBAL BtreeNode *nodes,
                       GLOBAL WeightedChain *chains) {
    u32 chain_count = NONE;
    if (is_block(team)) {
        u32 first = (u32)seed_bounds[read_id], count = (u32)seed_bounds[read_id + 1] - first;
        u32 read_length = read_bounds[read_id + 1] - read_bounds[read_id];
        GLOBAL SortEntry *entries = (GLOBAL SortEntry *)nodes_of(nodes, first, read_id);
        chain_count = chain_by_clusters(team, count, read_length, limits, seeds + first, entries,
                                        chains + first);
    }
    if (chain_count == NONE && !team.lane)
        chain_count =
            chain_read(seed_bounds, read_id, limits, seeds, nodes, chains, is_block(team));
    // If the first thread built a B-tree, the others still have NONE, which is above any count.
    return team_min(team, chain_count);
}

// A chain that has passed the chain filter.
typedef struct {
    u32 read_id, first_seed;
} FoundChain;

// The one that has this number among those of the whole batch.
DEVICE FoundChain find_kept_chain(GLOBAL const KeptCounts *kept_bounds, u32 read_count,
                                  GLOBAL const u64 *seed_bounds, GLOBAL const WeightedChain *chains,
                                  u32 chain_id) {
    // With all ones in the low half, the search compares only the counts of chains.
    u32 read_id = find_range(kept_bounds, read_count, (u64)chain_id << 32 | NONE);
    u64 slot = seed_bounds[read_id] + chain_id - kept_chains_before(kept_bounds, read_id);
    FoundChain chain = {read_id, chains[slot].first_seed};
    return chain;
}

DEVICE u32 count_kept_seeds(GLOBAL const Seed *seeds, u32 first_seed) {
    u32 count = 0;
    for (u32 seed_id = first_seed; seed_id != NONE; seed_id = seeds[seed_id].next)
        count += seeds[seed_id].score != DROPPED;
    return count;
}

#endif
