"""What the passes over a problem's reads work on. Each thread takes one slice of them at a time."""

from typing import NamedTuple

import numpy as np

from align_bwamem.options import BwaOptions
from align_bwamem.postprocess.hits import PackedGenome, Rules, Strands
from align_bwamem.problem import Reads
from align_bwamem.sam_problem import FIRST_END, SECOND_END
from hetbench import Array
from hetbench.jit import inline


class Batch(NamedTuple):
    """The input that all slices share."""

    genome: PackedGenome
    options: BwaOptions
    rules: Rules
    reads: Reads
    ends: Array  # as in `Layout`
    ordinals: Array


class Slice(NamedTuple):
    """The hits of consecutive reads. A slice has both ends of each pair."""

    first: int  # the index of the first read in its batch
    hit_bounds: Array
    hits: Array
    reverse: Array  # each read's reverse complement
    max_hits: int  # no read has more


def new_bounds(count: int) -> Array:
    """Bounds for `count` items, of which only the first is set. `np.zeros` would yield the GIL."""
    bounds = np.empty(count + 1, np.int64)
    bounds[0] = 0
    return bounds


@inline
def span(part: Slice, number: int) -> slice:
    """A read's range of `part.hits`. Without reference counts, numba cannot return the array."""
    return slice(part.hit_bounds[np.uint64(number)], part.hit_bounds[np.uint64(number + 1)])


@inline
def strands_of(batch: Batch, part: Slice, number: int) -> Strands:
    bounds = batch.reads.bounds[part.first :]
    begin, end = bounds[number], bounds[number + 1]
    return Strands(batch.reads.bases[begin:end], part.reverse[begin - bounds[0] : end - bounds[0]])


@inline
def mate_of(batch: Batch, part: Slice, number: int) -> int:
    """The number of a read's mate in the slice. For a single read, it is its own."""
    end = batch.ends[part.first + number]
    return int(number + (end == FIRST_END) - (end == SECOND_END))
