"""Seed extension: which seeds of the kept chains are extended, and into what regions."""

from typing import NamedTuple

from align_bwamem.options import BwaOptions
from align_bwamem.reference.chain_filter import text_base
from align_bwamem.reference.chaining import Chain, Seed, segment_of
from align_bwamem.reference.smith_waterman import SideResult, extend_banded
from hetbench import Array
from hetbench.jit import jit


class Region(NamedTuple):
    """An alignment region. `answer.LEVELS` describes its fields."""

    begin: int
    end: int
    text_begin: int
    text_end: int
    score: int
    path_score: int
    band: int
    seed_length: int
    seed_coverage: int


@jit
def extend_chains(
    packed: Array, segments: Array, options: BwaOptions, read: Array, chains: list[Chain]
) -> list[Region]:
    """One read's regions, in the order in which its seeds are extended."""
    regions = [Region(0, 0, 0, 0, 0, 0, 0, 0, 0) for _ in range(0)]  # empty, but typed for numba
    for chain in chains:
        if not chain:
            continue
        first, end = window_of(segments, options, len(read), chain)
        window = [text_base(packed, segments[-1] // 2, at) for at in range(first, end)]
        extended = chain[:0]
        for seed in best_first(chain):
            if is_skipped(options, len(read), seed, regions, extended):
                continue
            regions.append(extend_seed(options, read, chain, seed, window, first))
            extended.append(seed)
    return regions


@jit
def best_first(chain: Chain) -> Chain:
    """A chain's seeds by descending score, with the later of two equal ones first."""
    ordered = chain[:0]
    for seed in chain:
        slot = len(ordered)
        ordered.append(seed)
        while slot > 0 and ordered[slot - 1].score <= seed.score:
            ordered[slot], ordered[slot - 1] = ordered[slot - 1], seed
            slot -= 1
    return ordered


@jit
def max_gap(options: BwaOptions, bases: int) -> int:
    """The longest gap that bwa allows for when this many bases of the read remain."""
    scoring = options.scoring
    deletion = int((scoring.match * bases - scoring.deletion_open) / scoring.deletion_extend + 1)
    insertion = int((scoring.match * bases - scoring.insertion_open) / scoring.insertion_extend + 1)
    return min(2 * options.band, max(1, deletion, insertion))


@jit
def window_of(
    segments: Array, options: BwaOptions, read_length: int, chain: Chain
) -> tuple[int, int]:
    """The range of the text that a chain's seeds may extend into."""
    first, end = segments[-1], 0
    for seed in chain:
        after = read_length - seed.begin - seed.length
        first = min(first, seed.position - seed.begin - max_gap(options, seed.begin))
        end = max(end, seed.position + seed.length + after + max_gap(options, after))
    segment = segment_of(segments, chain[0].position)
    return max(first, segments[segment]), min(end, segments[segment + 1])


@jit
def is_skipped(
    options: BwaOptions, read_length: int, seed: Seed, regions: list[Region], extended: Chain
) -> bool:
    """Whether bwa would not extend this seed.

    It skips a seed that a region covers, unless an `extended` seed of the same chain and of about
    the same length overlaps it on another diagonal.
    """
    for region in regions:
        if covers(options, read_length, region, seed):
            break
    else:
        return False
    for other in extended:
        if other.length < 0.95 * seed.length:
            continue
        if other.position - other.begin == seed.position - seed.begin:
            continue
        for first, second in ((seed, other), (other, seed)):
            overlap = first.begin + first.length - second.begin
            if first.begin <= second.begin and overlap >= seed.length // 4:
                return False
    return True


@jit
def covers(options: BwaOptions, read_length: int, region: Region, seed: Seed) -> bool:
    """Whether the region contains the seed, close to its own diagonal."""
    before = (seed.begin - region.begin, seed.position - region.text_begin)
    after = (region.end - seed.begin - seed.length, region.text_end - seed.position - seed.length)
    if min(*before, *after) < 0 or seed.length - region.seed_length > 0.1 * read_length:
        return False
    for in_read, in_text in (before, after):
        if abs(in_read - in_text) < min(max_gap(options, min(in_read, in_text)), region.band):
            return True
    return False


@jit
def extend_seed(
    options: BwaOptions, read: Array, chain: Chain, seed: Seed, window: list[int], window_begin: int
) -> Region:
    """The region that a seed extends into. `window` is the text from `window_begin` on."""
    scoring, offset, end = options.scoring, seed.position - window_begin, seed.begin + seed.length
    seed_score = scoring.match * seed.length
    before, after = read[: seed.begin][::-1].copy(), read[end:].copy()
    left, left_band = extend_side(
        options, before, window[:offset][::-1], seed_score, scoring.left_clip, True
    )
    text = window[offset + seed.length :]
    right, right_band = extend_side(
        options, after, text, left.best_score, scoring.right_clip, False
    )
    begin, end = seed.begin - left.read_bases, end + right.read_bases
    text_begin = seed.position - left.text_bases
    text_end = seed.position + seed.length + right.text_bases
    coverage = 0
    for other in chain:
        is_in_text = text_begin <= other.position <= text_end - other.length
        if is_in_text and begin <= other.begin <= end - other.length:
            coverage += other.length
    return Region(
        begin,
        end,
        text_begin,
        text_end,
        right.best_score,
        seed_score + left.gain + right.gain,
        max(left_band, right_band),
        seed.length,
        coverage,
    )


@jit
def extend_side(
    options: BwaOptions,
    query: Array,
    text: list[int],
    start_score: int,
    clip_penalty: int,
    is_left: bool,
) -> tuple[SideResult, int]:
    """One side's result, and the band used. The band doubles once if the path nears its edge."""
    band = options.band
    if not len(query):
        return SideResult(0, 0, start_score, 0, 0), band
    result = extend_banded(options.scoring, query, text, start_score, band, clip_penalty)
    is_unchanged = result.best_score == start_score and not is_left
    if result.max_offset < band // 2 + band // 4 or is_unchanged:
        return result, band
    band *= 2
    return extend_banded(options.scoring, query, text, start_score, band, clip_penalty), band
