"""Real and generated sequences with known motifs, for the trials and the tests of `bench motif`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hetbench import Array
from hetbench.sequences import AMBIGUOUS, decode, encode, reverse_complement
from motif_pb import workloads

Random = np.random.Generator
SHARED = Path(os.environ.get("HETBENCH_SHARED", Path(__file__).parents[2] / "shared"))


class RealSet(NamedTuple):
    file: str
    length: int
    mutations: int
    strands: str
    published: str

    @property
    def path(self) -> Path:
        return SHARED / "data" / "motif" / self.file


REAL_SETS = {
    "CRP": RealSet("crp0.fa", 16, 4, "both", "TGTGANNNNNNTCACA"),
    "LexA": RealSet("lex0.fa", 20, 5, "both", "TACTGTATATAHAHMCAG"),
    "Klf1": RealSet("klf1_200x100.fa", 9, 2, "both", "CCACACCC"),
    "Puf3p": RealSet("puf3p_200_rna.fa", 8, 2, "forward", "TGTAHATA"),
    "CTCF": RealSet("ctcf_top500.fa", 15, 4, "both", "CCACCTGGTGGC"),
    "p73": RealSet("p73_1000.fa", 20, 5, "both", "RRRCWWGYYY" * 2),
}
IUPAC = {"H": "ACT", "M": "AC", "N": "ACGT", "R": "AG", "W": "AT", "Y": "CT"}
REPEAT_UNITS = (b"A", b"T", b"A", b"T", b"CA", b"TG", b"TA", b"CAG")


def is_match(found: str, published: str) -> bool:
    """On either strand, an overlap of three quarters of the shorter with at most one mismatch."""
    for form in (found, decode(reverse_complement(encode(found.encode())))):
        for shift in range(1 - len(form), len(published)):
            pairs = list(zip(form[max(-shift, 0) :], published[max(shift, 0) :], strict=False))
            mismatches = sum(base not in IUPAC.get(code, code) for base, code in pairs)
            if 4 * len(pairs) >= 3 * min(len(form), len(published)) and mismatches <= 1:
                return True
    return False


def random_dna(random: Random, sizes: Sequence[int], at_share: float = 0.5) -> list[Array]:
    shares = np.array([at_share, 1 - at_share, 1 - at_share, at_share]) / 2
    return [random.choice(4, size, p=shares).astype(np.uint8) for size in sizes]


def with_repeats(random: Random, sequences: list[Array]) -> list[Array]:
    for sequence in sequences * 2:
        unit, size = encode(REPEAT_UNITS[random.integers(8)]), random.integers(10, 30)
        overwrite(random, sequence, np.resize(unit, size))
    return sequences


def with_gaps(random: Random, sequences: list[Array]) -> list[Array]:
    for sequence in sequences:
        overwrite(random, sequence, np.full(random.integers(1, len(sequence) // 2), AMBIGUOUS))
    return sequences


def overwrite(random: Random, sequence: Array, bases: Array) -> None:
    offset = random.integers(len(sequence) - len(bases) + 1)
    sequence[offset : offset + len(bases)] = bases


def plant(random: Random, sequences: Sequence[Array], motif: str, redrawn: int) -> None:
    """Put a copy into each sequence, on a random strand and with some positions redrawn."""
    for sequence in sequences:
        copy = encode(motif.encode()).copy()
        copy[random.choice(len(copy), redrawn, replace=False)] = random.integers(4, size=redrawn)
        overwrite(random, sequence, reverse_complement(copy) if random.integers(2) else copy)


def planted_15_4(seed: int) -> tuple[list[Array], str]:
    """The workload 15.4, with each sequence turned to a random strand."""
    problem = workloads.prepare(replace(workloads.WORKLOADS[0], seed=seed))
    rows = problem.arrays["text"].reshape(len(problem.arrays["records"]), -1)[:, :-1]
    turned = np.random.default_rng(seed).integers(2, size=len(rows))
    sequences = [reverse_complement(r) if turn else r for r, turn in zip(rows, turned, strict=True)]
    return sequences, problem.info["planted"]


def peaks(seed: int, count: int, share: float) -> tuple[list[Array], str]:
    """Random peaks of 200 bases. That share has a random 12-mer, with one base redrawn."""
    random = np.random.default_rng([seed, count])
    sequences, motif = random_dna(random, [200] * count, 0.58), decode(random.integers(4, size=12))
    chosen = random.choice(count, round(share * count), replace=False)
    plant(random, [sequences[number] for number in chosen], motif, 1)
    return sequences, motif


def save(path: Path, sequences: Sequence[Array]) -> Path:
    path.write_text("".join(f">s{n}\n{decode(bases)}\n" for n, bases in enumerate(sequences)))
    return path


BACKGROUNDS: dict[str, Callable[[Random], list[Array]]] = {
    "80% A/T": lambda random: random_dna(random, [150] * 60, 0.8),
    "75% G/C": lambda random: random_dna(random, [150] * 60, 0.25),
    "20 to 80% A/T": lambda random: [
        random_dna(random, [150], share)[0] for share in random.uniform(0.2, 0.8, 60)
    ],
    "simple repeats": lambda random: with_repeats(random, random_dna(random, [150] * 60, 0.65)),
    "runs of N": lambda random: with_gaps(random, random_dna(random, [150] * 60)),
    "30 to 1,000 bases": lambda random: random_dna(
        random, np.geomspace(30, 1000, 40, dtype=int).tolist()
    ),
    "16 sequences": lambda random: random_dna(random, [150] * 16),
    "400 of 25 bases": lambda random: random_dna(random, [25] * 400),
}
