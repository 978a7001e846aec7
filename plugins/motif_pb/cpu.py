"""The `cpu` variant: Pattern Branching on CPU threads, with SIMD vectors of 64 windows.

Each thread keeps one byte per window, its Hamming distance to the current pattern, and updates
those distances instead of recomputing them. A step of the search substitutes one base, so each
distance changes by at most one. The next start is the current one moved by one base, so its
distances follow from the current start's, shifted by one position.

If m is a sequence's minimum distance, only its "nearest" windows (at m) and its "near" windows (at
m or m + 1) decide the neighbours' scores. So one pass per step scores all 3l neighbours.
`kernels/branch.h` states the rule, and defines a neighbour's gain.
"""

import math
from typing import NamedTuple

import numpy as np

from hetbench import Answer, Array, Device, Problem, lanes
from hetbench.jit import jit, trailing_zeros
from hetbench.sequences import AMBIGUOUS
from motif_pb.problem import MAX_LENGTH, Search

LANES = 64  # bytes per vector
NO_WINDOW = 64  # added to the distance where no window begins; the sum is still a positive int8
MAX_COMPARISONS_PER_CHUNK = 2e9  # a fraction of a second, after which progress is reported
SEQUENCES_PER_FLUSH = 127  # a sequence adds at most 2 to a gain, so this many fit in a byte


class PaddedText(NamedTuple):
    """The problem's text, with each sequence padded to a whole number of vectors."""

    bases: Array
    bounds: Array
    penalties: Array  # 0 where a window begins, and NO_WINDOW elsewhere
    # The window at each position, one-hot in two uint64 words, for A and C and for G and T: bit
    # 32 * base + offset of the pair is set if the window has that base at that offset.
    one_hot: Array
    starts: Array
    length: int


class Scratch(NamedTuple):
    """One thread's working memory."""

    # The distances to the current start. Each start views this from one byte earlier than the
    # start before it, which shifts the distances without a copy.
    start_distances: Array
    distances: Array  # to the current pattern, with the penalties added
    current: Array  # the current pattern, in the format of `PaddedText.one_hot`
    near_masks: Array  # a bit mask for each of a sequence's vectors that has near windows
    near_offsets: Array  # where each of those vectors begins
    byte_gains: Array  # the gains since the last flush into `gains`, as uint8
    gains: Array  # each neighbour's gain, at index 32 * base + position


def setup(problem: Problem, device: Device) -> Search:
    return search


def search(problem: Problem, device: Device) -> Answer:
    arrays, count, mutations = problem.arrays, problem.items, problem.params["k"]
    text = pad_text(arrays["text"], arrays["bounds"], arrays["starts"], problem.params["l"])
    patterns = device.host_array(count, np.uint64)
    scores = device.host_array(count, np.int32)
    # Starting a chunk holds the GIL, so use as few as possible, and equally many for each thread.
    comparisons = count * len(text.bases) * max(mutations, 1)
    chunks_per_thread = math.ceil(comparisons / MAX_COMPARISONS_PER_CHUNK / device.threads)
    chunk_size = math.ceil(count / (device.threads * chunks_per_thread))

    def run_chunk(first: int) -> int:
        chunk = slice(first, first + chunk_size)
        scratch = new_scratch(text, chunk_size)
        branch_all(text, scratch, text.starts[chunk], mutations, patterns[chunk], scores[chunk])
        return min(first + chunk_size, count)

    for done in device.map(run_chunk, range(0, count, chunk_size)):
        device.progress(done, count)
    return {"patterns": patterns, "scores": scores}


def pad_text(text: Array, bounds: Array, starts: Array, length: int) -> PaddedText:
    bounds = bounds.astype(np.int64)
    padded_bounds = np.concatenate([[0], np.cumsum(-(-np.diff(bounds) // LANES) * LANES)])
    shifts = padded_bounds[:-1] - bounds[:-1]
    bases = np.full(padded_bounds[-1] + 2 * LANES, AMBIGUOUS, np.uint8)
    padded = PaddedText(
        bases=bases,
        bounds=padded_bounds,
        penalties=np.empty(padded_bounds[-1], np.uint8),
        one_hot=np.empty((padded_bounds[-1], 2), np.uint64),
        starts=starts + np.repeat(shifts, np.diff(np.searchsorted(starts, bounds))),
        length=length,
    )
    fill_text(padded, text, bounds)
    return padded


def new_scratch(text: PaddedText, start_count: int) -> Scratch:
    size, max_vectors = text.bounds[-1], np.diff(text.bounds).max() // LANES
    distances = np.zeros(size + LANES, np.uint8)
    return Scratch(
        start_distances=np.zeros(start_count + size + LANES, np.uint8),
        distances=distances[-distances.ctypes.data % LANES :],  # aligned to a vector
        current=np.zeros(2, np.uint64),
        near_masks=np.zeros(max_vectors + 1, np.uint64),
        near_offsets=np.zeros(max_vectors + 1, np.int64),
        byte_gains=np.zeros(4 * MAX_LENGTH, np.uint8),
        gains=np.zeros(4 * MAX_LENGTH, np.int32),
    )


@jit
def fill_text(text: PaddedText, unpadded: Array, bounds: Array) -> None:
    """Fill in `text.bases`, `text.penalties` and `text.one_hot` from the problem's arrays."""
    window_mask = (1 << text.length) - 1
    for sequence in range(len(bounds) - 1):
        first, size = text.bounds[sequence], bounds[sequence + 1] - bounds[sequence]
        a = c = g = t = 0
        for position in range(text.bounds[sequence + 1] - 1, first - 1, -1):
            if position - first < size:
                text.bases[position] = unpadded[bounds[sequence] + position - first]
            base = text.bases[position]
            a, c = (a << 1 | (base == 0)) & window_mask, (c << 1 | (base == 1)) & window_mask
            g, t = (g << 1 | (base == 2)) & window_mask, (t << 1 | (base == 3)) & window_mask
            text.penalties[position] = 0 if a | c | g | t == window_mask else NO_WINDOW
            text.one_hot[position, 0] = a | c << 32
            text.one_hot[position, 1] = g | t << 32


@jit
def branch_all(
    text: PaddedText,
    scratch: Scratch,
    starts: Array,
    mutations: int,
    patterns: Array,
    scores: Array,
) -> None:
    """Search from each start, and write its result to `patterns` and `scores`."""
    for start in range(len(starts)):
        start_distances = scratch.start_distances[len(starts) - 1 - start :]
        if start > 0 and starts[start] == starts[start - 1] + 1:
            slide_distances(text, starts[start], start_distances)
        else:
            compute_distances(text, starts[start], start_distances)
        for at in range(0, text.bounds[-1], LANES):
            penalised = lanes.add(
                lanes.load(start_distances, at, LANES), lanes.load(text.penalties, at, LANES)
            )
            lanes.store(scratch.distances, at, penalised)
        scores[start], patterns[start] = branch(text, starts[start], mutations, scratch)


@jit
def compute_distances(text: PaddedText, start: int, distances: Array) -> None:
    """Write the Hamming distance from the l-mer at `start` to the l-mer at every position."""
    for at in range(0, text.bounds[-1], LANES):
        distance = lanes.splat(np.uint8(text.length), LANES)
        for offset in range(text.length):
            base = lanes.splat(np.uint8(text.bases[start + offset]), LANES)
            # `lanes.equal` gives -1 in each lane that matches.
            distance = lanes.add(
                distance, lanes.equal(lanes.load(text.bases, at + offset, LANES), base)
            )
        lanes.store(distances, at, distance)


@jit
def slide_distances(text: PaddedText, start: int, distances: Array) -> None:
    """Write what `compute_distances` would, by updating the distances of the previous start.

    On entry, distances[p] is the distance between the l-mers at `start` - 1 and p - 1.
    """
    bases, length = text.bases, text.length
    leaving, entering = (
        lanes.splat(np.uint8(bases[start - 1]), LANES),
        lanes.splat(np.uint8(bases[start + length - 1]), LANES),
    )
    for at in range(1, text.bounds[-1], LANES):
        change = lanes.subtract(
            lanes.equal(lanes.load(bases, at + length - 1, LANES), entering),
            lanes.equal(lanes.load(bases, at - 1, LANES), leaving),
        )
        lanes.store(distances, at, lanes.add(lanes.load(distances, at, LANES), change))
    distances[0] = 0
    for offset in range(length):
        distances[0] += bases[offset] != bases[start + offset]


@jit
def branch(text: PaddedText, start: int, mutations: int, scratch: Scratch) -> tuple[int, np.uint64]:
    """One start's best score and pattern. `scratch.distances` must hold the start's distances."""
    pattern = np.uint64(0)
    for offset in range(text.length):
        pattern = (pattern << np.uint64(2)) | np.uint64(text.bases[start + offset])
    scratch.current[0], scratch.current[1] = text.one_hot[start, 0], text.one_hot[start, 1]
    position = text.length - 1
    base = base_at(pattern, text.length, position)
    # Substituting a base for itself scores the start as it is.
    score = substitute_and_score(text, scratch, position, base, base)
    best = (score, pattern)
    for step in range(1, mutations + 1):
        gain, position, base = best_neighbour(pattern, text.length, scratch.gains)
        old_base = base_at(pattern, text.length, position)
        pattern ^= np.uint64(old_base ^ base) << np.uint64(2 * (text.length - 1 - position))
        for changed in (old_base, base):
            scratch.current[changed // 2] ^= np.uint64(1) << np.uint64(changed % 2 * 32 + position)
        scored = (score + len(text.bounds) - 1 - gain, pattern)
        if scored < best:
            best = scored
        if step < mutations:
            score = substitute_and_score(text, scratch, position, old_base, base)
    return best


@jit
def substitute_and_score(
    text: PaddedText, scratch: Scratch, position: int, old_base: int, new_base: int
) -> int:
    """Update the distances for one substitution in the pattern, and return the new score.

    The same pass writes the gains of the new pattern's neighbours to `scratch.gains`.
    """
    distances, masks, offsets = scratch.distances, scratch.near_masks, scratch.near_offsets
    bases, one_hot, bounds, byte_gains = text.bases, text.one_hot, text.bounds, scratch.byte_gains
    old, new = lanes.splat(np.uint8(old_base), LANES), lanes.splat(np.uint8(new_base), LANES)
    pattern_ac, pattern_gt = scratch.current[0], scratch.current[1]
    scratch.gains.fill(0)
    score = 0
    for sequence in range(len(bounds) - 1):
        minima = lanes.splat(np.uint8(NO_WINDOW), LANES)
        for at in range(bounds[sequence], bounds[sequence + 1], LANES):
            column = lanes.load(bases, at + position, LANES)
            change = lanes.subtract(lanes.equal(column, new), lanes.equal(column, old))
            updated = lanes.add(lanes.load(distances, at, LANES), change)
            lanes.store(distances, at, updated)
            minima = lanes.minimum(minima, updated)
        min_distance = lanes.least(minima)
        score += min_distance

        # List the vectors that have near windows, then OR those windows together. Which vectors
        # they are is unpredictable, so both loops are branchless.
        limit, count = lanes.splat(np.uint8(min_distance + 2), LANES), np.uint64(0)
        for at in range(bounds[sequence], bounds[sequence + 1], LANES):
            mask = lanes.to_bits(lanes.less(lanes.load(distances, at, LANES), limit))
            masks[count], offsets[count] = mask, at
            count += np.uint64(mask != 0)
        near_ac = near_gt = nearest_ac = nearest_gt = entry = np.uint64(0)
        while entry < count:
            mask = masks[entry]
            window = np.uint64(offsets[entry] + trailing_zeros(mask))
            masks[entry] = mask = mask & (mask - np.uint64(1))
            entry += np.uint64(mask == 0)
            if_nearest = np.uint64(0) - np.uint64(distances[window] == min_distance)
            near_ac |= one_hot[window, 0]
            near_gt |= one_hot[window, 1]
            nearest_ac |= one_hot[window, 0] & if_nearest
            nearest_gt |= one_hot[window, 1] & if_nearest

        # Where a nearest window already mismatches the pattern, no substitution raises the minimum.
        mismatches = (nearest_ac & ~pattern_ac) | (nearest_gt & ~pattern_gt)
        mismatches |= (mismatches << np.uint64(32)) | (mismatches >> np.uint64(32))
        for half, near, nearest in ((0, near_ac, nearest_ac), (LANES, near_gt, nearest_gt)):
            gain = lanes.add(lanes.from_bits(nearest), lanes.from_bits(near | mismatches))
            lanes.store(byte_gains, half, lanes.add(lanes.load(byte_gains, half, LANES), gain))
        if sequence % SEQUENCES_PER_FLUSH == SEQUENCES_PER_FLUSH - 1 or sequence == len(bounds) - 2:
            for neighbour in range(4 * MAX_LENGTH):
                scratch.gains[neighbour] += byte_gains[neighbour]
                byte_gains[neighbour] = 0
    return score


@jit
def best_neighbour(pattern: np.uint64, length: int, gains: Array) -> tuple[int, int, int]:
    """The best neighbour's gain, and the position and new base of its substitution."""
    best = -1
    for base in range(4):
        for position in range(length):
            old_base = base_at(pattern, length, position)
            # In alphabetical order, the neighbours that lower a base come first, leftmost first,
            # and then those that raise one, rightmost first. The key ranks by gain, then by that.
            order = position if base < old_base else 2 * MAX_LENGTH - 1 - position
            key = (gains[MAX_LENGTH * base + position] << 8) | (255 - 4 * order - base)
            best = max(best, -1 if base == old_base else key)
    order, base = divmod(255 - (best & 255), 4)
    return best >> 8, min(order, 2 * MAX_LENGTH - 1 - order), base


@jit
def base_at(pattern: np.uint64, length: int, position: int) -> int:
    return int(np.int64(pattern >> np.uint64(2 * (length - 1 - position))) & 3)
