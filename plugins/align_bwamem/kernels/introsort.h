// bwa's introsort, run by one thread on one read's chains. hits.h uses it for hits too.
//
// The sort is unstable, and its order among equal weights shows in bwa's output, so each step must
// match bwa's: a quicksort that leaves small partitions unsorted and switches to comb sort at a
// depth limit, and then one insertion sort over everything.
#ifndef INTROSORT_H
#define INTROSORT_H

#include "hetbench.h"

#define SMALL_PARTITION 16
#define STACK_DEPTH 32  // enough, because the smaller partition is sorted first

typedef struct __attribute__((aligned(8))) {
    u32 first_seed, weight;
} WeightedChain;

DEVICE bool precedes(WeightedChain one, WeightedChain other) { return one.weight > other.weight; }

DEVICE void swap_chains(GLOBAL WeightedChain *chains, u32 one, u32 other) {
    WeightedChain first = chains[one], second = chains[other];
    chains[one] = second;
    chains[other] = first;
}

// Returns the pivot's final index. As in bwa, the scan never examines the first element.
DEVICE u32 partition(GLOBAL WeightedChain *chains, u32 size) {
    u32 last = size - 1, middle = last / 2 + 1, chosen = last;
    if (precedes(chains[middle], chains[0]))
        chosen = precedes(chains[middle], chains[last]) ? last : middle;
    else if (precedes(chains[last], chains[0]))
        chosen = 0;
    swap_chains(chains, chosen, last);
    WeightedChain pivot = chains[last];
    for (u32 up = 1, down = last - 1;; up++, down--) {
        while (precedes(chains[up], pivot)) up++;
        while (up < down && precedes(pivot, chains[down])) down--;
        swap_chains(chains, up, up < down ? down : last);
        if (up >= down) return up;
    }
}

// gap / 1.2473309501039787, rounded down. It equals the double-precision quotient below 2^27.
DEVICE u32 shrink_gap(u32 gap) {
    u64 high = (u64)gap * 0xCD3CFCD4u, low = (u64)gap * 0x45C7810Du;
    return (u32)((high + (low >> 32)) >> 32);
}

DEVICE void comb_sort(GLOBAL WeightedChain *chains, u32 size) {
    u32 gap = size;
    for (bool swapped = true; gap > 2 || swapped;) {
        if (gap > 2) gap = shrink_gap(gap);
        if (gap == 9 || gap == 10) gap = 11;
        swapped = false;
        for (u32 low = 0; low + gap < size; low++) {
            if (!precedes(chains[low + gap], chains[low])) continue;
            swap_chains(chains, low, low + gap);
            swapped = true;
        }
    }
}

typedef struct {
    u32 first, size, depth;
} Partition;

// Sorts by descending weight.
DEVICE void introsort(GLOBAL WeightedChain *chains, u32 count) {
    Partition stack[STACK_DEPTH];
    u32 stack_size = 0, depth_limit = 0;
    if (count > 2) {
        Partition whole = {0, count, 1};
        stack[stack_size++] = whole;
        depth_limit = 2 * (highest_bit(count - 1) + 1);
    }
    while (stack_size) {
        Partition part = stack[--stack_size];
        if (part.depth == depth_limit) {
            comb_sort(chains + part.first, part.size);
            continue;
        }
        u32 pivot = partition(chains + part.first, part.size);
        Partition left = {part.first, pivot, part.depth + 1};
        Partition right = {part.first + pivot + 1, part.size - pivot - 1, part.depth + 1};
        Partition larger = left.size > right.size ? left : right;
        Partition smaller = left.size > right.size ? right : left;
        if (larger.size > SMALL_PARTITION) stack[stack_size++] = larger;
        if (smaller.size > SMALL_PARTITION) stack[stack_size++] = smaller;
    }
    for (u32 next = 1; next < count; next++) {
        WeightedChain chain = chains[next];
        u32 slot = next;
        for (; slot && precedes(chain, chains[slot - 1]); slot--) chains[slot] = chains[slot - 1];
        if (slot != next) chains[slot] = chain;
    }
}

#endif
