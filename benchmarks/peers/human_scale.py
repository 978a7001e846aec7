"""Generates a genome of human size, and measures indexing it. bwa_sam.py can then align to it."""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from align_bwamem.index.store import find_index
from align_runs import BENCH
from human_like import write_genome


def peak_bytes_of_indexing(fasta: Path) -> int:
    _, status, usage = os.wait4(subprocess.Popen([*BENCH, "index", fasta]).pid, 0)
    if status:
        sys.exit("bench index failed")
    return usage.ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chrX", type=Path, help="FASTA of the real sequence")
    parser.add_argument("fasta", type=Path, help="to write")
    parser.add_argument("--bases", type=int, default=3_100_000_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    # A child's peak memory includes its parent's, so the genome is made in another process.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(write_genome, (arguments.fasta, arguments.chrX, arguments.bases, arguments.seed))
    with tempfile.TemporaryDirectory() as folder:
        tiny = Path(folder, "tiny.fa")
        tiny.write_text(f">tiny\n{'ACGT' * 1000}\n")
        peak_bytes_of_indexing(tiny)  # which compiles
        floor = peak_bytes_of_indexing(tiny)
    start = time.perf_counter()
    peak = peak_bytes_of_indexing(arguments.fasta)
    print(
        f"indexing: {time.perf_counter() - start:.0f} s and {peak / 2**30:.2f} GiB, which is "
        f"{(peak - floor) / arguments.bases:.2f} bytes per base above a tiny index's peak"
    )
    start = time.perf_counter()
    find_index(arguments.fasta)
    print(f"the first use's check: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
