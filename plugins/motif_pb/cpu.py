"""Pattern Branching on CPU threads, 64 windows to an instruction.

A thread keeps a byte for each window: its distance to the current pattern. That is never computed
twice. A step changes one position, so each distance moves by at most one; and the next start's
distances are this start's, slid one place along the text.

With m a sequence's least distance, only its windows at m and m + 1 decide the neighbours' scores,
so one pass a step scores all 3l neighbours. `kernels/branch.h` states the rule.
"""

import math
from typing import NamedTuple

import numpy as np

from hetbench import Answer, Array, Device, Problem, lanes
from hetbench.jit import jit, trailing_zeros
from hetbench.sequences import AMBIGUOUS
from motif_pb.problem import MAX_LENGTH, Search

LANES = 64  # bytes at a time
NO_WINDOW = 64  # added to the distance where no window begins; the sum stays a positive int8
PAIRS_A_SLICE = 2e9  # at most: a fraction of a second, between reports of progress
SEQUENCES_A_FLUSH = 127  # each adds at most 2 to a byte


class Text(NamedTuple):
    """The sequences, each padded to whole vectors."""

    bases: Array
    bounds: Array
    penalties: Array  # 0 where a window begins, and NO_WINDOW elsewhere
    windows: Array  # [position, 2] uint64; bit 32 * base + offset is set for each of its bases
    starts: Array
    length: int


class Scratch(NamedTuple):
    slid: Array  # distances to the start, at an offset that falls by one with each slide
    distances: Array
    own: Array  # the pattern, as Text.windows holds a window
    near_masks: Array  # a sequence's vectors that hold windows at m or m + 1, as bit masks
    near_places: Array
    fresh_gains: Array  # uint8
    gains: Array  # [32 * base + position]: by how much that neighbour beats m + 1 in each sequence


def setup(problem: Problem, device: Device) -> Search:
    return search


def search(problem: Problem, device: Device) -> Answer:
    arrays, count, mutations = problem.arrays, problem.items, problem.params["k"]
    text = lay_out(arrays["text"], arrays["bounds"], arrays["starts"], problem.params["l"])
    patterns = device.host_array(count, np.uint64)
    scores = device.host_array(count, np.int32)
    # As few slices as will do, the same number for each thread: entering one holds the GIL.
    pairs = count * len(text.bases) * max(mutations, 1)
    step = math.ceil(count / (device.threads * math.ceil(pairs / PAIRS_A_SLICE / device.threads)))

    def run_slice(first: int) -> int:
        part = slice(first, first + step)
        scratch = new_scratch(text, step)
        branch_all(text, scratch, text.starts[part], mutations, patterns[part], scores[part])
        return min(first + step, count)

    for done in device.map(run_slice, range(0, count, step)):
        device.progress(done, count)
    return {"patterns": patterns, "scores": scores}


def lay_out(text: Array, bounds: Array, starts: Array, length: int) -> Text:
    bounds = bounds.astype(np.int64)
    padded = np.concatenate([[0], np.cumsum(-(-np.diff(bounds) // LANES) * LANES)])
    moves = padded[:-1] - bounds[:-1]
    bases = np.full(padded[-1] + 2 * LANES, AMBIGUOUS, np.uint8)
    laid_out = Text(
        bases=bases,
        bounds=padded,
        penalties=np.empty(padded[-1], np.uint8),
        windows=np.empty((padded[-1], 2), np.uint64),
        starts=starts + np.repeat(moves, np.diff(np.searchsorted(starts, bounds))),
        length=length,
    )
    fill_text(laid_out, text, bounds)
    return laid_out


def new_scratch(text: Text, starts: int) -> Scratch:
    size, vectors = text.bounds[-1], np.diff(text.bounds).max() // LANES
    distances = np.zeros(size + LANES, np.uint8)
    return Scratch(
        slid=np.zeros(starts + size + LANES, np.uint8),
        distances=distances[-distances.ctypes.data % LANES :],
        own=np.zeros(2, np.uint64),
        near_masks=np.zeros(vectors + 1, np.uint64),
        near_places=np.zeros(vectors + 1, np.int64),
        fresh_gains=np.zeros(4 * MAX_LENGTH, np.uint8),
        gains=np.zeros(4 * MAX_LENGTH, np.int32),
    )


@jit
def fill_text(text: Text, unpadded: Array, bounds: Array) -> None:
    inside = (1 << text.length) - 1
    for sequence in range(len(bounds) - 1):
        first, size = text.bounds[sequence], bounds[sequence + 1] - bounds[sequence]
        a = c = g = t = 0
        for position in range(text.bounds[sequence + 1] - 1, first - 1, -1):
            if position - first < size:
                text.bases[position] = unpadded[bounds[sequence] + position - first]
            base = text.bases[position]
            a, c = (a << 1 | (base == 0)) & inside, (c << 1 | (base == 1)) & inside
            g, t = (g << 1 | (base == 2)) & inside, (t << 1 | (base == 3)) & inside
            text.penalties[position] = 0 if a | c | g | t == inside else NO_WINDOW
            text.windows[position, 0] = a | c << 32
            text.windows[position, 1] = g | t << 32


@jit
def branch_all(
    text: Text, scratch: Scratch, starts: Array, mutations: int, patterns: Array, scores: Array
) -> None:
    for start in range(len(starts)):
        slid = scratch.slid[len(starts) - 1 - start :]
        if start > 0 and starts[start] == starts[start - 1] + 1:
            slide(text, starts[start], slid)
        else:
            measure(text, starts[start], slid)
        for place in range(0, text.bounds[-1], LANES):
            penalised = lanes.add(
                lanes.load(slid, place, LANES), lanes.load(text.penalties, place, LANES)
            )
            lanes.store(scratch.distances, place, penalised)
        scores[start], patterns[start] = branch(text, starts[start], mutations, scratch)


@jit
def measure(text: Text, start: int, distances: Array) -> None:
    """The distance from the start to the bases at every position."""
    for place in range(0, text.bounds[-1], LANES):
        left = lanes.splat(np.uint8(text.length), LANES)
        for offset in range(text.length):
            base = lanes.splat(np.uint8(text.bases[start + offset]), LANES)
            left = lanes.add(left, lanes.equal(lanes.load(text.bases, place + offset, LANES), base))
        lanes.store(distances, place, left)


@jit
def slide(text: Text, start: int, distances: Array) -> None:
    """The same, given that distances[p] is from the start before to position p - 1."""
    bases, length = text.bases, text.length
    lost, gained = (
        lanes.splat(np.uint8(bases[start - 1]), LANES),
        lanes.splat(np.uint8(bases[start + length - 1]), LANES),
    )
    for place in range(1, text.bounds[-1], LANES):
        change = lanes.subtract(
            lanes.equal(lanes.load(bases, place + length - 1, LANES), gained),
            lanes.equal(lanes.load(bases, place - 1, LANES), lost),
        )
        lanes.store(distances, place, lanes.add(lanes.load(distances, place, LANES), change))
    distances[0] = 0
    for offset in range(length):
        distances[0] += bases[offset] != bases[start + offset]


@jit
def branch(text: Text, start: int, mutations: int, scratch: Scratch) -> tuple[int, np.uint64]:
    """A start's score and pattern, given its distances."""
    pattern = np.uint64(0)
    for offset in range(text.length):
        pattern = (pattern << np.uint64(2)) | np.uint64(text.bases[start + offset])
    scratch.own[0], scratch.own[1] = text.windows[start, 0], text.windows[start, 1]
    position = text.length - 1
    base = base_at(pattern, text.length, position)
    total = scan(text, scratch, position, base, base)  # a change that changes nothing
    best = (total, pattern)
    for step in range(1, mutations + 1):
        gain, position, base = best_neighbour(pattern, text.length, scratch.gains)
        former = base_at(pattern, text.length, position)
        pattern ^= np.uint64(former ^ base) << np.uint64(2 * (text.length - 1 - position))
        for changed in (former, base):
            scratch.own[changed // 2] ^= np.uint64(1) << np.uint64(changed % 2 * 32 + position)
        scored = (total + len(text.bounds) - 1 - gain, pattern)
        if scored < best:
            best = scored
        if step < mutations:
            total = scan(text, scratch, position, former, base)
    return best


@jit
def scan(text: Text, scratch: Scratch, position: int, former: int, base: int) -> int:
    """Change one position of the pattern, fill in its neighbours' gains and return its score."""
    distances, masks, places = scratch.distances, scratch.near_masks, scratch.near_places
    bases, windows, bounds, fresh = text.bases, text.windows, text.bounds, scratch.fresh_gains
    lost, gained = lanes.splat(np.uint8(former), LANES), lanes.splat(np.uint8(base), LANES)
    own_ac, own_gt = scratch.own[0], scratch.own[1]
    scratch.gains.fill(0)
    total = 0
    for sequence in range(len(bounds) - 1):
        smallest = lanes.splat(np.uint8(NO_WINDOW), LANES)
        for place in range(bounds[sequence], bounds[sequence + 1], LANES):
            column = lanes.load(bases, place + position, LANES)
            change = lanes.subtract(lanes.equal(column, gained), lanes.equal(column, lost))
            moved = lanes.add(lanes.load(distances, place, LANES), change)
            lanes.store(distances, place, moved)
            smallest = lanes.minimum(smallest, moved)
        least = lanes.least(smallest)
        total += least

        # Which vectors hold near windows is anyone's guess, so neither loop branches on it.
        limit, count = lanes.splat(np.uint8(least + 2), LANES), np.uint64(0)
        for place in range(bounds[sequence], bounds[sequence + 1], LANES):
            mask = lanes.to_bits(lanes.less(lanes.load(distances, place, LANES), limit))
            masks[count], places[count] = mask, place
            count += np.uint64(mask != 0)
        near_ac = near_gt = nearest_ac = nearest_gt = entry = np.uint64(0)
        while entry < count:
            mask = masks[entry]
            window = np.uint64(places[entry] + trailing_zeros(mask))
            masks[entry] = mask = mask & (mask - np.uint64(1))
            entry += np.uint64(mask == 0)
            if_nearest = np.uint64(0) - np.uint64(distances[window] == least)
            near_ac |= windows[window, 0]
            near_gt |= windows[window, 1]
            nearest_ac |= windows[window, 0] & if_nearest
            nearest_gt |= windows[window, 1] & if_nearest

        # Where a nearest window differs from the pattern, no change can cost anything.
        loose = (nearest_ac & ~own_ac) | (nearest_gt & ~own_gt)
        loose |= (loose << np.uint64(32)) | (loose >> np.uint64(32))
        for half, near, nearest in ((0, near_ac, nearest_ac), (LANES, near_gt, nearest_gt)):
            gain = lanes.add(lanes.from_bits(nearest), lanes.from_bits(near | loose))
            lanes.store(fresh, half, lanes.add(lanes.load(fresh, half, LANES), gain))
        if sequence % SEQUENCES_A_FLUSH == SEQUENCES_A_FLUSH - 1 or sequence == len(bounds) - 2:
            for neighbour in range(4 * MAX_LENGTH):
                scratch.gains[neighbour] += fresh[neighbour]
                fresh[neighbour] = 0
    return total


@jit
def best_neighbour(pattern: np.uint64, length: int, gains: Array) -> tuple[int, int, int]:
    """The gain, position and base of the best neighbour."""
    best = -1
    for base in range(4):
        for position in range(length):
            former = base_at(pattern, length, position)
            # In ascending order, neighbours lower a base, leftmost first; then they raise one,
            # rightmost first. The key ranks by gain and then by that order.
            order = position if base < former else 2 * MAX_LENGTH - 1 - position
            key = (gains[MAX_LENGTH * base + position] << 8) | (255 - 4 * order - base)
            best = max(best, -1 if base == former else key)
    order, base = divmod(255 - (best & 255), 4)
    return best >> 8, min(order, 2 * MAX_LENGTH - 1 - order), base


@jit
def base_at(pattern: np.uint64, length: int, position: int) -> int:
    return int(np.int64(pattern >> np.uint64(2 * (length - 1 - position))) & 3)
