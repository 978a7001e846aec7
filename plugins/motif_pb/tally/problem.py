"""The input of the `tally` workload. Its arrays are:

text      uint8   the sequences' forward strands, each followed by an ambiguous base
bounds    uint32  sequence s is text[bounds[s] : bounds[s + 1]]
groups    uint32  each sequence's group
patterns  uint64  packed as in `motif_pb.patterns`

The answer is `counts` (uint32), indexed [pattern, group, distance]: the number of the group's
sequences whose closest window is at that distance. A sequence with no window is at distance l.
"""

import numpy as np

from hetbench import Array, Problem
from hetbench.sequences import AMBIGUOUS, reverse_complement
from motif_pb.patterns import pack

GROUPS = 6  # three length classes, each with input and background
MAX_PATTERNS = 1 << 15  # the largest batch that the ranking tallies
BASES_PER_AMBIGUOUS = 100


def is_tally(problem: Problem) -> bool:
    return "groups" in problem.arrays


def generate(
    seed: int, length: int, sequence_count: int, max_bases: int, pattern_count: int, strands: str
) -> Problem:
    random = np.random.default_rng([seed, length])
    sizes = random.integers(max_bases + 1, size=sequence_count)
    edge_sizes = np.minimum([max_bases, length, length - 1, 0], max_bases)[:sequence_count]
    sizes[: len(edge_sizes)] = edge_sizes
    bounds = np.append(0, np.cumsum(random.permutation(sizes) + 1)).astype(np.uint32)
    text = random.integers(4, size=int(bounds[-1]), dtype=np.uint8)
    patterns = _patterns_near(random, text, length, pattern_count)
    text[random.integers(BASES_PER_AMBIGUOUS, size=len(text), dtype=np.uint8) == 0] = AMBIGUOUS
    text[bounds[1:] - 1] = AMBIGUOUS
    groups = random.integers(GROUPS, size=sequence_count, dtype=np.uint32)
    return Problem(
        arrays={"text": text, "bounds": bounds, "groups": groups, "patterns": patterns},
        items=pattern_count,
        params={"l": length, "groups": GROUPS, "strands": strands},
    )


def _patterns_near(random: np.random.Generator, text: Array, length: int, count: int) -> Array:
    """Pieces of either strand with from none to all bases redrawn, so that all distances occur."""
    pieces = text[(random.integers(len(text), size=(count, 1)) + np.arange(length)) % len(text)]
    pieces[1::2] = reverse_complement(pieces[1::2].T).T
    is_redrawn = random.random(pieces.shape) < random.random((count, 1)) ** 2
    pieces[is_redrawn] = random.integers(4, size=np.count_nonzero(is_redrawn))
    return pack(pieces)
