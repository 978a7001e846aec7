"""The arrays of an answer, and where two answers first differ.

An answer is flat arrays, in levels. The elements of a level follow one another in the order of
their owners, and the level above counts how many each owner has.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from align_bwamem.problem import CHAIN, EXTEND, SMEMS, reads_of
from hetbench import Answer, Problem


class Level(NamedTuple):
    noun: str
    arrays: Mapping[str, type]  # but on the last level, the first counts the next level's elements


LEVELS = {
    CHAIN: (
        # repeat_bases: the read positions that a match with more than c occurrences covers.
        Level("read", {"chain_count": np.uint32, "repeat_bases": np.uint32}),
        Level("chain", {"seed_count": np.uint32, "weight": np.uint32}),
        Level(
            "seed",
            {"begin": np.uint32, "position": np.int64, "length": np.uint32, "score": np.uint32},
        ),
    ),
    EXTEND: (
        Level("read", {"region_count": np.uint32, "repeat_bases": np.uint32}),
        Level(
            "region",
            {
                "begin": np.int32,  # in the read
                "end": np.int32,
                "text_begin": np.int64,
                "text_end": np.int64,
                "score": np.int32,  # the best reached, even if the region runs on to the read's end
                "path_score": np.int32,  # of the region as it stands
                "band": np.int32,
                "seed_length": np.int32,
            },
        ),
    ),
    SMEMS: (
        Level("read", {"match_count": np.uint32}),
        Level(
            "match",
            {"located": np.uint32, "begin": np.uint32, "end": np.uint32, "occurrences": np.int64},
        ),
        Level("occurrence", {"position": np.int64}),
    ),
}


def dtypes(stage: str) -> dict[str, type]:
    return {name: dtype for level in LEVELS[stage] for name, dtype in level.arrays.items()}


def concatenate(stage: str, parts: Sequence[Answer]) -> Answer:
    """The answer for consecutive runs of reads, from theirs."""
    return {
        name: np.concatenate(
            [np.empty(0, dtype), *(part[name] for part in parts)], dtype=dtype, casting="unsafe"
        )
        for name, dtype in dtypes(stage).items()
    }


def first_difference(problem: Problem, expected: Answer, actual: Answer) -> str | None:
    """Levels are compared from the top, so that elements are known to line up."""
    levels = LEVELS[problem.params["stage"]]
    for depth, level in enumerate(levels):
        for name in level.arrays:
            right, given = expected[name], actual[name]
            if (right.dtype, right.shape) != (given.dtype, given.shape):
                return (
                    f"{name} is {given.dtype} of shape {given.shape}, "
                    f"expected {right.dtype} of shape {right.shape}"
                )
            if not np.array_equal(right, given):
                wrong = np.flatnonzero(right != given)
                return (
                    f"{_place(problem, expected, levels[: depth + 1], int(wrong[0]))}: "
                    f"expected {name} {right[wrong[0]]}, got {given[wrong[0]]} "
                    f"({wrong.size:,} of {right.size:,} differ)"
                )
    return None


def _place(problem: Problem, answer: Answer, levels: Sequence[Level], element: int) -> str:
    if len(levels) == 1:
        name = reads_of(problem).name(element)
        return f"read {element} ({name})" if name else f"read {element}"
    counts = answer[next(iter(levels[-2].arrays))]
    ends = counts.cumsum(dtype=np.int64)
    owner = int(np.searchsorted(ends, element, side="right"))
    inside = element - (ends[owner] - counts[owner])
    return f"{_place(problem, answer, levels[:-1], owner)}, {levels[-1].noun} {inside}"
