"""Whether `bench motif` lists only true motifs, in peaks with overlaps, repeats and many factors.

Usage: CHRX=chrX.fa.gz motif_peaks.py [--variant V] [TRIAL]...

With no trial named, all run. They read ../shared, or $HETBENCH_SHARED, and need the extra `jaspar`.
The trials on windows read a human chromosome from $CHRX. The exit status is 1 if a trial misses its
goal.
"""

import itertools
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hetbench.sequences import AMBIGUOUS, encode, read_fasta, reverse_complement
from motif_inputs import REAL_SETS, SHARED, is_match, save
from motif_pb import Findings, Motif, format_motifs
from motif_trials import Find, false_alarms, run_trials

# The consensus of the AluS family, without its tail of A.
ALU = (
    "GGCCGGGCGCGGTGGCTCACGCCTGTAATCCCAGCACTTTGGGAGGCCGAGGCGGGCGGATCACCTGAGGTCAGGAGTTCGAGACCAGCCTGG"
    "CCAACATGGTGAAACCCCGTCTCTACTAAAAATACAAAAATTAGCCGGGCGTGGTGGCGCGCGCCTGTAATCCCAGCTACTCGGGAGGCTGAG"
    "GCAGGAGAATCGCTTGAACCCGGGAGGCGGAGGTTGCAGTGAGCCGAGATCGCGCCACTGCACTCCAGCCTGGGCGACAGAGCGAGACTCCGT"
    "CTC"
)
FAMILIES = {"CTCF": ("CTCF",), "Klf1": ("KLF", "SP"), "p73": ("TP53", "TP63", "TP73")}
WINDOW_SETS, WINDOWS, WINDOW_BASES = 20, 500, 200


def standing_out(found: Findings) -> list[str]:
    return [motif.consensus for motif in found.motifs if motif.stands_out]


def hard(find: Find, folder: Path) -> Iterator[tuple[str, bool]]:
    """The sets that ../shared/inputs/peaks/make-hard writes, with five seeds."""
    for seed in range(1, 6):
        maker = SHARED / "inputs" / "peaks" / "make-hard"
        subprocess.run([sys.executable, maker, folder, str(seed)], check=True)
        # `overlapping_unnamed` has the same sequences as `overlapping`.
        for name in ("overlapping", "interspersed", "spaced", "simple_repeat", "rare", "dashes"):
            found = find(folder / f"{name}.fa")
            line = f"{name}, seed {seed}: {' '.join(standing_out(found)) or 'nothing'}"
            yield line, is_right(name, found, folder)


def is_right(name: str, found: Findings, folder: Path) -> bool:
    listed, first = standing_out(found), found.motifs[0]
    if name in ("overlapping", "interspersed"):
        return not listed and found.shared_stretches > 0
    if name == "rare":
        planted = ["TGTTTACTTA", (folder / "rare.txt").read_text().strip()]
        return len(listed) == 2 and all(map(is_match, listed, planted))
    if name == "spaced":
        rows = format_motifs(found, "bed").splitlines()
        sites = [site for site in first.aligned_sites if site.record < 160]
        real = sum("CGGA" in site.bases and "TCCG" in site.bases for site in sites)
        return len(listed) == 1 and real >= 0.95 * max(len(rows), 160)
    if name == "simple_repeat":
        return len(listed) == 1 and is_match(listed[0], "GGAA" * 5) and bool(first.repeat_unit)
    return listed == ["GATGACGTCA"] and len(first.aligned_sites) == 60


def window_sets(folder: Path) -> Iterator[Path]:
    bases = encode(next(read_fasta(os.environ["CHRX"])).letters)
    for seed in range(WINDOW_SETS):
        starts = np.random.default_rng(seed).integers(len(bases) - WINDOW_BASES, size=2 * WINDOWS)
        windows = [bases[start : start + WINDOW_BASES] for start in starts]
        yield save(
            folder / "in.fa", [window for window in windows if AMBIGUOUS not in window][:WINDOWS]
        )


def windows_genome(find: Find, folder: Path) -> Iterator[tuple[str, bool]]:
    firsts = [find(path, genome=os.environ["CHRX"]).motifs[0] for path in window_sets(folder)]
    yield false_alarms(firsts, "random windows")


def windows_shuffle(find: Find, folder: Path) -> Iterator[tuple[str, bool]]:
    by_set = [standing_out(find(path)) for path in window_sets(folder)]
    listed = list(itertools.chain(*by_set))
    pieces = [consensus for consensus in listed if is_piece_of_alu(consensus)]
    line = f"{sum(map(bool, by_set))} of {WINDOW_SETS} sets report a motif ({' '.join(listed)})"
    yield f"{line}; {len(pieces)} are pieces of Alu", not pieces


def is_piece_of_alu(consensus: str) -> bool:
    """On either strand, with one mismatch in ten bases at most."""
    alu = encode(ALU.encode())
    both = np.concatenate([alu, [AMBIGUOUS], reverse_complement(alu)])
    windows = np.lib.stride_tricks.sliding_window_view(both, len(consensus))
    return bool((windows != encode(consensus.encode())).sum(axis=1).min() <= len(consensus) // 10)


def names(find: Find, _folder: Path) -> Iterator[tuple[str, bool]]:
    """On the real sets, the first motif's name and the sites that any two motifs share."""
    for name, real in REAL_SETS.items():
        motifs = find(real.path, strands=real.strands, known="jaspar").motifs
        shared = max(itertools.starmap(shared_share, itertools.permutations(motifs, 2)))
        nearest = [", ".join(match.name for match in motif.known) or "-" for motif in motifs]
        is_named = name not in FAMILIES or nearest[0].upper().startswith(FAMILIES[name])
        line = f"{name}: {'; '.join(nearest)}; at most {shared:.0%} of a motif's sites are shared"
        yield line, is_named and shared <= 0.5


def shared_share(motif: Motif, other: Motif) -> float:
    """The share of a motif's sites that overlap one of the other's, by any base."""
    others = {site.record: site for site in other.aligned_sites}
    pairs = [(site, others[site.record]) for site in motif.aligned_sites if site.record in others]
    return sum(a.start < b.end and b.start < a.end for a, b in pairs) / len(motif.aligned_sites)


if __name__ == "__main__":
    run_trials(__doc__, hard, windows_genome, windows_shuffle, names)
