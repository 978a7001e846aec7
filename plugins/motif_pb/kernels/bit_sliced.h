// Finds a tile's near windows on any device, with logic operations and no population count.
//
// Thread mapping. Each thread works alone, on its own pattern. The 32 threads of a warp have the
// same tile, so their loops over rows are equally long and their loads are broadcasts.
//
// A pattern's bases select one entry from each of LENGTH consecutive rows of the match table. Full
// adders sum their complements, column by column, into the bit planes of 128 distances. That costs
// less than two logic operations per position for every 32 windows. The thread marks the windows
// that may be near in its slots, and then visits each in the packed text.
//
// The host defines DISTANCE_PLANES, the number of bits in LENGTH. TILE_ROWS is at most 8, so that
// a tile's marks fill at most 32 slots.
#ifndef BIT_SLICED_H
#define BIT_SLICED_H

#include "near_windows.h"

DEVICE u32 column_at_bit(u32 bit) { return bit; }

// One entry of the packed text. Entry e has the low and high planes of positions 32e to 32e + 31 in
// x and y, and those of the next 32 positions in z and w. Entries overlap so that any window takes
// a single load, and the packed text is small enough to stay in cache.
typedef uint4 PackedText;

DEVICE PackedText pack_text(GLOBAL const u8 *RESTRICT text, u32 text_size, u32 entry) {
    u64 low = 0, high = 0;
#pragma unroll
    for (u32 offset = 0; offset < 64; offset++) {
        u32 base = text[LESSER(32 * entry + offset, text_size - 1)];
        low = low << 1 | (base & 1);
        high = high << 1 | (base >> 1 & 1);
    }
    return make_uint4((u32)(low >> 32), (u32)(high >> 32), (u32)low, (u32)high);
}

// The LENGTH bits that begin at bit `position % 32`, from the top, of two consecutive words.
DEVICE u32 extract_plane(u32 first, u32 second, u32 position) {
    return (u32)((((u64)first << 32 | second) << position % 32) >> 32) >> (32 - LENGTH);
}

// The window at a position of the text, given entry `position / 32` of the packed text.
DEVICE Pattern extract_window(PackedText entry, u32 position) {
    Pattern window = {extract_plane(entry.x, entry.z, position),
                      extract_plane(entry.y, entry.w, position)};
    return window;
}

// The Hamming distances from one pattern to the 128 windows of a row.
typedef struct {
    RowBits plane[DISTANCE_PLANES];  // least significant bit first
} Distances;

DEVICE RowBits repeat_word(u32 word) { return make_uint4(word, word, word, word); }

DEVICE bool any_set(RowBits bits) { return (bits.x | bits.y | bits.z | bits.w) != 0; }

// The distances from the pattern with these `bases` to the windows of a row. Once the loops are
// unrolled, every branch is decided at compile time, and a tree of carry-save adders remains.
DEVICE Distances row_distances(GLOBAL const RowBits *RESTRICT match_table, u32 row,
                               const u32 *bases) {
    Distances sum;
    RowBits pending[DISTANCE_PLANES];  // a term that waits for another, to share a full adder
#pragma unroll
    for (int position = 0; position < LENGTH; position++) {
        // With a 32-bit index and then a constant offset, the address takes one multiply-add.
        RowBits carry = ~(match_table + (4 * row + bases[position]))[4 * position];
        int earlier_terms = position;  // the terms that this plane has had; -1 ends the carries
#pragma unroll
        for (int plane = 0; plane < DISTANCE_PLANES; plane++) {
            if (earlier_terms < 0) continue;
            RowBits term = carry;
            bool has_carry = earlier_terms > 0;
            if (earlier_terms == 0) {
                sum.plane[plane] = term;
            } else if (earlier_terms % 2 == 0) {  // a full adder
                carry = MAJORITY(sum.plane[plane], pending[plane], term);
                sum.plane[plane] = sum.plane[plane] ^ pending[plane] ^ term;
            } else if (earlier_terms == (LENGTH >> plane) - 1) {  // the last term: a half adder
                carry = sum.plane[plane] & term;
                sum.plane[plane] = sum.plane[plane] ^ term;
            } else {
                pending[plane] = term;
                has_carry = false;
            }
            earlier_terms = has_carry ? (earlier_terms - 1) / 2 : -1;
        }
    }
    return sum;
}

// The minimum distance among the given columns, or at least LENGTH if none is given.
DEVICE u32 min_row_distance(const Distances *distances, RowBits columns) {
    u32 minimum = 0;
#pragma unroll
    for (int plane = DISTANCE_PLANES - 1; plane >= 0; plane--) {
        u32 if_any_zero = any_set(columns & ~distances->plane[plane]) ? ~0u : 0;
        KEEP(if_any_zero);
        columns = columns & ~(distances->plane[plane] & repeat_word(if_any_zero));
        minimum = 2 * minimum + 1 + if_any_zero;
    }
    return minimum;
}

// Those of the given columns whose distance is at most `limit`. `limit` must not exceed LENGTH.
DEVICE RowBits columns_within(const Distances *distances, RowBits columns, u32 limit) {
    RowBits result = repeat_word(~0u);
#pragma unroll
    for (int plane = 0; plane < DISTANCE_PLANES; plane++)
        result = MAJORITY(~distances->plane[plane], repeat_word(0u - (limit >> plane & 1)), result);
    return result & columns;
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

// Marks the windows of a tile that may be near, with one bit per window and four slots per row.
// Returns a bit mask of the slots whose marks must be visited.
//
// The visits wait until the whole tile is marked. By then most early marks are known to be too far,
// and the warp waits for its busiest thread once per tile instead of once per row.
DEVICE u32 mark_tile(GLOBAL const RowBits *RESTRICT match_table,
                     GLOBAL const RowBits *RESTRICT valid_windows, u32 first_row, u32 rows,
                     const u32 *bases, NearWindows *summary, LOCAL u32 *slots) {
    // The marked slots of the rows that reach min_distance, and of the other rows.
    u32 min_distance = summary->min_distance, in_nearest_rows = 0, in_other_rows = 0;
#pragma unroll 1
    for (u32 row = 0; row < rows; row++) {
        Distances distances = row_distances(match_table, first_row + row, bases);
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

// A pattern in the form that `find_near_windows` takes.
typedef struct {
    Pattern pattern;
    u32 bases[LENGTH];
} Query;

DEVICE void prepare_query(Query *query, Pattern pattern, LOCAL u32 *slots) {
    query->pattern = pattern;
#pragma unroll
    for (int position = 0; position < LENGTH; position++) {
        query->bases[position] = base_at(pattern, position);
        KEEP(query->bases[position]);
    }
}

// `min_distance` is exact if `is_known`, and else an upper bound. Either serves this method.
DEVICE NearWindows find_near_windows(const Query *query, Tables tables, Sequence sequence,
                                     u32 min_distance, bool is_known, LOCAL u32 *slots) {
    NearWindows summary = {min_distance, {0}, {0}};
    for (u32 row = 0; row < sequence.rows; row += TILE_ROWS) {
        u32 marked_slots =
            mark_tile(tables.match_table, tables.valid_windows, sequence.first_row + row,
                      LESSER(sequence.rows - row, (u32)TILE_ROWS), query->bases, &summary, slots);
        visit_marks(tables.windows, sequence.position + row, sequence.rows, marked_slots,
                    query->pattern, &summary, slots);
    }
    return summary;
}

#endif
