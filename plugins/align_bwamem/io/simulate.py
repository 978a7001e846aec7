"""Simulated inputs: random genomes that are rich in repeats, and reads drawn from any genome."""

import numpy as np
from numpy.random import Generator

from align_bwamem.index.genome import Genome, forward_base
from align_bwamem.problem import Reads
from hetbench import Array, InputError
from hetbench.jit import jit
from hetbench.sequences import AMBIGUOUS, Record, decode, reverse_complement

CONTIG_FRACTIONS = (0.45, 0.3, 0.2, 0.05)
# Interspersed repeats, modelled on the human genome's. Each family has the length of its repeat
# unit, the fraction of the genome that its copies cover, and a copy's maximum divergence.
REPEAT_FAMILIES = ((300, 0.12, 0.2), (3000, 0.12, 0.15), (5000, 0.02, 0.01))
BASES_PER_TANDEM_REPEAT = 20_000
TANDEM_PERIODS = (1, 2, 3, 4, 5, 7, 12, 23, 60, 171)
N_RUNS = 6
INSERT_SIZE, INSERT_DEVIATION = 400, 50  # the first is at least twice the read's length
POOR_SUBSTITUTIONS = 0.12
MAX_FRAGMENT_BASES = 1 << 24  # held at once


def generate_genome(random: Generator, length: int) -> list[Record]:
    """Random contigs with interspersed repeats, tandem repeats and runs of N."""
    bases = random.integers(4, size=length, dtype=np.uint8)

    def insert_copy(repeat: Array, divergence: float) -> None:
        """Overwrite a random stretch of the genome with a mutated copy, on either strand."""
        repeat = repeat[: length // 4].copy()
        changed = random.random(len(repeat)) < divergence
        repeat[changed] = (repeat[changed] + random.integers(1, 4, changed.sum())) % 4
        start = random.integers(length - len(repeat))
        bases[start : start + len(repeat)] = reverse_complement(repeat) if start % 2 else repeat

    for size, fraction, divergence in REPEAT_FAMILIES:
        unit = random.integers(4, size=size, dtype=np.uint8)
        for _ in range(round(fraction * length / (0.75 * size))):
            insert_copy(unit[random.integers(size // 2) :], random.uniform(0, divergence))
    for _ in range(length // BASES_PER_TANDEM_REPEAT + 1):
        unit = random.integers(4, size=random.choice(TANDEM_PERIODS), dtype=np.uint8)
        insert_copy(
            np.resize(unit, random.integers(30, 100 + 10 * len(unit))), random.uniform(0, 0.04)
        )
    for _ in range(N_RUNS):
        insert_copy(np.full(random.integers(1, length // 500 + 2), AMBIGUOUS, np.uint8), 0)
    contigs = np.split(bases, (np.cumsum(CONTIG_FRACTIONS[:-1]) * length).astype(int))
    return [
        Record(f"contig{n}", decode(contig).encode(), 2 * n - 1)
        for n, contig in enumerate(contigs, 1)
    ]


def simulate_reads(
    random: Generator, genome: Genome, count: int, length: int, substitutions: float, indels: float
) -> Reads:
    """Unnamed reads from both strands, each drawn from an unambiguous stretch of one contig."""
    edges = [edge for hole in genome.holes for edge in (hole.offset, hole.offset + hole.length)]
    cuts = np.unique([*genome.bounds, *edges])
    is_clear = ~np.isin(cuts[:-1], [hole.offset for hole in genome.holes])
    start_counts = np.where(is_clear, np.maximum(np.diff(cuts) - length + 1, 0), 0)
    if not start_counts.any():
        raise InputError(f"read_length: the reference has no {length:,} unambiguous bases in a row")
    drawn = random.integers(start_counts.sum(), size=count)
    stretch = np.searchsorted(start_counts.cumsum(), drawn, side="right")
    starts = cuts[stretch] + drawn - (start_counts.cumsum() - start_counts)[stretch]
    bases = np.empty((count, length), np.uint8)
    _copy_with_errors(random, genome.packed, genome.length, starts, substitutions, indels, bases)
    bounds = np.arange(count + 1) * length
    return Reads(bases.reshape(-1), bounds, np.empty(0, np.uint8), np.zeros_like(bounds))


def simulate_pairs(
    random: Generator,
    genome: Genome,
    count: int,
    length: int,
    substitutions: float,
    indels: float,
    poor_share: float = 0.0,
) -> Reads:
    """The two ends of `count` fragments, in turn. `poor_share` of the reads are hard to seed."""
    mean = max(INSERT_SIZE, 2 * length)
    bases, longest = np.empty((count, 2, length), np.uint8), mean + 4 * INSERT_DEVIATION
    for first in range(0, count, step := MAX_FRAGMENT_BASES // longest + 1):
        pairs = bases[first : first + step]
        fragments = simulate_reads(
            random, genome, len(pairs), longest, substitutions, indels
        ).bases.reshape(-1, longest)
        sizes = (
            random.normal(mean, INSERT_DEVIATION, (len(pairs), 1)).astype(int).clip(length, longest)
        )
        pairs[:, 0] = fragments[:, :length]
        pairs[:, 1] = 3 - np.take_along_axis(fragments, sizes - 1 - np.arange(length), axis=1)
    reads = bases.reshape(-1, length)
    poor = np.flatnonzero(random.random(len(reads)) < poor_share)
    reads[poor] ^= random.random((len(poor), length)) < POOR_SUBSTITUTIONS
    bounds = np.arange(len(reads) + 1) * length
    return Reads(bases.reshape(-1), bounds, np.empty(0, np.uint8), np.zeros_like(bounds))


@jit
def _copy_with_errors(
    random: Generator,
    packed: Array,
    genome_length: int,
    starts: Array,
    substitutions: float,
    indels: float,
    reads: Array,
) -> None:
    """Fill each row of `reads` from its start in the genome, on a random strand, with errors."""
    length = reads.shape[1]
    for read in range(len(reads)):
        position, is_reverse = starts[read], random.random() < 0.5
        for offset in range(length):
            chance = random.random()
            position += chance < indels / 2  # a deletion
            base = forward_base(packed, min(position, genome_length - 1))
            if indels / 2 <= chance < indels:  # an insertion
                base = int(4 * random.random())
            else:
                position += 1
            if indels <= chance < indels + substitutions:
                base = (base + 1 + int(3 * random.random())) % 4
            if is_reverse:
                reads[read, length - 1 - offset] = base ^ 3
            else:
                reads[read, offset] = base
