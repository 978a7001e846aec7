// BWA-MEM's three seeding rounds for one read.
//
// The rounds are defined by their results, and this finds the same ones in far fewer steps than
// bwa's search. It keeps no list of intervals:
//
// - A long enough maximal range must hold the k bases before its end. So grow leftwards from a
//   candidate end. If that stops short of k bases, no such range ends until k bases past where it
//   stopped. If not, growing rightwards makes it maximal, and the next candidate is one further.
// - The first steps of each search are one look-up in the k-mer table.
// - A range with one occurrence is located, and grows by comparison with the text.
// - A piece of round 3 occurs only if it lies in an SMEM. If both are unique, it lies where that
// does.
#ifndef SEEDING_H
#define SEEDING_H

#include "index.h"

// Most unique k-mers are chance hits, which a step or two ends more cheaply than a look-up would.
#define STEPS_BEFORE_LOCATING 3
#define LOCATED 0  // as a size: there is one occurrence, and the row is its position in the text

typedef struct {
    Row row, size;
    u32 begin, end;
    u32 seeds_before;  // in this read
} Match;

typedef struct {
    u32 shortest_seed, reseed_length, reseed_occurrences, round3_occurrences, most_located;
} SeedOptions;

typedef struct {
    Interval interval;
    u32 begin, end;
} Range;

// The matches of a batch. A read begins in room of its own, and when that is full moves to a larger
// stretch of the spare room. If none is left, the host runs the batch again with more.
typedef struct {
    GLOBAL Match *matches;
    u32 capacity;
    GLOBAL u32 *used, *is_exhausted;
} MatchPool;

typedef struct {
    u32 first, count, room;
} MatchList;

DEVICE Row occurrences_of(Match match) { return match.size == LOCATED ? 1 : match.size; }

DEVICE u32 seeds_of(Match match, u32 most_located) {
    return (u32)LESSER(occurrences_of(match), (Row)most_located);
}

DEVICE void add_match(MatchPool pool, MatchList *list, Range range) {
    if (list->count == list->room) {
        u32 room = 4 * list->room + 4;
        u32 first = fetch_add(pool.is_exhausted, 0) ? pool.capacity : fetch_add(pool.used, room);
        if ((u64)first + room > pool.capacity) {
            fetch_add(pool.is_exhausted, 1);
            return;
        }
        for (u32 moved = 0; moved < list->count; moved++)
            pool.matches[first + moved] = pool.matches[list->first + moved];
        list->first = first;
        list->room = room;
    }
    Match match = {range.interval.row, range.interval.size, range.begin, range.end, 0};
    pool.matches[list->first + list->count++] = match;
}

DEVICE void locate_range(const Index *index, Range *range) {
    range->interval.row = position_of(index, range->interval.row);
    range->interval.size = LOCATED;
}

// The longest range that ends at `end` and has `least` occurrences. If that is shorter than a
// k-mer, only `begin` is set, and it may be too low.
DEVICE Range grow_left(const Index *index, Read read, u32 end, u32 least) {
    Stretch tail = read_before(read, end);
    Range range = {kmer_interval(index, tail), end - index->kmer_length, end};
    u32 clear = leading_zeros32(tail.ambiguous);
    if (clear < index->kmer_length || range.interval.size < least) {
        range.begin = end - LESSER(clear, index->kmer_length - 1);
        return range;
    }
    u32 locate_from = index->kmer_length + STEPS_BEFORE_LOCATING;
    while (range.interval.size > 1 || end - range.begin < locate_from) {
        u32 base = range.begin ? read_base(read, range.begin - 1) : AMBIGUOUS;
        Interval longer = prepend(index, range.interval, base & 3);
        if (base >= AMBIGUOUS || longer.size < least) return range;
        range.interval = longer;
        range.begin--;
    }
    locate_range(index, &range);
    u32 most = (u32)LESSER((Row)range.begin, range.interval.row);
    u32 agreed = agree_leftwards(read, range.begin, index->text, range.interval.row, most);
    range.begin -= agreed;
    range.interval.row -= agreed;
    return range;
}

// The interval of a range with one more base of the read; its size is 0 if there is none.
DEVICE Interval extended(const Index *index, Read read, Range range) {
    u32 base = range.end < read.length ? read_base(read, range.end) : AMBIGUOUS;
    Interval longer = append(index, range.interval, base & 3);
    if (base >= AMBIGUOUS) longer.size = 0;
    return longer;
}

DEVICE Range grow_right(const Index *index, Read read, Range range, u32 least) {
    for (; range.interval.size > 1; range.end++) {
        Interval longer = extended(index, read, range);
        if (longer.size < least) return range;
        range.interval = longer;
    }
    if (range.interval.size != LOCATED) locate_range(index, &range);
    Row position = range.interval.row + (range.end - range.begin);
    u32 most = (u32)LESSER((Row)(read.length - range.end), index->text_length - position);
    range.end += agree_rightwards(read, range.end, index->text, position, most);
    return range;
}

// Adds the maximal ranges with `least` occurrences that end after `low` and begin by `high`.
DEVICE void add_ranges(const Index *index, Read read, u32 shortest, u32 low, u32 high, u32 least,
                       MatchPool pool, MatchList *list) {
    u32 end = GREATER(low + 1, shortest);
    for (;;) {
        // The misses have a loop of their own, so that a warp's threads grow rightwards together.
        Range range;
        do {
            if (end > read.length) return;
            range = grow_left(index, read, end, least);
            if (range.begin > high) return;
            end = range.begin + shortest;
        } while (range.end < end);
        range = grow_right(index, read, range, least);
        add_match(pool, list, range);
        end = range.end + 1;
    }
}

// Round 3. The list begins with the read's `smems` SMEMs, which are in order.
DEVICE void add_pieces(const Index *index, Read read, SeedOptions options, u32 smems,
                       MatchPool pool, MatchList *list) {
    Match smem = {0, 0, 0, 0, 0};
    u32 begin = 0, passed = 0;
    while (begin + options.shortest_seed < read.length) {
        u32 end = begin + options.shortest_seed + 1;
        while (passed < smems && pool.matches[list->first + passed].begin <= begin)
            smem = pool.matches[list->first + passed++];
        if (smem.end < end) {  // the piece does not occur; an ambiguous base cuts it short
            u32 clear = 32;
            for (; clear == 32 && begin < end; begin += clear)
                clear = trailing_zeros(read_before(read, begin + 32).ambiguous);
            begin = LESSER(begin + 1, end);
            continue;
        }
        Range piece = {kmer_interval(index, read_before(read, end)), begin, end};
        Row inherits_at = smem.size == LOCATED && options.round3_occurrences > 1 ? 1 : 0;
        for (u32 left = end - index->kmer_length;
             left > begin && piece.interval.size > inherits_at;)
            piece.interval = prepend(index, piece.interval, read_base(read, --left));
        for (; piece.interval.size >= options.round3_occurrences; piece.end++)
            piece.interval = extended(index, read, piece);
        begin = piece.end;
        if (piece.interval.size == 0) continue;
        if (piece.interval.size == inherits_at) {
            piece.interval.row = smem.row + (piece.begin - smem.begin);
            piece.interval.size = LOCATED;
        }
        add_match(pool, list, piece);
    }
}

DEVICE u64 order_of(Match match) { return (u64)match.begin << 32 | match.end; }

// Shell sort: a long read has thousands of matches.
DEVICE void sort_matches(GLOBAL Match *matches, u32 count) {
    u32 gap = 1;
    while (9 * gap < count) gap = 3 * gap + 1;
    for (; gap; gap /= 3) {
        for (u32 done = gap; done < count; done++) {
            Match match = matches[done];
            u32 place = done;
            for (; place >= gap && order_of(match) < order_of(matches[place - gap]); place -= gap)
                matches[place] = matches[place - gap];
            matches[place] = match;
        }
    }
}

// Fills the list with the results of all rounds, ordered by begin and then end.
DEVICE void find_matches(const Index *index, Read read, SeedOptions options, MatchPool pool,
                         MatchList *list) {
    add_ranges(index, read, options.shortest_seed, 0, read.length, 1, pool, list);
    u32 smems = list->count;
    for (u32 number = 0; number < smems; number++) {
        Match smem = pool.matches[list->first + number];
        if (smem.end - smem.begin < options.reseed_length) continue;
        if (occurrences_of(smem) > options.reseed_occurrences) continue;
        u32 middle = (smem.begin + smem.end) / 2, least = (u32)occurrences_of(smem) + 1;
        add_ranges(index, read, options.shortest_seed, middle, middle, least, pool, list);
    }
    if (options.round3_occurrences) add_pieces(index, read, options, smems, pool, list);
    sort_matches(pool.matches + list->first, list->count);
}

#endif
