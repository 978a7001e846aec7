"""The `reference` variant: Pattern Branching by its definition, with a full scan per neighbour.

The other variants are verified against this one, so it shares no search code with them.
"""

from typing import NamedTuple

import numpy as np

from hetbench import Answer, Array, Device, Problem
from hetbench.jit import jit, popcount
from motif_pb.problem import Search, window_positions

COMPARISONS_PER_CHUNK = 1e9  # about a fifth of a second, after which progress is reported


class Windows(NamedTuple):
    """All windows, each as two bit planes: its bases' low bits and their high bits."""

    low: Array
    high: Array
    bounds: Array  # sequence s has the windows from bounds[s] up to bounds[s + 1]
    length: int


def setup(problem: Problem, device: Device) -> Search:
    return search


def search(problem: Problem, device: Device) -> Answer:
    length, mutations = problem.params["l"], problem.params["k"]
    text = problem.arrays["text"]
    positions = window_positions(text, length)
    windows = Windows(
        low=pack(text & 1, positions, length, bits=1).astype(np.uint32),
        high=pack(text >> 1, positions, length, bits=1).astype(np.uint32),
        bounds=np.searchsorted(positions, problem.arrays["bounds"]).astype(np.uint64),
        length=length,
    )
    patterns = pack(text, problem.arrays["starts"], length, bits=2)
    scores = device.host_array(len(patterns), np.int32)
    comparisons_per_start = len(positions) * (1 + 3 * length * mutations)
    chunk_size = max(int(COMPARISONS_PER_CHUNK / comparisons_per_start), 1)

    def run_chunk(first: int) -> int:
        chunk = slice(first, first + chunk_size)
        branch_all(patterns[chunk], scores[chunk], windows, mutations)
        return min(first + chunk_size, len(patterns))

    # When the reference is timed, the device has one thread.
    for done in device.map(run_chunk, range(0, len(patterns), chunk_size)):
        device.progress(done, len(patterns))
    return {"patterns": patterns, "scores": scores}


def pack(text: Array, positions: Array, length: int, bits: int) -> Array:
    """The window at each position as one integer, with `bits` bits per base."""
    packed = np.zeros(len(positions), np.uint64)
    for offset in range(length):
        packed = (packed << np.uint64(bits)) | text[positions + offset]
    return packed


@jit
def branch_all(patterns: Array, scores: Array, windows: Windows, mutations: int) -> None:
    """Replace each start in `patterns` with the best pattern on its path, and write its score."""
    for start in range(len(patterns)):
        pattern = patterns[start]
        best = (score(pattern, windows), pattern)
        for _ in range(mutations):
            neighbour = best_neighbour(pattern, windows)
            pattern = neighbour[1]
            if neighbour < best:
                best = neighbour
        scores[start], patterns[start] = best


@jit
def best_neighbour(pattern: np.uint64, windows: Windows) -> tuple[int, np.uint64]:
    """The score and pattern of the best neighbour: a pattern that differs in exactly one base."""
    best = (np.iinfo(np.int64).max, pattern)
    for position in range(windows.length):
        for substitution in range(1, 4):
            neighbour = pattern ^ (np.uint64(substitution) << np.uint64(2 * position))
            scored = (score(neighbour, windows), neighbour)
            if scored < best:
                best = scored
    return best


@jit
def score(pattern: np.uint64, windows: Windows) -> int:
    """The sum, over the sequences, of the minimum Hamming distance to a window."""
    low = high = 0
    for position in range(windows.length):
        base = int(np.int64(pattern >> np.uint64(2 * position))) & 3
        low |= (base & 1) << position
        high |= (base >> 1) << position
    total = 0
    for sequence in range(len(windows.bounds) - 1):
        min_distance = np.uint32(windows.length)
        # The index is unsigned, so numba omits its negative-index check and the loop vectorises.
        for window in range(windows.bounds[sequence], windows.bounds[sequence + 1]):
            mismatches = (low ^ windows.low[window]) | (high ^ windows.high[window])
            min_distance = min(min_distance, popcount(np.uint32(mismatches)))
        total += int(min_distance)
    return total
