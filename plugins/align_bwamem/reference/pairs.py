"""Paired reads: insert sizes, mate rescue, and the choice of the best pair of hits."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from align_bwamem.options import BwaOptions
from align_bwamem.reference.global_alignment import Text
from align_bwamem.reference.hits import Hit, are_rivals, close_margin, dedup, hash64, rounded
from align_bwamem.reference.local_alignment import row_maxima
from align_bwamem.sam_settings import SamSettings
from hetbench import Array
from hetbench.sequences import reverse_complement

ORIENTATIONS = ("FF", "FR", "RF", "RR")
Pair = Sequence[list[Hit]]  # the hits of the two ends


class InsertSize(NamedTuple):
    mean: float
    deviation: float
    high: int
    low: int


InsertSizes = Mapping[str, InsertSize]  # of the usable orientations, in their order


def orientation_and_distance(text: Text, one: Hit, other: Hit) -> tuple[str, int]:
    if text.is_reverse(one.text_begin) == text.is_reverse(other.text_begin):
        offset = other.text_begin - one.text_begin
        return "FF" if offset > 0 else "RR", abs(offset)
    offset = 2 * text.genome_length - 1 - other.text_begin - one.text_begin
    return "FR" if offset > 0 else "RF", abs(offset)


def is_proper(sizes: InsertSizes, orientation: str, distance: int) -> bool:
    return orientation in sizes and sizes[orientation].low <= distance <= sizes[orientation].high


def estimate_insert_sizes(text: Text, options: BwaOptions, pairs: Sequence[Pair]) -> InsertSizes:
    def is_unique(hits: list[Hit]) -> bool:
        rivals = (hit.score for hit in hits[1:] if are_rivals(options, hit, hits[0]))
        return next(rivals, options.scoring.match * options.min_seed_length) <= 0.8 * hits[0].score

    found: dict[str, list[int]] = {orientation: [] for orientation in ORIENTATIONS}
    for one, other in pairs:
        if (
            one
            and other
            and one[0].contig == other[0].contig
            and is_unique(one)
            and is_unique(other)
        ):
            orientation, distance = orientation_and_distance(text, one[0], other[0])
            if 1 <= distance <= 10_000:
                found[orientation].append(distance)
    least = max(10, 0.05 * max(map(len, found.values())))
    return {name: summarize(sorted(sizes)) for name, sizes in found.items() if len(sizes) >= least}


def summarize(distances: list[int]) -> InsertSize:
    lower, upper = (distances[rounded(share * len(distances))] for share in (0.25, 0.75))
    spread = upper - lower
    usual = [size for size in distances if lower - 2 * spread <= size <= upper + 2 * spread]
    mean, squares = sum(usual) / len(usual), 0.0
    for distance in usual:  # `sum` would round differently
        squares += (distance - mean) * (distance - mean)
    deviation = math.sqrt(squares / len(usual))
    low, high = rounded(lower - 3 * spread), upper + 3 * spread
    low = rounded(mean - 4 * deviation) if low > mean - 4 * deviation else low
    high = rounded(mean + 4 * deviation) if high < mean + 4 * deviation else high
    return InsertSize(mean, deviation, high, max(low, 1))


def rescue_mates(
    text: Text,
    options: BwaOptions,
    settings: SamSettings,
    sizes: InsertSizes,
    reads: Sequence[Array],
    pair: Pair,
) -> Pair:
    """Look for each end near the best hits of the other, its anchors."""
    rescued = list(pair)
    for end, mate in ((0, 1), (1, 0)):
        hits = pair[end]
        good = [hit for hit in hits if hit.score >= hits[0].score - settings.unpaired_penalty]
        for anchor in good[: settings.max_anchors]:
            rescued[mate] = rescue_near(text, options, sizes, anchor, reads[mate], rescued[mate])
    return rescued


def rescue_near(
    text: Text, options: BwaOptions, sizes: InsertSizes, anchor: Hit, read: Array, hits: list[Hit]
) -> list[Hit]:
    places = [orientation_and_distance(text, anchor, hit) for hit in hits]
    satisfied = {
        orientation for orientation, distance in places if is_proper(sizes, orientation, distance)
    }
    start, length, total, has_searched = anchor.text_begin, len(read), 2 * text.genome_length, False
    for orientation in (name for name in sizes if name not in satisfied):
        low, high = sizes[orientation].low, sizes[orientation].high
        first, last = {
            "FF": (start + low, start + high + length),
            "FR": (start + low - length, start + high),
            "RF": (start - high - length, start - low),
            "RR": (start - high, start - low + length),
        }[orientation]
        first, last = max(first, 0), min(last, total)
        if first < last and text.contig(middle := (first + last) // 2) == anchor.contig:
            segment = text.contig_bounds[anchor.contig : anchor.contig + 2].tolist()
            if text.is_reverse(middle):
                segment = [total - segment[1], total - segment[0]]
            first, last = max(first, segment[0]), min(last, segment[1])
            if last - first >= options.min_seed_length:
                has_searched, is_reverse = True, orientation in ("FR", "RF")
                if hit := search(text, options, anchor, read, is_reverse, first, last):
                    worse = (n for n, other in enumerate(hits) if other.score < hit.score)
                    place = next(worse, len(hits))
                    hits = [*hits[:place], hit, *hits[place:]]
        if has_searched:
            hits = dedup(text, options, hits, None)
    return hits


def search(
    text: Text,
    options: BwaOptions,
    anchor: Hit,
    read: Array,
    is_reverse: bool,
    first: int,
    last: int,
) -> Hit | None:
    """The best local alignment of the read in a window of the text."""
    scoring, window = options.scoring, text.bases(first, last)
    query = reverse_complement(read) if is_reverse else read.copy()
    min_score = scoring.match * options.min_seed_length
    has_byte_scores = scoring.match * len(read) < 250  # in bwa, which can then overflow
    blocks = 16 if has_byte_scores else 8
    maxima, columns = (array.tolist() for array in row_maxima(scoring, query, window, blocks))
    score = max(maxima)
    if score < min_score or (has_byte_scores and score + scoring.mismatch >= 255):
        return None
    last_row = maxima.index(score)
    end, text_end = columns[last_row] + 1, first + last_row + 1
    peaks: list[int] = []
    for row in (row for row, best in enumerate(maxima) if best >= min_score):
        if not peaks or row != peaks[-1] + 1:
            peaks.append(row)
        elif maxima[row] > maxima[peaks[-1]]:
            peaks[-1] = row
    reach = math.ceil(score / scoring.match)
    tandem = max((maxima[row] for row in peaks if abs(row - last_row) > reach), default=-1)

    window[: last_row + 1] = window[last_row::-1].copy()
    maxima, columns = (
        array.tolist() for array in row_maxima(scoring, query[:end][::-1].copy(), window, blocks)
    )
    row = next((row for row, best in enumerate(maxima) if best >= score), 0)
    if maxima[row] != score:
        return None
    begin, text_begin = end - 1 - columns[row], text_end - 1 - row
    if is_reverse:
        begin, end = len(read) - end, len(read) - begin
        total = 2 * text.genome_length
        text_begin, text_end = total - text_end, total - text_begin
    coverage = min(end - begin, text_end - text_begin) // 2
    hit = Hit(begin, end, text_begin, text_end, score, 0, 0, coverage, anchor.contig, anchor.is_alt)
    hit.tandem_score = tandem
    return hit


class BestPair(NamedTuple):
    hits: Sequence[Hit]  # of each end
    score: int
    second_score: int
    close_rivals: int


class _Entry(NamedTuple):
    """A hit of either end. bwa sorts them by these fields, in this order."""

    position: int  # on the forward strand
    score: int
    number: int  # among its end's hits
    is_reverse: bool
    end: int


class _Candidate(NamedTuple):
    """Two entries at a proper distance. The greatest candidate is the best."""

    score: int
    tie_breaker: int
    ranks: tuple[int, ...]  # among the sorted entries
    hits: Sequence[Hit]


def best_pair(
    text: Text, options: BwaOptions, sizes: InsertSizes, pair_ordinal: int, pair: Pair
) -> BestPair | None:
    """The best two hits, one of each end, at a proper distance."""
    entries = sorted(
        _Entry(
            text.forward(hit.text_begin), hit.score, number, text.is_reverse(hit.text_begin), end
        )
        for end, hits in enumerate(pair)
        for number, hit in enumerate(hits)
        if not hit.is_alt
    )
    salt = ((256 * pair_ordinal + 2**31) % 2**32 - 2**31) % 2**64  # a signed 32-bit product
    candidates = []
    for ranks in itertools.combinations(range(len(entries)), 2):
        left, right = (entries[rank] for rank in ranks)
        orientation = ORIENTATIONS[2 * left.is_reverse + right.is_reverse]
        distance = right.position - left.position
        if left.end == right.end or not is_proper(sizes, orientation, distance):
            continue
        by_end = sorted((left, right), key=lambda entry: entry.end)
        hits = [pair[entry.end][entry.number] for entry in by_end]
        if hits[0].contig == hits[1].contig:
            score = pair_score(options, sizes[orientation], distance, left.score + right.score)
            tie_breaker = hash64((ranks[0] << 32 | ranks[1]) ^ salt) % 2**32
            candidates.append(_Candidate(score, tie_breaker, ranks, hits))
    if not candidates:
        return None
    best, *others = sorted(candidates, reverse=True)
    second = others[0].score if others else 0
    close = sum(other.score >= second - close_margin(options) for other in others)
    return BestPair(best.hits, best.score, second, close)


def pair_score(options: BwaOptions, size: InsertSize, distance: int, score: int) -> int:
    if not size.deviation:
        return 0
    chance = math.erfc(abs((distance - size.mean) / size.deviation) * math.sqrt(0.5))
    if not chance:
        return 0
    return max(0, rounded(score + 0.721 * math.log(2 * chance) * options.scoring.match))
