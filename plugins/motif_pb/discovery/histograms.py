"""Distance histograms: how many sequences are at each minimum Hamming distance from a pattern.

The counts are integers, so every device gives the same ones. `kernels/histogram.h` explains the
CUDA and OpenCL kernel.

On the CPU, each of a vector's 64 lanes holds one pattern in one orientation. A lookup table gives
the lanes' distances to every possible triplet of bases, for each triplet of a window. So a window
costs one vector addition per three bases.
"""

import numpy as np

from hetbench import Accelerator, Array, Buffer, Device, Program, lanes
from hetbench.jit import bare, popcount
from hetbench.sequences import AMBIGUOUS
from motif_pb.discovery.sequence_sets import ScoringSet
from motif_pb.gpu import KERNELS

BLOCK = 128
MAX_THREADS_PER_LAUNCH = 1 << 24  # a thread's index must fit in 32 bits

LANES = 64  # bytes per vector
TRIPLET_CODES = 64
TRIPLET_BITS = 6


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

    def count_one_vector(first: int) -> None:
        memory = np.zeros(table_size + 2 * LANES, np.uint8)
        aligned = memory[-memory.ctypes.data % LANES :]
        table, minima = aligned[:table_size], aligned[table_size:]
        chunk = slice(first, first + patterns_per_vector)
        fill_table(table, orientations[chunk].ravel(), length)
        arrays = (sequences.text, sequences.bounds, sequences.groups)
        scan_sequences(table, minima, strands, *arrays, counts[chunk])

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
def scan_sequences(
    table: Array,
    minima: Array,
    strands: int,
    text: Array,
    bounds: Array,
    groups: Array,
    counts: Array,
) -> None:
    """Add every sequence to the `counts` of the table's patterns. `minima` is scratch space."""
    length, triplets = counts.shape[2] - 1, len(table) // (TRIPLET_CODES * LANES)
    for sequence in range(len(groups)):
        minimum, window, unambiguous_run = lanes.splat(np.uint8(length), LANES), 0, 0
        for position in range(np.uint64(bounds[sequence]), np.uint64(bounds[sequence + 1])):
            base = text[position]
            window = window << 2 | base & 3
            unambiguous_run = 0 if base == AMBIGUOUS else unambiguous_run + 1
            if unambiguous_run >= length:
                distances, rest = lanes.splat(np.uint8(0), LANES), window
                for triplet in range(triplets):
                    row = triplet * TRIPLET_CODES + (rest & TRIPLET_CODES - 1)
                    distances = lanes.add(distances, lanes.load(table, row * LANES, LANES))
                    rest >>= TRIPLET_BITS
                minimum = lanes.minimum(minimum, distances)
        lanes.store(minima, 0, minimum)
        for pattern in range(len(counts)):
            lane = pattern * strands
            counts[pattern, groups[sequence], min(minima[lane], minima[lane + strands - 1])] += 1
