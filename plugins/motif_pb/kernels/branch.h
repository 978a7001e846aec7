// Pattern Branching, with all 3l neighbours of a pattern scored in one pass over the windows.
//
// Needs LENGTH, DISTANCE_PLANES, GAIN_PLANES (the bits of twice the number of sequences), SLICES,
// TILE_ROWS (at most 8), SLOTS (shared words a thread) and BLOCKS_A_UNIT.
//
// A block searches 32 starts, with SLICES threads for each, which share out the sequences. The 32
// threads of a warp have different patterns and the same sequence: their loops are equally long,
// and their loads are broadcasts.
//
// Let m be a sequence's least distance to the pattern. The neighbour with base b at position i has
//     m - 1   if a window at m has b at i; else
//     m       if a window at m differs from the pattern at i, or one at m + 1 has b at i; else
//     m + 1.
// Its gain is how far that is below m + 1. A neighbour is named by its position and its change,
// the 1, 2 or 3 that is XORed into the base, and the gains of a change are kept as bit planes
// across the positions.
#ifndef BRANCH_H
#define BRANCH_H

#include "sliced.h"

#define STARTS_A_BLOCK 32
#define BLOCK (STARTS_A_BLOCK * SLICES)
#define CHANGES 3
#define SCORE_SLOT (CHANGES * GAIN_PLANES)

// What a pass has seen of one sequence. For each change, the positions where a window has it.
typedef struct {
    u32 least;
    u32 nearest[CHANGES];  // windows at `least`
    u32 near[CHANGES];     // windows at `least` or one more
} Evidence;

typedef struct {
    u32 plane[GAIN_PLANES];  // the least significant first
} Gains;

DEVICE void note_window(Evidence *evidence, Pattern pattern, Pattern window) {
    u32 low = pattern.low ^ window.low, high = pattern.high ^ window.high;
    u32 distance = popcount32(low | high);
    if (distance <= evidence->least + 1) {
        evidence->near[0] |= low & ~high;
        evidence->near[1] |= ~low & high;
        evidence->near[2] |= low & high;
    }
    if (distance == evidence->least) {
        evidence->nearest[0] |= low & ~high;
        evidence->nearest[1] |= ~low & high;
        evidence->nearest[2] |= low & high;
    }
}

DEVICE void lower_least(Evidence *evidence, u32 least) {
    u32 fall = evidence->least - least;
#pragma unroll
    for (int change = 0; change < CHANGES; change++) {
        if (fall > 0) {
            evidence->near[change] = fall == 1 ? evidence->nearest[change] : 0;
            evidence->nearest[change] = 0;
        }
    }
    evidence->least = least;
}

// Marks the windows of a tile that may be near, in the thread's slots. Returns the slots to visit.
// Visiting is put off until the tile is done, as by then most of the early marks are known to be
// too far, and a warp waits only once for its busiest thread.
DEVICE u32 mark_tile(GLOBAL const Lanes *RESTRICT unequal, GLOBAL const Lanes *RESTRICT real,
                     u32 first_row, u32 rows, const u32 *bases, Evidence *evidence,
                     LOCAL u32 *slots) {
    u32 least = evidence->least, in_nearest_rows = 0, in_other_rows = 0;
#pragma unroll 1
    for (u32 row = 0; row < rows; row++) {
        Distances distances = row_distances(unequal, first_row + row, bases);
        u32 row_least = least_distance(&distances, real[first_row + row]);
        if (row_least < least) {
            in_other_rows = row_least + 1 == least ? in_nearest_rows : 0;
            in_nearest_rows = 0;
            least = row_least;
        }
        Lanes near = within(&distances, real[first_row + row], LESSER(least + 1, (u32)LENGTH));
        slots[(4 * row + 0) * BLOCK] = near.x;
        slots[(4 * row + 1) * BLOCK] = near.y;
        slots[(4 * row + 2) * BLOCK] = near.z;
        slots[(4 * row + 3) * BLOCK] = near.w;
        u32 marked = LESSER(near.x, 1u) + 2 * LESSER(near.y, 1u) + 4 * LESSER(near.z, 1u) +
                     8 * LESSER(near.w, 1u);
        if (row_least == least)
            in_nearest_rows |= marked << 4 * row;
        else
            in_other_rows |= marked << 4 * row;
    }
    lower_least(evidence, least);
    return in_nearest_rows | in_other_rows;
}

// A walk over a thread's marks. Windows are `stride` apart from one lane to the next.
typedef struct {
    u32 unvisited;  // slots
    u32 marks;      // those left in the current slot
    u32 origin;     // the position of that slot's lane 0
} Walk;

DEVICE void refill(Walk *walk, u32 first, u32 stride, LOCAL const u32 *slots) {
    u32 slot = highest_bit(walk->unvisited | 1), marks = slots[slot * BLOCK];
    KEEP(marks);  // loaded whether or not it is needed, which beats a branch
    bool moves = !walk->marks && walk->unvisited;
    walk->origin = moves ? first + slot % 4 * 32 * stride + slot / 4 : walk->origin;
    walk->unvisited ^= moves ? 1u << slot : 0;
    walk->marks = moves ? marks : walk->marks;
}

DEVICE u32 take_mark(Walk *walk, u32 stride) {
    u32 lane = highest_bit(walk->marks);
    walk->marks ^= 1u << lane;
    return walk->origin + lane * stride;
}

// Notes each marked window while the next is being fetched. The tile begins at position `first`.
DEVICE void visit_marks(GLOBAL const Packed *RESTRICT packed, u32 first, u32 stride, u32 marked,
                        Pattern pattern, Evidence *evidence, LOCAL const u32 *slots) {
    if (!marked) return;
    Walk walk = {marked, 0, 0};
    refill(&walk, first, stride, slots);
    u32 position = take_mark(&walk, stride);
    Packed entry = packed[position / 32];
    refill(&walk, first, stride, slots);
    while (walk.marks) {
        Pattern window = window_in(entry, position);
        position = take_mark(&walk, stride);
        entry = packed[position / 32];
        refill(&walk, first, stride, slots);
        note_window(evidence, pattern, window);
    }
    note_window(evidence, pattern, window_in(entry, position));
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

DEVICE void add_evidence(Gains *gains, const Evidence *evidence) {
    u32 loose = evidence->nearest[0] | evidence->nearest[1] | evidence->nearest[2];
#pragma unroll
    for (int change = 0; change < CHANGES; change++) {
        u32 twice = evidence->nearest[change];
        Gains gain = {{(loose | evidence->near[change]) & ~twice, twice}};
        add_gains(&gains[change], &gain);
    }
}

// One pass over a slice's sequences. Leaves in the thread's slots the planes of each change's
// gains, and after them the sum of the least distances.
DEVICE void pass_over_slice(GLOBAL const Lanes *RESTRICT unequal, GLOBAL const Lanes *RESTRICT real,
                            GLOBAL const Packed *RESTRICT packed,
                            GLOBAL const Bound *RESTRICT bounds, u32 sequences, u32 slice,
                            Pattern pattern, LOCAL u32 *slots) {
    Gains gains[CHANGES] = {{{0}}};
    u32 score = 0, bases[LENGTH];
#pragma unroll
    for (int position = 0; position < LENGTH; position++) {
        bases[position] = base_at(pattern, position);
        KEEP(bases[position]);
    }
    for (u32 sequence = slice; sequence < sequences; sequence += SLICES) {
        Bound begin = bounds[sequence];
        u32 rows = window_rows(begin, bounds[sequence + 1]);
        Evidence evidence = {LENGTH, {0}, {0}};
        for (u32 row = 0; row < rows; row += TILE_ROWS) {
            u32 tile_rows = LESSER(rows - row, (u32)TILE_ROWS);
            u32 marked =
                mark_tile(unequal, real, begin.row + row, tile_rows, bases, &evidence, slots);
            visit_marks(packed, begin.position + row, rows, marked, pattern, &evidence, slots);
        }
        add_evidence(gains, &evidence);
        score += evidence.least;
    }
#pragma unroll
    for (int slot = 0; slot < SCORE_SLOT; slot++)
        slots[slot * BLOCK] = gains[slot / GAIN_PLANES].plane[slot % GAIN_PLANES];
    slots[SCORE_SLOT * BLOCK] = score;
}

// In the next two, `slots` are those of a start's first slice.
DEVICE u32 own_score(LOCAL const u32 *slots) {
    u32 score = 0;
    for (u32 slice = 0; slice < SLICES; slice++)
        score += slots[SCORE_SLOT * BLOCK + slice * STARTS_A_BLOCK];
    return score;
}

// The best of the LENGTH neighbours with one change, counted from 0.
DEVICE Scored best_with_change(Pattern pattern, u32 change, u32 sequences, LOCAL const u32 *slots) {
    Gains gains = {{0}};
    for (u32 slice = 0; slice < SLICES; slice++) {
        Gains part;
#pragma unroll
        for (int plane = 0; plane < GAIN_PLANES; plane++)
            part.plane[plane] =
                slots[(change * GAIN_PLANES + plane) * BLOCK + slice * STARTS_A_BLOCK];
        add_gains(&gains, &part);
    }
    u32 tied = ALL_POSITIONS, gain = 0;
#pragma unroll
    for (int plane = GAIN_PLANES - 1; plane >= 0; plane--) {
        if (tied & gains.plane[plane]) {
            tied &= gains.plane[plane];
            gain |= 1u << plane;
        }
    }
    // Of those tied, the first in order lowers the leftmost base, or else raises the rightmost.
    u32 lowering = tied & (change == 0 ? pattern.low : pattern.high);
    u32 position = lowering ? 1u << highest_bit(lowering) : tied & (0u - tied);
    Scored best = {own_score(slots) + sequences - gain, pattern};
    if (change != 1) best.pattern.low ^= position;
    if (change != 0) best.pattern.high ^= position;
    return best;
}

// Searches the starts from `first` up to `end`. `answer` is `count` patterns, then their scores.
BOUNDED_KERNEL(BLOCK, BLOCKS_A_UNIT)
void branch(GLOBAL const Lanes *RESTRICT unequal, GLOBAL const Lanes *RESTRICT real,
            GLOBAL const Packed *RESTRICT packed, GLOBAL const Bound *RESTRICT input,
            u32 sequences, u32 count, u32 first, u32 end, u32 mutations,
            GLOBAL u64 *RESTRICT answer) {
    SHARED u32 slots[SLOTS * BLOCK];
    SHARED Scored offers[CHANGES][STARTS_A_BLOCK];
    SHARED Scored results[STARTS_A_BLOCK];
    u32 member = thread_in_block() % STARTS_A_BLOCK, slice = thread_in_block() / STARTS_A_BLOCK;
    u32 start = first + block_in_grid() * STARTS_A_BLOCK + member;
    u32 position = starts_in(input, sequences)[LESSER(start, end - 1)];
    Pattern pattern = window_in(packed[position / 32], position);

    for (u32 step = 0; step < GREATER(mutations, 1u); step++) {
        pass_over_slice(unequal, real, packed, input, sequences, slice, pattern,
                        slots + thread_in_block());
        sync_block();
        for (u32 change = slice; change < CHANGES; change += SLICES)
            offers[change][member] = best_with_change(pattern, change, sequences, slots + member);
        if (step == 0 && slice == SLICES - 1) {
            Scored itself = {own_score(slots + member), pattern};
            results[member] = itself;
        }
        sync_block();
        Scored next = offers[0][member];
        for (int change = 1; change < CHANGES; change++)
            if (is_better(offers[change][member], next)) next = offers[change][member];
        pattern = next.pattern;
        if (slice == SLICES - 1 && step < mutations && is_better(next, results[member]))
            results[member] = next;
    }
    if (slice == SLICES - 1 && start < end) {
        answer[start] = interleave(results[member].pattern);
        ((GLOBAL i32 *)(answer + count))[start] = results[member].score;
    }
}

#endif
