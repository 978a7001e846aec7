// Finds a tile's near windows with two 1-bit matrix products, which run on the tensor cores. No
// branch depends on the data, so a warp never waits for a thread that has many near windows.
//
// Thread mapping. A warp takes its 32 patterns in two batches of 16, as the rows of both products.
// warp.h says which part of a matrix each thread holds.
//
// 1. Patterns × windows. Both are one-hot: word b has the positions of base b. So the product is
//    the number of matching bases. The counts are packed four to a register and compared with their
//    maximum, which gives each pattern a bit mask of its nearest windows and one of its near ones.
// 2. Those masks × the match table. For each position and base, the product is the number of
//    nearest, or near, windows that have that base there. Only whether it is zero matters.
//
// The results then go through the slots to the thread that owns each pattern. TILE_ROWS is at most
// 6, because a tile's counts take 16 registers per row.
#ifndef TENSOR_CORES_H
#define TENSOR_CORES_H

#include "near_windows.h"
#include "warp.h"
#include "words.h"

#define EVERY_BYTE 0x01010101u

// The table `windows` has the one-hot windows of each row in which windows begin, in the order
// that the first product loads them. A row takes 16 products of 8 columns, four to a load:
//
//     u32 windows[row][load: 4][column of the product: 8][base: 4][product of the load: 4]
//
// Thread t of a quad is to get the counts of the row's columns 32t to 32t + 31, and to pack that of
// column 32t + 8 * byte + word into that byte of that word. An invalid window is all zeros.
#define LOADS_PER_ROW 4

DEVICE u32 first_window_entry(u32 sequence, u32 row) {
    return (row - sequence * (LENGTH - 1)) * LOADS_PER_ROW * 32;
}

DEVICE void store_window(GLOBAL uint4 *windows, u32 sequence, u32 row, u32 column, Pattern window,
                         bool is_valid) {
    u32 word = column % 8, byte = column / 8 % 4, product = 2 * word + byte % 2;
    u32 product_column = 2 * (column / 32) + byte / 2;
    u32 entry = first_window_entry(sequence, row) + product / 4 * 32 + 4 * product_column;
#pragma unroll
    for (u32 base = 0; base < 4; base++)
        ((GLOBAL u32 *)(windows + entry + base))[product % 4] =
            is_valid ? positions_of(window, base) : 0;
}

// A thread's share of the match counts of a tile, for the two patterns that its quad has.
typedef struct {
    u32 packed[TILE_ROWS][2][8];  // [row][pattern][word], with a count in each byte
    u32 most[2];                  // each pattern's greatest count in the whole tile
} MatchCounts;

// The first product, for 16 of a row's columns: fills one word of each pattern's packed counts.
DEVICE void count_word(MatchCounts *counts, int row, int word, RowWords patterns, u32 even_bytes,
                       u32 odd_bytes, LOCAL u32 *slots) {
    Product zero = {{{0}}};
    Product even = add_product(zero, patterns, even_bytes, slots);
    Product odd = add_product(zero, patterns, odd_bytes, slots);
#pragma unroll
    for (int pattern = 0; pattern < 2; pattern++) {
        u32 low = even.count[pattern][0] + 65536 * even.count[pattern][1];
        u32 high = odd.count[pattern][0] + 65536 * odd.count[pattern][1];
        counts->most[pattern] = max_of_halves(max_of_halves(counts->most[pattern], low), high);
        counts->packed[row][pattern][word] = interleave_halves(low, high);
        KEEP(counts->packed[row][pattern][word]);
    }
}

// The first product. A short tile repeats its last row, which cannot change a maximum.
DEVICE void count_matches(MatchCounts *counts, RowWords patterns, Tables tables, Tile tile,
                          LOCAL u32 *slots) {
    counts->most[0] = counts->most[1] = 0;
#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++) {
        u32 table_row = tile.first_row + LESSER((u32)row, tile.rows - 1);
        GLOBAL const uint4 *windows =
            tables.windows + (first_window_entry(tile.sequence, table_row) + lane_in_warp());
#pragma unroll
        for (int load = 0; load < LOADS_PER_ROW; load++) {
            uint4 four = windows[32 * load];
            count_word(counts, row, 2 * load, patterns, four.x, four.y, slots);
            count_word(counts, row, 2 * load + 1, patterns, four.z, four.w, slots);
        }
    }
    u32 first = GREATER(counts->most[0] >> 16, counts->most[0] & 0xFFFF);
    u32 both = first + 65536 * GREATER(counts->most[1] >> 16, counts->most[1] & 0xFFFF);
    both = max_of_halves(both, value_in_lane(both, lane_in_warp() ^ 1, slots));
    both = max_of_halves(both, value_in_lane(both, lane_in_warp() ^ 2, slots));
    counts->most[0] = both & 0xFFFF;
    counts->most[1] = both >> 16;
}

// Turns 32 packed counts into bit masks of the nearest and the near windows.
//
// The bias makes the greatest count 33. Bit 5 of a count is then set for a near window, and bit 0
// too for a nearest one. Three words are merged at once, shifted so that those bits do not meet.
DEVICE void mark_windows(const u32 *packed, u32 most, u32 valid, u32 *nearest, u32 *near) {
    u32 bias = (33 - most) * EVERY_BYTE, merged[3];
#pragma unroll
    for (int word = 0; word < 8; word++) {
        u32 shift = word % 3, shifted = (packed[word] << shift) + (bias << shift);
        merged[word / 3] =
            shift ? select_bits(0x21 * EVERY_BYTE << shift, shifted, merged[word / 3]) : shifted;
    }
    u32 first = 0x07 * EVERY_BYTE, second = 0x38 * EVERY_BYTE;
    u32 odd = select_bits(first, merged[0], select_bits(second, merged[1] << 3, merged[2] << 6));
    *near = select_bits(first, merged[0] >> 5, select_bits(second, merged[1] >> 2, merged[2] << 1));
    *near &= valid;
    *nearest = *near & odd;
}

// The second product. For each of its quad's two patterns, thread b of a quad gets the positions at
// which a marked window has base b.
DEVICE RowWords bases_of_marked(const RowWords *marks, Tables tables, Tile tile, LOCAL u32 *slots) {
    // A product's columns are two positions of each base: column = 2 * base + position % 2.
    u32 column = quad_in_warp(), entry = 4 * (tile.first_row + column % 2) + column / 2;
    GLOBAL const u32 *table = (GLOBAL const u32 *)(tables.match_table + entry) + lane_in_quad();
    RowWords absent = {{0, 0}};
#pragma unroll
    for (int position = 0; position < LENGTH; position += 2) {
        Product sum = {{{~0u, ~0u}, {~0u, ~0u}}};  // a sum stays negative if its count is zero
#pragma unroll
        for (int row = 0; row < TILE_ROWS; row += 2) {
            u32 words[2] = {table[16 * (position + row)], table[16 * (position + row + 1)]};
            sum = row + 1 < TILE_ROWS ? add_two_products(sum, marks + row, words, slots)
                                      : add_product(sum, marks[row], words[0], slots);
        }
#pragma unroll
        for (int pattern = 0; pattern < 2; pattern++)
#pragma unroll
            for (int next = 0; next < LESSER(2, LENGTH - position); next++)
                absent.word[pattern] =
                    shift_in_top_bit(absent.word[pattern], sum.count[pattern][next]);
    }
    RowWords present = {{absent.word[0] ^ ALL_POSITIONS, absent.word[1] ^ ALL_POSITIONS}};
    return present;
}

// A pattern in the form that `add_tile` takes: the thread's own, and its words of both batches.
typedef struct {
    Pattern pattern;
    RowWords first_batch, second_batch;
} Query;

DEVICE RowWords batch_words(Pattern own, u32 batch, LOCAL u32 *slots) {
    RowWords words;
#pragma unroll
    for (u32 pattern = 0; pattern < 2; pattern++) {
        u32 owner = 16 * batch + 8 * pattern + quad_in_warp();
        Pattern other;
        other.low = value_in_lane(own.low, owner, slots);
        other.high = value_in_lane(own.high, owner, slots);
        words.word[pattern] = positions_of(other, lane_in_quad());
    }
    return words;
}

DEVICE void prepare_query(Query *query, Pattern pattern, LOCAL u32 *slots) {
    query->pattern = pattern;
    query->first_batch = batch_words(pattern, 0, slots);
    query->second_batch = batch_words(pattern, 1, slots);
}

// A tile's results, in the slots of the pattern's owner. The first two have a slot for each base.
#define NEAREST_SLOT 0
#define NEAR_SLOT 4
#define DISTANCE_SLOT 8

DEVICE void summarize_batch(RowWords patterns, u32 batch, Tables tables, Tile tile,
                            LOCAL u32 *slots) {
    // This shuffle changes no value. It hides from ptxas that both batches load the same windows,
    // which it would otherwise keep in registers from the first to the second, and spill.
    tile.first_row = value_in_lane(tile.first_row, batch, slots);
    MatchCounts counts;
    count_matches(&counts, patterns, tables, tile, slots);
    RowWords nearest_marks[TILE_ROWS], near_marks[TILE_ROWS];
    GLOBAL const u32 *valid_words = (GLOBAL const u32 *)(tables.valid_windows + tile.first_row);
#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++) {
        u32 valid = row < tile.rows ? valid_words[4 * row + lane_in_quad()] : 0;
#pragma unroll
        for (int pattern = 0; pattern < 2; pattern++)
            mark_windows(counts.packed[row][pattern], counts.most[pattern], valid,
                         &nearest_marks[row].word[pattern], &near_marks[row].word[pattern]);
    }
    RowWords nearest = bases_of_marked(nearest_marks, tables, tile, slots);
    RowWords near = bases_of_marked(near_marks, tables, tile, slots);
#pragma unroll
    for (u32 pattern = 0; pattern < 2; pattern++) {
        LOCAL u32 *owner = slots - lane_in_warp() + 16 * batch + 8 * pattern + quad_in_warp();
        owner[(NEAREST_SLOT + lane_in_quad()) * BLOCK_SIZE] = nearest.word[pattern];
        owner[(NEAR_SLOT + lane_in_quad()) * BLOCK_SIZE] = near.word[pattern];
        if (lane_in_quad() == 0) owner[DISTANCE_SLOT * BLOCK_SIZE] = LENGTH - counts.most[pattern];
    }
}

// From four slots of positions by base, the positions that have the base a substitution gives.
DEVICE u32 by_substitution(LOCAL const u32 *by_base, Pattern pattern, int substitution) {
    u32 low = substitution == 1 ? pattern.low : ~pattern.low;
    u32 high = substitution == 0 ? pattern.high : ~pattern.high;
    return select_bits(high, select_bits(low, by_base[3 * BLOCK_SIZE], by_base[2 * BLOCK_SIZE]),
                       select_bits(low, by_base[BLOCK_SIZE], by_base[0]));
}

// Adds a tile's near windows to the summary of its sequence.
DEVICE void add_tile(NearWindows *summary, const Query *query, Tables tables, Tile tile,
                     LOCAL u32 *slots) {
#pragma unroll 1
    for (u32 batch = 0; batch < 2; batch++)
        summarize_batch(batch ? query->second_batch : query->first_batch, batch, tables, tile,
                        slots);
    sync_warp();
    NearWindows own = {slots[DISTANCE_SLOT * BLOCK_SIZE], {0}, {0}};
#pragma unroll
    for (int substitution = 0; substitution < SUBSTITUTIONS; substitution++) {
        own.nearest[substitution] =
            by_substitution(slots + NEAREST_SLOT * BLOCK_SIZE, query->pattern, substitution);
        own.near[substitution] =
            by_substitution(slots + NEAR_SLOT * BLOCK_SIZE, query->pattern, substitution);
    }
    sync_warp();
    u32 min_distance = LESSER(own.min_distance, summary->min_distance);
    lower_min_distance(&own, min_distance);
    lower_min_distance(summary, min_distance);
#pragma unroll
    for (int substitution = 0; substitution < SUBSTITUTIONS; substitution++) {
        summary->nearest[substitution] |= own.nearest[substitution];
        summary->near[substitution] |= own.near[substitution];
    }
}

#endif
