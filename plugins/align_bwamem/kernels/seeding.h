// BWA-MEM's three seeding rounds: the SMEM search, re-seeding, and the third round.
//
// One thread handles one read, because each index look-up depends on the one before. The time goes
// to memory latency, which only many reads in flight can hide.
//
// The rounds are defined by their results, and this search finds the same results as bwa's in far
// fewer steps. It keeps no list of SA intervals. With k for min_seed_length:
//
// - A maximal match of at least k bases contains the k bases before its end. So the search extends
//   backward from a candidate end. If the match stops short of k bases, the next possible end is k
//   bases after its begin. Otherwise forward extension makes the match maximal, and the next
//   candidate end is one base further.
// - One look-up in the k-mer table replaces the first steps of each backward search.
// - A match with one occurrence is located, and then extended by direct comparison with the text.
// - A third-round seed can occur only inside an SMEM. A unique one inside a unique SMEM takes its
//   position from the SMEM, with no suffix array look-up.
#ifndef SEEDING_H
#define SEEDING_H

#include "fm_index.h"
#include "schedule.h"
#include "smem_list.h"

// Most unique k-mers are chance hits. A few more backward steps end those at less cost than a
// suffix array look-up.
#define STEPS_BEFORE_LOCATING 3

typedef struct {
    u32 min_seed_length;     // bwa's -k
    u32 reseed_length;       // SMEMs at least this long are re-seeded (-k times -r),
    u32 reseed_occurrences;  // if they have at most this many occurrences (-s)
    u32 round3_occurrences;  // third-round seeds have fewer occurrences; 0 skips the round (-y)
    u32 max_occurrences;     // at most this many occurrences of an SMEM become seeds (-c)
} SeedingOptions;

// What the host reads back after seeding.
typedef struct {
    u32 pool_used, pool_overflowed;  // see smem_list.h
    u32 reads_in_bin[READ_BINS];     // see schedule.h; only the heavy bins are counted
} SeedingStatus;

// An exact match that is being extended.
typedef struct {
    SaInterval interval;
    u32 begin, end;  // in the read
} Match;

DEVICE Smem to_smem(Match match) {
    Smem smem = {.row = match.interval.row, .size = match.interval.size,
                 .begin = match.begin, .end = match.end};
    return smem;
}

DEVICE void locate_match(const Index *index, Match *match) {
    match->interval.row = locate(index, match->interval.row);
    match->interval.size = LOCATED;
}

// The longest match that ends at `end` and has at least `min_occurrences`. If it is shorter than a
// k-mer, its interval is not valid and its `begin` is only a lower bound.
DEVICE Match extend_left(const Index *index, Read read, u32 end, u32 min_occurrences) {
    u32 kmer_length = index->header.kmer_length;
    Window tail = read_window(read, end);
    Match match = {kmer_interval(index, tail), end - kmer_length, end};
    u32 unambiguous = leading_zeros32(tail.ambiguous);
    if (unambiguous < kmer_length || match.interval.size < min_occurrences) {
        match.begin = end - LESSER(unambiguous, kmer_length - 1);
        return match;
    }
    u32 min_length_to_locate = kmer_length + STEPS_BEFORE_LOCATING;
    while (match.interval.size > 1 || end - match.begin < min_length_to_locate) {
        u32 base = match.begin ? read_base(read, match.begin - 1) : AMBIGUOUS;
        SaInterval longer = prepend_base(index, match.interval, base & 3);
        if (base >= AMBIGUOUS || longer.size < min_occurrences) return match;
        match.interval = longer;
        match.begin--;
    }
    locate_match(index, &match);
    u32 limit = (u32)LESSER((Row)match.begin, match.interval.row);
    u32 added = match_length_backward(read, match.begin, index->text, match.interval.row, limit);
    match.begin -= added;
    match.interval.row -= added;
    return match;
}

// The SA interval of a match plus the read's next base. It is empty if that is absent or ambiguous.
DEVICE SaInterval with_next_base(const Index *index, Read read, Match match) {
    u32 base = match.end < read.length ? read_base(read, match.end) : AMBIGUOUS;
    SaInterval longer = append_base(index, match.interval, base & 3);
    if (base >= AMBIGUOUS) longer.size = 0;
    return longer;
}

DEVICE Match extend_right(const Index *index, Read read, Match match, u32 min_occurrences) {
    for (; match.interval.size > 1; match.end++) {
        SaInterval longer = with_next_base(index, read, match);
        if (longer.size < min_occurrences) return match;
        match.interval = longer;
    }
    if (match.interval.size != LOCATED) locate_match(index, &match);
    Row position = match.interval.row + (match.end - match.begin);
    u32 limit = (u32)LESSER((Row)(read.length - match.end), index->header.text_length - position);
    match.end += match_length_forward(read, match.end, index->text, position, limit);
    return match;
}

// Adds the maximal matches with at least `min_occurrences` that overlap read positions `first` to
// `last`, inclusive.
DEVICE void add_maximal_matches(const Index *index, Read read, u32 min_length, u32 first, u32 last,
                                u32 min_occurrences, SmemPool pool, SmemList *list) {
    u32 end = GREATER(first + 1, min_length);
    for (;;) {
        // Too short matches are skipped in an inner loop, so that a warp extends forward together.
        Match match;
        do {
            if (end > read.length) return;
            match = extend_left(index, read, end, min_occurrences);
            if (match.begin > last) return;
            end = match.begin + min_length;
        } while (match.end < end);
        match = extend_right(index, read, match, min_occurrences);
        append_smem(pool, list, to_smem(match));
        end = match.end + 1;
    }
}

// The third round cuts the read into consecutive pieces, each just long enough to be rare. The list
// begins with the first round's SMEMs, in order.
DEVICE void add_third_round(const Index *index, Read read, SeedingOptions options,
                            u32 first_round_count, SmemPool pool, SmemList *list) {
    Smem smem = {0};  // the last one that begins at or before the piece
    u32 begin = 0, next_smem = 0;
    while (begin + options.min_seed_length < read.length) {
        u32 end = begin + options.min_seed_length + 1;
        while (next_smem < first_round_count && pool.smems[list->first + next_smem].begin <= begin)
            smem = pool.smems[list->first + next_smem++];
        if (smem.end < end) {  // The piece does not occur. Skip it, or up to an ambiguous base.
            u32 unambiguous = 32;
            for (; unambiguous == 32 && begin < end; begin += unambiguous)
                unambiguous = trailing_zeros(read_window(read, begin + 32).ambiguous);
            begin = LESSER(begin + 1, end);
            continue;
        }
        Match piece = {kmer_interval(index, read_window(read, end)), begin, end};
        // Inside a unique SMEM, the search can stop as soon as one occurrence is left.
        Row stop_size = smem.size == LOCATED && options.round3_occurrences > 1 ? 1 : 0;
        for (u32 left = end - index->header.kmer_length;
             left > begin && piece.interval.size > stop_size;)
            piece.interval = prepend_base(index, piece.interval, read_base(read, --left));
        for (; piece.interval.size >= options.round3_occurrences; piece.end++)
            piece.interval = with_next_base(index, read, piece);
        begin = piece.end;
        if (piece.interval.size == 0) continue;
        if (piece.interval.size == stop_size) {
            piece.interval.row = smem.row + (piece.begin - smem.begin);
            piece.interval.size = LOCATED;
        }
        append_smem(pool, list, to_smem(piece));
    }
}

// Fills the list with the results of all three rounds, ordered by begin and then end.
DEVICE void run_seeding_rounds(const Index *index, Read read, SeedingOptions options, SmemPool pool,
                               SmemList *list) {
    u32 min_length = options.min_seed_length;
    add_maximal_matches(index, read, min_length, 0, read.length, 1, pool, list);
    u32 first_round_count = list->count;
    // Re-seeding: the matches through the middle of a long, rare SMEM that occur more often.
    for (u32 i = 0; i < first_round_count; i++) {
        Smem smem = pool.smems[list->first + i];
        if (smem.end - smem.begin < options.reseed_length) continue;
        if (occurrences_of(smem) > options.reseed_occurrences) continue;
        u32 middle = (smem.begin + smem.end) / 2, min_occurrences = (u32)occurrences_of(smem) + 1;
        add_maximal_matches(index, read, min_length, middle, middle, min_occurrences, pool, list);
    }
    if (options.round3_occurrences)
        add_third_round(index, read, options, first_round_count, pool, list);
    sort_smems(pool.smems + list->first, list->count);
}

// Finds a read's SMEMs, fills in its state, and returns how many seeds the SMEMs will give.
DEVICE u64 seed_read(const Index *index, Read read, SeedingOptions options, SmemList list,
                     GLOBAL Smem *smems, u32 pool_capacity, GLOBAL SeedingStatus *status,
                     GLOBAL ReadState *state) {
    SmemPool pool = {smems, pool_capacity, &status->pool_used, &status->pool_overflowed};
    run_seeding_rounds(index, read, options, pool, &list);
    u64 seed_count = 0;
    u32 repeat_bases = 0, repeat_end = 0;
    for (u32 i = list.first; i < list.first + list.count; i++) {
        Smem smem = smems[i];
        smems[i].first_seed = (u32)seed_count;
        seed_count += seed_count_of(smem, options.max_occurrences);
        if (smem.size > options.max_occurrences && smem.end > repeat_end) {
            repeat_bases += smem.end - GREATER(smem.begin, repeat_end);
            repeat_end = smem.end;
        }
    }
    u32 bin = read_bin(seed_count);
    u32 index_in_bin = bin < FIRST_HEAVY_BIN ? NONE : fetch_add(&status->reads_in_bin[bin], 1);
    ReadState result = {.first_smem = list.first, .smem_count = list.count,
                        .repeat_bases = repeat_bases, .bin = bin, .index_in_bin = index_in_bin};
    *state = result;
    return seed_count;
}

BOUNDED_KERNEL(SEEDING_BLOCK, SEEDING_BLOCKS_PER_UNIT)
void find_smems(IndexHeader header, GLOBAL const uint4 *RESTRICT rank_blocks,
                GLOBAL const Row *RESTRICT superblocks, GLOBAL const Row *RESTRICT suffix_array,
                GLOBAL const SaInterval *RESTRICT kmer_table, GLOBAL const uint2 *RESTRICT text,
                GLOBAL const uint4 *RESTRICT packed_reads, GLOBAL const u32 *RESTRICT read_bounds,
                u32 read_count, SeedingOptions options, u32 pool_capacity,
                GLOBAL Smem *RESTRICT smems, GLOBAL SeedingStatus *RESTRICT status,
                GLOBAL ReadState *RESTRICT read_states, GLOBAL u64 *RESTRICT seed_counts) {
    Index index = {.header = header, .rank_blocks = rank_blocks, .superblocks = superblocks,
                   .suffix_array = suffix_array, .kmer_table = kmer_table, .text = text};
    u32 read_id = thread_in_grid();
    if (read_id >= read_count) return;
    Read read = get_read(packed_reads, read_bounds, read_id);
    seed_counts[read_id] = seed_read(&index, read, options, new_smem_list(read_bounds, read_id),
                                     smems, pool_capacity, status, read_states + read_id);
}

#endif
