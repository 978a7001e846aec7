"""From chains to regions: which seeds are extended, and what each grows into."""

from typing import NamedTuple

from align_bwamem.options import Options
from align_bwamem.reference.chain_filter import text_base
from align_bwamem.reference.chaining import Chain, Seed, segment_of
from align_bwamem.reference.smith_waterman import Reach, extend_side
from hetbench import Array
from hetbench.jit import jit


class Region(NamedTuple):
    begin: int
    end: int
    text_begin: int
    text_end: int
    score: int
    path_score: int
    band: int
    seed_length: int


@jit
def grow_regions(
    packed: Array, segments: Array, options: Options, read: Array, chains: list[Chain]
) -> list[Region]:
    regions = [Region(0, 0, 0, 0, 0, 0, 0, 0) for _ in range(0)]
    for chain in chains:
        if not chain:
            continue
        first, end = window_of(segments, options, len(read), chain)
        window = [text_base(packed, segments[-1] // 2, at) for at in range(first, end)]
        extended = chain[:0]
        for seed in best_first(chain):
            if is_skipped(options, len(read), seed, regions, extended):
                continue
            regions.append(grow(options, read, seed, window, first))
            extended.append(seed)
    return regions


@jit
def best_first(chain: Chain) -> Chain:
    """By descending score, and among equals the later first."""
    ordered = chain[:0]
    for seed in chain:
        place = len(ordered)
        ordered.append(seed)
        while place > 0 and ordered[place - 1].score <= seed.score:
            ordered[place], ordered[place - 1] = ordered[place - 1], seed
            place -= 1
    return ordered


@jit
def gap(options: Options, bases: int) -> int:
    scoring = options.scoring
    deletion = int((scoring.match * bases - scoring.deletion_open) / scoring.deletion_extend + 1)
    insertion = int((scoring.match * bases - scoring.insertion_open) / scoring.insertion_extend + 1)
    return min(2 * options.band, max(1, deletion, insertion))


@jit
def window_of(segments: Array, options: Options, length: int, chain: Chain) -> tuple[int, int]:
    first, end = segments[-1], 0
    for seed in chain:
        after = length - seed.begin - seed.length
        first = min(first, seed.position - seed.begin - gap(options, seed.begin))
        end = max(end, seed.position + seed.length + after + gap(options, after))
    segment = segment_of(segments, chain[0].position)
    return max(first, segments[segment]), min(end, segments[segment + 1])


@jit
def is_skipped(
    options: Options, length: int, seed: Seed, regions: list[Region], extended: Chain
) -> bool:
    for region in regions:
        if explains(options, length, region, seed):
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
def explains(options: Options, length: int, region: Region, seed: Seed) -> bool:
    before = (seed.begin - region.begin, seed.position - region.text_begin)
    after = (region.end - seed.begin - seed.length, region.text_end - seed.position - seed.length)
    if min(*before, *after) < 0 or seed.length - region.seed_length > 0.1 * length:
        return False
    for in_read, in_text in (before, after):
        if abs(in_read - in_text) < min(gap(options, min(in_read, in_text)), region.band):
            return True
    return False


@jit
def grow(options: Options, read: Array, seed: Seed, window: list[int], first: int) -> Region:
    """`window` is the text from position `first` on."""
    scoring, place, end = options.scoring, seed.position - first, seed.begin + seed.length
    start = scoring.match * seed.length
    before, after = read[: seed.begin][::-1].copy(), read[end:].copy()
    left, left_band = side(options, before, window[:place][::-1], start, scoring.left_clip, True)
    text = window[place + seed.length :]
    right, right_band = side(options, after, text, left.best, scoring.right_clip, False)
    return Region(
        seed.begin - left.bases,
        end + right.bases,
        seed.position - left.text_bases,
        seed.position + seed.length + right.text_bases,
        right.best,
        start + left.gain + right.gain,
        max(left_band, right_band),
        seed.length,
    )


@jit
def side(
    options: Options, piece: Array, text: list[int], start: int, clip: int, is_left: bool
) -> tuple[Reach, int]:
    """One side's reach, and the widest band tried for it."""
    band = options.band
    if not len(piece):
        return Reach(0, 0, start, 0, 0), band
    reach = extend_side(options.scoring, piece, text, start, band, clip)
    if reach.drift < band // 2 + band // 4 or (reach.best == start and not is_left):
        return reach, band
    return extend_side(options.scoring, piece, text, start, 2 * band, clip), 2 * band
