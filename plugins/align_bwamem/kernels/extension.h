// The kernels of chain extension.
//
// bwa takes a read's seeds one after another, and skips a seed that an earlier region explains. But
// what a seed grows into depends on that seed alone, so all can grow at once, and only the choice
// of seeds is sequential. It is made in rounds. In each, `pick_seeds` has a thread a chain, which
// picks its seeds in the light of what the read's earlier chains picked in the round before, and
// asks for those that have not grown yet. A round that changes no pick has reached the sequential
// answer: the first chain is then right, so the second is, and so on.
//
// The seeds asked for are binned by the lengths of their two sides, so that a warp's threads have
// matrices of one size. `grow_short` has a thread for each, with its columns in shared memory; the
// longer the sides, the fewer of a block's threads have room. `grow_long` takes the rest.
//
// Needs GROW_BLOCK, GROW_WORDS, CLASS_COLUMNS, CLASSES and LONGEST_GUESSED_READ.
#ifndef EXTENSION_H
#define EXTENSION_H

#include "batch.h"
#include "regions.h"

// A side's class is 0 if it needs no matrix. A bin is a pair of classes, and one more bin follows.
#define LONG_BIN (CLASSES * CLASSES)

// What the host reads back after each round.
typedef struct {
    u32 changes, requests;
    u32 requests_in_bin[LONG_BIN + 1];
} Round;

typedef struct __attribute__((aligned(16))) {
    u32 chain, sprout, bin, place_in_bin;
} Request;

CHECK_SIZE(Sprout, SPROUT_BYTES);
CHECK_SIZE(Survivor, SURVIVOR_BYTES);
CHECK_SIZE(Request, REQUEST_BYTES);

#define EXTENSION_PARAMETERS                                                                   \
    INDEX_PARAMETERS, GLOBAL const uint4 *RESTRICT entries, GLOBAL const u32 *RESTRICT bounds, \
        u32 reads, SCORING_PARAMETERS, i32 band, GLOBAL Survivor *RESTRICT survivors,          \
        GLOBAL Sprout *RESTRICT sprouts

// `before` is the prefix sum of the tallies.
DEVICE u32 chains_before(GLOBAL const Tally *before, u32 read) { return (u32)(before[read] >> 32); }

// A thread for each surviving chain, which finds its window and lays out its sprouts.
KERNEL void lay_out_chains(EXTENSION_PARAMETERS, GLOBAL const Tally *RESTRICT before,
                           GLOBAL const u64 *RESTRICT seed_bounds,
                           GLOBAL const Seed *RESTRICT seeds, GLOBAL const Ranked *RESTRICT chains,
                           GLOBAL u32 *RESTRICT sprouts_used) {
    Scoring scoring = SCORING;
    u32 number = thread_in_grid();
    if (number >= chains_before(before, reads)) return;
    u32 read = owner_of(before, reads, (u64)number << 32 | NONE), count = 0;
    i32 length = bounds[read + 1] - bounds[read];
    u32 head = chains[seed_bounds[read] + number - chains_before(before, read)].x;
    seeds += seed_bounds[read];
    for (u32 seed = head; seed != NONE; seed = seeds[seed].next)
        count += seeds[seed].score != DROPPED;
    Survivor chain = {text_length, 0, read, fetch_add(sprouts_used, count), 0, 0};
    for (u32 next = head; next != NONE;) {
        Seed seed = seeds[next];
        next = seed.next;
        if (seed.score == DROPPED) continue;
        Sprout sprout = {
            seed.position, seed.begin, seed.length, seed.score, chain.count, 0, 0, 0, 0, 0,
            UNGROWN};
        sprouts[chain.first + chain.count++] = sprout;
        i64 origin = sprout.position - sprout.begin;
        i64 first = origin - allowed_gap(scoring, band, sprout.begin);
        i64 end =
            origin + length + allowed_gap(scoring, band, length - sprout.begin - sprout.length);
        chain.window_begin = LESSER(chain.window_begin, first);
        chain.window_end = GREATER(chain.window_end, end);
    }
    chain.window_begin = GREATER(chain.window_begin, (i64)segments[seeds[head].segment]);
    chain.window_end = LESSER(chain.window_end, (i64)segments[seeds[head].segment + 1]);
    sort_sprouts(sprouts + chain.first, count);
    survivors[number] = chain;
}

DEVICE bool chain_explains(Scoring scoring, i32 band, i32 read_length, GLOBAL const Sprout *sprouts,
                           GLOBAL const u32 *picks, u32 count, Sprout seed) {
    for (u32 pick = 0; pick < count; pick++) {
        Sprout region = sprouts[picks[pick]];
        if (region.band != UNGROWN && explains(scoring, band, read_length, region, seed))
            return true;
    }
    return false;
}

DEVICE u32 bin_of(Scoring scoring, Read read, GLOBAL const uint2 *text, Survivor chain,
                  Sprout seed) {
    if ((scoring.match * read.length) >> PACKED_SCORE_BITS) return LONG_BIN;
    u32 bin = 0;
#pragma unroll 1
    for (u32 is_right = 0; is_right < 2; is_right++) {
        // The right side will start from at least this score, so it will be plain if it is now.
        Side side =
            side_of(scoring, chain, seed, read.length, is_right, scoring.match * seed.length);
        Reach reach;
        bool is_plain = extend_without_gaps(scoring, read, text, side, &reach);
        u32 size = is_plain ? 0 : side.length / CLASS_COLUMNS + 1;
        if (size >= CLASSES) return LONG_BIN;
        bin = bin * CLASSES + size;
    }
    return bin;
}

// A chain's picks are the numbers of its sprouts, and lie where those do.
// The three `changed` count, for each read, the chains whose picks change in a round.
KERNEL void pick_seeds(EXTENSION_PARAMETERS, GLOBAL const Tally *RESTRICT before, u32 is_first,
                       GLOBAL const u32 *RESTRICT was_changed, GLOBAL u32 *RESTRICT changed,
                       GLOBAL u32 *RESTRICT next_changed, GLOBAL const u32 *RESTRICT old_counts,
                       GLOBAL const u32 *RESTRICT old_picks, GLOBAL u32 *RESTRICT counts,
                       GLOBAL u32 *RESTRICT picks, GLOBAL Request *RESTRICT requests,
                       GLOBAL Round *RESTRICT round) {
    Scoring scoring = SCORING;
    u32 number = thread_in_grid();
    if (number >= chains_before(before, reads)) return;
    Survivor chain = survivors[number];
    if (number == chains_before(before, chain.read)) next_changed[chain.read] = 0;
    if (!is_first && !was_changed[chain.read]) return;  // its old and new picks are the same
    Read read = read_of(entries, bounds, chain.read);
    u32 first_rival = is_first ? number : chains_before(before, chain.read);
    u32 count = 0, old_count = is_first ? 0 : old_counts[number];
    bool is_changed = is_first;
    picks += chain.first;
    for (u32 own = chain.first; own < chain.first + chain.count; own++) {
        Sprout seed = sprouts[own];
        bool is_skipped = chain_explains(scoring, band, read.length, sprouts, picks, count, seed);
        for (u32 other = first_rival; other < number && !is_skipped; other++) {
            Survivor rival = survivors[other];
            is_skipped = rival.window_begin <= seed.position && seed.position < rival.window_end &&
                         chain_explains(scoring, band, read.length, sprouts,
                                        old_picks + rival.first, old_counts[other], seed);
        }
        for (u32 pick = 0; pick < count && is_skipped; pick++)
            is_skipped = !contests(sprouts[picks[pick]], seed);
        if (is_skipped) continue;
        is_changed = is_changed || count >= old_count || old_picks[chain.first + count] != own;
        picks[count++] = own;
        if (seed.band != UNGROWN) continue;
        u32 bin = bin_of(scoring, read, text, chain, seed);
        Request request = {number, own, bin, fetch_add(&round->requests_in_bin[bin], 1)};
        requests[fetch_add(&round->requests, 1)] = request;
        // Asking for later seeds too saves rounds. But a chain's first region mostly explains them
        // all, and a long read has too many.
        if (is_first || read.length > LONGEST_GUESSED_READ) break;
    }
    counts[number] = count;
    if (is_changed || count != old_count) {
        fetch_add(changed + chain.read, 1);
        fetch_add(&round->changes, 1);
    }
}

// `bins` has each bin's first thread, and how many threads of a block it uses. `work` gets the
// chain, the sprout and that number.
KERNEL void place_requests(GLOBAL const Request *RESTRICT requests, u32 count,
                           GLOBAL const uint2 *RESTRICT bins, GLOBAL uint4 *RESTRICT work) {
    if (thread_in_grid() >= count) return;
    Request request = requests[thread_in_grid()];
    uint2 bin = bins[request.bin];
    u32 place = request.place_in_bin / bin.y * GROW_BLOCK + request.place_in_bin % bin.y;
    work[bin.x + place] = make_uint4(request.chain, request.sprout, bin.y, 0);
}

BOUNDED_KERNEL(GROW_BLOCK, 6)  // as many blocks as shared memory allows
void grow_short(EXTENSION_PARAMETERS, GLOBAL const uint4 *RESTRICT work, u32 first) {
    SHARED u32 words[GROW_WORDS];
    Scoring scoring = SCORING;
    uint4 task = work[first + thread_in_grid()];
    if (!task.z) return;
    Survivor chain = survivors[task.x];
    Columns columns = {true, words + thread_in_block(), task.z, 0};
    Read read = read_of(entries, bounds, chain.read);
    sprouts[task.y] = grow(scoring, band, read, text, chain, sprouts[task.y], columns);
}

// Each of `threads` threads has `room` columns, and they share out the first `count` tasks.
KERNEL void grow_long(EXTENSION_PARAMETERS, GLOBAL const uint4 *RESTRICT work, u32 count,
                      u32 threads, u32 room, GLOBAL uint2 *RESTRICT pairs) {
    Scoring scoring = SCORING;
    if (thread_in_grid() >= threads) return;
    Columns columns = {false, 0, 0, pairs + (u64)thread_in_grid() * room};
    for (u32 number = thread_in_grid(); number < count; number += threads) {
        uint4 task = work[number];
        Survivor chain = survivors[task.x];
        Read read = read_of(entries, bounds, chain.read);
        sprouts[task.y] = grow(scoring, band, read, text, chain, sprouts[task.y], columns);
    }
}

#endif
