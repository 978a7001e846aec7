// What the stages of post-processing share. A hit is a region with the fields that SAM needs.
// This header has no kernels.
#ifndef HITS_H
#define HITS_H

#include "introsort.h"
#include "merge_sort.h"
#include "schedule.h"
#include "scoring.h"

#ifdef __OPENCL_VERSION__
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF
#endif

#define FIRST_END 1  // as in sam_problem.py, where a single read is 0
#define SECOND_END 2
// A score and a position in the text share the 64 bits of a sort key.
#define SCORE_BITS 27
#define MAX_SCORE ((1 << SCORE_BITS) - 1)

typedef struct __attribute__((aligned(16))) {
    i64 text_begin;
    i32 text_length;
    i32 begin, end;  // in the read; a hit is removed by making this range empty
    i32 score, path_score, band, seed_coverage;
    i32 tandem_score;  // 0, but of a rescued hit the best other match in its window, or -1
    u32 contig, is_alt;
} Hit;

// A read's hits. The scratch arrays have the same range, and that of sort entries twice the range.
typedef struct __attribute__((aligned(16))) {
    u32 first, count;
    u32 is_settled;  // no two of the hits are redundant
    float repeat_fraction;
} HitList;

// The fields of `Rules` in postprocess/hits.py, and some of `BwaOptions` and `SamContext`.
typedef struct {
    i64 genome_length;  // of one strand
    i64 min_score, mapq_length, max_alternatives, max_alt_alternatives, max_anchors;
    double alternative_share;
    float drop_ratio, overlap_fraction;
    i32 min_seed_length, band, max_gap, mapq_length_log, unpaired_penalty;
    u32 supplementary_flag, print_secondaries, keeps_mapq, primary_is_leftmost, skips_pairing;
    u32 lists_scores, soft_clip_supplementary, gives_mate_mapq;
} Rules;

// One read's ranges of the scratch arrays.
typedef struct {
    GLOBAL Hit *hits;
    GLOBAL SortEntry *entries;
    GLOBAL WeightedChain *weighted;
} Scratch;

DEVICE Scratch scratch_at(u32 first, GLOBAL Hit *hits, GLOBAL SortEntry *entries,
                          GLOBAL WeightedChain *weighted) {
    Scratch scratch = {hits + first, entries + 2 * (u64)first, weighted + first};
    return scratch;
}

// A read's mate. For a single read, it is the read itself.
DEVICE u32 mate_of(GLOBAL const u8 *ends, u32 read_id) {
    return read_id + (ends[read_id] == FIRST_END) - (ends[read_id] == SECOND_END);
}

DEVICE i64 text_end(Hit hit) { return hit.text_begin + hit.text_length; }

// A product that is rounded before anything is added to it, as on bwa's CPUs.
DEVICE double product(double one, double other) {
#ifdef NVIDIA_PTX
    double result;
    asm("mul.rn.f64 %0, %1, %2;" : "=d"(result) : "d"(one), "d"(other));
    return result;
#else
    return one * other;
#endif
}

DEVICE i32 rounded(double value) { return (i32)(value + 0.499); }

// Whether two hits overlap on the read by enough of the shorter one's length to compete.
DEVICE bool are_rivals(Rules rules, Hit one, Hit other) {
    i32 overlap = LESSER(one.end, other.end) - GREATER(one.begin, other.begin);
    i32 shorter = LESSER(one.end - one.begin, other.end - other.begin);
    return overlap > 0 && (float)overlap >= rules.overlap_fraction * (float)shorter;
}

// The key for descending score, and then ascending position in the text and in the read.
DEVICE SortEntry by_score(Hit hit, u32 item) {
    u64 major = (u64)(MAX_SCORE - hit.score) << (64 - SCORE_BITS) | hit.text_begin;
    return sort_entry(major, hit.begin, item);
}

// Sorts the scratch entries, whose items are their indexes, and puts ties in the order that bwa's
// unstable sort gives them. That sort takes one thread, so it runs only if there are ties.
DEVICE GLOBAL SortEntry *sort_as_bwa(Team team, Scratch scratch, u32 count) {
    GLOBAL SortEntry *sorted = merge_sort(team, scratch.entries, count);
    if (count < 3) return sorted;
    u32 has_ties = 0;
    FOR_EACH(team, i, count - 1) has_ties |= !goes_before(sorted[i], sorted[i + 1], false);
    if (!team_or(team, has_ties)) return sorted;
    FOR_EACH(team, i, count) {  // weights that descend as the keys ascend
        WeightedChain entry = {sorted[i].item, count - count_before(sorted, i, sorted[i], false)};
        scratch.weighted[sorted[i].item] = entry;
    }
    sync_team(team);
    if (!team.lane) introsort(scratch.weighted, count);
    sync_team(team);
    FOR_EACH(team, i, count) sorted[i].item = scratch.weighted[i].first_seed;
    sync_team(team);
    return sorted;
}

DEVICE void copy_in_order(Team team, GLOBAL const Hit *from, GLOBAL const SortEntry *order,
                          u32 count, GLOBAL Hit *to) {
    FOR_EACH(team, i, count) to[i] = from[order[i].item];
    sync_team(team);
}

#endif
