"""Distance histograms: how many sequences are at each minimum Hamming distance from a pattern.

The counts are integers, so every device gives the same ones. `kernels/histogram.h` explains the
CUDA and OpenCL kernel.

On the CPU, each of a vector's 64 lanes holds one pattern in one orientation. A lookup table gives
the lanes' distances to every possible triplet of bases, for each triplet of a window. So a window
costs one vector addition per three bases, and four windows share each step of the loop.
"""

from typing import Any, NamedTuple

import numpy as np

from hetbench import Accelerator, Array, Buffer, Device, Program, lanes
from hetbench.jit import bare, inline, popcount
from hetbench.sequences import AMBIGUOUS
from motif_pb.discovery.sequence_sets import ScoringSet
from motif_pb.gpu_launch import KERNELS
from motif_pb.vectors import LANES, aligned_zeros

BLOCK = 128
MAX_THREADS_PER_LAUNCH = 1 << 24  # a thread's index must fit in 32 bits

TRIPLET_CODES = 64
TRIPLET_BITS = 6


class TripletText(NamedTuple):
    """A text as the CPU's tally reads it."""

    # For the triplet that ends at each position, its row's offset in a table of one triplet.
    offsets: Array
    ambiguous: Array  # the positions of the ambiguous bases, which include every sequence's last
    bounds: Array
    groups: Array


def count_distances(
    device: Device, orientations: Array, length: int, sequences: ScoringSet
) -> Array:
    """Counts indexed [pattern, group, distance], for the rows of `patterns.orientations`."""
    if isinstance(device, Accelerator):
        return _count_on_accelerator(device, orientations, length, sequences)
    return _count_on_cpu(device, orientations, length, sequences)


def compile_kernel(device: Accelerator, strands: int) -> Program:
    return device.compile(f"{KERNELS}/histogram{device.suffix}", {"STRANDS": strands})


def _count_on_accelerator(
    device: Accelerator, orientations: Array, length: int, sequences: ScoringSet
) -> Array:
    pattern_count, strands = orientations.shape
    program = compile_kernel(device, strands)
    group_count, sequence_count = 2 * sequences.class_count, len(sequences.groups)
    threads_per_sequence = -(-pattern_count // BLOCK) * BLOCK
    sequences_per_launch = max(MAX_THREADS_PER_LAUNCH // threads_per_sequence, 1)
    with device.temporary():
        arrays = (orientations, sequences.text, sequences.bounds, sequences.groups)
        inputs = [device.upload(array) for array in arrays]
        counts = device.zeros((pattern_count, group_count, length + 1), np.uint32)
        for first in range(0, sequence_count, sequences_per_launch):
            numbers = (pattern_count, length, group_count, threads_per_sequence, first)
            arguments: list[Buffer | np.generic] = [*inputs, *map(np.uint32, numbers), counts]
            threads = min(sequences_per_launch, sequence_count - first) * threads_per_sequence
            device.launch(program, "count_distances", *arguments, threads=threads, block=BLOCK)
        return device.download(counts).copy()


def _count_on_cpu(device: Device, orientations: Array, length: int, sequences: ScoringSet) -> Array:
    pattern_count, strands = orientations.shape
    counts = np.zeros((pattern_count, 2 * sequences.class_count, length + 1), np.uint32)
    patterns_per_vector, table_size = LANES // strands, -(-length // 3) * TRIPLET_CODES * LANES
    text = TripletText(
        offsets=np.empty(len(sequences.text), np.uint16),
        ambiguous=np.flatnonzero(sequences.text == AMBIGUOUS),
        bounds=sequences.bounds,
        groups=sequences.groups,
    )
    fill_offsets(text.offsets, sequences.text)

    def count_one_vector(first: int) -> None:
        aligned = aligned_zeros(table_size + LANES)
        table, minima = aligned[:table_size], aligned[table_size:]
        chunk = slice(first, first + patterns_per_vector)
        fill_table(table, orientations[chunk].ravel(), length)
        scan_sequences(table, minima, strands, text, counts[chunk])

    list(device.map(count_one_vector, range(0, pattern_count, patterns_per_vector)))
    return counts


@bare
def fill_table(table: Array, patterns: Array, length: int) -> None:
    """Fill the lookup table: [triplet of the window, counted from its end][triplet code][lane]."""
    for row in range(len(table) // LANES):
        shift, code = row // TRIPLET_CODES * TRIPLET_BITS, row % TRIPLET_CODES
        base_mask = 0b010101 & ((1 << min(2 * length - shift, TRIPLET_BITS)) - 1)
        for lane in range(len(patterns)):
            differences = np.int64(patterns[lane] >> np.uint64(shift)) ^ code
            table[row * LANES + lane] = popcount((differences | differences >> 1) & base_mask)


@bare
def fill_offsets(offsets: Array, text: Array) -> None:
    for position in range(min(len(text), 2)):
        offsets[position] = ((text[0] & 3) << 2 | text[position] & 3) * LANES
    earlier, middle, later = text, text[1:], offsets[2:]
    for position, last in enumerate(text[2:]):
        later[position] = (
            (earlier[position] & 3) << 4 | (middle[position] & 3) << 2 | last & 3
        ) * LANES


@bare
def scan_sequences(
    table: Array, minima: Array, strands: int, text: TripletText, counts: Array
) -> None:
    """Add every sequence to the `counts` of the table's patterns. `minima` is scratch space."""
    length, run, begin = counts.shape[2] - 1, 0, 0
    for sequence in range(len(text.groups)):
        minimum = lanes.splat(np.uint8(length), LANES)
        while begin < text.bounds[sequence + 1]:  # each run of unambiguous bases
            position, end = begin + length - 1, text.ambiguous[run]
            while position < end:
                if end - begin - length < 3:
                    distances = least_distances(table, text.offsets, position, 0)
                    position += 1
                else:  # the last four windows may overlap those before
                    distances = least_distances(table, text.offsets, min(position, end - 4), 1)
                    position += 4
                minimum = lanes.minimum(minimum, distances)
            run, begin = run + 1, end + 1
        lanes.store(minima, 0, minimum)
        group = np.uint64(text.groups[sequence])
        for pattern in range(np.uint64(len(counts))):
            lane = pattern * np.uint64(strands)
            counts[pattern, group, min(minima[lane], minima[lane + np.uint64(strands - 1)])] += 1


@inline
def least_distances(table: Array, offsets: Array, last: int, step: int) -> Any:
    """Each lane's least distance to four windows that end at `last` and then every `step`."""
    first = second = third = fourth = lanes.splat(np.uint8(0), LANES)
    row = 0
    while row < len(table):
        first = lanes.add(first, table_row(table, row, offsets, last))
        second = lanes.add(second, table_row(table, row, offsets, last + step))
        third = lanes.add(third, table_row(table, row, offsets, last + 2 * step))
        fourth = lanes.add(fourth, table_row(table, row, offsets, last + 3 * step))
        row, last = row + TRIPLET_CODES * LANES, last - 3
    return lanes.minimum(lanes.minimum(first, second), lanes.minimum(third, fourth))


@inline
def table_row(table: Array, first_row: int, offsets: Array, position: int) -> Any:
    return lanes.load(table, first_row + offsets[np.uint64(position)], LANES)
