"""The definition of Pattern Branching, computed plainly: a full scan for each neighbour."""

from typing import NamedTuple

import numpy as np

from hetbench import Answer, Array, Device, Problem
from hetbench.jit import jit, popcount
from motif_pb.problem import Search, window_positions

PAIRS_A_SLICE = 1e9  # about a fifth of a second, between reports of progress


class Windows(NamedTuple):
    """Each window's low bits and high bits, a bit a base, and where each sequence's begin."""

    low: Array
    high: Array
    bounds: Array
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
    step = max(int(PAIRS_A_SLICE / (len(positions) * (1 + 3 * length * mutations))), 1)

    def run_slice(first: int) -> int:
        part = slice(first, first + step)
        branch_all(patterns[part], scores[part], windows, mutations)
        return min(first + step, len(patterns))

    # When the reference is timed, the device has one thread.
    for done in device.map(run_slice, range(0, len(patterns), step)):
        device.progress(done, len(patterns))
    return {"patterns": patterns, "scores": scores}


def pack(text: Array, positions: Array, length: int, bits: int) -> Array:
    packed = np.zeros(len(positions), np.uint64)
    for offset in range(length):
        packed = (packed << np.uint64(bits)) | text[positions + offset]
    return packed


@jit
def branch_all(patterns: Array, scores: Array, windows: Windows, mutations: int) -> None:
    """Replace each start in `patterns` with its result."""
    for start in range(len(patterns)):
        pattern = patterns[start]
        best = (score(pattern, windows), pattern)
        for _ in range(mutations):
            step = best_neighbour(pattern, windows)
            pattern = step[1]
            if step < best:
                best = step
        scores[start], patterns[start] = best


@jit
def best_neighbour(pattern: np.uint64, windows: Windows) -> tuple[int, np.uint64]:
    best = (np.iinfo(np.int64).max, pattern)
    for position in range(windows.length):
        for change in range(1, 4):
            neighbour = pattern ^ (np.uint64(change) << np.uint64(2 * position))
            scored = (score(neighbour, windows), neighbour)
            if scored < best:
                best = scored
    return best


@jit
def score(pattern: np.uint64, windows: Windows) -> int:
    low = high = 0
    for position in range(windows.length):
        base = int(np.int64(pattern >> np.uint64(2 * position))) & 3
        low |= (base & 1) << position
        high |= (base >> 1) << position
    total = 0
    for sequence in range(len(windows.bounds) - 1):
        least = np.uint32(windows.length)
        # An unsigned index cannot count from the end, which lets the loop vectorise.
        for window in range(windows.bounds[sequence], windows.bounds[sequence + 1]):
            unequal = (low ^ windows.low[window]) | (high ^ windows.high[window])
            least = min(least, popcount(np.uint32(unequal)))
        total += int(least)
    return total
