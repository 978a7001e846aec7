// BWA-MEM's three seeding rounds: the SMEM search, re-seeding, and the third round.
//
// One thread handles one read at a time, because each index look-up depends on the one before.
//
// In the first two rounds, a read from a repeat takes a hundred times the steps of a unique one. So
// `find_smems` runs them as a state machine: the threads of a warp take their index steps together,
// whichever search each is in, and a thread that finishes its read takes the next from a queue.
// The third round takes at most one step per base, so `finish_seeding` has a thread per read.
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

#include "batch.h"
#include "fm_index.h"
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
    u32 next_read;                   // the queue of `find_smems`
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

// What a search does next.
#define STEP_LEFT 0
#define STEP_RIGHT 1
#define COMPARE_LEFT 2   // the match is unique: locate it, and compare the read with the text
#define COMPARE_RIGHT 3  // the same, if it cannot grow to the left
#define RECORD 4
#define LOOK_UP 5        // start a match that ends at match.end
#define RESEED 6         // this search is over; start the next
#define FINISHED 7       // there is no next

// A search for the maximal matches that have at least `min_occurrences`, and begin at or before
// `last_begin`. The first round is one such search, and each re-seeded SMEM gives another.
typedef struct {
    u32 action;
    Match match;
    u32 min_occurrences, last_begin;
    u32 first_round_count, next_to_reseed;  // valid after the first round
} Search;

DEVICE Search first_round(Read read, SeedingOptions options) {
    Search search = {.action = LOOK_UP, .min_occurrences = 1, .last_begin = read.length};
    search.match.end = options.min_seed_length;
    return search;
}

// Re-seeding: the matches through the middle of a long, rare SMEM that occur more often.
DEVICE void reseed(SeedingOptions options, SmemPool pool, SmemList list, Search *search) {
    if (search->min_occurrences == 1) search->first_round_count = list.count;
    search->action = FINISHED;
    while (search->next_to_reseed < search->first_round_count && search->action == FINISHED) {
        Smem smem = pool.smems[list.first + search->next_to_reseed++];
        if (smem.end - smem.begin < options.reseed_length) continue;
        if (occurrences_of(smem) > options.reseed_occurrences) continue;
        search->min_occurrences = (u32)occurrences_of(smem) + 1;
        search->last_begin = (smem.begin + smem.end) / 2;
        search->match.end = GREATER(search->last_begin + 1, options.min_seed_length);
        search->action = LOOK_UP;
    }
}

// The match can grow no further to the left. It grows to the right next, unless it is too short.
DEVICE void turn_right(u32 min_length, Search *search) {
    Match *match = &search->match;
    search->action = match->interval.size > 1 ? STEP_RIGHT : COMPARE_RIGHT;
    if (match->end < match->begin + min_length) {
        match->end = match->begin + min_length;
        search->action = LOOK_UP;
    }
    if (match->begin > search->last_begin) search->action = RESEED;
}

// If the last k-mer is too rare, the match's interval is not valid, and its begin is a lower bound.
DEVICE void look_up(const Index *index, Read read, u32 min_length, Search *search) {
    Match *match = &search->match;
    search->action = RESEED;
    if (match->end > read.length) return;
    Window tail = read_window(read, match->end);
    u32 kmer_length = index->header.kmer_length, unambiguous = leading_zeros32(tail.ambiguous);
    match->interval = kmer_interval(index, tail);
    match->begin = match->end - kmer_length;
    search->action = STEP_LEFT;
    if (unambiguous >= kmer_length && match->interval.size >= search->min_occurrences) return;
    match->begin = match->end - LESSER(unambiguous, kmer_length - 1);
    turn_right(min_length, search);
}

// The match with one more base of the read. Its interval is empty if that is absent or ambiguous.
// Both directions share their instructions, and so do not diverge.
DEVICE Match with_one_more_base(const Index *index, Read read, Match match, bool is_left) {
    u32 position = is_left ? match.begin - 1 : match.end;
    u32 base = position < read.length ? read_base(read, position) : AMBIGUOUS;
    SaInterval interval = is_left ? match.interval : reverse_complement(match.interval);
    interval = prepend_base(index, interval, (is_left ? base : ~base) & 3);
    if (base >= AMBIGUOUS) interval.size = 0;
    Match longer = {is_left ? interval : reverse_complement(interval), match.begin - is_left,
                    match.end + !is_left};
    return longer;
}

DEVICE void take_step(const Index *index, Read read, u32 min_length, Search *search) {
    bool is_left = search->action == STEP_LEFT;
    Match longer = with_one_more_base(index, read, search->match, is_left);
    if (longer.interval.size < search->min_occurrences) {
        search->action = RECORD;
        if (is_left) turn_right(min_length, search);
        return;
    }
    search->match = longer;
    bool is_long = longer.end - longer.begin >= index->header.kmer_length + STEPS_BEFORE_LOCATING;
    if (longer.interval.size == 1 && (is_long || !is_left))
        search->action = is_left ? COMPARE_LEFT : COMPARE_RIGHT;
}

DEVICE void compare_with_text(const Index *index, Read read, u32 min_length, Search *search) {
    Match *match = &search->match;
    Row position = locate(index, match->interval.row);
    if (search->action == COMPARE_LEFT) {
        u32 limit = (u32)LESSER((Row)match->begin, position);
        u32 added = match_length_backward(read, match->begin, index->text, position, limit);
        match->begin -= added, position -= added;
        turn_right(min_length, search);
    }
    if (search->action != COMPARE_RIGHT) return;
    match->interval.row = position, match->interval.size = LOCATED;
    position += match->end - match->begin;
    u32 limit = (u32)LESSER((Row)(read.length - match->end), index->header.text_length - position);
    match->end += match_length_forward(read, match->end, index->text, position, limit);
    search->action = RECORD;
}

// One turn of the state machine. Without KEEP, the compiler would jump from each action straight to
// the next, and the threads of a warp would no longer meet between them.
DEVICE void advance(const Index *index, Read read, SeedingOptions options, SmemPool pool,
                    SmemList *list, Search *search) {
    u32 min_length = options.min_seed_length;
    KEEP(search->action);
    if (search->action == LOOK_UP) look_up(index, read, min_length, search);
    KEEP(search->action);
#pragma unroll 1
    for (u32 step = 0; step < STEPS_PER_TURN && search->action <= STEP_RIGHT; step++) {
        take_step(index, read, min_length, search);
        KEEP(search->action);
    }
    KEEP(search->action);
    if (search->action == COMPARE_LEFT || search->action == COMPARE_RIGHT)
        compare_with_text(index, read, min_length, search);
    KEEP(search->action);
    if (search->action == RECORD) {
        append_smem(pool, list, to_smem(search->match));
        search->match.end++;
        search->action = search->match.end > read.length ? RESEED : LOOK_UP;
    }
    KEEP(search->action);
    if (search->action == RESEED) reseed(options, pool, *list, search);
    KEEP(search->action);
}

// The first round's SMEMs, in order, as the third round goes through them.
typedef struct {
    Smem last;  // the last one that begins at or before the piece
    u32 next, count;
} FirstRound;

// Where the first piece from `begin` on begins that occurs in the text, or NONE.
DEVICE u32 next_piece(Read read, u32 length, SmemPool pool, SmemList list, FirstRound *smems,
                      u32 begin) {
    while (begin + length <= read.length) {
        u32 end = begin + length;
        while (smems->next < smems->count && pool.smems[list.first + smems->next].begin <= begin)
            smems->last = pool.smems[list.first + smems->next++];
        if (smems->last.end >= end) return begin;
        // The piece does not occur. Skip it, or up to an ambiguous base.
        u32 unambiguous = 32;
        for (; unambiguous == 32 && begin < end; begin += unambiguous)
            unambiguous = trailing_zeros(read_window(read, begin + 32).ambiguous);
        begin = LESSER(begin + 1, end);
    }
    return NONE;
}

// The third round cuts the read into consecutive pieces, each just long enough to be rare. A piece
// starts as its last k-mer, grows left to its begin, and then right. As in `advance`, a thread with
// a long piece takes its steps together with those that have gone on to later pieces.
DEVICE void add_third_round(const Index *index, Read read, SeedingOptions options,
                            u32 first_round_count, SmemPool pool, SmemList *list) {
    FirstRound smems = {.count = first_round_count};
    Match piece = {.end = 0};
    u32 begin = 0, action = LOOK_UP, length = options.min_seed_length + 1;
    Row stop_size = 0;  // inside a unique SMEM, the search can stop when one occurrence is left
    while (begin != NONE) {
        if (action == LOOK_UP) begin = next_piece(read, length, pool, *list, &smems, piece.end);
        if (action == LOOK_UP && begin != NONE) {
            piece.end = begin + length, piece.begin = piece.end - index->header.kmer_length;
            piece.interval = kmer_interval(index, read_window(read, piece.end));
            stop_size = smems.last.size == LOCATED && options.round3_occurrences > 1 ? 1 : 0;
            action = STEP_LEFT;
        }
        KEEP(action);
#pragma unroll 1
        for (u32 step = 0; step < STEPS_PER_TURN && action == STEP_LEFT; step++) {
            bool is_left = piece.begin > begin && piece.interval.size > stop_size;
            if (is_left || piece.interval.size >= options.round3_occurrences)
                piece = with_one_more_base(index, read, piece, is_left);
            else
                action = RECORD;
        }
        KEEP(action);
        if (action != RECORD) continue;
        action = LOOK_UP, piece.begin = begin;
        if (piece.interval.size == 0) continue;
        if (piece.interval.size == stop_size) {
            piece.interval.row = smems.last.row + (piece.begin - smems.last.begin);
            piece.interval.size = LOCATED;
        }
        append_smem(pool, list, to_smem(piece));
    }
}

DEVICE SmemPool pool_of(GLOBAL Smem *smems, u32 capacity, GLOBAL SeedingStatus *status) {
    SmemPool pool = {smems, capacity, &status->pool_used, &status->pool_overflowed};
    return pool;
}

// Adds the third round to the list, and orders it by begin and then end. Fills in the read's state,
// and returns how many seeds the SMEMs will give. For each SMEM of the pool, `first_seeds` gets how
// many the read's earlier ones give.
DEVICE u64 finish_read(const Index *index, Read read, SeedingOptions options, SmemPool pool,
                       SmemList list, u32 first_round_count, GLOBAL u32 *first_seeds,
                       GLOBAL ReadState *state) {
    if (options.round3_occurrences)
        add_third_round(index, read, options, first_round_count, pool, &list);
    sort_smems(pool.smems + list.first, list.count);
    u64 seed_count = 0;
    u32 repeat_bases = 0, repeat_end = 0;
    for (u32 i = list.first; i < list.first + list.count; i++) {
        Smem smem = pool.smems[i];
        first_seeds[i] = (u32)seed_count;
        seed_count += seed_count_of(smem, options.max_occurrences);
        if (smem.size > options.max_occurrences && smem.end > repeat_end) {
            repeat_bases += smem.end - GREATER(smem.begin, repeat_end);
            repeat_end = smem.end;
        }
    }
    ReadState result = {.first_smem = list.first, .smem_count = list.count,
                        .repeat_bases = repeat_bases};
    *state = result;
    return seed_count;
}

// The first two rounds. The grid has as many threads as the device runs at once.
BOUNDED_KERNEL(SEEDING_BLOCK, SEEDING_BLOCKS_PER_UNIT)
void find_smems(IndexHeader header, GLOBAL const uint4 *RESTRICT rank_blocks,
                GLOBAL const Row *RESTRICT superblocks, GLOBAL const Row *RESTRICT suffix_array,
                GLOBAL const SaInterval *RESTRICT kmer_table, GLOBAL const uint2 *RESTRICT text,
                GLOBAL const uint4 *RESTRICT packed_reads, GLOBAL const u32 *RESTRICT read_bounds,
                u32 read_count, SeedingOptions options, u32 pool_capacity,
                GLOBAL Smem *RESTRICT smems, GLOBAL SeedingStatus *RESTRICT status,
                GLOBAL ReadState *RESTRICT read_states) {
    Index index = {.header = header, .rank_blocks = rank_blocks, .superblocks = superblocks,
                   .suffix_array = suffix_array, .kmer_table = kmer_table, .text = text};
    SmemPool pool = pool_of(smems, pool_capacity, status);
    Read read = {packed_reads, 0, 0};
    SmemList list = {0, 0, 0};
    Search search = {.action = FINISHED};
    u32 read_id = 0;
    while (read_id < read_count) {
        if (search.action == FINISHED) {
            read_id = fetch_add(&status->next_read, 1);
            if (read_id < read_count) {
                read = get_read(packed_reads, read_bounds, read_id);
                list = new_smem_list(read_bounds, read_id);
                search = first_round(read, options);
            }
        }
        advance(&index, read, options, pool, &list, &search);
        if (search.action == FINISHED && read_id < read_count) {
            ReadState state = {list.first, list.count, list.capacity, search.first_round_count};
            read_states[read_id] = state;
        }
        KEEP(search.action);
    }
}

KERNEL void finish_seeding(IndexHeader header, GLOBAL const uint4 *RESTRICT rank_blocks,
                           GLOBAL const Row *RESTRICT superblocks,
                           GLOBAL const SaInterval *RESTRICT kmer_table,
                           GLOBAL const uint4 *RESTRICT packed_reads,
                           GLOBAL const u32 *RESTRICT read_bounds, u32 read_count,
                           SeedingOptions options, u32 pool_capacity, GLOBAL Smem *RESTRICT smems,
                           GLOBAL SeedingStatus *RESTRICT status,
                           GLOBAL ReadState *RESTRICT read_states,
                           GLOBAL u32 *RESTRICT first_seeds, GLOBAL u64 *RESTRICT seed_counts) {
    Index index = {.header = header, .rank_blocks = rank_blocks, .superblocks = superblocks,
                   .kmer_table = kmer_table};
    u32 read_id = thread_in_grid();
    if (read_id >= read_count) return;
    ReadState state = read_states[read_id];
    SmemList list = {state.first_smem, state.smem_count, state.smem_capacity};
    seed_counts[read_id] = finish_read(&index, get_read(packed_reads, read_bounds, read_id),
                                       options, pool_of(smems, pool_capacity, status), list,
                                       state.first_round_count, first_seeds, read_states + read_id);
}

#endif
