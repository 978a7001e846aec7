"""Generates a seeded genome with the human one's sizes of chromosomes and shares of repeats.

A real sequence is its chromosome X. Copies of a repeat differ by substitutions and truncation only.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

import hetbench
from hetbench import Array
from hetbench.jit import jit
from hetbench.sequences import AMBIGUOUS, encode, read_fasta


class Repeat(NamedTuple):
    share: float  # of the bases that are written; later repeats overwrite some
    families: int
    length: int  # of a family's consensus
    mean_copy: int  # a copy is that many bases of the consensus's end, on average
    divergence: tuple[float, float]  # of a copy from its consensus


INTERSPERSED = (
    Repeat(0.13, 12, 2500, 220, (0.25, 0.35)),  # MIR and L2
    Repeat(0.17, 400, 1500, 450, (0.08, 0.25)),  # LTR elements and DNA transposons
    Repeat(0.19, 30, 6000, 900, (0.08, 0.25)),  # old L1
    Repeat(0.03, 1, 6000, 1800, (0.005, 0.06)),  # young L1
    Repeat(0.10, 1, 300, 3000, (0.08, 0.18)),  # AluJ and AluS
    Repeat(0.015, 1, 300, 3000, (0.01, 0.07)),  # AluY
)
CHROMOSOME_MEGABASES = (249, 242, 198, 190, 182, 171, 159, 145, 138, 134, 135, 133)
OTHER_MEGABASES = (114, 107, 102, 90, 83, 80, 59, 64, 47, 51, 57)
BASE_SHARES = (0.295, 0.205, 0.205, 0.295)
SIMPLE_SHARE, SIMPLE_PERIODS, SIMPLE_LENGTH = 0.015, (1, 1, 2, 2, 3, 4, 4, 5, 6, 20, 40), 45
SATELLITE_SHARE, MONOMER, MONOMER_DIVERGENCE, SATELLITE_DIVERGENCE = 0.02, 171, 0.25, 0.015
DUPLICATED_SHARE, DUPLICATION_LENGTHS, DUPLICATION_DIVERGENCE = 0.05, (2000, 100_000), (0.001, 0.08)
GAP_SHARE, LINE = 0.03, 60


def write_genome(path: Path, real: Path, length: int, seed: int) -> None:
    real_bases = np.concatenate([encode(record.letters) for record in read_fasta(real)])
    weights = np.array(CHROMOSOME_MEGABASES + OTHER_MEGABASES)
    sizes = np.diff((length - len(real_bases)) * weights.cumsum() // weights.sum(), prepend=0)
    random = np.random.default_rng(seed)
    families = [
        _random_bases(random, r.families * r.length).reshape(-1, r.length) for r in INTERSPERSED
    ]
    monomer = _random_bases(random, MONOMER)

    def generate(number: int) -> bytes:
        generator = np.random.default_rng([seed, number + 1])
        return _fasta(f"chr{number + 1}", _chromosome(generator, sizes[number], families, monomer))

    with ThreadPoolExecutor(hetbench.usable_cores()) as executor, hetbench.write_whole(path) as out:
        out.writelines(executor.map(generate, range(len(sizes))))
        out.write(_fasta("chrX", real_bases))


def _chromosome(
    random: np.random.Generator, size: int, families: list[Array], monomer: Array
) -> Array:
    bases = _random_bases(random, size)
    for repeat, units in zip(INTERSPERSED, families, strict=True):
        _intersperse(random, bases, units, repeat)
    _add_simple_repeats(random, bases, np.array(SIMPLE_PERIODS))
    # The centromere repeats a unit of several diverged monomers, and a run of N follows it.
    unit = np.tile(monomer, random.integers(4, 17))
    _mutate(random, unit, MONOMER_DIVERGENCE)
    array, gap = np.split(
        bases[size // 3 :][: int(size * (SATELLITE_SHARE + GAP_SHARE))],
        [int(size * SATELLITE_SHARE)],
    )
    array[:] = np.resize(unit, len(array))
    _mutate(random, array, SATELLITE_DIVERGENCE)
    for _ in range(round(DUPLICATED_SHARE / 2 * size / np.mean(DUPLICATION_LENGTHS))):
        copied = min(int(random.integers(*DUPLICATION_LENGTHS)), size // 4)
        source, target = random.integers(size - copied, size=2)
        bases[target : target + copied] = bases[source : source + copied]
        _mutate(random, bases[target : target + copied], random.uniform(*DUPLICATION_DIVERGENCE))
    gap[:] = AMBIGUOUS
    return bases


def _random_bases(random: np.random.Generator, size: int) -> Array:
    by_byte = np.searchsorted(np.cumsum(BASE_SHARES), (np.arange(256) + 0.5) / 256).astype(np.uint8)
    return _translated(random.integers(256, size=size, dtype=np.uint8), by_byte)


def _fasta(name: str, bases: Array) -> bytes:
    letters = _translated(bases, np.frombuffer(b"ACGTN", np.uint8).copy())
    whole = len(bases) // LINE
    lines = np.full((whole, LINE + 1), ord("\n"), np.uint8)
    lines[:, :LINE] = letters[: whole * LINE].reshape(-1, LINE)
    return b"".join([f">{name}\n".encode(), lines.data, letters[whole * LINE :].data, b"\n"])


@jit
def _translated(values: Array, table: Array) -> Array:
    """NumPy would first widen the values to 8 bytes each."""
    translated: Array = table[values]
    return translated


@jit
def _mutate(random: np.random.Generator, bases: Array, divergence: float) -> None:
    for _ in range(round(divergence * len(bases))):
        draw = int(random.random() * 3 * len(bases))
        bases[draw // 3] ^= 1 + draw % 3


@jit
def _intersperse(random: np.random.Generator, bases: Array, units: Array, repeat: Repeat) -> None:
    written = 0
    while written < repeat.share * len(bases):
        size = min(int(random.exponential(repeat.mean_copy)) + 30, repeat.length, len(bases))
        copy = bases[int(random.random() * (len(bases) - size)) :][:size]
        unit, is_reverse = units[int(random.random() * len(units))][-size:], random.random() < 0.5
        for offset in range(size):
            copy[offset] = 3 - unit[size - 1 - offset] if is_reverse else unit[offset]
        _mutate(random, copy, random.uniform(*repeat.divergence))
        written += size


@jit
def _add_simple_repeats(random: np.random.Generator, bases: Array, periods: Array) -> None:
    written = 0
    while written < SIMPLE_SHARE * len(bases):
        period = periods[int(random.random() * len(periods))]
        size = min(3 * period + int(random.exponential(SIMPLE_LENGTH)), len(bases))
        run = bases[int(random.random() * (len(bases) - size)) :][:size]
        for offset in range(period, size):
            run[offset] = run[offset - period]
        _mutate(random, run, random.uniform(0.0, 0.1))
        written += size
