"""Counts sequences by their least distance to patterns, on CPU threads.

Each of 64 lanes holds one pattern on one strand. A table gives the lanes' distances to any three
bases at each place in a window, so a window costs one addition for three of its bases.
"""

import numpy as np

from hetbench import Array, Device, lanes
from hetbench.jit import bare, popcount
from hetbench.sequences import AMBIGUOUS
from motif_pb.discovery.panel import Panel

LANES = 64  # bytes at a time
TRIPLETS = 64
TRIPLET_BITS = 6


def tally(device: Device, forms: Array, length: int, panel: Panel) -> Array:
    """Counts by pattern, bin and distance. `forms` is from `patterns.on_strands`."""
    counts = np.zeros((len(forms), 2 * panel.classes, length + 1), np.uint32)
    step, size = LANES // forms.shape[1], -(-length // 3) * TRIPLETS * LANES

    def run_lanes(first: int) -> None:
        memory, part = np.zeros(size + 2 * LANES, np.uint8), slice(first, first + step)
        aligned = memory[-memory.ctypes.data % LANES :]
        table, least = aligned[:size], aligned[size:]
        fill_table(table, forms[part].ravel(), length)
        sequences = (panel.text, panel.bounds, panel.bins)
        scan(table, least, forms.shape[1], *sequences, counts[part])

    list(device.map(run_lanes, range(0, len(forms), step)))
    return counts


@bare
def fill_table(table: Array, forms: Array, length: int) -> None:
    """The table is [place, triplet, lane], with places counted from the window's end."""
    for row in range(len(table) // LANES):
        shift, triplet = row // TRIPLETS * TRIPLET_BITS, row % TRIPLETS
        inside = 0b010101 & ((1 << min(2 * length - shift, TRIPLET_BITS)) - 1)
        for lane in range(len(forms)):
            unequal = np.int64(forms[lane] >> np.uint64(shift)) ^ triplet
            table[row * LANES + lane] = popcount((unequal | unequal >> 1) & inside)


@bare
def scan(
    table: Array, least: Array, strands: int, text: Array, bounds: Array, bins: Array, counts: Array
) -> None:
    length, places = counts.shape[2] - 1, len(table) // (TRIPLETS * LANES)
    for sequence in range(len(bins)):
        smallest, window, in_a_row = lanes.splat(np.uint8(length), LANES), 0, 0
        for position in range(np.uint64(bounds[sequence]), np.uint64(bounds[sequence + 1])):
            base = text[position]
            window = window << 2 | base & 3
            in_a_row = 0 if base == AMBIGUOUS else in_a_row + 1
            if in_a_row >= length:
                distances, rest = lanes.splat(np.uint8(0), LANES), window
                for place in range(places):
                    row = place * TRIPLETS + (rest & TRIPLETS - 1)
                    distances = lanes.add(distances, lanes.load(table, row * LANES, LANES))
                    rest >>= TRIPLET_BITS
                smallest = lanes.minimum(smallest, distances)
        lanes.store(least, 0, smallest)
        for pattern in range(len(counts)):
            lane = pattern * strands
            counts[pattern, bins[sequence], min(least[lane], least[lane + strands - 1])] += 1
