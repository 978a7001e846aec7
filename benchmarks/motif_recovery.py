"""How often `bench motif` finds what is there, and how seldom what is not.

Usage: motif_recovery.py [--variant V] [TRIAL]...

With no trial named, all run. Those on real sequences read ../shared/data/motif, or the same under
$HETBENCH_SHARED. motif_peaks.py has the trials on what else real peaks hold. The exit status
is 1 if a trial misses its goal.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hetbench.sequences import decode, encode, reverse_complement
from motif_inputs import (
    BACKGROUNDS,
    REAL_SETS,
    is_match,
    peaks,
    plant,
    planted_15_4,
    random_dna,
    save,
)
from motif_trials import Find, false_alarms, run_trials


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
    yield false_alarms(firsts, "with nothing planted")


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
        yield false_alarms(firsts, f"-l {length}")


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


if __name__ == "__main__":
    on_real_sets = (published, unknown_length, matrix)
    run_trials(__doc__, *on_real_sets, rare, nothing_planted, planted, backgrounds, controls)
