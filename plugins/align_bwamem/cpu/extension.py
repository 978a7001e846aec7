"""Seed extension: turns the kept chains of a slice of reads into alignment regions."""

from typing import Any, NamedTuple

import numpy as np

from align_bwamem.answer import LEVELS
from align_bwamem.common.scoring import gap_limit
from align_bwamem.cpu import smith_waterman
from align_bwamem.cpu.fm_index import Text
from align_bwamem.cpu.smith_waterman import Columns, Side, SideResult
from align_bwamem.index.genome import interval_of
from align_bwamem.options import BwaOptions
from align_bwamem.problem import COVER
from hetbench import Answer, Array
from hetbench.jit import bare, inline

REGION = np.dtype(list(LEVELS[COVER][1].arrays.items()))


class _Chains(NamedTuple):
    """The arrays of a CHAIN answer that extension needs."""

    order: Array  # seed numbers, with each chain's in the order in which they are extended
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
    text: Text, options: BwaOptions, bases: Array, bounds: Array, chains: Answer
) -> Answer:
    """The COVER answer for a slice of reads, from its CHAIN answer."""
    count = len(chains["score"])
    chain_of_seed = np.repeat(np.arange(len(chains["seed_count"])), chains["seed_count"])
    # Within a chain, bwa takes seeds by descending score, and the later of two equal ones first.
    order = count - 1 - np.argsort(((chain_of_seed << 32) - chains["score"])[::-1], kind="stable")
    regions, extended_seeds = np.empty(count, REGION), np.empty(count, np.int64)
    region_count = np.empty(len(bounds) - 1, np.uint32)
    columns = smith_waterman.make_columns(options.scoring, int(np.diff(bounds).max(initial=0)))
    chain_arrays = _Chains(order, *(chains[name] for name in _Chains._fields[1:]))
    _extend_reads(
        text, options, bases, bounds, chain_arrays, columns, regions, extended_seeds, region_count
    )
    regions = regions[: region_count.sum()].copy()
    fields = {name: regions[name] for name in REGION.names or ()}
    return {"region_count": region_count, "repeat_bases": chains["repeat_bases"], **fields}


@bare
def _extend_reads(
    text: Text,
    options: BwaOptions,
    bases: Array,
    bounds: Array,
    chains: _Chains,
    columns: Columns,
    regions: Array,
    extended_seeds: Array,
    region_count: Array,
) -> None:
    """Fill in `regions` and `region_count`. `extended_seeds` records the seed of each region."""
    chain = first_seed = count = 0
    for number in range(len(region_count)):
        read, first_region = bases[bounds[number] : bounds[number + 1]], count
        for _ in range(chains.chain_count[number]):
            chain_seeds = chains.order[first_seed : first_seed + chains.seed_count[chain]]
            window, chain_first = _window(text, options, len(read), chains, chain_seeds), count
            for seed_number in chain_seeds:
                seed = _seed(chains, seed_number)
                is_covered = _is_covered(options, len(read), seed, regions[first_region:count])
                extended = extended_seeds[chain_first:count]
                if not is_covered or _overlaps_off_diagonal(seed, chains, extended):
                    _extend_seed(text, options, read, seed, window, columns, regions[count])
                    regions[count]["seed_coverage"] = _coverage(chains, chain_seeds, regions[count])
                    extended_seeds[count], count = seed_number, count + 1
            chain, first_seed = chain + 1, first_seed + len(chain_seeds)
        region_count[number] = count - first_region


@inline
def _seed(chains: _Chains, number: int) -> _Seed:
    begin, length = np.int64(chains.begin[number]), np.int64(chains.length[number])
    return _Seed(int(begin), chains.position[number], int(length))


@inline
def _coverage(chains: _Chains, chain_seeds: Array, region: Any) -> int:
    total = 0
    for seed_number in chain_seeds:
        begin, position, length = _seed(chains, seed_number)
        is_in_text = region["text_begin"] <= position <= region["text_end"] - length
        total += length * (is_in_text and region["begin"] <= begin <= region["end"] - length)
    return total


@inline
def _max_gap(options: BwaOptions, bases: int) -> int:
    """The longest gap that bwa allows for when this many bases of the read remain."""
    return min(2 * options.band, gap_limit(options.scoring, options.scoring.match * bases))


@inline
def _window(
    text: Text, options: BwaOptions, length: int, chains: _Chains, chain_seeds: Array
) -> tuple[int, int]:
    """The range of the text that a chain's seeds may extend into, for a read of this `length`."""
    first, end, position = text.text_length, 0, 0
    for seed_number in chain_seeds:
        begin, position, size = _seed(chains, seed_number)
        first = min(first, position - begin - _max_gap(options, begin))
        end = max(end, position + length - begin + _max_gap(options, length - begin - size))
    segment = interval_of(text.segments, position)
    return max(first, text.segments[segment]), min(end, text.segments[segment + 1])


@inline
def _is_covered(options: BwaOptions, length: int, seed: _Seed, regions: Array) -> bool:
    """Whether one of the regions contains the seed, close to its own diagonal."""
    for number in range(len(regions) - 1, -1, -1):  # the latest are the likeliest to match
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
            if abs(in_read - in_text) < min(
                _max_gap(options, min(in_read, in_text)), region["band"]
            ):
                return True
    return False


@inline
def _overlaps_off_diagonal(seed: _Seed, chains: _Chains, extended_seeds: Array) -> bool:
    """Whether an extended seed of about this length overlaps this one on another diagonal.

    If so, bwa extends this seed even though a region covers it.
    """
    for number in extended_seeds:
        other = _seed(chains, number)
        ahead = other.begin - seed.begin
        overlap = max(
            seed.length - ahead if ahead >= 0 else -1, other.length + ahead if ahead <= 0 else -1
        )
        is_off_diagonal = other.position - seed.position != ahead
        if (
            is_off_diagonal
            and 20 * other.length >= 19 * seed.length
            and overlap >= seed.length // 4
        ):
            return True
    return False


@inline
def _extend_seed(
    text: Text,
    options: BwaOptions,
    read: Array,
    seed: _Seed,
    window: tuple[int, int],
    columns: Columns,
    region: Any,
) -> None:
    """Extend a seed to the left and then to the right, and fill in its region."""
    scoring, seed_score = options.scoring, options.scoring.match * seed.length
    end, text_end = seed.begin + seed.length, seed.position + seed.length
    side = Side(
        read_first=seed.begin - 1,
        length=seed.begin,
        text_first=seed.position - 1,
        text_length=seed.position - window[0],
        step=-1,
        start_score=seed_score,
        clip_penalty=scoring.left_clip,
    )
    left, left_band = _extend_side(text, options, read, side, columns)
    side = Side(
        read_first=end,
        length=len(read) - end,
        text_first=text_end,
        text_length=window[1] - text_end,
        step=1,
        start_score=left.best_score,
        clip_penalty=scoring.right_clip,
    )
    right, right_band = _extend_side(text, options, read, side, columns)
    region["begin"], region["end"] = seed.begin - left.read_bases, end + right.read_bases
    region["text_begin"] = seed.position - left.text_bases
    region["text_end"] = text_end + right.text_bases
    region["score"], region["path_score"] = right.best_score, seed_score + left.gain + right.gain
    region["band"], region["seed_length"] = max(left_band, right_band), seed.length


@bare
def _extend_side(
    text: Text, options: BwaOptions, read: Array, side: Side, columns: Columns
) -> tuple[SideResult, int]:
    """One side's result, and the band used. The band doubles once if the path nears its edge."""
    is_ungapped, result = smith_waterman.extend_ungapped(text, options.scoring, read, side)
    for band in (options.band, 2 * options.band):
        if not is_ungapped:
            result = smith_waterman.extend_banded(text, options.scoring, read, side, band, columns)
        is_final = not side.length or (side.step > 0 and result.best_score == side.start_score)
        if is_final or result.max_offset < band // 2 + band // 4:
            break
    return result, band
