// The FM-index on the device, and the kernels that build its suffix array and k-mer table.
//
// Needs WIDE and SUPERBLOCK_SHIFT. tables.py draws the rank blocks.
#ifndef INDEX_H
#define INDEX_H

#include "bases.h"

// A pattern's first row, its reverse complement's first row, and how many rows each has.
typedef struct __attribute__((aligned(16))) {
    Row row, mirror_row, size, unused;
} Interval;

typedef struct {
    GLOBAL const uint4 *blocks;
    GLOBAL const Row *superblocks;
    GLOBAL const Row *suffixes;    // of each row that is a multiple of 1 << suffix_shift
    GLOBAL const Interval *kmers;  // by a k-mer's high bits and then its low bits
    GLOBAL const uint2 *text;
    GLOBAL const Row *segments;  // where each contig begins on each strand, and the text's end
    Row primary, text_length;
    u32 segment_count, suffix_shift, kmer_length;
} Index;

// OpenCL 1.2 takes no structure of pointers as an argument, so kernels spell the index out.
#define RANK_PARAMETERS                                                                       \
    GLOBAL const uint4 *RESTRICT blocks, GLOBAL const Row *RESTRICT superblocks, Row primary, \
        Row text_length
#define RANK_INDEX {blocks, superblocks, 0, 0, 0, 0, primary, text_length, 0, 0, 0}
#define INDEX_PARAMETERS                                                                           \
    RANK_PARAMETERS, GLOBAL const Row *RESTRICT suffixes, GLOBAL const Interval *RESTRICT kmers,   \
        GLOBAL const uint2 *RESTRICT text, GLOBAL const Row *RESTRICT segments, u32 segment_count, \
        u32 suffix_shift, u32 kmer_length
#define WHOLE_INDEX                                                           \
    {blocks,  superblocks, suffixes,      kmers,        text,       segments, \
     primary, text_length, segment_count, suffix_shift, kmer_length}

typedef struct {
    Row landing;  // the row that a step with the base leads to
    Row at_most;  // the rows before this one that hold at most that base, plus a constant
} Rank;

DEVICE Row symbol_of(const Index *index, Row row) { return row - (row > index->primary); }

DEVICE Rank rank(const Index *index, Row row, u32 base) {
    Row symbol = symbol_of(index, row);
    uint4 counts = index->blocks[symbol / 64 * 2], planes = index->blocks[symbol / 64 * 2 + 1];
    u64 low = (u64)planes.y << 32 | planes.x, high = (u64)planes.w << 32 | planes.z;
    u64 inside = ((u64)1 << symbol % 64) - 1;
    u64 own_low = base & 1 ? ~(u64)0 : 0, own_high = base & 2 ? ~(u64)0 : 0;
    u64 same_high = ~(high ^ own_high) & inside;
    u32 equal = popcount64(same_high & ~(low ^ own_low));
    u32 less = popcount64((~high & own_high & inside) | (same_high & ~low & own_low));
    GLOBAL const Row *superblock =
        index->superblocks + (WIDE ? 5 * (symbol >> SUPERBLOCK_SHIFT) : 0);
    Row at_most = superblock[base + 1] +
                  (base & 2 ? (base & 1 ? counts.w : counts.z) : (base & 1 ? counts.y : counts.x));
    Row below = superblock[base] +
                (base & 2 ? (base & 1 ? counts.z : counts.y) : (base & 1 ? counts.x : 0));
    Rank result = {at_most - below + equal, at_most + equal + less};
    return result;
}

// In the mirror, the longer pattern's rows come just before those of the smaller bases.
DEVICE Interval prepend(const Index *index, Interval interval, u32 base) {
    Rank first = rank(index, interval.row, base);
    Rank last = rank(index, interval.row + interval.size, base);
    Interval longer = {first.landing,
                       interval.mirror_row + interval.size - (last.at_most - first.at_most),
                       last.landing - first.landing, 0};
    return longer;
}

DEVICE Interval mirrored(Interval interval) {
    Interval mirror = {interval.mirror_row, interval.row, interval.size, 0};
    return mirror;
}

DEVICE Interval append(const Index *index, Interval interval, u32 base) {
    return mirrored(prepend(index, mirrored(interval), 3 - base));
}

// The row of the suffix that begins one base earlier.
DEVICE Row step_back(const Index *index, Row row) {
    Row symbol = symbol_of(index, row);
    uint4 planes = index->blocks[symbol / 64 * 2 + 1];
    u32 low = symbol & 32 ? planes.y : planes.x, high = symbol & 32 ? planes.w : planes.z;
    return rank(index, row, (low >> symbol % 32 & 1) | (high >> symbol % 32 & 1) << 1).landing;
}

DEVICE Row position_of(const Index *index, Row row) {
    Row steps = 0;
    for (; row & ((1u << index->suffix_shift) - 1); steps++) {
        if (row == index->primary) return steps;
        row = step_back(index, row);
    }
    return index->suffixes[row >> index->suffix_shift] + steps;
}

// The interval of the last kmer_length bases of a stretch.
DEVICE Interval kmer_interval(const Index *index, Stretch stretch) {
    u32 dropped = 32 - index->kmer_length;
    return index->kmers[(stretch.high >> dropped) << index->kmer_length | stretch.low >> dropped];
}

DEVICE u32 segment_of(const Index *index, Row position) {
    u32 segment = 0, beyond = index->segment_count;
    while (beyond - segment > 1) {
        u32 middle = (segment + beyond) / 2;
        if (index->segments[middle] <= position)
            segment = middle;
        else
            beyond = middle;
    }
    return segment;
}

// A thread for each of bwa's sampled rows, which walks back through the text to the next one.
KERNEL void fill_suffixes(RANK_PARAMETERS, GLOBAL const i64 *RESTRICT samples, u32 sample_shift,
                          u32 suffix_shift, GLOBAL Row *RESTRICT suffixes) {
    Index index = RANK_INDEX;
    u32 sample = thread_in_grid();
    if (sample > text_length >> sample_shift) return;
    Row row = (Row)sample << sample_shift, position = sample ? samples[sample - 1] : text_length;
    do {
        if (!(row & ((1u << suffix_shift) - 1))) suffixes[row >> suffix_shift] = position;
        if (row == primary || suffix_shift == sample_shift) return;
        row = step_back(&index, row);
        position--;
    } while (row & ((1u << sample_shift) - 1));
}

// A thread for each k-mer.
KERNEL void fill_kmers(RANK_PARAMETERS, u32 kmer_length, GLOBAL Interval *RESTRICT kmers) {
    Index index = RANK_INDEX;
    u32 kmer = thread_in_grid();
    if (kmer >> 2 * kmer_length) return;
    Interval interval = {0, 0, text_length + 1, 0};
    for (u32 bit = kmer_length; bit-- > 0 && interval.size;)
        interval =
            prepend(&index, interval, (kmer >> bit & 1) | (kmer >> (kmer_length + bit) & 1) << 1);
    kmers[kmer] = interval;
}

#endif
