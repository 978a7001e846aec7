// A read's growing list of SMEMs, which the read's thread builds in a pool that the batch shares.
//
// As in bwa, "SMEMs" stands for the exact matches of all three seeding rounds.
//
// The pool begins with a small reserved range per read, so that ordinary reads need no atomics. A
// list that outgrows its range moves to a larger one in the rest of the pool. If the pool runs out,
// the host repeats the seeding with a larger pool.
#ifndef SMEM_LIST_H
#define SMEM_LIST_H

#include "packed_bases.h"

// As the size of an SA interval: there is one occurrence, and `row` holds its text position.
// An empty interval has size 0 too, but is never stored as an SMEM.
#define LOCATED 0

// It is aligned so that one instruction moves it, as neighbouring threads' lists are far apart.
typedef struct __attribute__((aligned(16))) {
    Row row, size;   // the SA interval; the size may be LOCATED
    u32 begin, end;  // in the read
} Smem;

typedef struct {
    GLOBAL Smem *smems;
    u32 capacity;
    GLOBAL u32 *used, *overflowed;
} SmemPool;

// A range of the pool.
typedef struct {
    u32 first, count, capacity;
} SmemList;

DEVICE Row occurrences_of(Smem smem) { return smem.size == LOCATED ? 1 : smem.size; }

DEVICE u32 seed_count_of(Smem smem, u32 max_occurrences) {
    return (u32)LESSER(occurrences_of(smem), (Row)max_occurrences);
}

DEVICE u32 reserved_smems_before(GLOBAL const u32 *read_bounds, u32 read_id) {
    return SMEMS_PER_READ * read_id + read_bounds[read_id] / BASES_PER_SMEM;
}

DEVICE SmemList new_smem_list(GLOBAL const u32 *read_bounds, u32 read_id) {
    u32 first = reserved_smems_before(read_bounds, read_id);
    SmemList list = {first, 0, reserved_smems_before(read_bounds, read_id + 1) - first};
    return list;
}

DEVICE void append_smem(SmemPool pool, SmemList *list, Smem smem) {
    if (list->count == list->capacity) {
        u32 capacity = 4 * list->capacity + 4;
        // After an overflow nothing more is added to `used`, which could otherwise wrap around.
        u32 first = fetch_add(pool.overflowed, 0) ? pool.capacity : fetch_add(pool.used, capacity);
        if ((u64)first + capacity > pool.capacity) {
            fetch_add(pool.overflowed, 1);
            return;
        }
        for (u32 moved = 0; moved < list->count; moved++)
            pool.smems[first + moved] = pool.smems[list->first + moved];
        list->first = first;
        list->capacity = capacity;
    }
    pool.smems[list->first + list->count++] = smem;
}

DEVICE u64 sort_key(Smem smem) { return (u64)smem.begin << 32 | smem.end; }

// Sorts by begin and then end. It is a Shell sort because a long read has thousands of SMEMs.
DEVICE void sort_smems(GLOBAL Smem *smems, u32 count) {
    u32 gap = 1;
    while (9 * gap < count) gap = 3 * gap + 1;
    for (; gap; gap /= 3) {
        for (u32 next = gap; next < count; next++) {
            Smem smem = smems[next];
            u32 slot = next;
            for (; slot >= gap && sort_key(smem) < sort_key(smems[slot - gap]); slot -= gap)
                smems[slot] = smems[slot - gap];
            smems[slot] = smem;
        }
    }
}

#endif
