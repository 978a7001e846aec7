// Mate rescue: looks for each end of a pair near the best hits of the other, its *anchors*.
//
// A team handles one read, and takes the anchors in turn, as bwa does. The searches themselves are
// made between launches, by mate_search.h. A read has a *slot* for each anchor and usable
// orientation, which says where that search's match is. A read that meets an empty slot requests
// searches and gives up, and the host launches `rescue_mates` again until no read does. The first
// time, a read requests the searches that its hits call for. It rarely needs another, when a
// rescued hit has displaced one of those hits, and then it requests all that are left.
//
// bwa dedups all of a read's hits after each search. That leaves no two of them redundant, so
// nearly always it is enough to compare the new hit with the others.
#ifndef MATE_RESCUE_H
#define MATE_RESCUE_H

#include "dedup_patch.h"
#include "insert_size.h"
#include "searches.h"

// All that decides a read's searches.
typedef struct {
    GLOBAL const InsertSize *sizes;
    GLOBAL const u64 *contig_bounds;
    GLOBAL const Hit *anchors;
    GLOBAL u32 *slots;  // 0, or one more than the index of a search
    u32 anchor_count;
    u32 usable;  // a bit for each orientation
    u32 first_base, length;
} Rescue;

DEVICE u32 usable_orientations(GLOBAL const InsertSize *sizes) {
    u32 usable = 0;
    for (u32 orientation = 0; orientation < 4; orientation++)
        usable |= (u32)(sizes[orientation].high >= 0) << orientation;
    return usable;
}

DEVICE GLOBAL u32 *slot_of(Rescue rescue, u32 anchor, u32 orientation) {
    u32 earlier = rescue.usable & ((1u << orientation) - 1);
    return rescue.slots + anchor * popcount32(rescue.usable) + popcount32(earlier);
}

// The usable orientations in which none of the hits is at a proper distance from the anchor.
DEVICE u32 wanted_orientations(Team team, Rules rules, Rescue rescue, u32 anchor,
                               GLOBAL const Hit *hits, u32 count) {
    u32 placed = 0;
    for (u32 i = team.lane; i < count && placed != rescue.usable; i += team.size) {
        Placement placement =
            placement_of(rules, rescue.anchors[anchor].text_begin, hits[i].text_begin);
        placed |= (u32)is_proper(rescue.sizes, placement) << placement.orientation;
    }
    return rescue.usable & ~team_or(team, placed);
}

// Fills in the search, and says whether its window is on the anchor's contig and long enough.
DEVICE bool plan_search(Scoring scoring, Rules rules, Rescue rescue, Hit anchor, u32 orientation,
                        MateSearch *search) {
    InsertSize size = rescue.sizes[orientation];
    bool is_after = orientation == FF || orientation == FR;
    bool is_reverse = orientation == FR || orientation == RF;
    i64 first = anchor.text_begin + (is_after ? size.low : -size.high);
    i64 end = anchor.text_begin + (is_after ? size.high : -size.low);
    i64 length = rescue.length, total = 2 * rules.genome_length;
    first = GREATER(is_reverse ? first - length : first, (i64)0);
    end = LESSER(is_reverse ? end : end + length, total);
    i64 middle = (first + end) / 2;
    i64 left = rescue.contig_bounds[anchor.contig], right = rescue.contig_bounds[anchor.contig + 1];
    if (middle >= rules.genome_length) {
        i64 contig_length = right - left;
        left = total - right, right = left + contig_length;
    }
    first = GREATER(first, left), end = LESSER(end, right);
    MateSearch planned = {rescue.first_base, first, (i32)length, (i32)(end - first), is_reverse,
                          scoring.match * length < BYTE_SCORE_LIMIT ? 16 : 8};
    *search = planned;
    return left <= middle && middle < right && end - first >= rules.min_seed_length;
}

// Requests the searches that these hits call for, unless they have been made.
DEVICE void request_searches(Team team, Scoring scoring, Rules rules, Rescue rescue,
                             GLOBAL const Hit *hits, u32 count, GLOBAL MateSearch *searches,
                             GLOBAL u32 *search_count) {
    sync_team(team);
    FOR_EACH(team, anchor, rescue.anchor_count) {
        u32 wanted = wanted_orientations(one_thread(), rules, rescue, anchor, hits, count);
#pragma unroll 1
        for (u32 orientation = 0; orientation < 4; orientation++) {
            if (!(wanted >> orientation & 1) || *slot_of(rescue, anchor, orientation)) continue;
            MateSearch search;
            if (!plan_search(scoring, rules, rescue, rescue.anchors[anchor], orientation, &search))
                continue;
            u32 number = fetch_add(search_count, 1);
            searches[number] = search;
            *slot_of(rescue, anchor, orientation) = number + 1;
        }
    }
}

DEVICE Hit rescued_hit(Rules rules, Hit anchor, MateSearch search, MateMatch match) {
    Hit hit = {.text_begin = search.window_begin + match.first_row,
               .text_length = match.end_row - match.first_row, .begin = match.begin,
               .end = match.end, .score = match.score, .tandem_score = match.tandem_score,
               .contig = anchor.contig, .is_alt = anchor.is_alt};
    hit.seed_coverage = LESSER(hit.end - hit.begin, hit.text_length) / 2;
    if (search.is_reverse) {
        hit.begin = search.length - match.end, hit.end = search.length - match.begin;
        hit.text_begin = 2 * rules.genome_length - text_end(hit);
    }
    return hit;
}

DEVICE bool are_identical(Hit one, Hit other) {
    return one.text_begin == other.text_begin && one.text_length == other.text_length &&
           one.begin == other.begin && one.end == other.end && one.score == other.score &&
           one.tandem_score == other.tandem_score;
}

// Adds a hit to settled hits, in any order, with the result that a dedup would have. Fails if that
// result depends on the order in which the dedup would take the hits.
DEVICE bool add_to_settled(Team team, Hit added, GLOBAL Hit *hits, u32 *count) {
    u32 rival_count = 0, place = 0;
    FOR_EACH(team, i, *count) {
        Hit hit = hits[i];
        bool is_first = text_end(hit) < text_end(added);
        if (hit.contig == added.contig &&
            is_redundant(is_first ? hit : added, is_first ? added : hit))
            rival_count++, place = i;
    }
    rival_count = team_sum(team, rival_count);
    if (rival_count > 1) return false;
    bool is_kept = true;
    if (rival_count) {
        place = team_max(team, place);
        Hit rival = hits[place];
        bool is_tie = rival.score == added.score;
        if (is_tie && text_end(rival) == text_end(added)) return are_identical(rival, added);
        is_kept = is_tie ? text_end(added) > text_end(rival) : added.score > rival.score;
        sync_team(team);
    } else {
        place = (*count)++;
    }
    if (is_kept && !team.lane) hits[place] = added;
    sync_team(team);
    return true;
}

// Puts the hits in the order that a dedup leaves. If the last `is_new`, it follows all of its
// score.
DEVICE void restore_order(Team team, GLOBAL Hit *hits, u32 count, bool is_new, Scratch scratch) {
    sync_team(team);
    FOR_EACH(team, i, count) {
        SortEntry entry = by_score(hits[i], i);
        if (is_new && i == count - 1) entry.major |= ~(u64)0 >> SCORE_BITS;
        scratch.hits[i] = hits[i], scratch.entries[i] = entry;
    }
    copy_in_order(team, scratch.hits, merge_sort(team, scratch.entries, count), count, hits);
}

// Adds the hits that are found near the anchors. Returns false if it meets an empty slot.
DEVICE bool rescue_read(Team team, Scoring scoring, Rules rules, Rescue rescue,
                        GLOBAL const MateMatch *matches, GLOBAL Hit *hits, HitList *list,
                        Scratch scratch) {
    bool is_in_order = true;
    for (u32 anchor = 0; anchor < rescue.anchor_count; anchor++) {
        u32 wanted = wanted_orientations(team, rules, rescue, anchor, hits, list->count);
#pragma unroll 1
        for (u32 orientation = 0; wanted >> orientation; orientation++) {
            MateSearch search;
            if (!(wanted >> orientation & 1) ||
                !plan_search(scoring, rules, rescue, rescue.anchors[anchor], orientation, &search))
                continue;
            u32 slot = *slot_of(rescue, anchor, orientation);
            if (!slot) return false;
            MateMatch match = matches[slot - 1];
            bool is_found = match.score > 0 &&
                            (search.blocks == 8 || match.score + scoring.mismatch < BYTE_MAXIMUM);
            if (is_found) {
                Hit hit = rescued_hit(rules, rescue.anchors[anchor], search, match);
                is_in_order = false;
                if (list->is_settled && add_to_settled(team, hit, hits, &list->count)) continue;
                if (!team.lane) hits[list->count] = hit;
                restore_order(team, hits, ++list->count, true, scratch);
            } else if (list->is_settled) {
                continue;
            }
            Patcher patcher = {.is_on = false};
            list->count =
                dedup_and_patch(team, scoring, rules, &patcher, hits, list->count, scratch);
            list->is_settled = is_in_order = true;
        }
    }
    if (!is_in_order) restore_order(team, hits, list->count, false, scratch);
    return true;
}

// One thread per read.
KERNEL void count_slots(Rules rules, GLOBAL const u8 *RESTRICT ends, u32 read_count,
                        GLOBAL const InsertSize *RESTRICT insert_sizes,
                        GLOBAL const u64 *RESTRICT batch_bounds, u32 batch_count,
                        GLOBAL const HitList *RESTRICT lists, GLOBAL const Hit *RESTRICT hits,
                        GLOBAL u64 *RESTRICT counts) {
    u32 read_id = thread_in_grid();
    if (read_id >= read_count) return;
    HitList mates = lists[mate_of(ends, read_id)];
    u32 count = 0, limit = ends[read_id] ? LESSER((i64)mates.count, rules.max_anchors) : 0;
    hits += mates.first;
    while (count < limit && hits[count].score >= hits[0].score - rules.unpaired_penalty) count++;
    u32 usable = usable_orientations(sizes_for(insert_sizes, batch_bounds, batch_count, read_id));
    counts[read_id] = (u64)count * popcount32(usable);
}

// Copies each read's hits to `rescued_hits`, where it has room for one more per slot, and adds to
// them there. `slot_bounds` is the prefix sum of the counts from `count_slots`.
KERNEL void rescue_mates(GLOBAL const u32 *RESTRICT schedule, u32 team_count, Scoring scoring,
                         Rules rules, GLOBAL const u64 *RESTRICT contig_bounds,
                         GLOBAL const u32 *RESTRICT read_bounds, GLOBAL const u8 *RESTRICT ends,
                         GLOBAL const InsertSize *RESTRICT insert_sizes,
                         GLOBAL const u64 *RESTRICT batch_bounds, u32 batch_count,
                         GLOBAL const HitList *RESTRICT lists, GLOBAL const Hit *RESTRICT hits,
                         GLOBAL const u64 *RESTRICT slot_bounds, GLOBAL u32 *slots,
                         u32 is_first_round, GLOBAL MateSearch *searches, GLOBAL u32 *search_count,
                         GLOBAL const MateMatch *RESTRICT matches, GLOBAL Hit *spare_hits,
                         GLOBAL SortEntry *entries, GLOBAL WeightedChain *weighted,
                         GLOBAL Hit *rescued_hits, GLOBAL HitList *RESTRICT rescued_lists) {
    SHARED u32 values[TEAM_BLOCK];
    Team team = scheduled_team(team_count, values);
    u32 read_id = scheduled_read(team, schedule);
    if (read_id == NONE) return;
    HitList before = lists[read_id], list = before;
    u32 first_slot = (u32)slot_bounds[read_id];
    u32 slot_count = (u32)slot_bounds[read_id + 1] - first_slot;
    list.first += first_slot;
    FOR_EACH(team, i, list.count) rescued_hits[list.first + i] = hits[before.first + i];
    sync_team(team);
    if (slot_count) {
        GLOBAL const InsertSize *sizes =
            sizes_for(insert_sizes, batch_bounds, batch_count, read_id);
        u32 usable = usable_orientations(sizes);
        Rescue rescue = {sizes, contig_bounds, hits + lists[mate_of(ends, read_id)].first,
                         slots + first_slot, slot_count / popcount32(usable), usable,
                         read_bounds[read_id], read_bounds[read_id + 1] - read_bounds[read_id]};
        Scratch scratch = scratch_at(list.first, spare_hits, entries, weighted);
        if (!rescue_read(team, scoring, rules, rescue, matches, rescued_hits + list.first, &list,
                         scratch))
            request_searches(team, scoring, rules, rescue, hits + before.first,
                             is_first_round ? before.count : 0, searches, search_count);
    }
    if (!team.lane) rescued_lists[read_id] = list;
}

#endif
