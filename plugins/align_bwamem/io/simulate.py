"""Seeded genomes that are rich in repeats, and reads drawn from any genome."""

import numpy as np
from numpy.random import Generator

from align_bwamem.index.genome import Genome, forward_base
from align_bwamem.problem import Reads
from hetbench import Array, InputError
from hetbench.jit import jit
from hetbench.sequences import AMBIGUOUS, Record, decode, reverse_complement

CONTIG_SHARES = (0.45, 0.3, 0.2, 0.05)
# Interspersed families, after the human genome's: a unit's length, the share of the genome that
# its copies cover, and the most that a copy has diverged.
FAMILIES = ((300, 0.12, 0.2), (3000, 0.12, 0.15), (5000, 0.02, 0.01))
BASES_A_TANDEM_REPEAT = 20_000
TANDEM_PERIODS = (1, 2, 3, 4, 5, 7, 12, 23, 60, 171)
N_RUNS = 6


def generate_genome(random: Generator, length: int) -> list[Record]:
    bases = random.integers(4, size=length, dtype=np.uint8)

    def plant(piece: Array, divergence: float) -> None:
        piece = piece[: length // 4].copy()
        changed = random.random(len(piece)) < divergence
        piece[changed] = (piece[changed] + random.integers(1, 4, changed.sum())) % 4
        place = random.integers(length - len(piece))
        bases[place : place + len(piece)] = reverse_complement(piece) if place % 2 else piece

    for size, share, divergence in FAMILIES:
        unit = random.integers(4, size=size, dtype=np.uint8)
        for _ in range(round(share * length / (0.75 * size))):
            plant(unit[random.integers(size // 2) :], random.uniform(0, divergence))
    for _ in range(length // BASES_A_TANDEM_REPEAT + 1):
        unit = random.integers(4, size=random.choice(TANDEM_PERIODS), dtype=np.uint8)
        plant(np.resize(unit, random.integers(30, 100 + 10 * len(unit))), random.uniform(0, 0.04))
    for _ in range(N_RUNS):
        plant(np.full(random.integers(1, length // 500 + 2), AMBIGUOUS, np.uint8), 0)
    contigs = np.split(bases, (np.cumsum(CONTIG_SHARES[:-1]) * length).astype(int))
    return [
        Record(f"contig{n}", decode(one).encode(), 2 * n - 1) for n, one in enumerate(contigs, 1)
    ]


def simulate_reads(
    random: Generator, genome: Genome, count: int, length: int, substitutions: float, indels: float
) -> Reads:
    """Unnamed reads from both strands, from where a contig has no ambiguous letter."""
    edges = [edge for hole in genome.holes for edge in (hole.offset, hole.offset + hole.length)]
    cuts = np.unique([*genome.bounds, *edges])
    is_clear = ~np.isin(cuts[:-1], [hole.offset for hole in genome.holes])
    places = np.maximum(np.diff(cuts) - length + 1, 0) * is_clear
    if not places.any():
        raise InputError(f"read_length: the reference has no {length:,} unambiguous bases in a row")
    drawn = random.integers(places.sum(), size=count)
    stretch = np.searchsorted(places.cumsum(), drawn, side="right")
    starts = cuts[stretch] + drawn - (places.cumsum() - places)[stretch]
    bases = np.empty((count, length), np.uint8)
    _copy_with_errors(random, genome.packed, genome.length, starts, substitutions, indels, bases)
    bounds = np.arange(count + 1) * length
    return Reads(bases.reshape(-1), bounds, np.empty(0, np.uint8), np.zeros_like(bounds))


@jit
def _copy_with_errors(
    random: Generator,
    packed: Array,
    size: int,
    starts: Array,
    substitutions: float,
    indels: float,
    reads: Array,
) -> None:
    length = reads.shape[1]
    for read in range(len(reads)):
        position, is_reverse = starts[read], random.random() < 0.5
        for offset in range(length):
            chance = random.random()
            position += chance < indels / 2  # a deletion
            base = forward_base(packed, min(position, size - 1))
            if indels / 2 <= chance < indels:  # an insertion
                base = int(4 * random.random())
            else:
                position += 1
            if indels <= chance < indels + substitutions:
                base = (base + 1 + int(3 * random.random())) % 4
            reads[read, length - 1 - offset if is_reverse else offset] = base ^ 3 * is_reverse
