// The mapping of Hai Ling and others, Information Technology 2018(3), on the tuned variant's
// device functions.
//
// Needs SEED_BLOCK and SHARED_ENTRIES. Two kernels, each with a fixed grid in which one thread
// takes one read at a time. The read lies in shared memory. The index is read through the texture
// cache, as `const __restrict__` asks, and its header and the options are arguments, in constant
// memory.
#include "stages.h"

KERNEL void collect_intervals(SEEDING_PARAMETERS) {
    SHARED uint4 copies[SEED_BLOCK][SHARED_ENTRIES];
    Index index = WHOLE_INDEX;
    SeedOptions options = SEED_OPTIONS;
    uint4 *copy = copies[thread_in_block()];
    for (u32 number = thread_in_grid(); number < reads; number += threads_in_grid()) {
        Read read = read_of(entries, bounds, number);
        u32 first = read.start / 32, last = (read.start + read.length) / 32 + 2;
        for (u32 entry = first; entry <= last; entry++) copy[entry - first] = entries[entry];
        read.entries = copy;
        read.start %= 32;
        seed_counts[number] = seed_read(&index, read, options, bounds, number, matches, capacity,
                                        status, states + number);
    }
}

KERNEL void generate_chains(INDEX_PARAMETERS, const Match *RESTRICT matches,
                            const ReadState *RESTRICT states, const u64 *RESTRICT seed_bounds,
                            u32 reads, u32 most_located, u32 band, u32 shortest_seed,
                            u32 least_weight, float drop_ratio, u32 has_long_reads,
                            const u32 *RESTRICT least_scores, Seed *seeds, Ranked *chains,
                            Span *spans, Tally *tallies, Node *nodes) {
    Index index = WHOLE_INDEX;
    FilterOptions options = {shortest_seed, least_weight, drop_ratio};
    for (u32 read = thread_in_grid(); read < reads; read += threads_in_grid()) {
        u32 first = (u32)seed_bounds[read], made = 0;
        for (u32 number = 0; number < states[read].matches; number++) {
            Match match = matches[states[read].first_match + number];
            for (u32 left = seeds_of(match, most_located); left; left--, made++)
                seeds[first + made] = make_seed(&index, match, made, most_located);
        }
        u32 count = chain_read(seed_bounds, read, band, seeds, nodes, chains);
        tallies[read] = filter_read(first, count, options, has_long_reads && least_scores[read],
                                    seeds, chains, spans);
    }
}
