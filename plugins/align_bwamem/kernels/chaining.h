// From matches to seeds, and from one read's seeds to its chains.
//
// A chain is a linked list through the read's seeds, named by the number of its first.
#ifndef CHAINING_H
#define CHAINING_H

#include "seeding.h"
#include "tree.h"

#define DROPPED 0  // as a score

typedef struct __attribute__((aligned(16))) {
    Row position;
    u32 begin, length;
    u32 segment;  // NONE if the seed runs from one into the next
    u32 score;
    u32 next;
    u32 last;  // kept in a chain's first seed
} Seed;

// Seed `number` of a read, which comes from this match. A frequent match is thinned.
DEVICE Seed make_seed(const Index *index, Match match, u32 number, u32 most_located) {
    Row stride = GREATER(match.size / most_located, (Row)1), position = match.row;
    if (match.size != LOCATED)
        position = position_of(index, match.row + (number - match.seeds_before) * stride);
    u32 length = match.end - match.begin, segment = segment_of(index, position);
    if (position + length > index->segments[segment + 1]) segment = NONE;
    Seed seed = {position, match.begin, length, segment, length, NONE, number};
    return seed;
}

// Appends the seed to the chain, or finds it already covered; or else returns false.
DEVICE bool absorb(GLOBAL Seed *seeds, u32 chain, u32 number, Seed seed, u32 band) {
    Seed first = seeds[chain];
    if (first.segment != seed.segment) return false;
    // Seeds arrive in order of begin, and the chain was found by position: so neither is too low.
    Seed last = seeds[first.last];
    i64 in_read = seed.begin - last.begin, in_text = (i64)seed.position - (i64)last.position;
    i64 past_last = GREATER(in_read, in_text) - last.length;
    if (past_last + seed.length <= 0) return true;
    if (in_text < 0 || past_last >= MAX_GAP) return false;
    if (in_read - in_text > band || in_text - in_read > band) return false;
    seeds[first.last].next = number;
    seeds[chain].last = number;
    return true;
}

// Lists the chains by position in the x of `listed`, and returns their number.
DEVICE u32 chain_seeds(GLOBAL Seed *seeds, u32 count, u32 band, GLOBAL Node *nodes,
                       GLOBAL uint2 *listed) {
    Tree tree = new_tree(nodes);
    for (u32 number = 0; number < count; number++) {
        Seed seed = seeds[number];
        if (seed.segment == NONE) continue;
        Found found = find_chain(&tree, seed.position);
        if (found.chain == NONE || !absorb(seeds, found.chain, number, seed, band))
            insert_chain(&tree, found, seed.position, number);
    }
    return list_chains(&tree, listed);
}

// The bases that a chain's seeds cover, in the read or in the text, whichever are fewer.
DEVICE u32 weigh(GLOBAL const Seed *seeds, u32 chain) {
    u32 in_read = 0, in_text = 0, read_front = 0;
    Row text_front = 0;
    while (chain != NONE) {
        Seed seed = seeds[chain];
        chain = seed.next;
        if (seed.score == DROPPED) continue;
        if (seed.begin + seed.length > read_front) {
            in_read += seed.begin + seed.length - GREATER(seed.begin, read_front);
            read_front = seed.begin + seed.length;
        }
        if (seed.position + seed.length > text_front) {
            in_text += (u32)(seed.position + seed.length - GREATER(seed.position, text_front));
            text_front = seed.position + seed.length;
        }
    }
    return LESSER(in_read, in_text);
}

#endif
