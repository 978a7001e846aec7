"""The tally by its definition, a base at a time. It shares no code with `discovery.histograms`."""

import numpy as np

from hetbench import Answer, Array, Device, Problem
from hetbench.jit import jit
from hetbench.sequences import AMBIGUOUS, reverse_complement
from motif_pb.problem import Search


def setup(problem: Problem, device: Device) -> Search:
    return tally


def tally(problem: Problem, device: Device) -> Answer:
    arrays, length = problem.arrays, problem.params["l"]
    patterns = np.empty((problem.items, length), np.uint8)
    for position in range(length):
        shift = np.uint64(2 * (length - 1 - position))
        patterns[:, position] = (arrays["patterns"] >> shift) & np.uint64(3)
    counts = np.zeros((problem.items, problem.params["groups"], length + 1), np.uint32)
    for sequence, group in enumerate(arrays["groups"]):
        bases = arrays["text"][arrays["bounds"][sequence] : arrays["bounds"][sequence + 1]]
        distances = min_distances(patterns, bases)
        if problem.params["strands"] == "both":
            distances = np.minimum(distances, min_distances(patterns, reverse_complement(bases)))
        counts[np.arange(problem.items), group, distances] += 1
    return {"counts": counts}


@jit
def min_distances(patterns: Array, bases: Array) -> Array:
    """Each pattern's minimum Hamming distance to a window of one strand, or l if it has none."""
    count, length = patterns.shape
    minima = np.full(count, length)
    for first in range(len(bases) - length + 1):
        window = bases[first : first + length]
        if (window == AMBIGUOUS).any():
            continue
        for pattern in range(count):
            distance = 0
            for position in range(length):
                distance += patterns[pattern, position] != window[position]
            minima[pattern] = min(minima[pattern], distance)
    return minima
