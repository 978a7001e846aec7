"""The arrays of a problem: an index and a batch of reads."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hetbench import Answer, Array, InputError, Problem

if TYPE_CHECKING:
    from align_bwamem.index.layout import Index

Aligner = Callable[[Problem, Any], Answer]  # the second argument is the variant's device

MAX_READ_LENGTH = 1_000_000
# How far a run goes. `match` stops after seeding and look-up, and hands back the match lists.
SMEMS, CHAIN, EXTEND = "match", "chain", "extend"


class Reads(NamedTuple):
    """Read i is bases[bounds[i] : bounds[i + 1]], coded, and its name is found likewise.

    `qualities` has a letter for each base, or is empty. It is no part of a problem.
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
        cut = slice(first, last + 1)
        return self._replace(bounds=self.bounds[cut], name_bounds=self.name_bounds[cut])

    def name(self, read: int) -> str:
        raw = self.names[self.name_bounds[read] : self.name_bounds[read + 1]]
        return raw.tobytes().decode(errors="replace")


_READ_ARRAYS = Reads._fields[:-1]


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
    fixed = {"primary": index.primary, "sample_step": index.sample_step, "stage": stage}
    return Problem(arrays, reads.size, {**params, **fixed})


def require_same_index(first: Problem, aligner: Aligner) -> Aligner:
    """The aligner, refusing a later problem for which its resident tables would be wrong."""

    def identity(problem: Problem) -> tuple[int, ...]:
        return problem.params["k"], problem.params["primary"], *problem.arrays["smaller"].tolist()

    built_for = identity(first)

    def checked(problem: Problem, device: Any) -> Answer:
        if identity(problem) != built_for:
            raise InputError("this variant was set up for another reference or k; use a new Runner")
        return aligner(problem, device)

    return checked


def reads_of(problem: Problem) -> Reads:
    return Reads(*(problem.arrays[name] for name in _READ_ARRAYS))


def slices(bounds: Array, bases: int) -> Iterator[Array]:
    """The bounds of runs of reads with about so many bases each. An empty read counts as one."""
    weight = bounds - bounds[0] + np.arange(len(bounds))
    cuts = np.unique([*np.searchsorted(weight, np.arange(0, weight[-1], bases)), len(bounds) - 1])
    for first, last in itertools.pairwise(cuts):
        yield bounds[first : last + 1]
