// The kernels of the `cuda_paper` variant: the mapping of Hai Ling and others, Information
// Technology 2018(3), around the same device functions as the `cuda` variant.
//
// Two kernels, named as in the paper, run in a grid of fixed size, where each thread takes one read
// at a time. During seeding the read is in shared memory. The index is read through the texture
// cache, which `const __restrict__` requests. The index header and the options are kernel
// arguments, and so are in constant memory.
#include "pipeline.h"

// The work of `find_smems` and `finish_seeding` in one kernel.
KERNEL void collect_intervals(IndexHeader header, const uint4 *RESTRICT rank_blocks,
                              const Row *RESTRICT superblocks, const Row *RESTRICT suffix_array,
                              const SaInterval *RESTRICT kmer_table, const uint2 *RESTRICT text,
                              const uint4 *RESTRICT packed_reads, const u32 *RESTRICT read_bounds,
                              u32 read_count, SeedingOptions options, u32 pool_capacity,
                              Smem *RESTRICT smems, SeedingStatus *RESTRICT status,
                              ReadState *RESTRICT read_states, u32 *RESTRICT first_seeds,
                              u64 *RESTRICT seed_counts) {
    SHARED uint4 copies[SEEDING_BLOCK][SHARED_GROUPS_PER_THREAD];
    Index index = {.header = header, .rank_blocks = rank_blocks, .superblocks = superblocks,
                   .suffix_array = suffix_array, .kmer_table = kmer_table, .text = text};
    uint4 *copy = copies[thread_in_block()];
    for (u32 read_id = thread_in_grid(); read_id < read_count; read_id += threads_in_grid()) {
        Read read = get_read(packed_reads, read_bounds, read_id);
        u32 first = read.start / 32, last = (read.start + read.length) / 32 + 2;
        for (u32 group = first; group <= last; group++) copy[group - first] = packed_reads[group];
        read.groups = copy;
        read.start %= 32;
        SmemPool pool = pool_of(smems, pool_capacity, status);
        SmemList list = new_smem_list(read_bounds, read_id);
        Search search = first_round(read, options);
        while (search.action != FINISHED) advance(&index, read, options, pool, &list, &search);
        seed_counts[read_id] =
            finish_read(&index, read, options, pool, list, search.first_round_count, first_seeds,
                        read_states + read_id);
    }
}

// The work of `locate_seeds` and `chain_and_filter` in one kernel.
KERNEL void generate_chains(IndexHeader header, const uint4 *RESTRICT rank_blocks,
                            const Row *RESTRICT superblocks, const Row *RESTRICT suffix_array,
                            const Row *RESTRICT segment_bounds, const Smem *RESTRICT smems,
                            const ReadState *RESTRICT read_states, const u64 *RESTRICT seed_bounds,
                            u32 read_count, u32 max_occurrences, ChainLimits limits,
                            ChainFilterOptions options, const u8 *RESTRICT alt_segments,
                            u32 has_long_reads,
                            const u32 *RESTRICT min_seed_scores, Seed *seeds, BtreeNode *nodes,
                            WeightedChain *chains, ChainSpan *spans, KeptCounts *kept_counts) {
    Index index = {.header = header, .rank_blocks = rank_blocks, .superblocks = superblocks,
                   .suffix_array = suffix_array, .segment_bounds = segment_bounds};
    for (u32 read_id = thread_in_grid(); read_id < read_count; read_id += threads_in_grid()) {
        u32 first = (u32)seed_bounds[read_id], seed_id = 0;
        for (u32 i = 0; i < read_states[read_id].smem_count; i++) {
            Smem smem = smems[read_states[read_id].first_smem + i];
            for (u32 number = 0; number < seed_count_of(smem, max_occurrences); number++, seed_id++)
                seeds[first + seed_id] = make_seed(&index, smem, number, seed_id, max_occurrences);
        }
        u32 chain_count = chain_read(seed_bounds, read_id, limits, seeds, nodes, chains, false);
        kept_counts[read_id] =
            filter_read(one_thread(), first, chain_count, options, alt_segments,
                        has_long_reads && min_seed_scores[read_id], seeds, chains, spans);
    }
}
