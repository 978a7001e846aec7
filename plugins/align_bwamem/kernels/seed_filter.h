// The seed filter for long reads, which drops a seed if it aligns poorly together with its flanks.
//
// One thread handles one seed, as the alignments are independent and small.
#ifndef SEED_FILTER_H
#define SEED_FILTER_H

#include "chaining.h"
#include "scoring.h"

// The best local alignment score of a read range, shorter than SEED_WINDOW_LIMIT, and a text range.
DEVICE u32 local_score(Scoring scoring, Read read, u32 begin, u32 end, GLOBAL const uint2 *text,
                       Row text_begin, Row text_end) {
    // | score of a deletion into the cell below, 16 bits | the cell's score, 16 bits |
    u32 columns[SEED_WINDOW_LIMIT];
    i32 best = 0;
    // Only with no penalty for opening, bwa cuts insertions: see reference/local_alignment.py.
    u32 block = (end - begin - 1) / (scoring.insertion_open ? 1 : SEED_FILTER_BLOCKS) + 1;
    for (u32 column = 0; column < end - begin; column++) columns[column] = 0;
    for (Row position = text_begin; position < text_end; position++) {
        u32 base = text_base(text, position);
        i32 diagonal = 0, insertion = 0;
        for (u32 column = 0, next_block = block; column < end - begin; column++) {
            i32 entering = insertion;
            if (column == next_block) insertion = 0, next_block += block;
            i32 paired = diagonal + pair_score(scoring, read_base(read, begin + column), base);
            i32 deletion = columns[column] >> 16;
            i32 cell = GREATER(paired, GREATER(deletion, insertion));
            deletion = GREATER(deletion, cell - scoring.deletion_open) - scoring.deletion_extend;
            diagonal = columns[column] & 0xFFFF;
            columns[column] = GREATER(cell, entering) | GREATER(deletion, 0) << 16;
            insertion =
                GREATER(insertion, cell - scoring.insertion_open) - scoring.insertion_extend;
            best = GREATER(best, cell);
        }
    }
    return best;
}

// A seed's score with its flanks, or DROPPED. A long seed is not tested, and scores as it stands.
DEVICE u32 flanked_score(const Index *index, Scoring scoring, Read read, Seed seed, u32 min_score) {
    u32 begin = GREATER((i32)seed.begin - SEED_FLANK, 0);
    u32 end = LESSER(seed.begin + seed.length + SEED_FLANK, read.length);
    Row strand_length = index->header.text_length / 2;
    Row strand_begin = seed.position < strand_length ? 0 : strand_length;
    Row text_begin = seed.position - LESSER(seed.position - strand_begin, (Row)SEED_FLANK);
    Row text_end = LESSER(seed.position + seed.length + SEED_FLANK, strand_begin + strand_length);
    if (end - begin >= SEED_WINDOW_LIMIT || text_end - text_begin >= SEED_WINDOW_LIMIT)
        return scoring.match * seed.length;
    text_begin = GREATER(text_begin, index->segment_bounds[seed.segment]);
    text_end = LESSER(text_end, index->segment_bounds[seed.segment + 1]);
    u32 score = local_score(scoring, read, begin, end, index->text, text_begin, text_end);
    return score >= min_score ? score : DROPPED;
}

// Scores the seeds that the chain filter marked UNSCORED.
KERNEL void score_seeds(IndexHeader header, GLOBAL const uint2 *RESTRICT text,
                        GLOBAL const Row *RESTRICT segment_bounds,
                        GLOBAL const uint4 *RESTRICT packed_reads,
                        GLOBAL const u32 *RESTRICT read_bounds, u32 read_count, Scoring scoring,
                        GLOBAL const u64 *RESTRICT seed_bounds,
                        GLOBAL const u32 *RESTRICT min_seed_scores, GLOBAL Seed *RESTRICT seeds,
                        GLOBAL KeptCounts *RESTRICT kept_counts) {
    Index index = {.header = header, .text = text, .segment_bounds = segment_bounds};
    u32 thread = thread_in_grid();
    if (thread >= seed_bounds[read_count] || seeds[thread].score != UNSCORED) return;
    u32 read_id = find_range(seed_bounds, read_count, thread);
    Read read = get_read(packed_reads, read_bounds, read_id);
    u32 score = flanked_score(&index, scoring, read, seeds[thread], min_seed_scores[read_id]);
    seeds[thread].score = score;
    // Subtracts one from the seed count in the low half: OpenCL 1.2 has only 32-bit atomics.
    if (score == DROPPED) fetch_add((GLOBAL u32 *)kept_counts + 2 * read_id, ~0u);
}

#endif
