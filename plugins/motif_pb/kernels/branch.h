// The tuned Pattern Branching kernel, which scores all 3l neighbours of a pattern in one pass over
// the windows. docs/motif_pb.md defines start, window, neighbour and score.
//
// Thread mapping. A block searches 32 starts. Thread t of every warp works on start t, and the
// warps divide the sequences among them. So the 32 threads of a warp have different patterns and
// the same sequence: their loops are equally long, and their loads are broadcasts. After each pass,
// the warps' partial sums are combined through shared memory.
//
// The one-pass rule. Let m be the minimum Hamming distance from the pattern to a sequence's
// windows. For the neighbour with base b at position i, the minimum distance is
//     m - 1   if a window at distance m has b at i; else
//     m       if a window at m differs from the pattern at i, or a window at m + 1 has b at i; else
//     m + 1.
// So only two kinds of window matter: the "nearest", at m, and the "near", at m or m + 1. A
// neighbour's "gain" is how far its distance is below m + 1, summed over the sequences.
//
// A neighbour is identified by a position and a substitution. Substitution s (0, 1 or 2) XORs s + 1
// into the base's code. The gains of one substitution are stored as bit planes, with one bit per
// position, so that all positions are added at once.
//
// The host defines:
//     LENGTH, DISTANCE_PLANES   see bit_sliced.h
//     GAIN_PLANES               the bits in the largest gain, twice the number of sequences
//     WARPS_PER_BLOCK           groups of 32 threads in a block
//     TILE_ROWS                 rows of 128 windows in a tile; at most 8, so that a tile's marks
//                               fill at most 32 slots
//     SLOTS_PER_THREAD          32-bit words of shared memory ("slots") for each thread
//     MIN_BLOCKS_PER_SM         the launch bound
#ifndef BRANCH_H
#define BRANCH_H

#include "bit_sliced.h"

#define STARTS_PER_BLOCK 32
#define BLOCK_SIZE (STARTS_PER_BLOCK * WARPS_PER_BLOCK)
#define SUBSTITUTIONS 3

// A thread's slot s is slots[s * BLOCK_SIZE], which avoids bank conflicts. During a pass the slots
// hold a tile's marks. After the pass they hold the gains' planes, followed by the score.
#define SCORE_SLOT (SUBSTITUTIONS * GAIN_PLANES)

// A summary of one sequence's near windows so far. For each substitution, a bit mask of the
// positions at which some window differs from the pattern by that substitution.
typedef struct {
    u32 min_distance;
    u32 nearest[SUBSTITUTIONS];  // over the windows at min_distance
    u32 near[SUBSTITUTIONS];     // over the windows at min_distance or min_distance + 1
} NearWindows;

// The gain of one substitution at every position.
typedef struct {
    u32 plane[GAIN_PLANES];  // least significant bit first
} Gains;

// Adds a window to the summary if it is near. It must not be closer than `min_distance`.
DEVICE void add_window(NearWindows *summary, Pattern pattern, Pattern window) {
    u32 low = pattern.low ^ window.low, high = pattern.high ^ window.high;
    u32 distance = popcount32(low | high);
    if (distance <= summary->min_distance + 1) {
        summary->near[0] |= low & ~high;
        summary->near[1] |= ~low & high;
        summary->near[2] |= low & high;
    }
    if (distance == summary->min_distance) {
        summary->nearest[0] |= low & ~high;
        summary->nearest[1] |= ~low & high;
        summary->nearest[2] |= low & high;
    }
}

// Sets a new minimum distance, and drops from the summary the windows that are now too far.
DEVICE void lower_min_distance(NearWindows *summary, u32 min_distance) {
    u32 decrease = summary->min_distance - min_distance;
#pragma unroll
    for (int substitution = 0; substitution < SUBSTITUTIONS; substitution++) {
        if (decrease > 0) {
            summary->near[substitution] = decrease == 1 ? summary->nearest[substitution] : 0;
            summary->nearest[substitution] = 0;
        }
    }
    summary->min_distance = min_distance;
}

// Marks the windows of a tile that may be near, with one bit per window and four slots per row.
// Returns a bit mask of the slots whose marks must be visited.
//
// The visits wait until the whole tile is marked. By then most early marks are known to be too far,
// and the warp waits for its busiest thread once per tile instead of once per row.
DEVICE u32 mark_tile(GLOBAL const RowBits *RESTRICT mismatch_table,
                     GLOBAL const RowBits *RESTRICT valid_windows, u32 first_row, u32 rows,
                     const u32 *bases, NearWindows *summary, LOCAL u32 *slots) {
    // The marked slots of the rows that reach min_distance, and of the other rows.
    u32 min_distance = summary->min_distance, in_nearest_rows = 0, in_other_rows = 0;
#pragma unroll 1
    for (u32 row = 0; row < rows; row++) {
        Distances distances = row_distances(mismatch_table, first_row + row, bases);
        u32 row_minimum = min_row_distance(&distances, valid_windows[first_row + row]);
        if (row_minimum < min_distance) {
            in_other_rows = row_minimum + 1 == min_distance ? in_nearest_rows : 0;
            in_nearest_rows = 0;
            min_distance = row_minimum;
        }
        RowBits near = columns_within(&distances, valid_windows[first_row + row],
                                      LESSER(min_distance + 1, (u32)LENGTH));
        slots[(4 * row + 0) * BLOCK_SIZE] = near.x;
        slots[(4 * row + 1) * BLOCK_SIZE] = near.y;
        slots[(4 * row + 2) * BLOCK_SIZE] = near.z;
        slots[(4 * row + 3) * BLOCK_SIZE] = near.w;
        u32 marked_slots = LESSER(near.x, 1u) + 2 * LESSER(near.y, 1u) + 4 * LESSER(near.z, 1u) +
                           8 * LESSER(near.w, 1u);
        if (row_minimum == min_distance)
            in_nearest_rows |= marked_slots << 4 * row;
        else
            in_other_rows |= marked_slots << 4 * row;
    }
    lower_min_distance(summary, min_distance);
    return in_nearest_rows | in_other_rows;
}

// An iterator over a thread's marked windows. In the functions below, the tile begins at
// `tile_position` in the text, and the windows of adjacent columns are `stride` positions apart.
typedef struct {
    u32 unvisited_slots;  // a bit mask
    u32 marks;            // those left in the current slot
    u32 slot_position;    // the text position of the window at that slot's bit 0
} MarkIterator;

// Moves on to the next marked slot, if the current one has no marks left.
DEVICE void refill_marks(MarkIterator *iterator, u32 tile_position, u32 stride,
                         LOCAL const u32 *slots) {
    u32 slot = highest_bit(iterator->unvisited_slots | 1), marks = slots[slot * BLOCK_SIZE];
    KEEP(marks);  // an unconditional load is faster than a branch
    bool advances = !iterator->marks && iterator->unvisited_slots;
    iterator->slot_position =
        advances ? tile_position + slot % 4 * 32 * stride + slot / 4 : iterator->slot_position;
    iterator->unvisited_slots ^= advances ? 1u << slot : 0;
    iterator->marks = advances ? marks : iterator->marks;
}

// Removes one mark, and returns its window's position in the text.
DEVICE u32 pop_mark(MarkIterator *iterator, u32 stride) {
    u32 column = highest_bit(iterator->marks);
    iterator->marks ^= 1u << column;
    return iterator->slot_position + column * stride;
}

// Adds each marked window to the summary, while the next window is being loaded.
DEVICE void visit_marks(GLOBAL const PackedText *RESTRICT packed_text, u32 tile_position,
                        u32 stride, u32 marked_slots, Pattern pattern, NearWindows *summary,
                        LOCAL const u32 *slots) {
    if (!marked_slots) return;
    MarkIterator iterator = {marked_slots, 0, 0};
    refill_marks(&iterator, tile_position, stride, slots);
    u32 position = pop_mark(&iterator, stride);
    PackedText entry = packed_text[position / 32];
    refill_marks(&iterator, tile_position, stride, slots);
    while (iterator.marks) {
        Pattern window = extract_window(entry, position);
        position = pop_mark(&iterator, stride);
        entry = packed_text[position / 32];
        refill_marks(&iterator, tile_position, stride, slots);
        add_window(summary, pattern, window);
    }
    add_window(summary, pattern, extract_window(entry, position));
}

DEVICE void add_gains(Gains *sum, const Gains *addend) {
    u32 carry = 0;
#pragma unroll
    for (int plane = 0; plane < GAIN_PLANES; plane++) {
        u32 before = sum->plane[plane], term = addend->plane[plane];
        sum->plane[plane] = before ^ term ^ carry;
        carry = MAJORITY(before, term, carry);
    }
}

// Applies the one-pass rule to a finished sequence, and adds the result to every neighbour's gain.
DEVICE void add_sequence_gains(Gains *gains, const NearWindows *summary) {
    u32 nearest_mismatches = summary->nearest[0] | summary->nearest[1] | summary->nearest[2];
#pragma unroll
    for (int substitution = 0; substitution < SUBSTITUTIONS; substitution++) {
        u32 gains_two = summary->nearest[substitution];
        Gains gain = {{(nearest_mismatches | summary->near[substitution]) & ~gains_two, gains_two}};
        add_gains(&gains[substitution], &gain);
    }
}

// One pass over a warp's share of the sequences. Leaves partial sums in the thread's slots: the
// planes of each substitution's gains, and then the pattern's score.
DEVICE void scan_sequences(GLOBAL const RowBits *RESTRICT mismatch_table,
                           GLOBAL const RowBits *RESTRICT valid_windows,
                           GLOBAL const PackedText *RESTRICT packed_text,
                           GLOBAL const SequenceBound *RESTRICT bounds, u32 sequence_count,
                           u32 warp, Pattern pattern, LOCAL u32 *slots) {
    Gains gains[SUBSTITUTIONS] = {{{0}}};
    u32 score = 0, bases[LENGTH];
#pragma unroll
    for (int position = 0; position < LENGTH; position++) {
        bases[position] = base_at(pattern, position);
        KEEP(bases[position]);
    }
    for (u32 sequence = warp; sequence < sequence_count; sequence += WARPS_PER_BLOCK) {
        SequenceBound begin = bounds[sequence];
        u32 rows = window_rows(begin, bounds[sequence + 1]);
        NearWindows summary = {LENGTH, {0}, {0}};
        for (u32 row = 0; row < rows; row += TILE_ROWS) {
            u32 tile_rows = LESSER(rows - row, (u32)TILE_ROWS);
            u32 marked_slots = mark_tile(mismatch_table, valid_windows, begin.row + row, tile_rows,
                                         bases, &summary, slots);
            visit_marks(packed_text, begin.position + row, rows, marked_slots, pattern, &summary,
                        slots);
        }
        add_sequence_gains(gains, &summary);
        score += summary.min_distance;
    }
#pragma unroll
    for (int slot = 0; slot < SCORE_SLOT; slot++)
        slots[slot * BLOCK_SIZE] = gains[slot / GAIN_PLANES].plane[slot % GAIN_PLANES];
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
        Gains partial;
#pragma unroll
        for (int plane = 0; plane < GAIN_PLANES; plane++)
            partial.plane[plane] =
                slots[(substitution * GAIN_PLANES + plane) * BLOCK_SIZE + warp * STARTS_PER_BLOCK];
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

// Searches from each start in [first_start, end_start). `build_tables` has filled the first three
// arguments from `input`. `answer` holds `start_count` patterns, followed by their 32-bit scores.
BOUNDED_KERNEL(BLOCK_SIZE, MIN_BLOCKS_PER_SM)
void branch(GLOBAL const RowBits *RESTRICT mismatch_table,
            GLOBAL const RowBits *RESTRICT valid_windows,
            GLOBAL const PackedText *RESTRICT packed_text,
            GLOBAL const SequenceBound *RESTRICT input, u32 sequence_count, u32 start_count,
            u32 first_start, u32 end_start, u32 mutations, GLOBAL u64 *RESTRICT answer) {
    SHARED u32 slots[SLOTS_PER_THREAD * BLOCK_SIZE];
    SHARED ScoredPattern neighbours[SUBSTITUTIONS][STARTS_PER_BLOCK];  // each substitution's best
    SHARED ScoredPattern results[STARTS_PER_BLOCK];  // the best so far; the last warp keeps them
    u32 lane = thread_in_block() % STARTS_PER_BLOCK, warp = thread_in_block() / STARTS_PER_BLOCK;
    u32 start = first_start + block_in_grid() * STARTS_PER_BLOCK + lane;
    // Threads past the end repeat the last start, because every thread must reach the barriers.
    u32 position = input_starts(input, sequence_count)[LESSER(start, end_start - 1)];
    Pattern pattern = extract_window(packed_text[position / 32], position);

    // With no mutations, one pass is still needed to score the start itself.
    for (u32 step = 0; step < GREATER(mutations, 1u); step++) {
        scan_sequences(mismatch_table, valid_windows, packed_text, input, sequence_count, warp,
                       pattern, slots + thread_in_block());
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
