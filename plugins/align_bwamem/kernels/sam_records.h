// Writes the SAM records.
//
// One thread handles one alignment, and writes its record if it has one. The kernel runs twice: the
// first time it only measures, and a prefix sum then gives each record its place in the text.
#ifndef SAM_RECORDS_H
#define SAM_RECORDS_H

#include "cigar.h"
#include "text.h"

#define PAIRED 0x1
#define UNMAPPED 0x4
#define MATE_UNMAPPED 0x8
#define REVERSE 0x10
#define MATE_REVERSE 0x20
#define FIRST_IN_PAIR 0x40

// What all records are written from.
typedef struct {
    Rules rules;
    GLOBAL const u64 *contig_bounds, *contig_name_bounds;
    GLOBAL const u8 *contig_names;
    GLOBAL const Hit *hits;
    GLOBAL const Mark *marks;
    GLOBAL const Alignment *alignments;
    GLOBAL const u32 *words;
} SamContext;

// A read with its range of the alignments.
typedef struct {
    Read read;
    u32 begin, end;
    u32 first;  // the alignment of its first record, or NONE if it is unmapped
} AlignedRead;

typedef struct {
    u32 contig;    // or NONE
    u32 position;  // POS: in the contig, counted from 1
    bool is_reverse;
} Place;

DEVICE Hit hit_of(const SamContext *context, u32 alignment) {
    return context->hits[context->alignments[alignment].hit];
}

DEVICE GLOBAL const Mark *mark_of(const SamContext *context, u32 alignment) {
    return context->marks + context->alignments[alignment].hit;
}

DEVICE AlignedRead aligned_read(const SamContext *context, Read read, GLOBAL const u64 *bounds) {
    AlignedRead aligned = {read, (u32)bounds[0], (u32)bounds[1], NONE};
    if (context->alignments[aligned.begin].hit == NONE) return aligned;
    for (aligned.first = aligned.begin; !mark_of(context, aligned.first)->is_printed;)
        aligned.first++;
    return aligned;
}

DEVICE Place place_of(const SamContext *context, u32 alignment) {
    Place place = {NONE, 0, false};
    if (alignment == NONE) return place;
    Hit hit = hit_of(context, alignment);
    place.contig = hit.contig, place.is_reverse = hit.text_begin >= context->rules.genome_length;
    place.position =
        context->alignments[alignment].position - context->contig_bounds[hit.contig] + 1;
    return place;
}

DEVICE void put_contig(Text *out, const SamContext *context, u32 contig) {
    put_string(out, context->contig_names, context->contig_name_bounds, contig);
}

DEVICE void put_place(Text *out, const SamContext *context, Place place, bool is_repeated) {
    put(out, '\t');
    if (place.contig == NONE || is_repeated)
        put(out, place.contig == NONE ? '*' : '=');
    else
        put_contig(out, context, place.contig);
    put_number(out, '\t', place.position);
}

// Whether the read's record `record` shows the alignment, its own or its mate's, with hard clips.
DEVICE bool clips_hard(const SamContext *context, AlignedRead read, u32 record, u32 alignment) {
    return record != read.first && !context->rules.soft_clip_supplementary &&
           !hit_of(context, alignment).is_alt;
}

DEVICE void put_cigar(Text *out, const SamContext *context, Read read, u32 alignment,
                      bool is_hard) {
    Hit hit = hit_of(context, alignment);
    bool is_reverse = hit.text_begin >= context->rules.genome_length;
    u32 before = is_reverse ? read.length - hit.end : hit.begin;
    u32 after = is_reverse ? hit.begin : read.length - hit.end, clip = is_hard ? 'H' : 'S';
    GLOBAL const u32 *operations = context->words + context->alignments[alignment].cigar_begin;
    if (before) put_digits(out, before), put(out, clip);
#pragma unroll 1
    for (u32 i = 0; i < context->alignments[alignment].cigar_length; i++) {
        u32 kind = operations[i] & 3;
        put_digits(out, operations[i] >> 2);
        put(out, kind == MATCH ? 'M' : kind == DELETION ? 'D' : 'I');
    }
    if (after) put_digits(out, after), put(out, clip);
}

// SEQ and QUAL for this range of the read. `qualities` are the read's own, or null.
DEVICE void put_seq_and_qual(Text *out, Read read, GLOBAL const u8 *qualities, bool is_reverse,
                             u32 begin, u32 end) {
    u32 count = end - begin;
    if (!count) put(out, '*');
    for (u32 i = 0; out->bytes && i < count; i++) {
        u32 code = read_base(read, is_reverse ? end - 1 - i : begin + i);
        out->bytes[out->length + i] = base_letter(is_reverse ? code ^ 3 : code);
    }
    out->length += count;
    put(out, '\t');
    if (!count || !qualities || !qualities[0]) {
        put(out, '*');
        return;
    }
    for (u32 i = 0; out->bytes && i < count; i++)
        out->bytes[out->length + i] = qualities[is_reverse ? end - 1 - i : begin + i];
    out->length += count;
}

// FLAG to QUAL. `record` is an alignment, or NONE. Returns the record's contig.
DEVICE u32 put_fields(Text *out, const SamContext *context, AlignedRead read, AlignedRead mate,
                      u32 pair_end, GLOBAL const u8 *qualities, u32 record) {
    Place here = place_of(context, record), there = place_of(context, mate.first);
    u32 flag = UNMAPPED, mapq = 0, begin = 0, end = read.read.length;
    i64 span = 0;
    if (record != NONE) {
        flag = mark_of(context, record)->flag, mapq = mark_of(context, record)->mapq;
        if (here.contig == there.contig)
            span =
                context->alignments[mate.first].five_prime - context->alignments[record].five_prime;
    }
    if (pair_end) {  // an unmapped end takes the other's place
        flag |= PAIRED | FIRST_IN_PAIR * pair_end | (mate.first == NONE ? MATE_UNMAPPED : 0);
        if (record == NONE) here = there;
        if (mate.first == NONE) there = here;
    }
    flag |= (here.is_reverse ? REVERSE : 0) | (there.is_reverse ? MATE_REVERSE : 0);
    put_number(out, '\t', flag);
    put_place(out, context, here, false);
    put_number(out, '\t', mapq), put(out, '\t');
    if (record == NONE) {
        put(out, '*');
    } else {
        bool is_hard = clips_hard(context, read, record, record);
        put_cigar(out, context, read.read, record, is_hard);
        if (is_hard) begin = hit_of(context, record).begin, end = hit_of(context, record).end;
        if (mark_of(context, record)->parent != NONE) end = begin;
    }
    put_place(out, context, there, there.contig == here.contig);
    put(out, '\t');
    if (span < 0) put(out, '-');
    put_digits(out, span ? (u32)abs(span) + 1 : 0), put(out, '\t');
    put_seq_and_qual(out, read.read, qualities, here.is_reverse, begin, end);
    return here.contig;
}

DEVICE void put_md(Text *out, Pieces pieces, Alignment alignment, GLOBAL const u32 *words) {
    i32 matched = 0, column = 0, row = alignment.skipped_rows;
    u32 complement = pieces.step < 0 ? 3 : 0;
    for (u32 i = 0, count = edit_operations(alignment, words); i < count; i++) {
        u32 operation = words[alignment.cigar_begin + i];
        i32 length = operation >> 2, kind = operation & 3;
        if (kind == DELETION) put_digits(out, matched), put(out, '^'), matched = 0;
        for (i32 offset = 0; kind != INSERTION && offset < length; offset++) {
            if (kind == MATCH) {
                i32 mismatch = next_mismatch(pieces, column, row, length, offset);
                matched += mismatch - offset, offset = mismatch;
                if (offset == length) break;
                put_digits(out, matched), matched = 0;
            }
            put(out, base_letter(row_base(pieces, row + offset) ^ complement));
        }
        if (kind != DELETION) column += length;
        if (kind != INSERTION) row += length;
    }
    put_digits(out, matched);
}

// The SA tag, if the read has other parts.
DEVICE void put_other_parts(Text *out, const SamContext *context, AlignedRead read, u32 record) {
    u32 start = out->length;
    for (u32 other = read.begin; other < read.end; other++) {
        GLOBAL const Mark *mark = mark_of(context, other);
        if (other == record || !mark->is_printed || mark->parent != NONE) continue;
        if (out->length == start) put_tag(out, 'S', 'A', 'Z');
        Place place = place_of(context, other);
        put_contig(out, context, place.contig), put_number(out, ',', place.position);
        put(out, ','), put(out, place.is_reverse ? '-' : '+'), put(out, ',');
        put_cigar(out, context, read.read, other, false);
        put_number(out, ',', mark->mapq);
        put_number(out, ',', context->alignments[other].edit_distance), put(out, ';');
    }
}

// The XA or XB tag, if there are alternatives to list. `head` is the record's hit within its read.
DEVICE void put_alternatives(Text *out, const SamContext *context, AlignedRead read, u32 head) {
    u32 start = out->length;
    for (u32 other = read.begin; other < read.end; other++) {
        if (mark_of(context, other)->head != head || !mark_of(context, other)->is_alternative)
            continue;
        if (out->length == start) put_tag(out, 'X', context->rules.lists_scores ? 'B' : 'A', 'Z');
        Place place = place_of(context, other);
        put_contig(out, context, place.contig), put(out, ',');
        put_number(out, place.is_reverse ? '-' : '+', place.position), put(out, ',');
        put_cigar(out, context, read.read, other, false);
        put_number(out, ',', context->alignments[other].edit_distance);
        if (context->rules.lists_scores) {
            put_number(out, ',', hit_of(context, other).score);
            put_number(out, ',', context->alignments[other].listed_mapq);
        }
        put(out, ';');
    }
}

// NM to XS.
DEVICE void put_first_tags(Text *out, const SamContext *context, GLOBAL const uint2 *text,
                           AlignedRead read, AlignedRead mate, u32 pair_end, u32 record) {
    i32 score = 0, rival = 0;
    if (record != NONE) {
        Hit hit = hit_of(context, record);
        put_tag(out, 'N', 'M', 'i'), put_digits(out, context->alignments[record].edit_distance);
        put_tag(out, 'M', 'D', 'Z');
        put_md(out, pieces_of(context->rules, read.read, text, hit), context->alignments[record],
               context->words);
        score = hit.score;
        rival = GREATER(mark_of(context, record)->suboptimal_score, hit.tandem_score);
    }
    if (mate.first != NONE) {
        put_tag(out, 'M', 'C', 'Z');
        put_cigar(out, context, mate.read, mate.first,
                  clips_hard(context, read, record, mate.first));
    }
    if (pair_end && context->rules.gives_mate_mapq) {
        put_tag(out, 'M', 'Q', 'i');
        put_digits(out, mate.first == NONE ? 0 : mark_of(context, mate.first)->mapq);
    }
    put_tag(out, 'A', 'S', 'i'), put_digits(out, score);
    if (record == NONE || mark_of(context, record)->parent == NONE)
        put_tag(out, 'X', 'S', 'i'), put_digits(out, rival);
}

// Writes QNAME, without a suffix such as /1. Returns where in the header the read's comment begins.
DEVICE u32 put_name(Text *out, GLOBAL const u8 *header, u32 length) {
    u32 end = 0;
    while (end < length && header[end] > ' ') end++;
    bool has_suffix =
        end > 2 && header[end - 2] == '/' && header[end - 1] >= '0' && header[end - 1] <= '9';
    put_bytes(out, header, has_suffix ? end - 2 : end);
    if (!end) put(out, '*');
    return end + 1;
}

// Takes `alignment_count` alignments from `first_alignment` on, whose records begin at `sam`.
// If `is_measuring`, `record_bounds` gets each record's length. Otherwise it is their prefix sum.
// `read_group` is the RG tag with its leading tab.
KERNEL void write_records(Rules rules, GLOBAL const uint2 *RESTRICT text,
                          GLOBAL const u64 *RESTRICT contig_bounds,
                          GLOBAL const u8 *RESTRICT contig_names,
                          GLOBAL const u64 *RESTRICT contig_name_bounds,
                          GLOBAL const u8 *RESTRICT contig_comments,
                          GLOBAL const u64 *RESTRICT contig_comment_bounds,
                          GLOBAL const u8 *RESTRICT read_group, u32 read_group_length,
                          GLOBAL const uint4 *RESTRICT packed_reads,
                          GLOBAL const u32 *RESTRICT read_bounds, GLOBAL const u8 *RESTRICT ends,
                          GLOBAL const u8 *RESTRICT names, GLOBAL const u64 *RESTRICT name_bounds,
                          GLOBAL const u8 *RESTRICT qualities, u32 has_qualities,
                          GLOBAL const HitList *RESTRICT lists,
                          GLOBAL const Hit *RESTRICT ranked_hits, GLOBAL const Mark *RESTRICT marks,
                          GLOBAL const u64 *RESTRICT alignment_bounds,
                          GLOBAL const Alignment *RESTRICT alignments, u32 first_alignment,
                          u32 alignment_count, GLOBAL const u32 *RESTRICT words, u32 is_measuring,
                          GLOBAL u64 *RESTRICT record_bounds, GLOBAL u8 *RESTRICT sam) {
    if (thread_in_grid() >= alignment_count) return;
    u32 number = first_alignment + thread_in_grid();
    u32 read_id = alignments[number].read_id, hit = alignments[number].hit;
    if (hit != NONE && !marks[hit].is_printed) {
        if (is_measuring) record_bounds[number] = 0;
        return;
    }
    SamContext context = {.rules = rules, .contig_bounds = contig_bounds,
                          .contig_name_bounds = contig_name_bounds, .contig_names = contig_names,
                          .hits = ranked_hits, .marks = marks, .alignments = alignments,
                          .words = words};
    u32 record = hit == NONE ? NONE : number, mate_id = mate_of(ends, read_id);
    AlignedRead read = aligned_read(&context, get_read(packed_reads, read_bounds, read_id),
                                    alignment_bounds + read_id);
    AlignedRead mate = aligned_read(&context, get_read(packed_reads, read_bounds, mate_id),
                                    alignment_bounds + mate_id);
    if (mate_id == read_id) mate.first = NONE;
    Text out = {0, 0};
    if (!is_measuring) out.bytes = sam + (record_bounds[number] - record_bounds[first_alignment]);
    GLOBAL const u8 *header = names + name_bounds[read_id];
    u32 header_length = (u32)(name_bounds[read_id + 1] - name_bounds[read_id]);
    u32 comment = put_name(&out, header, header_length);
    u32 contig = put_fields(&out, &context, read, mate, ends[read_id],
                            has_qualities ? qualities + read.read.start : 0, record);
    put_first_tags(&out, &context, text, read, mate, ends[read_id], record);
    put_bytes(&out, read_group, read_group_length);
    if (hit != NONE && marks[hit].parent == NONE) {
        put_other_parts(&out, &context, read, record);
        if (marks[hit].alt_score) {
            put_tag(&out, 'p', 'a', 'f');
            put_ratio(&out, ranked_hits[hit].score, marks[hit].alt_score);
        }
        put_alternatives(&out, &context, read, hit - lists[read_id].first);
    }
    if (comment < header_length)
        put(&out, '\t'), put_bytes(&out, header + comment, header_length - comment);
    if (contig != NONE && contig_comment_bounds[contig] < contig_comment_bounds[contig + 1]) {
        put_tag(&out, 'X', 'R', 'Z');
        put_string(&out, contig_comments, contig_comment_bounds, contig);
    }
    put(&out, '\n');
    if (is_measuring) record_bounds[number] = out.length;
}

// One thread per read.
KERNEL void count_bytes(GLOBAL const u64 *RESTRICT alignment_bounds,
                        GLOBAL const u64 *RESTRICT record_bounds, u32 read_count,
                        GLOBAL u32 *RESTRICT byte_counts) {
    u32 read_id = thread_in_grid();
    if (read_id >= read_count) return;
    byte_counts[read_id] =
        record_bounds[alignment_bounds[read_id + 1]] - record_bounds[alignment_bounds[read_id]];
}

#endif
