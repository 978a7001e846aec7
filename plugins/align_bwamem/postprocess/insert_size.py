"""The distribution of insert sizes in each orientation of a pair: FF, FR, RF and RR."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from align_bwamem.options import BwaOptions
from align_bwamem.postprocess.mark_primary import are_rivals
from align_bwamem.sam_settings import SamSettings
from hetbench import Array
from hetbench.jit import bare, inline

FF, FR, RF, RR = range(4)
MAX_DISTANCE = 10_000  # of a pair that counts
MIN_PAIRS, MIN_SHARE = 10, 0.05  # that make an orientation usable, the share of the commonest
MAX_RIVAL_RATIO = 0.8  # of scores, for an end to count as unique
# A distance from `low` to `high` is proper. An orientation that is not usable has none.
INSERT_SIZE = np.dtype(
    [("mean", float), ("deviation", float), ("high", np.int64), ("low", np.int64)]
)
_UNUSABLE = (0.0, 0.0, -1, 0)


@inline
def orientation_and_distance(genome_length: int, start: int, other: int) -> tuple[int, int]:
    """Of two hits, by where they start in the text."""
    if (start < genome_length) == (other < genome_length):
        return FF if other > start else RR, abs(other - start)
    offset = 2 * genome_length - 1 - other - start
    return FR if offset > 0 else RF, abs(offset)


@inline
def is_proper(size: Any, distance: int) -> bool:
    return bool(size["low"] <= distance <= size["high"])


@inline
def counted_distance(genome_length: int, options: BwaOptions, one: Array, other: Array) -> int:
    """4 × the distance of a pair's best hits + their orientation; or 0, if it does not count."""
    if not (len(one) and len(other) and one[0]["contig"] == other[0]["contig"]):
        return 0
    starts = one[0]["text_begin"], other[0]["text_begin"]
    orientation, distance = orientation_and_distance(genome_length, *starts)
    is_unique = _is_unique(options, one) and _is_unique(options, other)
    return 4 * distance + orientation if is_unique and 1 <= distance <= MAX_DISTANCE else 0


@inline
def _is_unique(options: BwaOptions, hits: Array) -> bool:
    rival = options.scoring.match * options.min_seed_length
    for hit in hits[1:]:
        if are_rivals(options, hit, hits[0]):
            rival = hit["score"]
            break
    return bool(rival <= MAX_RIVAL_RATIO * hits[0]["score"])


def estimate(counted: Array) -> Array:
    """Each orientation's `INSERT_SIZE`, from the values of `counted_distance` in a batch."""
    sizes = np.array([_UNUSABLE] * 4, INSERT_SIZE)
    _estimate(counted, np.empty((4, MAX_DISTANCE + 1), np.int64), sizes)
    return sizes


def by_batch(
    settings: SamSettings, batch_bounds: Array, counted: Callable[[], Array]
) -> list[Array]:
    """The sizes for each of bwa's batches. `counted` is not called if -I gives them."""
    if size := settings.insert_size:
        given = np.array([tuple(size) if n == FR else _UNUSABLE for n in range(4)], INSERT_SIZE)
        return [given] * (len(batch_bounds) - 1)
    distances = counted()
    return [estimate(distances[first:end]) for first, end in itertools.pairwise(batch_bounds)]


@bare
def _estimate(counted: Array, histograms: Array, sizes: Array) -> None:
    """`histograms` is room for the number of pairs of each orientation at each distance."""
    histograms[:] = most = 0
    for value in counted:
        histograms[value % 4, value // 4] += value > 0
    for orientation in range(4):
        most = max(most, _total(histograms[orientation]))
    for orientation in range(4):
        if _total(histograms[orientation]) >= max(MIN_PAIRS, MIN_SHARE * most):
            _summarize(histograms[orientation], sizes[orientation])


@inline
def _total(histogram: Array) -> int:
    total = 0
    for count in histogram:
        total += count
    return total


@inline
def _quantile(histogram: Array, share: float) -> int:
    distance, to_pass = 0, int(share * _total(histogram) + 0.499)
    while to_pass >= histogram[distance]:
        distance, to_pass = distance + 1, to_pass - histogram[distance]
    return distance


@inline
def _summarize(histogram: Array, size: Any) -> None:
    lower, upper = _quantile(histogram, 0.25), _quantile(histogram, 0.75)
    spread, total, squares = upper - lower, 0, 0.0
    first, end = max(lower - 2 * spread, 0), min(upper + 2 * spread, MAX_DISTANCE) + 1
    for distance in range(first, end):
        total += distance * histogram[distance]
    count = _total(histogram[first:end])
    size["mean"] = mean = total / count
    for distance in range(first, end):
        for _ in range(histogram[distance]):  # one by one, to be rounded as in bwa
            squares += (distance - mean) * (distance - mean)
    size["deviation"] = deviation = math.sqrt(squares / count)
    size["low"] = max(min(int(lower - 3 * spread + 0.499), int(mean - 4 * deviation + 0.499)), 1)
    size["high"] = max(upper + 3 * spread, int(mean + 4 * deviation + 0.499))
