"""The arrays of an answer, and the comparison of two answers.

An answer is a tree that is stored as flat arrays, in levels: for example, reads have chains, and
chains have seeds. A level lists its elements in the order of their parents. The first array of
every level but the last has the number of children of each element.
"""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from align_bwamem.problem import CHAIN, COVER, EXTEND, SAM, SMEMS, reads_of
from hetbench import Answer, Problem


class Level(NamedTuple):
    """One level of an answer, whose arrays all have one entry per element."""

    noun: str  # what messages call an element
    arrays: Mapping[str, type]  # each array's name and type


LEVELS: dict[str, Sequence[Level]] = {
    CHAIN: (
        # repeat_bases: how many of the read's bases lie in an SMEM with more than -c occurrences.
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
                "score": np.int32,  # the best that extension reached, at any cell
                "path_score": np.int32,  # of the whole alignment from begin to end; may be lower
                "band": np.int32,  # the widest that extension used
                "seed_length": np.int32,  # of the seed that was extended
            },
        ),
    ),
    SMEMS: (
        # A match is an SMEM. `located` is how many of its occurrences have a listed position.
        Level("read", {"match_count": np.uint32}),
        Level(
            "match",
            {"located": np.uint32, "begin": np.uint32, "end": np.uint32, "occurrences": np.int64},
        ),
        Level("occurrence", {"position": np.int64}),
    ),
    SAM: (Level("read", {"byte_count": np.uint32}), Level("byte", {"sam": np.uint8})),
}
# seed_coverage: the summed lengths of those seeds of the region's chain that lie inside it.
LEVELS[COVER] = (
    LEVELS[EXTEND][0],
    Level("region", {**LEVELS[EXTEND][1].arrays, "seed_coverage": np.int32}),
)


def dtypes(stage: str) -> dict[str, type]:
    """The type of each array in a stage's answer."""
    return {name: dtype for level in LEVELS[stage] for name, dtype in level.arrays.items()}


def concatenate(stage: str, parts: Sequence[Answer]) -> Answer:
    """The answer for a batch, from the answers for its consecutive slices."""
    return {
        name: np.concatenate(
            [np.empty(0, dtype), *(part[name] for part in parts)], dtype=dtype, casting="unsafe"
        )
        for name, dtype in dtypes(stage).items()
    }


def first_difference(problem: Problem, expected: Answer, actual: Answer) -> str | None:
    """A message that describes the first difference between two answers, or None.

    Parents are compared before their children, so the children are known to line up.
    """
    levels = LEVELS[problem.params["stage"]]
    if problem.params["stage"] == SAM and (difference := _first_sam_difference(expected, actual)):
        return difference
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
                where = _describe_element(problem, expected, levels[: depth + 1], int(wrong[0]))
                return (
                    f"{where}: expected {name} {right[wrong[0]]}, got {given[wrong[0]]} "
                    f"({wrong.size:,} of {right.size:,} differ)"
                )
    return None


def _first_sam_difference(expected: Answer, actual: Answer) -> str | None:
    right, given = (answer["sam"].tobytes().split(b"\n") for answer in (expected, actual))
    for number, lines in enumerate(zip(right, given, strict=False), 1):
        if lines[0] == lines[1]:
            continue
        fields = [line.decode(errors="replace").split("\t") for line in lines]
        for column, (one, other) in enumerate(zip_longest(*fields), 1):
            if one != other:
                place = f"SAM record {number} ({fields[0][0]}), field {column}"
                return f"{place}: expected {one!s:.200}, got {other!s:.200}"
    return None


def _describe_element(
    problem: Problem, answer: Answer, levels: Sequence[Level], element: int
) -> str:
    """An element of the last of `levels`, in the form "read 7 (name), chain 0, seed 2"."""
    if len(levels) == 1:
        name = reads_of(problem).name(element)
        return f"read {element} ({name})" if name else f"read {element}"
    counts = answer[next(iter(levels[-2].arrays))]
    ends = counts.cumsum(dtype=np.int64)
    parent = int(np.searchsorted(ends, element, side="right"))
    child = element - (ends[parent] - counts[parent])
    return f"{_describe_element(problem, answer, levels[:-1], parent)}, {levels[-1].noun} {child}"
