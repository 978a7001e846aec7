// A stable sort that a team runs together. This header has no kernels.
//
// Each entry finds its own place: first among RUN_LENGTH neighbours by counting, and then in each
// round of merging by a binary search of the other run. So no thread waits for another in a round.
#ifndef MERGE_SORT_H
#define MERGE_SORT_H

#include "team.h"

#define RUN_LENGTH 16

// Entries are put in ascending order of `major`, and then of `minor`.
typedef struct __attribute__((aligned(16))) {
    u64 major;
    u32 minor, item;
} SortEntry;

DEVICE SortEntry sort_entry(u64 major, u32 minor, u32 item) {
    SortEntry entry = {major, minor, item};
    return entry;
}

// Whether `one` goes before `other`. If their keys are equal, the answer is `wins_tie`.
DEVICE bool goes_before(SortEntry one, SortEntry other, bool wins_tie) {
    if (one.major != other.major) return one.major < other.major;
    return one.minor != other.minor ? one.minor < other.minor : wins_tie;
}

// How many of `count` sorted entries go before `entry`.
DEVICE u32 count_before(GLOBAL const SortEntry *sorted, u32 count, SortEntry entry, bool win_ties) {
    u32 low = 0, high = count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (goes_before(sorted[middle], entry, win_ties))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// `entries` has room for twice `count`. The result is in either half, and is returned.
DEVICE GLOBAL SortEntry *merge_sort(Team team, GLOBAL SortEntry *entries, u32 count) {
    sync_team(team);
    if (count < 2) return entries;
    GLOBAL SortEntry *sorted = entries + count, *spare = entries;
    FOR_EACH(team, i, count) {
        SortEntry entry = entries[i];
        u32 first = i / RUN_LENGTH * RUN_LENGTH, place = first;
        for (u32 other = first; other < LESSER(first + RUN_LENGTH, count); other++)
            place += goes_before(entries[other], entry, other < i);
        sorted[place] = entry;
    }
    sync_team(team);
    for (u32 run = RUN_LENGTH; run < count; run *= 2) {
        FOR_EACH(team, i, count) {
            SortEntry entry = sorted[i];
            u32 own = i & ~(run - 1), other = LESSER(own ^ run, count);
            u32 before =
                count_before(sorted + other, LESSER(run, count - other), entry, other < own);
            spare[(own & ~run) + (i - own) + before] = entry;
        }
        sync_team(team);
        GLOBAL SortEntry *merged = spare;
        spare = sorted, sorted = merged;
    }
    return sorted;
}

#endif
