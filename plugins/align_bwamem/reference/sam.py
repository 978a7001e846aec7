"""From a problem's regions to its SAM, one read or pair at a time, in plain Python."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from align_bwamem import options
from align_bwamem.problem import alt_contigs
from align_bwamem.reference import pairs
from align_bwamem.reference.global_alignment import Text
from align_bwamem.reference.hits import Hit, dedup, f32, mapping_quality, mark, rounded
from align_bwamem.reference.records import Printer, Read, Record
from align_bwamem.sam_problem import FIRST_END, SINGLE, layout_of, settings_of
from hetbench import Answer, Array, Problem

PROPER, SECONDARY, SUPPLEMENTARY = 0x2, 0x100, 0x800
_REGION = ("begin", "end", "text_begin", "text_end", "score", "path_score", "band", "seed_coverage")


def sam_answer(problem: Problem, regions: Answer) -> Answer:
    arrays, layout = problem.arrays, layout_of(problem)
    printer = Printer(
        Text(arrays["packed"], arrays["contig_bounds"]),
        options.from_params(problem.params),
        settings_of(problem),
        _texts(arrays["contig_names"], arrays["contig_name_bounds"]),
        _texts(arrays["contig_comments"], arrays["contig_comment_bounds"]),
    )
    reads = list(_reads(problem))
    hits = [
        dedup(printer.text, printer.options, found, read.bases)
        for read, found in zip(reads, _hits(problem, printer.text, regions), strict=True)
    ]
    texts = []
    for batch in itertools.starmap(range, itertools.pairwise(layout.batch_bounds)):
        both_ends = [hits[n : n + 2] for n in batch if reads[n].end == FIRST_END]
        sizes = pairs.estimate_insert_sizes(printer.text, printer.options, both_ends)
        if given := printer.settings.insert_size:
            sizes = {"FR": pairs.InsertSize(*given)}
        for n in batch:
            ordinal = int(layout.ordinals[n])
            if reads[n].end == SINGLE:
                ranked = mark(printer.options, printer.settings, ordinal, hits[n])
                texts.append(printer.lines(reads[n], ranked, _records(printer, ranked), None))
            elif reads[n].end == FIRST_END:
                texts += _pair_lines(printer, sizes, ordinal, reads[n : n + 2], hits[n : n + 2])
    sam = np.frombuffer("".join(texts).encode("latin-1"), np.uint8).copy()
    return {"byte_count": np.array(list(map(len, texts)), np.uint32), "sam": sam}


def _texts(characters: Array, bounds: Array) -> list[str]:
    return [characters[a:b].tobytes().decode("latin-1") for a, b in itertools.pairwise(bounds)]


def _reads(problem: Problem) -> Iterator[Read]:
    arrays = problem.arrays
    qualities = _texts(arrays["qualities"], arrays["bounds"])
    for number, header in enumerate(_texts(arrays["names"], arrays["name_bounds"])):
        name, *comment = re.split("[\0- ]", header, maxsplit=1)
        bases = arrays["bases"][arrays["bounds"][number] : arrays["bounds"][number + 1]]
        name, end = re.sub("(?<=.)/[0-9]$", "", name), int(arrays["ends"][number])
        yield Read(name, "".join(comment), bases, qualities[number], end)


def _hits(problem: Problem, text: Text, regions: Answer) -> Iterator[list[Hit]]:
    rows = zip(*(regions[name].tolist() for name in _REGION), strict=True)
    is_alt = alt_contigs(problem)
    for number, length in enumerate(np.diff(problem.arrays["bounds"])):
        hits = []
        for row in itertools.islice(rows, regions["region_count"][number]):
            contig, fields = text.contig(row[2]), dict(zip(_REGION, row, strict=True))
            hits.append(Hit(**fields, contig=contig, is_alt=bool(is_alt[contig])))
            hits[-1].repeat_fraction = float(f32(regions["repeat_bases"][number]) / f32(length))
        yield hits


def _records(printer: Printer, hits: list[Hit]) -> list[Record]:
    """The records of a read that is judged alone."""
    settings, records = printer.settings, list[Record]()
    for hit in (hit for hit in hits if hit.score >= settings.min_score):
        mapq = mapping_quality(printer.options, settings, hit)
        if hit.parent:
            is_good = f32(hit.score) >= f32(hit.parent.score) * printer.options.drop_ratio
            if settings.print_secondaries and is_good and not hit.is_alt:
                records.append(Record(hit, SECONDARY, mapq))
        elif records:
            is_limited = not (hit.is_alt or settings.keeps_mapq or settings.primary_is_leftmost)
            flag = SECONDARY if settings.supplementary_as_secondary else SUPPLEMENTARY
            records.append(Record(hit, flag, min(mapq, records[0].mapq) if is_limited else mapq))
        else:
            records.append(Record(hit, 0, mapq))
    return records


def _pair_lines(
    printer: Printer,
    sizes: pairs.InsertSizes,
    ordinal: int,
    reads: Sequence[Read],
    pair: pairs.Pair,
) -> list[str]:
    text, bwa_options, settings = printer[:3]
    pair = pairs.rescue_mates(text, bwa_options, settings, sizes, [r.bases for r in reads], pair)
    pair = [mark(bwa_options, settings, ordinal + end, hits) for end, hits in enumerate(pair)]
    best = (
        None
        if settings.skips_pairing
        else pairs.best_pair(text, bwa_options, sizes, ordinal // 2, pair)
    )
    is_chimeric = any(
        not (hit.parent or hit.is_alt) and hit.score >= settings.min_score
        for hits in pair
        for hit in hits[1:]
    )
    if best and best.score > 0 and not is_chimeric:
        records, is_proper = _paired_records(printer, pair, best)
    else:
        records = [_records(printer, hits) for hits in pair]
        is_proper = (
            all(records)
            and records[0][0].hit.contig == records[1][0].hit.contig
            and pairs.is_proper(
                sizes, *pairs.orientation_and_distance(text, pair[0][0], pair[1][0])
            )
            and not settings.skips_pairing
        )
    if is_proper:
        records = [
            [record._replace(flag=record.flag | PROPER) for record in end] for end in records
        ]
    return [
        printer.lines(reads[end], pair[end], records[end], (reads[1 - end], records[1 - end]))
        for end in (0, 1)
    ]


def _paired_records(
    printer: Printer, pair: pairs.Pair, best: pairs.BestPair
) -> tuple[list[list[Record]], bool]:
    """One record for each end, and perhaps one on an ALT contig; and whether they are `best`."""
    bwa_options, settings = printer.options, printer.settings

    def scaled(score: int) -> int:
        return rounded(6.02 * score / bwa_options.scoring.match)

    unpaired = pair[0][0].score + pair[1][0].score - settings.unpaired_penalty
    quality = scaled(best.score - max(best.second_score, unpaired))
    quality = min(max(quality - rounded(4.343 * math.log(best.close_rivals + 1)), 0), 60)
    repeats = float(f32(pair[0][0].repeat_fraction) + f32(pair[1][0].repeat_fraction))
    quality, records = rounded(quality * (1 - repeats / 2)), []
    for hits, paired in zip(pair, best.hits, strict=True):
        hit = paired if best.score > unpaired else hits[0]
        mapq = mapping_quality(bwa_options, settings, hit)
        if best.score > unpaired:
            mapq = min(max(mapq, min(quality, mapq + 40)), scaled(hit.score - hit.tandem_score))
        if hit.parent:
            hit.suboptimal_score, hit.parent = hit.parent.score, None
        if (head := hit.head) and not head.is_alt:
            for other in hits:
                if head in (other, other.head):
                    other.head = None if other is hit else hit
        records.append([Record(hit, 0, mapq)])
        alt = next((other for other in hits if other.is_alt), None)
        if alt and not alt.parent and alt.score >= settings.min_score:
            records[-1].append(
                Record(alt, SUPPLEMENTARY, mapping_quality(bwa_options, settings, alt))
            )
    return records, best.score > unpaired
