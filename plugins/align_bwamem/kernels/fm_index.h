// The FM-index on the device, and the kernels that build its suffix array and k-mer table.
//
// common/tables.py draws the layout of the rank blocks and superblocks. Each build kernel gives a
// thread one independent walk through the index, as the steps within a walk are sequential.
#ifndef FM_INDEX_H
#define FM_INDEX_H

#include "packed_bases.h"

// The SA interval of a pattern, together with that of its reverse complement.
typedef struct __attribute__((aligned(16))) {
    Row row;          // the pattern's first row
    Row reverse_row;  // the reverse complement's first row
    Row size;         // the number of occurrences, which is the same for both
    Row padding;
} SaInterval;

typedef struct {
    Row primary;        // the row of the suffix that is the whole text; it has no BWT symbol
    Row text_length;    // both strands
    u32 segment_count;  // a segment is one strand of one contig
    u32 suffix_shift;   // the suffix array holds the rows that are multiples of 1 << suffix_shift
    u32 kmer_length;
} IndexHeader;

// OpenCL 1.2 allows no pointers in a struct argument. So a kernel takes the tables that it uses as
// separate arguments and collects them in an Index, where the others stay null.
typedef struct {
    IndexHeader header;
    GLOBAL const uint4 *rank_blocks;
    GLOBAL const Row *superblocks;
    GLOBAL const Row *suffix_array;
    GLOBAL const SaInterval *kmer_table;  // indexed by a k-mer's high bits and then its low bits
    GLOBAL const uint2 *text;
    GLOBAL const Row *segment_bounds;  // where each segment begins, and where the text ends
} Index;

// The result of a rank query for a row and a base.
typedef struct {
    Row lf_row;      // the LF mapping: the row that a backward step with the base leads to
    Row cumulative;  // how many earlier rows hold this base or a smaller one, plus a constant
} Rank;

DEVICE Row bwt_offset(const Index *index, Row row) { return row - (row > index->header.primary); }

DEVICE Rank rank(const Index *index, Row row, u32 base) {
    Row offset = bwt_offset(index, row);
    uint4 counts = index->rank_blocks[offset / 64 * 2];
    uint4 planes = index->rank_blocks[offset / 64 * 2 + 1];
    u64 low = (u64)planes.y << 32 | planes.x, high = (u64)planes.w << 32 | planes.z;
    u64 earlier = ((u64)1 << offset % 64) - 1;
    u64 base_low = base & 1 ? ~(u64)0 : 0, base_high = base & 2 ? ~(u64)0 : 0;
    u64 same_high = ~(high ^ base_high) & earlier;
    u32 equal = popcount64(same_high & ~(low ^ base_low));
    u32 less = popcount64((~high & base_high & earlier) | (same_high & ~low & base_low));
    GLOBAL const Row *superblock =
        index->superblocks + (WIDE_ROWS ? 5 * (offset >> SUPERBLOCK_SHIFT) : 0);
    Row at_most = superblock[base + 1] +
                  (base & 2 ? (base & 1 ? counts.w : counts.z) : (base & 1 ? counts.y : counts.x));
    Row below = superblock[base] +
                (base & 2 ? (base & 1 ? counts.z : counts.y) : (base & 1 ? counts.x : 0));
    Rank result = {at_most - below + equal, at_most + equal + less};
    return result;
}

// The SA interval of the pattern with `base` in front. Within the reverse complement's interval,
// the new rows come just before the rows that prepending a smaller base would give.
DEVICE SaInterval prepend_base(const Index *index, SaInterval interval, u32 base) {
    Rank first = rank(index, interval.row, base);
    Rank last = rank(index, interval.row + interval.size, base);
    SaInterval longer = {
        .row = first.lf_row,
        .reverse_row = interval.reverse_row + interval.size - (last.cumulative - first.cumulative),
        .size = last.lf_row - first.lf_row};
    return longer;
}

DEVICE SaInterval reverse_complement(SaInterval interval) {
    SaInterval reverse = {
        .row = interval.reverse_row, .reverse_row = interval.row, .size = interval.size};
    return reverse;
}

// The row of the suffix that begins one base earlier.
DEVICE Row lf_step(const Index *index, Row row) {
    Row offset = bwt_offset(index, row);
    uint4 planes = index->rank_blocks[offset / 64 * 2 + 1];
    u32 low = offset & 32 ? planes.y : planes.x, high = offset & 32 ? planes.w : planes.z;
    return rank(index, row, (low >> offset % 32 & 1) | (high >> offset % 32 & 1) << 1).lf_row;
}

// The text position of a row, by LF steps to a row that the suffix array holds.
DEVICE Row locate(const Index *index, Row row) {
    Row steps = 0;
    for (; row & ((1u << index->header.suffix_shift) - 1); steps++) {
        if (row == index->header.primary) return steps;
        row = lf_step(index, row);
    }
    return index->suffix_array[row >> index->header.suffix_shift] + steps;
}

// The SA interval of the last kmer_length bases of a window.
DEVICE SaInterval kmer_interval(const Index *index, Window window) {
    u32 length = index->header.kmer_length, unused_bits = 32 - length;
    return index->kmer_table[(window.high >> unused_bits) << length | window.low >> unused_bits];
}

DEVICE u32 segment_of(const Index *index, Row position) {
    u32 low = 0, high = index->header.segment_count;
    while (high - low > 1) {
        u32 middle = (low + high) / 2;
        if (index->segment_bounds[middle] <= position)
            low = middle;
        else
            high = middle;
    }
    return low;
}

// Makes bwa's sparse suffix array, `samples`, denser. Each thread starts at one sampled row and
// walks backward through the text until it meets another.
KERNEL void build_suffix_array(IndexHeader header, GLOBAL const uint4 *RESTRICT rank_blocks,
                               GLOBAL const Row *RESTRICT superblocks,
                               GLOBAL const i64 *RESTRICT samples, u32 sample_shift,
                               GLOBAL Row *RESTRICT suffix_array) {
    Index index = {.header = header, .rank_blocks = rank_blocks, .superblocks = superblocks};
    u32 sample = thread_in_grid(), suffix_shift = header.suffix_shift;
    if (sample > header.text_length >> sample_shift) return;
    Row row = (Row)sample << sample_shift;
    Row position = sample ? samples[sample - 1] : header.text_length;
    do {
        if (!(row & ((1u << suffix_shift) - 1))) suffix_array[row >> suffix_shift] = position;
        if (row == header.primary || suffix_shift == sample_shift) return;
        row = lf_step(&index, row);
        position--;
    } while (row & ((1u << sample_shift) - 1));
}

// Each thread finds the SA interval of one k-mer by backward search.
KERNEL void build_kmer_table(IndexHeader header, GLOBAL const uint4 *RESTRICT rank_blocks,
                             GLOBAL const Row *RESTRICT superblocks,
                             GLOBAL SaInterval *RESTRICT kmer_table) {
    Index index = {.header = header, .rank_blocks = rank_blocks, .superblocks = superblocks};
    u32 kmer = thread_in_grid(), length = header.kmer_length;
    if (kmer >> 2 * length) return;
    SaInterval interval = {.size = header.text_length + 1};
    for (u32 bit = length; bit-- > 0 && interval.size;) {
        u32 base = (kmer >> bit & 1) | (kmer >> (length + bit) & 1) << 1;
        interval = prepend_base(&index, interval, base);
    }
    kmer_table[kmer] = interval;
}

#endif
