// Finds a sequence's near windows with two 1-bit matrix products, which run on the tensor cores. No
// branch depends on the data, so a warp never waits for a thread that has many near windows.
//
// Thread mapping. A warp's 32 patterns are the rows of both products, in two batches of 16. warp.h
// says which part of a matrix each thread holds. The four threads of a quad work together on their
// own four patterns: that of thread t is row t % 2 of batch t / 2.
//
// 1. Patterns × windows. Word b of a window has the positions of base b, and word b of a pattern
//    has the other positions. So the product is the Hamming distance. Its sum starts from a bias
//    that is set by the minimum distance, and then one saturating instruction turns two distances
//    into marks: nearest, one further, or neither.
// 2. Those marks × the match table. For each position and base, the product is the number of marked
//    windows that have that base there. Only whether it is zero matters.
//
// The minimum distance usually follows from the previous step. Where it does not, the first product
// is taken twice. That is quicker than to keep the distances, which would take 16 registers per row
// and batch, and several instructions each to pack and compare.
#ifndef TENSOR_CORES_H
#define TENSOR_CORES_H

#include "near_windows.h"
#include "warp.h"
#include "words.h"

#define BATCHES 2
#define PRODUCTS_PER_ROW (WINDOWS_PER_ROW / 8)

// The table `windows` has the one-hot windows of each row in which windows may begin, in the order
// that the first product loads them. A row has room for 16 products of 8 columns, four to a load:
//
//     u32 windows[row][load: 4][column of the product: 8][base: 4][product of the load: 4]
//
// An invalid window has every base at every position, which puts it at distance 3l: never near.
#define LOADS_PER_ROW 4

DEVICE u32 first_window_row(Sequence sequence) {
    return sequence.first_row - 1 - sequence.index * LENGTH;
}

// The column whose mark `mark_row` leaves at this bit of a row. Thread t of a quad has word t.
DEVICE u32 column_at_bit(u32 bit) {
    u32 thread = bit / 32, product = 2 * (bit % 32 / 4) + bit % 2;
    return 8 * product + 2 * thread + bit / 2 % 2;
}

DEVICE void store_window(GLOBAL uint4 *windows, u32 row, u32 column, Pattern window,
                         bool is_valid) {
    u32 product = column / 8, entry = (row * LOADS_PER_ROW + product / 4) * 32 + 4 * (column % 8);
#pragma unroll
    for (u32 base = 0; base < 4; base++)
        ((GLOBAL u32 *)(windows + entry + base))[product % 4] =
            is_valid ? positions_of(window, base) : ALL_POSITIONS;
}

// The thread's words of the windows in one row of the tile that begins at row `tile` of a sequence.
DEVICE void load_row(u32 *words, Tables tables, Sequence sequence, u32 tile, int row) {
    u32 first_entry = (first_window_row(sequence) + tile) * LOADS_PER_ROW * 32 + lane_in_warp();
    GLOBAL const uint4 *entries = tables.windows + first_entry;
#pragma unroll
    for (int load = 0; load < LOADS_PER_ROW; load++) {
        uint4 four = entries[32 * (row * LOADS_PER_ROW + load)];
        words[4 * load] = four.x;
        words[4 * load + 1] = four.y;
        words[4 * load + 2] = four.z;
        words[4 * load + 3] = four.w;
    }
}

// A pattern in the form that `find_near_windows` takes: the thread's own, and its share of the
// quad's four.
typedef struct {
    Pattern pattern;
    RowWords batches[BATCHES];
} Query;

DEVICE void prepare_query(Query *query, Pattern pattern, LOCAL u32 *slots) {
    query->pattern = pattern;
#pragma unroll
    for (u32 owner = 0; owner < 4; owner++) {
        Pattern other;
        other.low = value_in_quad(pattern.low, owner, slots);
        other.high = value_in_quad(pattern.high, owner, slots);
        query->batches[owner / 2].word[owner % 2] =
            positions_of(other, lane_in_quad()) ^ ALL_POSITIONS;
    }
}

// Lowers the minima of the quad's four patterns by the thread's columns of one row.
DEVICE void lower_minima(u32 *minima, const Query *query, const u32 *words, LOCAL u32 *slots) {
#pragma unroll
    for (int product = 0; product < PRODUCTS_PER_ROW; product++)
#pragma unroll
        for (int batch = 0; batch < BATCHES; batch++) {
            Product zero = {{{0}}};
            Product sum = add_product(zero, query->batches[batch], words[product], slots);
            minima[2 * batch] = least_of(minima[2 * batch], sum.count[0]);
            minima[2 * batch + 1] = least_of(minima[2 * batch + 1], sum.count[1]);
        }
}

// The minimum distance from the thread's own pattern to the sequence's windows.
DEVICE u32 find_min_distance(const Query *query, Tables tables, Sequence sequence,
                             LOCAL u32 *slots) {
    u32 minima[4] = {LENGTH, LENGTH, LENGTH, LENGTH}, words[16], min_distance = 0;
    for (u32 tile = 0; tile < sequence.rows; tile += TILE_ROWS) {
#pragma unroll
        for (int row = 0; row < TILE_ROWS; row++) {
            load_row(words, tables, sequence, tile, row);
            lower_minima(minima, query, words, slots);
        }
    }
#pragma unroll
    for (u32 owner = 0; owner < 4; owner++) {
        u32 minimum = minima[owner];
#pragma unroll
        for (u32 partner = 1; partner <= 2; partner++) {
            u32 other = value_in_quad(minimum, lane_in_quad() ^ partner, slots);
            minimum = LESSER(minimum, other);
        }
        if (owner == lane_in_quad()) min_distance = minimum;
    }
    return min_distance;
}

// A tile's marked windows, for one batch: those at the minimum distance, and those one further.
typedef struct {
    RowWords nearest[TILE_ROWS], further[TILE_ROWS];
} Marks;

// The first product, for one row and batch. `bias` is 1 minus the minimum distance, so the two-bit
// code of a nearest window is 01, that of a window one further is 10, and that of the rest is 11.
// Bits that no product reaches are marked too, but the match table has no base there.
DEVICE void mark_row(Marks *marks, int row, RowWords patterns, Product bias, const u32 *words,
                     LOCAL u32 *slots) {
    u32 codes[2][2] = {{0}};  // [pattern][product % 2]
#pragma unroll
    for (int product = PRODUCTS_PER_ROW - 1; product >= 0; product--) {
        Product sum = add_product(bias, patterns, words[product], slots);
#pragma unroll
        for (int pattern = 0; pattern < 2; pattern++)
            codes[pattern][product % 2] = shift_in_codes(
                codes[pattern][product % 2], sum.count[pattern][1], sum.count[pattern][0]);
    }
#pragma unroll
    for (int pattern = 0; pattern < 2; pattern++) {
        marks->nearest[row].word[pattern] = high_zeros(codes[pattern][1], codes[pattern][0]);
        marks->further[row].word[pattern] = low_zeros(codes[pattern][1], codes[pattern][0]);
    }
}

// The second product. For each of the batch's two patterns, thread b of a quad adds to `present`
// the positions at which a marked window has base b. The tile begins at `first_row`.
DEVICE void add_marked_bases(RowWords *present, const RowWords *marks, Tables tables,
                             u32 first_row, LOCAL u32 *slots) {
    // A product's columns are two positions of each base: column = 2 * base + position % 2.
    // The pairs of positions end at the last, so with an odd LENGTH the first pair begins at -1.
    // That leaves a meaningless bit above the pattern's, which `best_neighbour` ignores.
    u32 column = quad_in_warp(), entry = 4 * (first_row + column % 2) + column / 2;
    GLOBAL const u32 *table = (GLOBAL const u32 *)(tables.match_table + entry) + lane_in_quad();
    u32 codes[2][2] = {{0}};  // [pattern][position % 2]; a count's code is 00 or 01
#pragma unroll
    for (int group = -(-LENGTH & 3); group < LENGTH; group += 4) {
        Product sums[2];
#pragma unroll
        for (int pair = 0; pair < 2; pair++) {
            Product sum = {{{0}}};
            int position = group + 2 * pair;
#pragma unroll
            for (int row = 0; row < TILE_ROWS; row += 2) {
                if (position < -1) continue;
                u32 words[2] = {table[16 * (position + row)], table[16 * (position + row + 1)]};
                sum = row + 1 < TILE_ROWS ? add_two_products(sum, marks + row, words, slots)
                                          : add_product(sum, marks[row], words[0], slots);
            }
            sums[pair] = sum;
        }
#pragma unroll
        for (int pattern = 0; pattern < 2; pattern++)
#pragma unroll
            for (int parity = 0; parity < 2; parity++)
                codes[pattern][parity] =
                    shift_in_flags(codes[pattern][parity], sums[0].count[pattern][parity],
                                   sums[1].count[pattern][parity]);
    }
#pragma unroll
    for (int pattern = 0; pattern < 2; pattern++)
        present->word[pattern] |= 2 * codes[pattern][0] + codes[pattern][1];
}

// Gives each thread the positions by substitution of its own pattern, from the quad's positions by
// base. They pass through the first four slots.
DEVICE void gather_substitutions(u32 *by_substitution, const RowWords *by_base, Pattern pattern,
                                 LOCAL u32 *slots) {
#pragma unroll
    for (int owner = 0; owner < 4; owner++)
        slots[owner * BLOCK_SIZE] = by_base[owner / 2].word[owner % 2];
    sync_warp();
    LOCAL const u32 *bases = slots - lane_in_quad() + lane_in_quad() * BLOCK_SIZE;
#pragma unroll
    for (int substitution = 0; substitution < SUBSTITUTIONS; substitution++) {
        u32 low = substitution == 1 ? pattern.low : ~pattern.low;
        u32 high = substitution == 0 ? pattern.high : ~pattern.high;
        by_substitution[substitution] = select_bits(high, select_bits(low, bases[3], bases[2]),
                                                    select_bits(low, bases[1], bases[0]));
    }
    sync_warp();
}

// `min_distance` counts only if `is_known`, which is the same for all of the warp's threads.
DEVICE NearWindows find_near_windows(const Query *query, Tables tables, Sequence sequence,
                                     u32 min_distance, bool is_known, LOCAL u32 *slots) {
    if (!is_known) min_distance = find_min_distance(query, tables, sequence, slots);
    // Both columns get a shuffle, by lanes that are equal modulo 4, to hide that their biases are
    // equal. If ptxas knows that, it keeps one register and copies it for every product.
    Product biases[BATCHES];
#pragma unroll
    for (u32 owner = 0; owner < 4; owner++)
#pragma unroll
        for (int column = 0; column < 2; column++)
            biases[owner / 2].count[owner % 2][column] =
                value_in_quad(1 - min_distance, owner + 4 * column, slots);
    RowWords nearest[BATCHES] = {{{0}}}, further[BATCHES] = {{{0}}};
    for (u32 tile = 0; tile < sequence.rows; tile += TILE_ROWS) {
        Marks marks[BATCHES];
#pragma unroll
        for (int row = 0; row < TILE_ROWS; row++) {
            u32 words[16];
            load_row(words, tables, sequence, tile, row);
#pragma unroll
            for (int batch = 0; batch < BATCHES; batch++)
                mark_row(&marks[batch], row, query->batches[batch], biases[batch], words, slots);
        }
#pragma unroll
        for (int batch = 0; batch < BATCHES; batch++) {
            u32 first_row = sequence.first_row + tile;
            add_marked_bases(&nearest[batch], marks[batch].nearest, tables, first_row, slots);
            add_marked_bases(&further[batch], marks[batch].further, tables, first_row, slots);
        }
    }
    NearWindows summary = {min_distance, {0}, {0}};
    gather_substitutions(summary.nearest, nearest, query->pattern, slots);
    gather_substitutions(summary.near, further, query->pattern, slots);
    return summary;
}

#endif
