// bwa's unstable sort, whose order among equal weights shows in its output: a quicksort that
// leaves small parts alone and combs those that lie too deep, and then an insertion sort.
#ifndef RANKING_H
#define RANKING_H

#include "hetbench.h"

#define SMALL_PART 16
#define MOST_PENDING 32  // the smaller part is taken first

typedef uint2 Ranked;  // a chain in x, and its weight in y

DEVICE bool precedes(Ranked one, Ranked other) { return one.y > other.y; }

DEVICE void exchange(GLOBAL Ranked *part, u32 one, u32 other) {
    Ranked first = part[one], second = part[other];
    part[one] = second;
    part[other] = first;
}

// Returns where the pivot ends up. The first element is never examined, as in bwa.
DEVICE u32 partition(GLOBAL Ranked *part, u32 size) {
    u32 last = size - 1, middle = last / 2 + 1, chosen = last;
    if (precedes(part[middle], part[0]))
        chosen = precedes(part[middle], part[last]) ? last : middle;
    else if (precedes(part[last], part[0]))
        chosen = 0;
    exchange(part, chosen, last);
    Ranked pivot = part[last];
    for (u32 up = 1, down = last - 1;; up++, down--) {
        while (precedes(part[up], pivot)) up++;
        while (up < down && precedes(pivot, part[down])) down--;
        exchange(part, up, up < down ? down : last);
        if (up >= down) return up;
    }
}

// gap / 1.2473309501039787, rounded down. It equals the double-precision quotient below 2^27.
DEVICE u32 shrink_gap(u32 gap) {
    u64 high = (u64)gap * 0xCD3CFCD4u, low = (u64)gap * 0x45C7810Du;
    return (u32)((high + (low >> 32)) >> 32);
}

DEVICE void comb(GLOBAL Ranked *part, u32 size) {
    u32 gap = size;
    for (bool is_calm = false; gap > 2 || !is_calm;) {
        if (gap > 2) gap = shrink_gap(gap);
        if (gap == 9 || gap == 10) gap = 11;
        is_calm = true;
        for (u32 low = 0; low + gap < size; low++) {
            if (!precedes(part[low + gap], part[low])) continue;
            exchange(part, low, low + gap);
            is_calm = false;
        }
    }
}

typedef struct {
    u32 first, size, depth;
} Part;

DEVICE void sort_by_weight(GLOBAL Ranked *entries, u32 count) {
    Part pending[MOST_PENDING];
    u32 waiting = 0, depth_limit = 0;
    if (count > 2) {
        Part whole = {0, count, 1};
        pending[waiting++] = whole;
        depth_limit = 2 * (highest_bit(count - 1) + 1);
    }
    while (waiting) {
        Part part = pending[--waiting];
        if (part.depth == depth_limit) {
            comb(entries + part.first, part.size);
            continue;
        }
        u32 pivot = partition(entries + part.first, part.size);
        Part left = {part.first, pivot, part.depth + 1};
        Part right = {part.first + pivot + 1, part.size - pivot - 1, part.depth + 1};
        Part larger = left.size > right.size ? left : right;
        Part smaller = left.size > right.size ? right : left;
        if (larger.size > SMALL_PART) pending[waiting++] = larger;
        if (smaller.size > SMALL_PART) pending[waiting++] = smaller;
    }
    for (u32 done = 1; done < count; done++) {
        Ranked entry = entries[done];
        u32 place = done;
        for (; place && precedes(entry, entries[place - 1]); place--)
            entries[place] = entries[place - 1];
        if (place != done) entries[place] = entry;
    }
}

#endif
