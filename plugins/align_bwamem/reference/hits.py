"""One read's hits after extension: dedup and patch, marking, and MAPQ. This is plain Python."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from align_bwamem.options import BwaOptions
from align_bwamem.reference.global_alignment import Text, align_globally
from align_bwamem.reference.introsort import introsort_array
from align_bwamem.sam_settings import SamSettings
from hetbench import Array

f32 = np.float32


@dataclass(eq=False)
class Hit:
    """A region, whose first fields `answer.LEVELS` describes."""

    begin: int
    end: int
    text_begin: int
    text_end: int
    score: int
    path_score: int
    band: int
    seed_coverage: int
    contig: int
    is_alt: bool
    repeat_fraction: float = 0.0
    tandem_score: int = 0  # of a rescued hit: the best other match in its window
    parent: "Hit | None" = None  # the hit that it is secondary to
    head: "Hit | None" = None  # the same, before the hits on ALT contigs were set aside
    alt_score: int = 0
    suboptimal_score: int = 0
    close_secondaries: int = 0

    @property
    def lengths(self) -> tuple[int, int]:
        return self.end - self.begin, self.text_end - self.text_begin


def rounded(value: float) -> int:
    return int(value + 0.499)


def hash64(value: int) -> int:
    for factor, addend, shift in (
        (1 - 2**32, -1, 22),
        (1 - 2**13, -1, 8),
        (9, 0, 15),
        (1 - 2**27, -1, 31),
    ):
        value = (factor * value + addend) % 2**64
        value ^= value >> shift
    return value


def close_margin(options: BwaOptions) -> int:
    """The cost of one mismatch or gap. A score within this of the best is a close rival."""
    scoring = options.scoring
    return max(
        scoring.match + scoring.mismatch,
        scoring.deletion_open + scoring.deletion_extend,
        scoring.insertion_open + scoring.insertion_extend,
    )


def are_rivals(options: BwaOptions, one: Hit, other: Hit) -> bool:
    overlap = min(one.end, other.end) - max(one.begin, other.begin)
    shorter = min(one.lengths[0], other.lengths[0])
    return overlap > 0 and bool(f32(overlap) >= options.overlap_fraction * f32(shorter))


def unstable_sort(hits: list[Hit], key: Callable[[Hit], Any]) -> list[Hit]:
    ranks = {value: rank for rank, value in enumerate(sorted(map(key, hits)))}
    return [hits[n] for n in introsort_array(np.array([ranks[key(hit)] for hit in hits], np.int64))]


def dedup(text: Text, options: BwaOptions, hits: list[Hit], read: Array | None) -> list[Hit]:
    """The hits that are not redundant, best first. With the `read`, colinear ones are merged."""
    if len(hits) < 2:
        return hits
    hits, removed = unstable_sort(hits, lambda hit: hit.text_end), set()
    for rank, later in enumerate(hits):
        for earlier in reversed(hits[:rank]):
            is_near = later.text_begin < earlier.text_end + options.max_gap
            if earlier.contig != later.contig or not is_near or later in removed:
                break
            if earlier in removed:
                continue
            if is_redundant(earlier, later):
                removed.add(later if later.score < earlier.score else earlier)
            elif read is not None and patch(text, options, read, earlier, later):
                removed.add(earlier)

    def key(hit: Hit) -> tuple[int, int, int]:
        return -hit.score, hit.text_begin, hit.begin

    hits = unstable_sort([hit for hit in hits if hit not in removed], key)
    return [hit for n, hit in enumerate(hits) if n == 0 or key(hit) != key(hits[n - 1])]


def is_redundant(earlier: Hit, later: Hit) -> bool:
    in_read = (
        earlier.end - later.begin if earlier.begin < later.begin else later.end - earlier.begin
    )
    overlaps = in_read, earlier.text_end - later.text_begin
    return all(
        f32(overlap) > f32(0.95) * f32(min(one, other))
        for overlap, one, other in zip(overlaps, earlier.lengths, later.lengths, strict=True)
    )


def patch(text: Text, options: BwaOptions, read: Array, earlier: Hit, later: Hit) -> bool:
    """Extend `later` over `earlier` if they align well as one, and say whether they do."""
    if text.is_reverse(earlier.text_begin) != text.is_reverse(later.text_begin):
        return False
    for field in ("begin", "end", "text_begin", "text_end"):
        if getattr(earlier, field) >= getattr(later, field):
            return False
    spans = later.end - earlier.begin, later.text_end - earlier.text_begin
    overlaps = earlier.end - later.begin, earlier.text_end - later.text_begin
    shift, slack = abs(overlaps[1] - overlaps[0]), 1 if min(overlaps) < 0 else 2
    if shift > 2 * slack * options.band:
        return False
    if abs(overlaps[1] / spans[1] - overlaps[0] / spans[0]) >= slack * float(f32(0.05)):
        return False
    band = min(4 * options.band, shift + earlier.band + later.band)
    pieces = text.forward_pieces(
        read[earlier.begin : later.end], earlier.text_begin, later.text_end
    )
    score, _ = align_globally(options.scoring, *pieces, band)
    expected = max(
        rounded(span / (one + other) * (earlier.score + later.score))
        for span, one, other in zip(spans, earlier.lengths, later.lengths, strict=True)
    )
    if score <= 0 or score / expected < float(f32(0.9)):
        return False
    later.begin, later.text_begin, later.band = earlier.begin, earlier.text_begin, band
    later.score = later.path_score = score
    later.seed_coverage = max(later.seed_coverage, earlier.seed_coverage)
    return True


def mark(options: BwaOptions, settings: SamSettings, ordinal: int, hits: list[Hit]) -> list[Hit]:
    """The hits in their final order, each secondary one with its parent."""
    tags = {hit: hash64(ordinal + number) for number, hit in enumerate(hits)}
    hits = sorted(hits, key=lambda hit: (-hit.score, hit.is_alt, tags[hit]))
    find_parents(options, hits)
    for hit in hits:
        hit.head = hit.parent
        if hit.head and hit.head.is_alt and not hit.is_alt:
            hit.alt_score = hit.head.score
    if any(hit.is_alt for hit in hits):
        hits.sort(key=lambda hit: hit.is_alt)
        find_parents(options, [hit for hit in hits if not hit.is_alt])
    parts = [
        number
        for number, hit in enumerate(hits)
        if not (hit.parent or hit.is_alt) and hit.score >= settings.min_score
    ]
    if settings.primary_is_leftmost and parts:
        leftmost = min(parts, key=lambda number: hits[number].begin)
        hits[0], hits[leftmost] = hits[leftmost], hits[0]
    return hits


def find_parents(options: BwaOptions, hits: list[Hit]) -> None:
    """As in bwa, a second call adds to the counts of close secondaries."""
    parts: list[Hit] = []
    for hit in hits:
        hit.suboptimal_score = 0
        hit.parent = next((part for part in parts if are_rivals(options, hit, part)), None)
        if not hit.parent:
            parts.append(hit)
            continue
        hit.parent.suboptimal_score = hit.parent.suboptimal_score or hit.score
        is_close = hit.parent.score - hit.score <= close_margin(options)
        hit.parent.close_secondaries += is_close and (hit.parent.is_alt or not hit.is_alt)


def mapping_quality(options: BwaOptions, settings: SamSettings, hit: Hit) -> int:
    match, length = options.scoring.match, max(hit.lengths)
    rival = max(hit.suboptimal_score or match * options.min_seed_length, hit.tandem_score)
    if hit.parent or rival >= hit.score:
        return 0
    identity = 1 - (match * length - hit.score) / (match + options.scoring.mismatch) / length
    if settings.mapq_length > 0:
        is_short = length < settings.mapq_length
        weight = 1 if is_short else int(math.log(settings.mapq_length)) / math.log(length)
        weight *= identity * identity
        quality = rounded(6.02 * (hit.score - rival) / match * weight * weight)
    elif hit.seed_coverage:
        quality = rounded(30 * (1 - rival / hit.score) * math.log(hit.seed_coverage))
        quality = rounded(quality * identity * identity) if identity < 0.95 else quality
    else:
        return 0
    quality -= rounded(4.343 * math.log(hit.close_secondaries + 1))
    return rounded(min(max(quality, 0), 60) * (1 - hit.repeat_fraction))
