"""The peak memory of `bench align` for 1 and for 10 million reads, which are piped in.

Usage: align_memory.py REFERENCE [VARIANT]
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from align_bwamem.index.store import find_index
from align_bwamem.io.simulate import simulate_reads
from hetbench.sequences import decode

READS_PER_CHUNK, READ_LENGTH = 20_000, 150


def peak_bytes(reference: Path, variant: str, count: int) -> int:
    genome, random = find_index(reference).genome, np.random.default_rng(0)
    command = [sys.executable, "-m", "hetbench", "align", str(reference), "-"]
    with subprocess.Popen(
        [*command, "--variant", variant], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as bench:
        assert bench.stdin
        for _ in range(count // READS_PER_CHUNK):
            chunk = simulate_reads(random, genome, READS_PER_CHUNK, READ_LENGTH, 0.01, 0)
            bases = decode(chunk.bases)
            reads = (bases[at : at + READ_LENGTH] for at in range(0, len(bases), READ_LENGTH))
            bench.stdin.write("".join(f"@read\n{read}\n+\n{read}\n" for read in reads).encode())
        bench.stdin.close()
        _, status, usage = os.wait4(bench.pid, 0)
    if status:
        sys.exit("bench align failed")
    return usage.ru_maxrss * 1024


def main(reference: str, variant: str = "cpu") -> None:
    peak_bytes(Path(reference), variant, READS_PER_CHUNK)  # compile first, as that has its own peak
    small, large = (peak_bytes(Path(reference), variant, count) for count in (10**6, 10**7))
    print(f"1 million reads   {small / 2**20:,.0f} MiB")
    print(f"10 million reads  {large / 2**20:,.0f} MiB  {large / small - 1:+.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
