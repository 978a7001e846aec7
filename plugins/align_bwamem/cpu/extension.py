"""From a slice's chains to its regions, a read at a time."""

from typing import Any, NamedTuple

import numpy as np

from align_bwamem.answer import LEVELS
from align_bwamem.cpu import smith_waterman
from align_bwamem.cpu.fm_index import Text
from align_bwamem.cpu.scoring import longest_gap
from align_bwamem.cpu.smith_waterman import Columns, Reach, Side
from align_bwamem.index.genome import interval_of
from align_bwamem.options import Options
from align_bwamem.problem import EXTEND
from hetbench import Answer, Array
from hetbench.jit import bare, inline

REGION = np.dtype(list(LEVELS[EXTEND][1].arrays.items()))


class _Chains(NamedTuple):
    order: Array  # the seeds, with each chain's in the order in which they are taken
    chain_count: Array
    seed_count: Array
    begin: Array
    position: Array
    length: Array


class _Seed(NamedTuple):
    begin: int
    position: int
    length: int


def extend_chains(
    text: Text, options: Options, bases: Array, bounds: Array, chains: Answer
) -> Answer:
    count = len(chains["score"])
    owners = np.repeat(np.arange(len(chains["seed_count"])), chains["seed_count"])
    # A stable sort from the far end puts the later of two equal seeds first.
    order = count - 1 - np.argsort(((owners << 32) - chains["score"])[::-1], kind="stable")
    regions, grown = np.empty(count, REGION), np.empty(count, np.int64)
    region_count = np.empty(len(bounds) - 1, np.uint32)
    columns = smith_waterman.make_columns(options.scoring, int(np.diff(bounds).max()))
    listed = _Chains(order, *(chains[name] for name in _Chains._fields[1:]))
    _extend_reads(text, options, bases, bounds, listed, columns, regions, grown, region_count)
    regions = regions[: region_count.sum()].copy()
    fields = {name: regions[name] for name in REGION.names or ()}
    return {"region_count": region_count, "repeat_bases": chains["repeat_bases"], **fields}


@bare
def _extend_reads(
    text: Text,
    options: Options,
    bases: Array,
    bounds: Array,
    chains: _Chains,
    columns: Columns,
    regions: Array,
    grown: Array,
    region_count: Array,
) -> None:
    """`grown` gets the seed of each region."""
    chain = first_seed = made = 0
    for number in range(len(region_count)):
        read, first_region = bases[bounds[number] : bounds[number + 1]], made
        for _ in range(chains.chain_count[number]):
            members = chains.order[first_seed : first_seed + chains.seed_count[chain]]
            window, first_own = _window(text, options, len(read), chains, members), made
            for member in members:
                seed = _seed(chains, member)
                is_explained = _is_explained(options, len(read), seed, regions[first_region:made])
                if not is_explained or _is_contested(seed, chains, grown[first_own:made]):
                    _grow(text, options, read, seed, window, columns, regions[made])
                    grown[made], made = member, made + 1
            chain, first_seed = chain + 1, first_seed + len(members)
        region_count[number] = made - first_region


@inline
def _seed(chains: _Chains, number: int) -> _Seed:
    begin, length = np.int64(chains.begin[number]), np.int64(chains.length[number])
    return _Seed(int(begin), chains.position[number], int(length))


@inline
def _gap(options: Options, bases: int) -> int:
    return min(2 * options.band, longest_gap(options.scoring, options.scoring.match * bases))


@inline
def _window(
    text: Text, options: Options, length: int, chains: _Chains, members: Array
) -> tuple[int, int]:
    first, end, position = text.text_length, 0, 0
    for member in members:
        begin, position, size = _seed(chains, member)
        first = min(first, position - begin - _gap(options, begin))
        end = max(end, position + length - begin + _gap(options, length - begin - size))
    segment = interval_of(text.segments, position)
    return max(first, text.segments[segment]), min(end, text.segments[segment + 1])


@inline
def _is_explained(options: Options, length: int, seed: _Seed, regions: Array) -> bool:
    for number in range(len(regions) - 1, -1, -1):  # the seed's own chain is the likeliest
        region = regions[np.uint64(number)]
        before = (seed.begin - region["begin"], seed.position - region["text_begin"])
        after = (
            region["end"] - seed.begin - seed.length,
            region["text_end"] - seed.position - seed.length,
        )
        if (before[0] | before[1] | after[0] | after[1]) < 0:
            continue
        if 10 * (seed.length - region["seed_length"]) > length:
            continue
        for in_read, in_text in (before, after):
            if abs(in_read - in_text) < min(_gap(options, min(in_read, in_text)), region["band"]):
                return True
    return False


@inline
def _is_contested(seed: _Seed, chains: _Chains, grown: Array) -> bool:
    """Whether a seed about as long, on another diagonal, overlaps this one."""
    for number in grown:
        other = _seed(chains, number)
        ahead = other.begin - seed.begin
        overlap = max(
            seed.length - ahead if ahead >= 0 else -1, other.length + ahead if ahead <= 0 else -1
        )
        is_apart = other.position - seed.position != ahead
        if is_apart and 20 * other.length >= 19 * seed.length and overlap >= seed.length // 4:
            return True
    return False


@inline
def _grow(
    text: Text,
    options: Options,
    read: Array,
    seed: _Seed,
    window: tuple[int, int],
    columns: Columns,
    region: Any,
) -> None:
    scoring, end, text_end = options.scoring, seed.begin + seed.length, seed.position + seed.length
    start, room = scoring.match * seed.length, seed.position - window[0]
    side = Side(seed.begin - 1, seed.begin, seed.position - 1, room, -1, start, scoring.left_clip)
    left, left_band = _extend_side(text, options, read, side, columns)
    room = window[1] - text_end
    side = Side(end, len(read) - end, text_end, room, 1, left.best, scoring.right_clip)
    right, right_band = _extend_side(text, options, read, side, columns)
    region["begin"], region["text_begin"] = seed.begin - left.bases, seed.position - left.text_bases
    region["end"], region["text_end"] = end + right.bases, text_end + right.text_bases
    region["score"], region["path_score"] = right.best, start + left.gain + right.gain
    region["band"], region["seed_length"] = max(left_band, right_band), seed.length


@bare
def _extend_side(
    text: Text, options: Options, read: Array, side: Side, columns: Columns
) -> tuple[Reach, int]:
    """The side's reach, and the widest band tried."""
    is_plain, reach = smith_waterman.without_gaps(text, options.scoring, read, side)
    for band in (options.band, 2 * options.band):
        if not is_plain:
            reach = smith_waterman.extend(text, options.scoring, read, side, band, columns)
        is_futile = not side.length or (side.step > 0 and reach.best == side.start)
        if is_futile or reach.drift < band // 2 + band // 4:
            break
    return reach, band
