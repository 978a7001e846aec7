"""How often `bench motif` finds what is there, and how seldom what is not.

Usage: motif_recovery.py [--variant V] [TRIAL]...

With no trial named, all run. Those on real sequences read ../shared/data/motif, or the same under
$HETBENCH_SHARED. motif_peaks.py has the trials on what else real peaks hold. The exit status
is 1 if a trial misses its goal.
"""

import argparse
import functools
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import hetbench
import motif_pb
from hetbench import Array
from hetbench.sequences import AMBIGUOUS, decode, encode, reverse_complement
from motif_pb import workloads

Find = Callable[..., motif_pb.Findings]
Random = np.random.Generator
Trial = Callable[[Find, Path], Iterator[tuple[str, bool]]]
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


def published(find: Find, _folder: Path) -> Iterator[tuple[str, bool]]:
    for name, real in REAL_SETS.items():
        for seed in range(5):
            found = find(real.path, real.length, real.mutations, strands=real.strands, seed=seed)
            first = found.motifs[0]
            line = f"{name}, seed {seed}: {first.consensus}, {first.bits} bits"
            yield line, is_match(first.consensus, real.published)


def unknown_length(find: Find, _folder: Path) -> Iterator[tuple[str, bool]]:
    for name, real in REAL_SETS.items():
        found = [motif.consensus for motif in find(real.path).motifs[:3]]
        yield f"{name}: {' '.join(found)}", is_match(found[0], real.published)


def rare(find: Find, folder: Path) -> Iterator[tuple[str, bool]]:
    """5,000 peaks with a motif in a tenth of them, and with none, at the default lengths."""
    matched = exact = 0
    for seed in range(20):
        sequences, motif = peaks(seed, 5000, 0.1)
        first = find(save(folder / "in.fa", sequences)).motifs[0]
        matched += is_match(first.consensus, motif) and bool(first.stands_out)
        exact += first.consensus in (motif, decode(reverse_complement(encode(motif.encode()))))
    yield f"{matched} of 20 match and stand out; {exact} are the planted motif", matched >= 18
    firsts = [find(save(folder / "in.fa", peaks(seed, 5000, 0)[0])).motifs[0] for seed in range(20)]
    alarms, most = sum(bool(m.stands_out) for m in firsts), max(m.bits or 0 for m in firsts)
    yield f"with nothing planted, {alarms} of 20 stand out; at most {most} bits", alarms <= 2


def matrix(find: Find, _folder: Path) -> Iterator[tuple[str, bool]]:
    real = REAL_SETS["p73"]
    first = find(real.path, real.length).motifs[0]
    sites, count = len(first.aligned_sites), len(first.sites)
    line = f"p73: {first.iupac} from {sites} of {count} peaks; {first.matches} are within k"
    yield line, sites > count / 2


def nothing_planted(find: Find, folder: Path) -> Iterator[tuple[str, bool]]:
    for length in ("8", "15", "8-16"):
        firsts = []
        for seed in range(20):
            sequences = random_dna(np.random.default_rng(seed), [600] * 20, (0.5, 0.7)[seed % 2])
            firsts.append(find(save(folder / "in.fa", sequences), length).motifs[0])
        alarms, most = sum(bool(m.stands_out) for m in firsts), max(m.bits or 0 for m in firsts)
        yield f"-l {length}: {alarms} of 20 stand out; at most {most} bits", alarms <= 2


def planted(find: Find, folder: Path) -> Iterator[tuple[str, bool]]:
    matched = stood_out = 0
    for seed in range(50):
        sequences, motif = planted_15_4(seed)
        first = find(save(folder / "in.fa", sequences), 15, 4).motifs[0]
        matched += is_match(first.consensus, motif)
        stood_out += bool(first.stands_out)
    yield f"{matched} of 50 match, and {stood_out} stand out", matched >= 47


def backgrounds(find: Find, folder: Path) -> Iterator[tuple[str, bool]]:
    """A random 10-mer, with one base redrawn, in three sequences of four; and nothing."""
    for name, make in BACKGROUNDS.items():
        matched = alarms = 0
        for seed in range(10):
            random = np.random.default_rng(seed)
            sequences, motif = make(random), decode(random.integers(4, size=10))
            alarms += bool(find(save(folder / "in.fa", sequences), 10).stands_out)
            plant(random, [bases for n, bases in enumerate(sequences) if n % 4], motif, 1)
            first = find(save(folder / "in.fa", sequences), 10).motifs[0]
            matched += is_match(first.consensus, motif)
        line = f"{name}: {matched} of 10 match; with nothing planted, {alarms} of 10 stand out"
        yield line, matched >= 9 and alarms <= 1


def controls(find: Find, folder: Path) -> Iterator[tuple[str, bool]]:
    """The same in 60 sequences of 100 to 200 bases, with a decoy in all input and all control."""
    for count in (15, 60, 600):
        matched = alarms = 0
        for seed in range(10):
            random = np.random.default_rng(seed)
            sequences = random_dna(random, random.integers(100, 200, 60 + count).tolist(), 0.6)
            motif, decoy = map(decode, random.integers(4, size=(2, 10)))
            plant(random, sequences, decoy, 0)
            control = save(folder / "control.fa", sequences[60:])
            found = find(save(folder / "in.fa", sequences[:60]), 10, control=control)
            alarms += bool(found.stands_out)
            plant(random, sequences[:45], motif, 1)
            found = find(save(folder / "in.fa", sequences[:60]), 10, control=control)
            matched += is_match(found.motifs[0].consensus, motif)
        line = f"{count} sequences: {matched} of 10 match; with the decoy alone, {alarms} stand out"
        # A control much smaller than the input is too noisy to promise a ranking.
        yield line, (matched >= 9 or count < 60) and alarms <= 1


def run_trials(description: str, *trials: Trial) -> None:
    """Run the trials that the command line names, and exit."""
    by_name = {trial.__name__: trial for trial in trials}
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=", ".join(by_name))
    parser.add_argument("--variant")
    arguments = parser.parse_args()
    if unknown := set(arguments.trials) - set(by_name):
        parser.error(f"no trial {', '.join(unknown)}; choose from: {', '.join(by_name)}")
    warnings.simplefilter("ignore", hetbench.InputWarning)
    runner = hetbench.Runner("motif_pb", variant=arguments.variant)
    find, misses = functools.partial(motif_pb.find_motifs, runner=runner), 0
    print(f"{runner.variant.name} on {runner.device.info.name}")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.trials or by_name:
            for line, is_met in by_name[name](find, Path(folder)):
                print(f"{name:15}  {'ok  ' if is_met else 'MISS'}  {line}", flush=True)
                misses += not is_met
    sys.exit(1 if misses else 0)


if __name__ == "__main__":
    on_real_sets = (published, unknown_length, matrix)
    run_trials(__doc__, *on_real_sets, rare, nothing_planted, planted, backgrounds, controls)
