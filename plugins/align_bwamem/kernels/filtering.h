// The chain filter for one read, and the score of one seed for the long-read filter.
//
// bwa compares each chain with every accepted one. Of the accepted chains with one span on the
// read, only the first can reject a chain or save it as its runner-up, as it is the heaviest and is
// met first. So only distinct spans are kept: tens, where a repeat gives thousands of chains.
#ifndef FILTERING_H
#define FILTERING_H

#include "chaining.h"
#include "ranking.h"
#include "scoring.h"

#define UNSCORED NONE

typedef struct __attribute__((aligned(16))) {
    u32 begin, end, weight, has_runner_up;
} Span;

typedef struct {
    u32 shortest_seed, least_weight;
    float drop_ratio;
} FilterOptions;

// Whether a chain survives. The span of one that is accepted joins the `known` ones if it is new.
DEVICE bool judge(Span own, FilterOptions options, GLOBAL Span *spans, u32 *known) {
    bool is_new = true;
    for (u32 number = 0; number < *known; number++) {
        Span span = spans[number];
        is_new &= own.begin != span.begin || own.end != span.end;
        i32 overlap = LESSER(own.end, span.end) - GREATER(own.begin, span.begin);
        i32 shorter = LESSER(own.end - own.begin, span.end - span.begin);
        if (2 * overlap < shorter || shorter >= MAX_GAP) continue;
        if (!span.has_runner_up) spans[number].has_runner_up = true;
        bool is_small = (float)own.weight < options.drop_ratio * (float)span.weight;
        if (is_small && span.weight - own.weight >= 2 * options.shortest_seed)
            return !span.has_runner_up;
    }
    if (is_new) spans[(*known)++] = own;
    return true;
}

// Moves the survivors to the front of `chains`, by descending weight, and returns their number.
DEVICE u32 filter_chains(GLOBAL const Seed *seeds, GLOBAL Ranked *chains, u32 count,
                         FilterOptions options, GLOBAL Span *spans) {
    u32 heavy = 0, survivors = 0, known = 0;
    for (u32 number = 0; number < count; number++) {
        u32 chain = chains[number].x, weight = weigh(seeds, chain);
        if (weight >= options.least_weight) chains[heavy++] = make_uint2(chain, weight);
    }
    sort_by_weight(chains, heavy);
    for (u32 number = 0; number < heavy; number++) {
        Ranked chain = chains[number];
        Seed first = seeds[chain.x], last = seeds[first.last];
        Span own = {first.begin, last.begin + last.length, chain.y, false};
        if (judge(own, options, spans, &known)) chains[survivors++] = chain;
    }
    return survivors;
}

// The best Smith-Waterman score of a piece of the read, shorter than LONGEST_PIECE, and of the
// text.
DEVICE u32 local_score(Scoring scoring, Read read, u32 begin, u32 end, GLOBAL const uint2 *text,
                       Row first, Row last) {
    // A cell's score is in the low half, and that of a deletion into the cell below in the high.
    u32 columns[LONGEST_PIECE];
    i32 best = 0;
    for (u32 column = 0; column < end - begin; column++) columns[column] = 0;
    for (Row position = first; position < last; position++) {
        u32 base = text_base(text, position);
        i32 diagonal = 0, insertion = 0;
        for (u32 column = 0; column < end - begin; column++) {
            i32 paired = diagonal + pair_score(scoring, read_base(read, begin + column), base);
            i32 deletion = columns[column] >> 16;
            i32 cell = GREATER(paired, GREATER(deletion, insertion));
            deletion = GREATER(deletion, cell - scoring.deletion_open) - scoring.deletion_extend;
            diagonal = columns[column] & 0xFFFF;
            columns[column] = cell | GREATER(deletion, 0) << 16;
            insertion =
                GREATER(insertion, cell - scoring.insertion_open) - scoring.insertion_extend;
            best = GREATER(best, cell);
        }
    }
    return best;
}

// A seed's score with its flanks. A seed too long to need the test keeps its plain score.
DEVICE u32 flanked_score(const Index *index, Scoring scoring, Read read, Seed seed,
                         u32 least_score) {
    u32 begin = GREATER((i32)seed.begin - SEED_FLANK, 0);
    u32 end = LESSER(seed.begin + seed.length + SEED_FLANK, read.length);
    Row middle = index->text_length / 2, strand = seed.position < middle ? 0 : middle;
    Row first = seed.position - LESSER(seed.position - strand, (Row)SEED_FLANK);
    Row last = LESSER(seed.position + seed.length + SEED_FLANK, strand + middle);
    if (end - begin >= LONGEST_PIECE || last - first >= LONGEST_PIECE)
        return scoring.match * seed.length;
    first = GREATER(first, index->segments[seed.segment]);
    last = LESSER(last, index->segments[seed.segment + 1]);
    u32 score = local_score(scoring, read, begin, end, index->text, first, last);
    return score >= least_score ? score : DROPPED;
}

#endif
