"""A variant's input: the arrays of an index and of a batch of reads."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hetbench import Answer, Array, InputError, Problem

if TYPE_CHECKING:
    from align_bwamem.index.layout import Index

Aligner = Callable[[Problem, Any], Answer]  # the second argument is the variant's device

MAX_READ_LENGTH = 1_000_000
SLICES_PER_THREAD = 4  # reads from repeats make some slices slow, so threads need several each
MIN_SLICE_BASES = 1000
COMPARED_AT_ONCE = 1 << 20  # elements, so that comparing two indexes takes little memory
# The stage that a run stops after. SMEMS is seeding and suffix-array look-up, for `--format smems`.
# Its value, like the keys of its answer, says "match" for an SMEM.
# COVER is EXTEND with one more field, which only the MAPQ of `-Q 0` needs.
SMEMS, CHAIN, EXTEND, COVER, SAM = "match", "chain", "extend", "cover", "sam"
MATE_SEARCH = "mate_search"  # of the GPU variants: only the problem's `searches`, for mate rescue
EXPECTED_BASES = "expected_bases"  # a parameter: roughly those of all batches, if that is known


class Reads(NamedTuple):
    """A batch of reads, whose bases are coded 0 to 3 for A, C, G and T, and 4 for any other.

    Read i is bases[bounds[i] : bounds[i + 1]], and `name_bounds` divides `names` in the same way.
    `qualities` has one character per base, or is empty. Only a problem of the stage SAM holds them.
    """

    bases: Array
    bounds: Array
    names: Array
    name_bounds: Array
    qualities: Array = np.empty(0, np.uint8)

    @property
    def size(self) -> int:
        return len(self.bounds) - 1

    def part(self, first: int, last: int) -> "Reads":
        """The reads from `first` up to but excluding `last`, with no copy."""
        cut = slice(first, last + 1)
        return self._replace(bounds=self.bounds[cut], name_bounds=self.name_bounds[cut])

    def name(self, read: int) -> str:
        raw = self.names[self.name_bounds[read] : self.name_bounds[read + 1]]
        return raw.tobytes().decode(errors="replace")


_READ_ARRAYS = Reads._fields[:-1]
# All that a variant's tables may depend on.
_TABLE_PARAMS = ("k", "primary", "sample_step")
_SMALL_INDEX_ARRAYS = ("smaller", "contig_bounds")
_LARGE_INDEX_ARRAYS = ("bwt", "samples", "packed")


def make_problem(
    index: "Index", reads: Reads, params: Mapping[str, Any], stage: str = CHAIN
) -> Problem:
    arrays = {
        "bwt": index.bwt,
        "samples": index.samples,
        "smaller": index.smaller,
        "packed": index.genome.packed,
        "contig_bounds": index.genome.bounds,
        **{name: getattr(reads, name) for name in _READ_ARRAYS},
    }
    if index.is_alt.any():
        arrays["is_alt"] = index.is_alt
    fixed = {"primary": index.primary, "sample_step": index.sample_step, "stage": stage}
    return Problem(arrays, reads.size, {**params, **fixed})


def require_same_index(first: Problem, aligner: Aligner) -> Aligner:
    """Wrap an aligner so that it refuses a problem with another index or k than `first`.

    A tuned variant builds its tables once, from the first problem, and they depend on both. A large
    array is read only if it is not the memory that was accepted last, so it must not be changed in
    place. Holding that memory keeps its address from going to another array.
    """
    params = {name: first.params[name] for name in _TABLE_PARAMS}
    arrays = {name: first.arrays[name].copy() for name in _SMALL_INDEX_ARRAYS}
    arrays |= {name: first.arrays[name] for name in _LARGE_INDEX_ARRAYS}

    def checked(problem: Problem, device: Any) -> Answer:
        if not (
            all(problem.params[name] == value for name, value in params.items())
            and all(_are_equal(problem.arrays[name], array) for name, array in arrays.items())
        ):
            raise InputError("this variant was set up for another reference or k; use a new Runner")
        arrays.update({name: problem.arrays[name] for name in _LARGE_INDEX_ARRAYS})
        return aligner(problem, device)

    return checked


def _are_equal(one: Array, other: Array) -> bool:
    if one.__array_interface__ == other.__array_interface__:  # address, type and shape
        return True
    pieces = (slice(at, at + COMPARED_AT_ONCE) for at in range(0, len(one), COMPARED_AT_ONCE))
    return (one.dtype, one.shape) == (other.dtype, other.shape) and all(
        np.array_equal(one[piece], other[piece]) for piece in pieces
    )


def text_length_of(problem: Problem) -> int:
    """The length of the genome plus its reverse complement."""
    return int(problem.arrays["smaller"][4])


def alt_contigs(problem: Problem) -> Array:
    """For each contig, 1 if it is an ALT contig."""
    none = np.zeros(len(problem.arrays["contig_bounds"]) - 1, np.uint8)
    return problem.arrays.get("is_alt", none).copy()


def alt_segments(problem: Problem) -> Array:
    """The same for each segment of the text, which is one contig on one strand."""
    return np.concatenate([alt_contigs(problem), alt_contigs(problem)[::-1]])


def reads_of(problem: Problem) -> Reads:
    return Reads(*(problem.arrays[name] for name in _READ_ARRAYS))


def slices(bounds: Array, bases: int) -> Iterator[Array]:
    """Cut a batch into slices of about `bases` bases, and yield the `bounds` of each.

    Each read counts for one base more than it has, so that empty reads also fill a slice.
    """
    weight = bounds - bounds[0] + np.arange(len(bounds))
    cuts = np.unique([*np.searchsorted(weight, np.arange(0, weight[-1], bases)), len(bounds) - 1])
    for first, last in itertools.pairwise(cuts):
        yield bounds[first : last + 1]


def slice_bases(batch_bases: int, threads: int) -> int:
    """The bases per slice that share a batch of `batch_bases` bases evenly among threads."""
    return batch_bases // (SLICES_PER_THREAD * threads) + MIN_SLICE_BASES
