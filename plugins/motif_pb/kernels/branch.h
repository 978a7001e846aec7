// The tuned Pattern Branching kernel, which scores all 3l neighbours of a pattern in one pass over
// the windows. docs/motif_pb.md defines start, window, neighbour and score; near_windows.h has the
// rule; and either tensor_cores.h or bit_sliced.h finds the near windows that the rule needs.
//
// Thread mapping. A block searches 32 starts. Thread t of every warp works on start t, and the
// warps divide the sequences among them. So the 32 threads of a warp have different patterns and
// the same sequence. After each pass, the warps' partial sums are combined through shared memory.
//
// The host defines:
//     LENGTH              the motif length
//     TENSOR_CORES        1 for tensor_cores.h, or 0 for bit_sliced.h; each names its own macros
//     GAIN_PLANES         the bits in the largest gain, twice the number of sequences
//     WARP_GAIN_PLANES    the same, for a warp's share of the sequences
//     WARPS_PER_BLOCK     groups of 32 threads in a block
//     WINDOWS_PER_ROW     128 or, with TENSOR_CORES, a smaller multiple of 8
//     TILE_ROWS           rows of windows in a tile
//     ONE_TILE            1 if every sequence fits in one tile; only with TENSOR_CORES
//     ONE_LAUNCH          1 if `branch` builds its own tables, which needs an NVIDIA GPU
//     SLOTS_PER_THREAD    32-bit words of shared memory ("slots") for each thread
//     REMEMBERED          the sequences for which shared memory keeps the last step's summary
//     MIN_BLOCKS_PER_SM   the launch bound
#ifndef BRANCH_H
#define BRANCH_H

#if TENSOR_CORES
#include "tensor_cores.h"
#else
#include "bit_sliced.h"
#endif
#include "tables.h"

// A thread's slot s is slots[s * BLOCK_SIZE], which avoids bank conflicts. During a pass the slots
// are `find_near_windows`'s. After the pass they hold the gains' planes, and then the score.
#define SCORE_SLOT (SUBSTITUTIONS * WARP_GAIN_PLANES)

// One pass over a warp's share of the sequences. Leaves partial sums in the thread's slots: the
// planes of each substitution's gains, and then the pattern's score. `change` is the pattern's XOR
// with that of the step before.
DEVICE void scan_sequences(Tables tables, Input input, u32 warp, u32 step, Pattern pattern,
                           Pattern change, LOCAL u32 *memory, LOCAL u32 *slots) {
    Gains gains[SUBSTITUTIONS] = {{{0}}};
    u32 score = 0;
    Query query;
    prepare_query(&query, pattern, slots);
    for (u32 index = warp; index < input.sequence_count; index += WARPS_PER_BLOCK) {
        bool is_remembered = (i32)index < REMEMBERED, is_known = is_remembered && step > 0;
        u32 offset = index * REMEMBERED_WORDS * STARTS_PER_BLOCK;
        u32 min_distance = is_known ? recall_min_distance(memory + offset, change) : LENGTH;
        NearWindows summary = find_near_windows(&query, tables, read_sequence(input, index),
                                                min_distance, is_known, slots);
        if (is_remembered) remember(memory + offset, &summary);
        add_sequence_gains(gains, &summary);
        score += summary.min_distance;
    }
#pragma unroll
    for (int slot = 0; slot < SCORE_SLOT; slot++)
        slots[slot * BLOCK_SIZE] = gains[slot / WARP_GAIN_PLANES].plane[slot % WARP_GAIN_PLANES];
    slots[SCORE_SLOT * BLOCK_SIZE] = score;
}

// The current pattern's score, summed over the warps. `slots` are those of the start's thread in
// warp 0.
DEVICE u32 pattern_score(LOCAL const u32 *slots) {
    u32 score = 0;
    for (u32 warp = 0; warp < WARPS_PER_BLOCK; warp++)
        score += slots[SCORE_SLOT * BLOCK_SIZE + warp * STARTS_PER_BLOCK];
    return score;
}

// The best of the LENGTH neighbours that one substitution gives. `slots` are those of the start's
// thread in warp 0.
DEVICE ScoredPattern best_neighbour(Pattern pattern, u32 substitution, u32 sequence_count,
                                    LOCAL const u32 *slots) {
    Gains gains = {{0}};
    for (u32 warp = 0; warp < WARPS_PER_BLOCK; warp++) {
        Gains partial = {{0}};
#pragma unroll
        for (int plane = 0; plane < WARP_GAIN_PLANES; plane++) {
            u32 slot = substitution * WARP_GAIN_PLANES + plane;
            partial.plane[plane] = slots[slot * BLOCK_SIZE + warp * STARTS_PER_BLOCK];
        }
        add_gains(&gains, &partial);
    }
    u32 tied = ALL_POSITIONS, gain = 0;  // these become the best positions and their gain
#pragma unroll
    for (int plane = GAIN_PLANES - 1; plane >= 0; plane--) {
        if (tied & gains.plane[plane]) {
            tied &= gains.plane[plane];
            gain |= 1u << plane;
        }
    }
    // A tie goes to the first neighbour in alphabetical order. That is the leftmost substitution
    // that lowers a base's code or, if none lowers one, the rightmost substitution.
    u32 lowering = tied & (substitution == 0 ? pattern.low : pattern.high);
    u32 position_bit = lowering ? 1u << highest_bit(lowering) : tied & (0u - tied);
    ScoredPattern best = {pattern_score(slots) + sequence_count - gain, pattern};
    if (substitution != 1) best.pattern.low ^= position_bit;
    if (substitution != 0) best.pattern.high ^= position_bit;
    return best;
}

// With ONE_LAUNCH, blocks write to the buffers that other blocks read.
#if ONE_LAUNCH
#define UNSHARED
#else
#define UNSHARED RESTRICT
#endif

// Searches from each start in [first_start, end_start). Without ONE_LAUNCH, `build_tables` has
// filled `table_buffer`. `answer` holds `start_count` patterns, followed by their 32-bit scores.
BOUNDED_KERNEL(BLOCK_SIZE, MIN_BLOCKS_PER_SM)
void branch(GLOBAL uint4 *UNSHARED table_buffer, GLOBAL u32 *UNSHARED input_buffer,
            u32 sequence_count, u32 start_count, u32 first_start, u32 end_start, u32 mutations,
            GLOBAL u64 *RESTRICT answer) {
    SHARED u32 memory[GREATER(REMEMBERED * REMEMBERED_WORDS, 1) * STARTS_PER_BLOCK];
    SHARED u32 slots[SLOTS_PER_THREAD * BLOCK_SIZE];
    SHARED ScoredPattern neighbours[SUBSTITUTIONS][STARTS_PER_BLOCK];  // each substitution's best
    SHARED ScoredPattern results[STARTS_PER_BLOCK];  // the best so far; the last warp keeps them
    u32 lane = thread_in_block() % STARTS_PER_BLOCK, warp = thread_in_block() / STARTS_PER_BLOCK;
#if TENSOR_CORES
    warp = uniform(warp);
#endif
    u32 start = first_start + block_in_grid() * STARTS_PER_BLOCK + lane;
    Input input = split_input(input_buffer, sequence_count, start_count);
    Tables tables = {table_buffer, table_buffer + valid_windows_offset(input),
                     table_buffer + windows_offset(input)};
    // Threads past the end repeat the last start, because every thread must reach the barriers.
    Pattern pattern = read_window(input.text + input.starts[LESSER(start, end_start - 1)]);
    Pattern change = {0, 0};
#if ONE_LAUNCH
    build_tables_together(input, input_buffer, table_buffer, slots);
#endif

    // With no mutations, one pass is still needed to score the start itself.
    for (u32 step = 0; step < GREATER(mutations, 1u); step++) {
        scan_sequences(tables, input, warp, step, pattern, change, memory + lane,
                       slots + thread_in_block());
        sync_block();
        for (u32 substitution = warp; substitution < SUBSTITUTIONS; substitution += WARPS_PER_BLOCK)
            neighbours[substitution][lane] =
                best_neighbour(pattern, substitution, sequence_count, slots + lane);
        if (step == 0 && warp == WARPS_PER_BLOCK - 1) {
            ScoredPattern scored_start = {pattern_score(slots + lane), pattern};
            results[lane] = scored_start;
        }
        sync_block();
        ScoredPattern next = neighbours[0][lane];
        for (int substitution = 1; substitution < SUBSTITUTIONS; substitution++)
            if (is_better(neighbours[substitution][lane], next))
                next = neighbours[substitution][lane];
        change.low = pattern.low ^ next.pattern.low;
        change.high = pattern.high ^ next.pattern.high;
        pattern = next.pattern;
        if (warp == WARPS_PER_BLOCK - 1 && step < mutations && is_better(next, results[lane]))
            results[lane] = next;
    }
    if (warp == WARPS_PER_BLOCK - 1 && start < end_start) {
        answer[start] = interleave_planes(results[lane].pattern);
        ((GLOBAL i32 *)(answer + start_count))[start] = results[lane].score;
    }
}

#endif
