"""The time of the whole command `bench motif FASTA`, for random peaks with a planted motif.

Usage: motif_scale.py [--variant V] [PEAKS]...

A first run, which may compile, is reported apart from the median of the next three.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from motif_inputs import is_match, peaks, save

REPEATS = 3


def timed(command: list[str]) -> tuple[float, float, str]:
    """The command's wall and CPU seconds, and its first motif."""
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    table = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return time.perf_counter() - start, cpu, table.splitlines()[1].split()[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("counts", nargs="*", type=int, default=[5000, 50_000], metavar="PEAKS")
    parser.add_argument("--variant")
    arguments = parser.parse_args()
    options = ["--variant", arguments.variant] if arguments.variant else []
    with tempfile.TemporaryDirectory() as folder:
        for count in arguments.counts:
            sequences, motif = peaks(0, count, 0.1)
            path = save(Path(folder, "in.fa"), sequences)
            command = [sys.executable, "-m", "hetbench", "motif", str(path), *options]
            first, *later = (timed(command) for _ in range(1 + REPEATS))
            if not all(is_match(run[2], motif) for run in (first, *later)):
                sys.exit(f"the planted motif {motif} is not first in {count:,} peaks")
            wall, cpu = np.median([run[:2] for run in later], axis=0)
            print(f"{count:,} peaks: {wall:.2f} s, {cpu:.1f} CPU s; first run {first[0]:.2f} s")


if __name__ == "__main__":
    main()
