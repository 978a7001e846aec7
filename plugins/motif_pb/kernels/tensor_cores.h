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
//    into marks: nearest, near, or neither.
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

// The table `windows` has the one-hot windows of each row in which windows begin, in the order
// that the first product loads them. A row takes 16 products of 8 columns, four to a load:
//
//     u32 windows[row][load: 4][column of the product: 8][base: 4][product of the load: 4]
//
// Thread t of a quad is to get the distances of the row's columns 32t + 31 down to 32t, so that
// `mark_row` leaves each mark at its column's bit. An invalid window has every base at every
// position, which puts it at distance 3l, and so never near. Row 0 has only invalid windows.
#define LOADS_PER_ROW 4
#define INVALID_ROW 0

DEVICE u32 first_window_row(Sequence sequence) {
    return 1 + sequence.first_row - sequence.index * (LENGTH - 1);
}

DEVICE void store_window(GLOBAL uint4 *windows, u32 row, u32 column, Pattern window,
                         bool is_valid) {
    u32 order = 31 - column % 32, product = 2 * (order / 4) + order % 2;
    u32 product_column = 2 * (column / 32) + order / 2 % 2;
    u32 entry = (row * LOADS_PER_ROW + product / 4) * 32 + 4 * product_column;
#pragma unroll
    for (u32 base = 0; base < 4; base++)
        ((GLOBAL u32 *)(windows + entry + base))[product % 4] =
            is_valid ? positions_of(window, base) : ALL_POSITIONS;
}

// The thread's words of the windows of a row's 16 products.
DEVICE void load_row(u32 *words, Tables tables, u32 row) {
    GLOBAL const uint4 *entries = tables.windows + (row * LOADS_PER_ROW * 32 + lane_in_warp());
#pragma unroll
    for (int load = 0; load < LOADS_PER_ROW; load++) {
        uint4 four = entries[32 * load];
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

// The minimum distance from the thread's own pattern to the sequence's windows.
DEVICE u32 find_min_distance(const Query *query, Tables tables, Sequence sequence,
                             LOCAL u32 *slots) {
    u32 minima[4] = {LENGTH, LENGTH, LENGTH, LENGTH}, words[16], own = 0;
    for (u32 row = 0; row < sequence.rows; row++) {
        load_row(words, tables, first_window_row(sequence) + row);
#pragma unroll
        for (int product = 0; product < 16; product++)
#pragma unroll
            for (int batch = 0; batch < BATCHES; batch++) {
                Product zero = {{{0}}};
                Product sum = add_product(zero, query->batches[batch], words[product], slots);
                minima[2 * batch] = least_of(minima[2 * batch], sum.count[0]);
                minima[2 * batch + 1] = least_of(minima[2 * batch + 1], sum.count[1]);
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
        if (owner == lane_in_quad()) own = minimum;
    }
    return own;
}

// A tile's marked windows, for one batch.
typedef struct {
    RowWords nearest[TILE_ROWS], near[TILE_ROWS];
} Marks;

// The first product, for one row and batch. `bias` is -2 less the minimum distance, so the two-bit
// code of a nearest window is 10, that of another near one is 11, and the rest begin with 0.
DEVICE void mark_row(Marks *marks, int row, RowWords patterns, Product bias, const u32 *words,
                     LOCAL u32 *slots) {
    u32 codes[2][2] = {{0}};  // [pattern][0 for the odd columns, 1 for the even ones]
#pragma unroll
    for (int product = 0; product < 16; product++) {
        Product sum = add_product(bias, patterns, words[product], slots);
#pragma unroll
        for (int pattern = 0; pattern < 2; pattern++)
            codes[pattern][product % 2] = shift_in_codes(
                codes[pattern][product % 2], sum.count[pattern][0], sum.count[pattern][1]);
    }
#pragma unroll
    for (int pattern = 0; pattern < 2; pattern++) {
        u32 near = high_bits(codes[pattern][0], codes[pattern][1]);
        marks->near[row].word[pattern] = near;
        marks->nearest[row].word[pattern] = near & ~low_bits(codes[pattern][0], codes[pattern][1]);
    }
}

// The second product. For each of the batch's two patterns, thread b of a quad adds to `present`
// the positions at which a marked window has base b. The tile begins at `first_row`.
DEVICE void add_marked_bases(RowWords *present, const RowWords *marks, Tables tables,
                             u32 first_row, LOCAL u32 *slots) {
    // A product's columns are two positions of each base: column = 2 * base + position % 2.
    u32 column = quad_in_warp(), entry = 4 * (first_row + column % 2) + column / 2;
    GLOBAL const u32 *table = (GLOBAL const u32 *)(tables.match_table + entry) + lane_in_quad();
    u32 codes[2][2] = {{0}};  // [pattern][position % 2]; a count's code is 00 or 01
#pragma unroll
    for (int group = 0; group < LENGTH; group += 4) {
        Product sums[2];
#pragma unroll
        for (int pair = 0; pair < 2; pair++) {
            Product sum = {{{0}}};
            int position = group + 2 * pair;
#pragma unroll
            for (int row = 0; row < TILE_ROWS; row += 2) {
                if (position >= LENGTH) continue;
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
                    shift_in_codes(codes[pattern][parity], sums[0].count[pattern][parity],
                                   sums[1].count[pattern][parity]);
    }
#pragma unroll
    for (int pattern = 0; pattern < 2; pattern++)
        present->word[pattern] |= (2 * codes[pattern][0] + codes[pattern][1]) >> (-LENGTH & 3);
}

// Gives each thread the positions by substitution of its own pattern, from the quad's positions by
// base. They pass through the first four slots.
DEVICE void gather_substitutions(u32 *by_substitution, const RowWords *by_base, Pattern pattern,
                                 LOCAL u32 *slots) {
#pragma unroll
    for (int owner = 0; owner < 4; owner++)
        slots[owner * BLOCK_SIZE] = by_base[owner / 2].word[owner % 2];
    sync_warp();
    LOCAL const u32 *own = slots - lane_in_quad() + lane_in_quad() * BLOCK_SIZE;
#pragma unroll
    for (int substitution = 0; substitution < SUBSTITUTIONS; substitution++) {
        u32 low = substitution == 1 ? pattern.low : ~pattern.low;
        u32 high = substitution == 0 ? pattern.high : ~pattern.high;
        by_substitution[substitution] =
            select_bits(high, select_bits(low, own[3], own[2]), select_bits(low, own[1], own[0]));
    }
    sync_warp();
}

// `min_distance` counts only if `is_known`, which is the same for all of the warp's threads.
DEVICE NearWindows find_near_windows(const Query *query, Tables tables, Sequence sequence,
                                     u32 min_distance, bool is_known, LOCAL u32 *slots) {
    if (!is_known) min_distance = find_min_distance(query, tables, sequence, slots);
    // Both columns get a shuffle, by lanes that are equal modulo 32, to hide that their biases are
    // equal. If ptxas knows that, it keeps one register and copies it for every product.
    Product biases[BATCHES];
#pragma unroll
    for (u32 owner = 0; owner < 4; owner++)
#pragma unroll
        for (int column = 0; column < 2; column++)
            biases[owner / 2].count[owner % 2][column] =
                value_in_quad(0u - 2 - min_distance, owner + 32 * column, slots);
    RowWords nearest[BATCHES] = {{{0}}}, near[BATCHES] = {{{0}}};
    for (u32 first = 0; first < sequence.rows; first += TILE_ROWS) {
        Marks marks[BATCHES];
#pragma unroll
        for (int row = 0; row < TILE_ROWS; row++) {
            u32 words[16], own = first_window_row(sequence) + first + row;
            load_row(words, tables, first + row < sequence.rows ? own : INVALID_ROW);
#pragma unroll
            for (int batch = 0; batch < BATCHES; batch++)
                mark_row(&marks[batch], row, query->batches[batch], biases[batch], words, slots);
        }
#pragma unroll
        for (int batch = 0; batch < BATCHES; batch++) {
            u32 first_row = sequence.first_row + first;
            add_marked_bases(&nearest[batch], marks[batch].nearest, tables, first_row, slots);
            add_marked_bases(&near[batch], marks[batch].near, tables, first_row, slots);
        }
    }
    NearWindows summary = {min_distance, {0}, {0}};
    gather_substitutions(summary.nearest, nearest, query->pattern, slots);
    gather_substitutions(summary.near, near, query->pattern, slots);
    return summary;
}

#endif
