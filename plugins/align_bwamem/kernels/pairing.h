// Pairing: chooses the best two hits of a pair's ends, and sets their flags and MAPQ.
//
// The team of the first end handles the pair. The hits of both ends are sorted by position, and
// each thread takes the candidates that end at its hits.
#ifndef PAIRING_H
#define PAIRING_H

#include "insert_size.h"
#include "mark_primary.h"

#define SQRT_HALF 0.70710678118654752440

// The hits of both ends that are not on ALT contigs, in order. An entry's item is its contig, and
//
//     major: | forward position | score, SCORE_BITS |    minor: | index in its end | strand | end |
typedef struct {
    GLOBAL const SortEntry *entries;
    u32 count;
    GLOBAL const InsertSize *sizes;
    GLOBAL const u64 *contig_bounds;
    u64 salt;
} Candidates;

// What a thread has found among its candidates: the pairs of hits at a proper distance.
typedef struct {
    u64 best;    // | score | hash, which breaks ties |
    u64 places;  // | the best one's left entry | its right entry |, or 0 if there is none
    i32 second_score;
    u32 close_count;  // how many score at least what was asked
} Tally;

DEVICE i32 paired_score(Scoring scoring, InsertSize size, i64 distance, i32 score) {
    if (size.deviation == 0) return 0;
    double chance = erfc(fabs((distance - size.mean) / size.deviation) * SQRT_HALF);
    if (!(chance > 0)) return 0;
    i32 total = rounded(score + product(0.721 * log(2 * chance), scoring.match));
    return GREATER(total, 0);
}

DEVICE Tally tally_candidates(Team team, Scoring scoring, Candidates candidates, i32 close_score) {
    Tally tally = {0, 0, 0, 0};
    i64 reach = 0;
    for (u32 orientation = 0; orientation < 4; orientation++)
        reach = GREATER(reach, candidates.sizes[orientation].high);
    FOR_EACH(team, y, candidates.count) {
        SortEntry right = candidates.entries[y];
        i64 position = right.major >> SCORE_BITS;
        i64 limit = LESSER(reach, position - (i64)candidates.contig_bounds[right.item]);
        for (u32 x = y; x-- > 0;) {
            SortEntry left = candidates.entries[x];
            Placement placement = {(left.minor & 2) | (right.minor >> 1 & 1),
                                   position - (i64)(left.major >> SCORE_BITS)};
            if (placement.distance > limit) break;
            if (!((left.minor ^ right.minor) & 1) || !is_proper(candidates.sizes, placement))
                continue;
            i32 sum = (i32)(left.major & MAX_SCORE) + (i32)(right.major & MAX_SCORE);
            i32 score = paired_score(scoring, candidates.sizes[placement.orientation],
                                     placement.distance, sum);
            u64 places = (u64)x << 32 | y;
            u64 key = (u64)score << 32 | (u32)hash64(places ^ candidates.salt);
            tally.close_count += score >= close_score;
            tally.second_score =
                GREATER(tally.second_score, LESSER(score, (i32)(tally.best >> 32)));
            if (key > tally.best || (key == tally.best && places > tally.places))
                tally.best = key, tally.places = places;
        }
    }
    return tally;
}

// The best candidate. Its score is 0 if there is none.
typedef struct {
    i32 score, second_score;
    u32 close_rivals;
    u32 one, other;  // the index of each end's hit
} BestPair;

DEVICE BestPair best_pair(Team team, Scoring scoring, Candidates candidates) {
    Tally own = tally_candidates(team, scoring, candidates, 0);
    u64 key = team_max64(team, own.best);
    BestPair best = {.score = (i32)(key >> 32)};
    if (!best.score) return best;
    u64 places = team_max64(team, own.best == key ? own.places : 0);
    best.second_score = team_max(team, own.places == places ? own.second_score : own.best >> 32);
    if (team_sum(team, own.close_count) > 1) {  // the rivals can be counted only now
        own =
            tally_candidates(team, scoring, candidates, best.second_score - close_margin(scoring));
        best.close_rivals = team_sum(team, own.close_count) - 1;
    }
    u32 left = candidates.entries[places >> 32].minor;
    u32 right = candidates.entries[(u32)places].minor;
    best.one = (left & 1 ? right : left) >> 2, best.other = (left & 1 ? left : right) >> 2;
    return best;
}

// Lists an end's hits that are not on ALT contigs, which come first, and returns their number. If
// the end is chimeric, it returns NONE.
DEVICE u32 list_for_pairing(Team team, Rules rules, Ranked ranked, u32 end,
                            GLOBAL SortEntry *entries) {
    u32 count = 0;
    FOR_EACH(team, i, ranked.count) {
        Hit hit = ranked.hits[i];
        if (hit.is_alt) break;
        u32 is_reverse = hit.text_begin >= rules.genome_length;
        u64 position = is_reverse ? 2 * rules.genome_length - 1 - hit.text_begin : hit.text_begin;
        entries[i] = sort_entry(position << SCORE_BITS | hit.score, i << 2 | is_reverse << 1 | end,
                                hit.contig);
        count = i && is_good_part(rules, ranked, i) ? NONE : GREATER(count, i + 1);
    }
    return team_max(team, count);
}

DEVICE i32 scaled(Scoring scoring, i32 score) { return rounded(6.02 * score / scoring.match); }

// Prints only this hit of an end and, if that is good enough, its first hit on an ALT contig.
DEVICE void print_one(Team team, Scoring scoring, Rules rules, Ranked ranked, u32 chosen,
                      u32 first_alt, bool is_paired, i32 pair_mapq) {
    i32 mapq = mapping_quality(scoring, rules, ranked, chosen);
    if (is_paired) {
        i32 limit = scaled(scoring, ranked.hits[chosen].score - ranked.hits[chosen].tandem_score);
        mapq = GREATER(mapq, LESSER(pair_mapq, mapq + 40));
        mapq = LESSER(mapq, limit);
    }
    u32 parent = ranked.marks[chosen].parent, head = ranked.marks[chosen].head;
    u32 proper = is_paired ? PROPER : 0;
    sync_team(team);
    FOR_EACH(team, i, ranked.count) {
        GLOBAL Mark *mark = ranked.marks + i;
        if (head < first_alt && (i == head || mark->head == head))  // it heads its group now
            mark->head = i == chosen ? NONE : chosen;
        if (i == chosen) {
            if (parent != NONE) mark->suboptimal_score = ranked.hits[parent].score;
            mark->parent = NONE, mark->is_printed = true, mark->flag = proper, mark->mapq = mapq;
        } else if (i == first_alt) {
            mark->flag = SUPPLEMENTARY | proper;
        } else {
            mark->is_printed = false;
        }
    }
}

// Revises what `mark_hits` decided for each end alone.
KERNEL void pair_hits(GLOBAL const u32 *RESTRICT schedule, u32 team_count, Scoring scoring,
                      Rules rules, GLOBAL const u64 *RESTRICT contig_bounds,
                      GLOBAL const u8 *RESTRICT ends, GLOBAL const i64 *RESTRICT ordinals,
                      GLOBAL const InsertSize *RESTRICT insert_sizes,
                      GLOBAL const u64 *RESTRICT batch_bounds, u32 batch_count,
                      GLOBAL const HitList *RESTRICT lists,
                      GLOBAL const u32 *RESTRICT first_printed, GLOBAL SortEntry *entries,
                      GLOBAL Hit *ranked_hits, GLOBAL Mark *marks) {
    SHARED u32 values[TEAM_BLOCK];
    Team team = scheduled_team(team_count, values);
    u32 read_id = scheduled_read(team, schedule);
    if (read_id == NONE || ends[read_id] != FIRST_END) return;
    Ranked one = ranked_at(lists[read_id], ranked_hits, marks);
    Ranked other = ranked_at(lists[read_id + 1], ranked_hits, marks);
    if (!one.count || !other.count) return;
    GLOBAL const InsertSize *sizes = sizes_for(insert_sizes, batch_bounds, batch_count, read_id);
    entries += 2 * (u64)lists[read_id].first;  // the second end's range follows
    u32 count = list_for_pairing(team, rules, one, 0, entries), other_count = NONE;
    if (count != NONE) other_count = list_for_pairing(team, rules, other, 1, entries + count);
    BestPair best = {0};
    if (other_count != NONE) {
        u64 salt = (i64)(i32)(u32)(ordinals[read_id] / 2 << 8);
        Candidates candidates = {merge_sort(team, entries, count + other_count),
                                 count + other_count, sizes, contig_bounds, salt};
        best = best_pair(team, scoring, candidates);
    }
    if (best.score) {
        i32 unpaired = one.hits[0].score + other.hits[0].score - rules.unpaired_penalty;
        i32 quality = scaled(scoring, best.score - GREATER(best.second_score, unpaired));
        quality -= rivals_penalty(best.close_rivals);
        float repeats = repeat_fraction_of(one, 0) + repeat_fraction_of(other, 0);
        quality = rounded(product(LESSER(GREATER(quality, 0), MAX_MAPQ), 1 - (double)repeats / 2));
        bool is_paired = best.score > unpaired;
        print_one(team, scoring, rules, one, is_paired ? best.one : 0, count, is_paired, quality);
        print_one(team, scoring, rules, other, is_paired ? best.other : 0, other_count, is_paired,
                  quality);
        return;
    }
    u32 first = first_printed[read_id], other_first = first_printed[read_id + 1];
    if (first == NONE || other_first == NONE) return;
    if (one.hits[first].contig != other.hits[other_first].contig) return;
    if (!is_proper(sizes, placement_of(rules, one.hits[0].text_begin, other.hits[0].text_begin)))
        return;
    FOR_EACH(team, i, one.count) one.marks[i].flag |= PROPER;
    FOR_EACH(team, i, other.count) other.marks[i].flag |= PROPER;
}

#endif
