"""Writes simulated reads as a sequencer's files have them: long names, binned qualities, gzip."""

import gzip
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import hetbench
from align_bwamem.index.genome import Genome
from align_bwamem.io.simulate import simulate_pairs, simulate_reads
from hetbench import Array

FRAGMENTS_AT_ONCE = 25_000  # in one gzip member
GZIP_LEVEL = 6
SUBSTITUTIONS, INDELS = 0.01, 0.001
# A NovaSeq's four qualities, each as often as it is drawn.
QUALITIES = np.frombuffer(b"F" * 92 + b":" * 4 + b"," * 3 + b"#", np.uint8)
NAME = b"@A00123:45:HXXXXDSX2:1:0000:00000:00000 %d:N:0:ACGTACGT+TGCATGCA\n"


def write_reads(genome: Genome, paths: Sequence[Path], fragments: int, length: int = 150) -> None:
    """Write single reads to one path, or pairs to two. Fewer fragments give a prefix of more."""
    simulate = simulate_pairs if paths[1:] else simulate_reads

    def block(first: int) -> list[bytes]:
        random = np.random.default_rng([length, first])
        reads = simulate(random, genome, FRAGMENTS_AT_ONCE, length, SUBSTITUTIONS, INDELS)
        bases = reads.bases.reshape(-1, len(paths), length)
        texts = (_fastq(random, bases[:, end], first, end) for end in range(len(paths)))
        plain = [text[: fragments - first].tobytes() for text in texts]
        return [gzip.compress(text, GZIP_LEVEL) for text in plain]

    with ThreadPoolExecutor(hetbench.usable_cores()) as executor:
        blocks = list(executor.map(block, range(0, fragments, FRAGMENTS_AT_ONCE)))
    for end, path in enumerate(paths):
        with hetbench.write_whole(path) as stream:
            stream.writelines(texts[end] for texts in blocks)


def _fastq(random: np.random.Generator, bases: Array, first: int, end: int) -> Array:
    """A row of text for each read."""
    count, length = bases.shape
    template = NAME % (end + 1) + b"N" * length + b"\n+\n" + b"F" * length + b"\n"
    rows = np.tile(np.frombuffer(template, np.uint8), (count, 1))
    name_bytes, digits = template.index(b"\n") + 1, range(template.index(b"0000"), NAME.index(b" "))
    numbers = (first + np.arange(count)) * 7919
    for column in (column for column in reversed(digits) if template[column] == ord("0")):
        numbers, rows[:, column] = numbers // 10, ord("0") + numbers % 10
    rows[:, name_bytes:][:, :length] = np.frombuffer(b"ACGT", np.uint8)[bases]
    rows[:, -1 - length : -1] = QUALITIES[
        random.integers(len(QUALITIES), size=bases.shape, dtype="u1")
    ]
    return rows
