"""The peak memory of `bench align` for different numbers of reads, which are piped in."""

import argparse
import contextlib
import math
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import BinaryIO

import numpy as np

from align_bwamem.index.store import find_index
from align_bwamem.io.simulate import simulate_pairs, simulate_reads
from hetbench.sequences import decode

READS_PER_CHUNK, READ_LENGTH = 20_000, 150


def drain(output: BinaryIO, megabytes_per_second: float) -> None:
    while output.read(10**6):
        time.sleep(1 / megabytes_per_second)


def peak_bytes(arguments: argparse.Namespace, count: int) -> int:
    genome, random = find_index(arguments.reference).genome, np.random.default_rng(0)
    simulate, ends = (simulate_pairs, 2) if arguments.pairs else (simulate_reads, 1)
    outlets, inlets = zip(*(os.pipe() for _ in range(ends)), strict=True)
    command = [sys.executable, "-m", "hetbench", "align", "-v1", "--variant", arguments.variant]
    command += [arguments.reference, *(f"/dev/fd/{outlet}" for outlet in outlets)]
    bench = subprocess.Popen(command, pass_fds=outlets, stdout=subprocess.PIPE)
    threading.Thread(target=drain, args=(bench.stdout, arguments.megabytes)).start()
    for outlet in outlets:
        os.close(outlet)
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(os.fdopen(inlet, "w")) for inlet in inlets]
        for _ in range(count // READS_PER_CHUNK):
            chunk = simulate(random, genome, READS_PER_CHUNK // ends, READ_LENGTH, 0.01, 0)
            bases = decode(chunk.bases)
            reads = [bases[at : at + READ_LENGTH] for at in range(0, len(bases), READ_LENGTH)]
            for end, stream in enumerate(streams):
                stream.write("".join(f"@read\n{read}\n+\n{read}\n" for read in reads[end::ends]))
    _, status, usage = os.wait4(bench.pid, 0)
    if status:
        sys.exit("bench align failed")
    return usage.ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("variant", nargs="?", default="cpu")
    parser.add_argument("--pairs", action="store_true", help="half as many pairs, in two pipes")
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 10], help="of reads")
    parser.add_argument("--megabytes", type=float, default=math.inf, help="of SAM read per second")
    arguments = parser.parse_args()
    peak_bytes(arguments, READS_PER_CHUNK)  # compile first, as that has its own peak
    for millions in arguments.millions:
        peak = peak_bytes(arguments, millions * 10**6)
        print(f"{millions:3} million reads  {peak / 2**20:,.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
