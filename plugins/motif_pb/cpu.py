"""The `cpu` variant: Pattern Branching on CPU threads, with SIMD vectors of 64 windows.

Each thread keeps one byte per window, its Hamming distance to the current pattern, and updates
those distances instead of recomputing them. A step of the search substitutes one base, so each
distance changes by at most one. The next start is the current one moved by one base, so its
distances follow from the current start's, shifted by one position.

If m is a sequence's minimum distance, only its "nearest" windows (at m) and its "near" windows (at
m or m + 1) decide the neighbours' scores. So one pass per step scores all 3l neighbours.
`kernels/near_windows.h` states the rule, and defines a neighbour's gain.

A pass takes the sequences in groups, and each of its stages runs over a whole group. Stage by stage
for one sequence at a time, a short sequence spends most of its time in a mispredicted branch and in
waiting for its minimum.
"""

import math
from typing import NamedTuple

import numpy as np

from hetbench import Answer, Array, Device, Problem, lanes
from hetbench.jit import bare, inline, trailing_zeros
from hetbench.sequences import AMBIGUOUS
from motif_pb.problem import MAX_LENGTH, Search
from motif_pb.vectors import LANES, aligned_zeros

NO_WINDOW = 64  # added to the distance where no window begins; the sum is still a positive int8
MAX_COMPARISONS_PER_CHUNK = 2e9  # a fraction of a second, after which progress is reported
# A group's distances should stay in the L1 cache. At most 127, so that its gains fit in a byte.
SEQUENCES_PER_GROUP = 32


class PaddedText(NamedTuple):
    """The problem's text, with each sequence padded to a whole number of vectors."""

    bases: Array
    bounds: Array
    penalties: Array  # 0 where a window begins, and NO_WINDOW elsewhere
    # Bit b of word 4 * e + base is set if position 32 * e + b has that base. The words overlap, so
    # that any window is one load and one shift, in a table that is as small as the text.
    one_hot: Array
    starts: Array
    length: int


class Scratch(NamedTuple):
    """One thread's working memory."""

    # The distances to the current start. Each start views this from one byte earlier than the
    # start before it, which shifts the distances without a copy.
    start_distances: Array
    distances: Array  # to the current pattern, with the penalties added
    current: Array  # the current pattern: bit 32 * base + position of two words
    minima: Array  # the minimum distance of each sequence of the group
    near_masks: Array  # a bit mask for each of the group's vectors that has near windows
    # The low half is where that vector begins. The high half, less a window's distance, is the
    # window's entry in `merged`.
    near_places: Array
    # Two entries for each sequence: its windows at m + 1, and at m, ORed. An entry has a word for
    # each base, as in `PaddedText.one_hot`.
    merged: Array
    byte_gains: Array  # the group's gains, as uint8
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
        one_hot=np.empty(padded_bounds[-1] // 8, np.uint64),
        starts=starts + np.repeat(shifts, np.diff(np.searchsorted(starts, bounds))),
        length=length,
    )
    fill_text(padded, text, bounds)
    return padded


def new_scratch(text: PaddedText, start_count: int) -> Scratch:
    size = text.bounds[-1]
    max_vectors = np.diff(text.bounds[::SEQUENCES_PER_GROUP], append=size).max() // LANES
    return Scratch(
        start_distances=np.zeros(start_count + size + LANES, np.uint8),
        distances=aligned_zeros(size),
        current=np.zeros(2, np.uint64),
        minima=np.zeros(SEQUENCES_PER_GROUP, np.int64),
        near_masks=np.zeros(max_vectors + 1, np.uint64),
        near_places=np.zeros(max_vectors + 1, np.int64),
        merged=aligned_zeros(SEQUENCES_PER_GROUP * LANES).view(np.uint64),
        byte_gains=np.zeros(4 * MAX_LENGTH, np.uint8),
        gains=np.zeros(4 * MAX_LENGTH, np.int32),
    )


@bare
def fill_text(text: PaddedText, unpadded: Array, bounds: Array) -> None:
    """Fill in `text.bases`, `text.penalties` and `text.one_hot` from the problem's arrays."""
    a = c = g = t = unambiguous_run = 0
    for sequence in range(len(bounds) - 2, -1, -1):
        first, size = text.bounds[sequence], bounds[sequence + 1] - bounds[sequence]
        for position in range(text.bounds[sequence + 1] - 1, first - 1, -1):
            if position - first < size:
                text.bases[position] = unpadded[bounds[sequence] + position - first]
            base = text.bases[position]
            unambiguous_run = 0 if base == AMBIGUOUS else unambiguous_run + 1
            text.penalties[position] = 0 if unambiguous_run >= text.length else NO_WINDOW
            a, c = a << 1 | (base == 0), c << 1 | (base == 1)
            g, t = g << 1 | (base == 2), t << 1 | (base == 3)
            if position % 32 == 0:
                words = text.one_hot[position // 8 :]
                words[0], words[1], words[2], words[3] = a, c, g, t


@bare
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


@bare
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


@bare
def slide_distances(text: PaddedText, start: int, distances: Array) -> None:
    """Write what `compute_distances` would, by updating the distances of the previous start.

    On entry, distances[p] is the distance between the l-mers at `start` - 1 and p - 1.
    """
    bases, length = text.bases, text.length
    leaving = lanes.splat(np.uint8(bases[start - 1]), LANES)
    entering = lanes.splat(np.uint8(bases[start + length - 1]), LANES)
    for at in range(1, text.bounds[-1], LANES):
        change = lanes.subtract(
            lanes.equal(lanes.load(bases, at + length - 1, LANES), entering),
            lanes.equal(lanes.load(bases, at - 1, LANES), leaving),
        )
        lanes.store(distances, at, lanes.add(lanes.load(distances, at, LANES), change))
    distances[0] = 0
    for offset in range(length):
        distances[0] += bases[offset] != bases[start + offset]


@bare
def branch(text: PaddedText, start: int, mutations: int, scratch: Scratch) -> tuple[int, np.uint64]:
    """One start's best score and pattern. `scratch.distances` must hold the start's distances."""
    pattern = scratch.current[0] = scratch.current[1] = np.uint64(0)
    for offset in range(text.length):
        pattern = (pattern << np.uint64(2)) | np.uint64(text.bases[start + offset])
        toggle_base(scratch.current, offset, text.bases[start + offset])
    # Substituting a base for itself scores the start as it is.
    score = substitute_and_score(text, scratch, pattern, 0, base_at(pattern, text.length, 0))
    best = (score, pattern)
    for step in range(1, mutations + 1):
        gain, position, base = best_neighbour(pattern, text.length, scratch.gains)
        old_base = base_at(pattern, text.length, position)
        pattern ^= np.uint64(old_base ^ base) << np.uint64(2 * (text.length - 1 - position))
        toggle_base(scratch.current, position, old_base)
        toggle_base(scratch.current, position, base)
        scored = (score + len(text.bounds) - 1 - gain, pattern)
        if scored < best:
            best = scored
        if step < mutations:
            score = substitute_and_score(text, scratch, pattern, position, old_base)
    return best


@inline
def toggle_base(current: Array, position: int, base: int) -> None:
    current[base // 2] ^= np.uint64(1) << np.uint64(base % 2 * 32 + position)


@bare
def substitute_and_score(
    text: PaddedText, scratch: Scratch, pattern: np.uint64, position: int, old_base: int
) -> int:
    """Update the distances, as `pattern` has replaced `old_base`, and return the new score.

    The same pass writes the gains of the new pattern's neighbours to `scratch.gains`.
    """
    new_base = base_at(pattern, text.length, position)
    for neighbour in range(4 * MAX_LENGTH):
        scratch.gains[neighbour] = 0
    score, sequence_count = 0, len(text.bounds) - 1
    for first in range(0, sequence_count, SEQUENCES_PER_GROUP):
        bounds = text.bounds[first : first + SEQUENCES_PER_GROUP + 1]
        score += update_distances(text.bases[position:], bounds, old_base, new_base, scratch)
        merge_near_windows(text.one_hot, list_near_vectors(bounds, scratch), scratch)
        add_gains(len(bounds) - 1, scratch)
    return score


@inline
def update_distances(
    bases: Array, bounds: Array, old_base: int, new_base: int, scratch: Scratch
) -> int:
    """Update a group's distances, given each window's base at the substituted position.

    Writes each sequence's minimum distance to `scratch.minima`, and returns their sum.
    """
    old, new = lanes.splat(np.uint8(old_base), LANES), lanes.splat(np.uint8(new_base), LANES)
    distances, score = scratch.distances, 0
    for sequence in range(len(bounds) - 1):
        minima = lanes.splat(np.uint8(NO_WINDOW), LANES)
        at, end = bounds[sequence], bounds[sequence + 1]
        while at < end:
            column = lanes.load(bases, at, LANES)
            change = lanes.subtract(lanes.equal(column, new), lanes.equal(column, old))
            updated = lanes.add(lanes.load(distances, at, LANES), change)
            lanes.store(distances, at, updated)
            minima = lanes.minimum(minima, updated)
            at += LANES
        scratch.minima[sequence] = minimum = lanes.least(minima)
        score += minimum
    return score


@inline
def list_near_vectors(bounds: Array, scratch: Scratch) -> np.uint64:
    """List a group's vectors that have near windows, and return their number."""
    masks, places, count = scratch.near_masks, scratch.near_places, np.uint64(0)
    for sequence in range(len(bounds) - 1):
        minimum = scratch.minima[sequence]
        limit = lanes.splat(np.uint8(minimum + 2), LANES)
        at, end = bounds[sequence], bounds[sequence + 1]
        place = (2 * sequence + 1 + minimum) << 32
        while at < end:
            mask = lanes.to_bits(lanes.less(lanes.load(scratch.distances, at, LANES), limit))
            masks[count], places[count] = mask, place + at
            count += np.uint64(mask != 0)
            at += LANES
    return count


@inline
def merge_near_windows(one_hot: Array, count: np.uint64, scratch: Scratch) -> None:
    """OR the windows of the `count` listed vectors into `scratch.merged`.

    Each round takes one window from every vector, and keeps the vectors that have more. So no
    branch depends on one sequence's number of near windows, and no step waits for the one before.
    """
    masks, places, merged = scratch.near_masks, scratch.near_places, scratch.merged
    while count:
        kept = np.uint64(0)
        for entry in range(count):
            mask, place = masks[entry], places[entry]
            window = np.uint64((place & 0xFFFFFFFF) + trailing_zeros(mask))
            masks[kept] = mask = mask & (mask - np.uint64(1))
            places[kept] = place
            kept += np.uint64(mask != 0)
            words = lanes.load(one_hot, 4 * np.int64(window >> np.uint64(5)), 4)
            words = lanes.shift_right(words, window & np.uint64(31))
            target = 4 * ((place >> 32) - scratch.distances[window])
            lanes.store(merged, target, lanes.either(lanes.load(merged, target, 4), words))
        count = kept


@inline
def add_gains(sequence_count: int, scratch: Scratch) -> None:
    """Apply the one-pass rule to each sequence of a group, and clear `scratch.merged`."""
    merged, half, low = scratch.merged, np.uint64(32), np.uint64(0xFFFFFFFF)
    pattern_ac, pattern_gt = scratch.current[0], scratch.current[1]
    gains_ac = gains_gt = lanes.splat(np.uint8(0), LANES)
    for sequence in range(np.uint64(sequence_count)):
        words = merged[8 * sequence : 8 * sequence + 8]
        near_ac = words[0] & low | words[1] << half
        near_gt = words[2] & low | words[3] << half
        nearest_ac = words[4] & low | words[5] << half
        nearest_gt = words[6] & low | words[7] << half
        lanes.store(words, 0, lanes.splat(np.uint64(0), 8))
        # Where a nearest window already mismatches the pattern, no substitution raises the minimum.
        mismatches = (nearest_ac & ~pattern_ac) | (nearest_gt & ~pattern_gt)
        mismatches |= (mismatches << half) | (mismatches >> half)
        gains_ac = lanes.add(gains_ac, lanes.from_bits(nearest_ac))
        gains_ac = lanes.add(gains_ac, lanes.from_bits(near_ac | mismatches))
        gains_gt = lanes.add(gains_gt, lanes.from_bits(nearest_gt))
        gains_gt = lanes.add(gains_gt, lanes.from_bits(near_gt | mismatches))
    lanes.store(scratch.byte_gains, 0, gains_ac)
    lanes.store(scratch.byte_gains, LANES, gains_gt)
    for neighbour in range(4 * MAX_LENGTH):
        scratch.gains[neighbour] += scratch.byte_gains[neighbour]


@inline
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


@inline
def base_at(pattern: np.uint64, length: int, position: int) -> int:
    return int(np.int64(pattern >> np.uint64(2 * (length - 1 - position))) & 3)
