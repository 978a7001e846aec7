// Mark primary: ranks a read's hits, marks secondary ones, and sets MAPQ and what is printed.
//
// A team handles one read. A hit that is not secondary is a *part* of the read's alignment. In each
// round, the best hit that has no parent becomes a part, and all its rivals become its secondaries.
#ifndef MARK_PRIMARY_H
#define MARK_PRIMARY_H

#include "hits.h"

#define PROPER 0x2
#define SECONDARY 0x100
#define SUPPLEMENTARY 0x800
#define UNDECIDED (NONE - 1)  // as a parent

// What is decided about a ranked hit. `HIT` in postprocess/hits.py describes the fields.
typedef struct __attribute__((aligned(16))) {
    u32 parent, head;  // or NONE
    i32 alt_score, suboptimal_score;
    u32 close_secondaries;
    u32 alternatives, alternatives_on_alt;
    i32 mapq;
    u32 flag, is_printed, is_alternative;
} Mark;

// One read's hits, by descending score, with those on ALT contigs last.
typedef struct {
    GLOBAL Hit *hits;
    GLOBAL Mark *marks;
    u32 count;
    float repeat_fraction;
} Ranked;

DEVICE Ranked ranked_at(HitList list, GLOBAL Hit *hits, GLOBAL Mark *marks) {
    Ranked ranked = {hits + list.first, marks + list.first, list.count, list.repeat_fraction};
    return ranked;
}

// The 64-bit integer hash with which bwa breaks ties.
DEVICE u64 hash64(u64 value) {
    value += ~(value << 32), value ^= value >> 22;
    value += ~(value << 13), value ^= value >> 8;
    value += value << 3, value ^= value >> 15;
    value += ~(value << 27);
    return value ^ value >> 31;
}

// The cost of one mismatch or gap. A score within this of the best is a close rival.
DEVICE i32 close_margin(Scoring scoring) {
    i32 gap = GREATER(scoring.deletion_open + scoring.deletion_extend,
                      scoring.insertion_open + scoring.insertion_extend);
    return GREATER(scoring.match + scoring.mismatch, gap);
}

DEVICE i32 rivals_penalty(u32 count) {
    return count ? rounded(product(4.343, log(count + 1.0))) : 0;
}

// A rescued hit has none of its read's repeats.
DEVICE float repeat_fraction_of(Ranked ranked, u32 number) {
    return ranked.hits[number].tandem_score ? 0 : ranked.repeat_fraction;
}

DEVICE i32 mapping_quality(Scoring scoring, Rules rules, Ranked ranked, u32 number) {
    Hit hit = ranked.hits[number];
    GLOBAL const Mark *mark = ranked.marks + number;
    i32 rival =
        mark->suboptimal_score ? mark->suboptimal_score : scoring.match * rules.min_seed_length;
    rival = GREATER(rival, hit.tandem_score);
    if (mark->parent != NONE || rival >= hit.score) return 0;
    i32 length = GREATER(hit.end - hit.begin, hit.text_length), mapq;
    double loss = (double)((i64)scoring.match * length - hit.score);
    double identity = 1 - loss / (scoring.match + scoring.mismatch) / length;
    double logarithm =
        log((double)(rules.mapq_length > 0 ? length : GREATER(hit.seed_coverage, 1)));
    if (rules.mapq_length > 0) {
        double weight = length < rules.mapq_length ? 1.0 : rules.mapq_length_log / logarithm;
        weight *= identity * identity;
        mapq = rounded(product(6.02 * (hit.score - rival) / scoring.match * weight, weight));
    } else {
        mapq = rounded(product(30 * (1 - (double)rival / hit.score), logarithm));
        if (identity < 0.95) mapq = rounded(product(mapq * identity, identity));
    }
    mapq -= rivals_penalty(mark->close_secondaries);
    mapq = LESSER(GREATER(mapq, 0), MAX_MAPQ);
    return rounded(product(mapq, 1 - (double)repeat_fraction_of(ranked, number)));
}

// The greatest of these belongs to the hit with the best score, and among those to the first.
DEVICE u64 precedence(Hit hit, u32 number) { return (u64)hit.score << 32 | ~number; }

// Finds the parents of the first `count` hits. As in bwa, a second call adds to the counts of close
// secondaries.
DEVICE void find_parents(Team team, Scoring scoring, Rules rules, Ranked ranked, u32 count) {
    u64 best = 0;
    FOR_EACH(team, i, count) {
        ranked.marks[i].parent = UNDECIDED, ranked.marks[i].suboptimal_score = 0;
        best = GREATER(best, precedence(ranked.hits[i], i));
    }
    while ((best = team_max64(team, best))) {
        u32 part = ~(u32)best, suboptimal_score = 0, close_count = 0;
        Hit parent = ranked.hits[part];
        best = 0;
        FOR_EACH(team, i, count) {
            if (i == part || ranked.marks[i].parent != UNDECIDED) continue;
            Hit hit = ranked.hits[i];
            if (!are_rivals(rules, hit, parent)) {
                best = GREATER(best, precedence(hit, i));
                continue;
            }
            ranked.marks[i].parent = part;
            suboptimal_score = GREATER(suboptimal_score, (u32)hit.score);
            bool is_close = parent.score - hit.score <= close_margin(scoring);
            close_count += is_close && parent.is_alt >= hit.is_alt;
        }
        suboptimal_score = team_max(team, suboptimal_score);
        close_count = team_sum(team, close_count);
        if (team.lane) continue;
        ranked.marks[part].parent = NONE, ranked.marks[part].suboptimal_score = suboptimal_score;
        ranked.marks[part].close_secondaries += close_count;
    }
}

DEVICE bool is_good_part(Rules rules, Ranked ranked, u32 number) {
    return ranked.marks[number].parent == NONE && ranked.hits[number].score >= rules.min_score;
}

DEVICE u32 after_exchange(u32 number, u32 leftmost) {
    return number == 0 ? leftmost : number == leftmost ? 0 : number;
}

// For -5: the part that begins first in the read changes places with the first hit.
DEVICE void put_leftmost_first(Team team, Rules rules, Ranked ranked) {
    u64 best = 0;
    FOR_EACH(team, i, ranked.count)
        if (!i || (is_good_part(rules, ranked, i) && !ranked.hits[i].is_alt))
            best = GREATER(best, ~((u64)ranked.hits[i].begin << 32 | i));
    u32 leftmost = ~(u32)team_max64(team, best);
    if (!leftmost) return;
    FOR_EACH(team, i, ranked.count) {
        ranked.marks[i].parent = after_exchange(ranked.marks[i].parent, leftmost);
        ranked.marks[i].head = after_exchange(ranked.marks[i].head, leftmost);
    }
    sync_team(team);
    if (!team.lane) {
        Hit hit = ranked.hits[0];
        Mark mark = ranked.marks[0];
        ranked.hits[0] = ranked.hits[leftmost], ranked.marks[0] = ranked.marks[leftmost];
        ranked.hits[leftmost] = hit, ranked.marks[leftmost] = mark;
    }
    sync_team(team);
}

// Fills `ranked` from `hits`. As in bwa, ties are broken by a hash of the read's ordinal.
DEVICE void mark_primary(Team team, Scoring scoring, Rules rules, i64 ordinal,
                         GLOBAL const Hit *hits, GLOBAL SortEntry *entries, Ranked ranked) {
    u32 count = 0;  // of the hits that are marked in a pass
    FOR_EACH(team, i, ranked.count) {
        u64 rank = hits[i].is_alt << SCORE_BITS | (MAX_SCORE - hits[i].score);
        u64 hash = hash64(ordinal + i);
        // A shift by 32 would compile to a funnel shift, which Oclgrind cannot run.
        entries[i] = sort_entry(rank << 33 | hash >> 32, (u32)hash, i);
        Mark mark = {.parent = NONE, .head = NONE};
        ranked.marks[i] = mark;
        count += !hits[i].is_alt;
    }
    copy_in_order(team, hits, merge_sort(team, entries, ranked.count), ranked.count, ranked.hits);
    if (ranked.count < 2) return;
    count = team_sum(team, count);
    find_parents(team, scoring, rules, ranked, ranked.count);
    FOR_EACH(team, i, ranked.count) {
        u32 head = ranked.marks[i].head = ranked.marks[i].parent;
        if (i < count && head != NONE && head >= count)
            ranked.marks[i].alt_score = ranked.hits[head].score;
    }
    // The hits that are not on ALT contigs are marked again, as if there were no others.
    if (count < ranked.count) find_parents(team, scoring, rules, ranked, count);
    sync_team(team);
    if (rules.primary_is_leftmost) put_leftmost_first(team, rules, ranked);
}

// Decides which hits get a record, with what flag and MAPQ, if the read is judged alone. Returns
// the hit of the first record, or NONE.
DEVICE u32 choose_printed(Team team, Scoring scoring, Rules rules, Ranked ranked) {
    u32 first = NONE;
    FOR_EACH(team, i, ranked.count) {
        GLOBAL Mark *mark = ranked.marks + i;
        Hit hit = ranked.hits[i];
        mark->flag = SECONDARY;
        if (is_good_part(rules, ranked, i)) {
            mark->is_printed = true, mark->mapq = mapping_quality(scoring, rules, ranked, i);
            first = LESSER(first, i);
        } else if (rules.print_secondaries && hit.score >= rules.min_score && !hit.is_alt) {
            float least = (float)ranked.hits[mark->parent].score * rules.drop_ratio;
            mark->is_printed = (float)hit.score >= least;
        }
    }
    first = team_min(team, first);
    FOR_EACH(team, i, ranked.count) {
        if (!is_good_part(rules, ranked, i)) continue;
        ranked.marks[i].flag = i == first ? 0 : rules.supplementary_flag;
        if (i != first && !rules.keeps_mapq && !ranked.hits[i].is_alt)
            ranked.marks[i].mapq = LESSER(ranked.marks[i].mapq, ranked.marks[first].mapq);
    }
    sync_team(team);
    return first;
}

// Decides which hits are listed in the XA tag of their head. Returns how many are printed or
// listed.
DEVICE u32 choose_alternatives(Team team, Rules rules, Ranked ranked) {
    FOR_EACH(team, i, rules.print_secondaries ? 0 : ranked.count) {
        u32 head = ranked.marks[i].head;
        if (head == NONE || !ranked.marks[head].is_printed) continue;
        if (ranked.hits[i].score < rules.alternative_share * ranked.hits[head].score) continue;
        ranked.marks[i].is_alternative = true;
        fetch_add(&ranked.marks[head].alternatives, 1);
        if (ranked.hits[i].is_alt) fetch_add(&ranked.marks[head].alternatives_on_alt, 1);
    }
    sync_team(team);
    u32 count = 0;
    FOR_EACH(team, i, ranked.count) {
        GLOBAL Mark *mark = ranked.marks + i;
        if (mark->is_alternative) {
            GLOBAL const Mark *head = ranked.marks + mark->head;
            i64 limit =
                head->alternatives_on_alt ? rules.max_alt_alternatives : rules.max_alternatives;
            mark->is_alternative = head->alternatives <= limit;
        }
        count += mark->is_printed || mark->is_alternative;
    }
    return team_sum(team, count);
}

// Ranks and marks each read's hits. `first_printed` gets the result of `choose_printed`.
KERNEL void mark_hits(GLOBAL const u32 *RESTRICT schedule, u32 team_count, Scoring scoring,
                      Rules rules, GLOBAL const i64 *RESTRICT ordinals,
                      GLOBAL const HitList *RESTRICT lists, GLOBAL const Hit *RESTRICT hits,
                      GLOBAL SortEntry *entries, GLOBAL Hit *ranked_hits, GLOBAL Mark *marks,
                      GLOBAL u32 *RESTRICT first_printed) {
    SHARED u32 values[TEAM_BLOCK];
    Team team = scheduled_team(team_count, values);
    u32 read_id = scheduled_read(team, schedule);
    if (read_id == NONE) return;
    HitList list = lists[read_id];
    Ranked ranked = ranked_at(list, ranked_hits, marks);
    mark_primary(team, scoring, rules, ordinals[read_id], hits + list.first,
                 entries + 2 * (u64)list.first, ranked);
    u32 first = choose_printed(team, scoring, rules, ranked);
    if (!team.lane) first_printed[read_id] = first;
}

// Runs after any pairing. A read with no record counts one alignment, for its unmapped record.
KERNEL void count_alignments(GLOBAL const u32 *RESTRICT schedule, u32 team_count, Rules rules,
                             GLOBAL const HitList *RESTRICT lists, GLOBAL Hit *ranked_hits,
                             GLOBAL Mark *marks, GLOBAL u64 *RESTRICT counts) {
    SHARED u32 values[TEAM_BLOCK];
    Team team = scheduled_team(team_count, values);
    u32 read_id = scheduled_read(team, schedule);
    if (read_id == NONE) return;
    u32 count = choose_alternatives(team, rules, ranked_at(lists[read_id], ranked_hits, marks));
    if (!team.lane) counts[read_id] = GREATER(count, 1u);
}

#endif
