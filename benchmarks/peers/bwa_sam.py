"""Times FASTQ to SAM against `bwa mem`, with the same threads, on simulated reads.

A rate is printed only if the SAM is bwa's byte for byte, apart from @PG; otherwise the exit status
is 1. The rates leave start-up out: bwa's time for one read is subtracted from its total, and our
first run of the file is not timed. `--whole` also times the whole commands, with a warm cache.
`--pairs` takes the reads as the two ends of fragments, from two files, with `-K 10000000`.
"""

import argparse
import hashlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hetbench
from align_bwamem.commands import BATCH_BASES
from align_bwamem.index.files import write_index
from align_bwamem.index.layout import Index
from align_bwamem.index.store import find_index
from align_bwamem.io.pairs import BASES_PER_THREAD
from align_bwamem.io.simulate import simulate_pairs, simulate_reads
from align_bwamem.io.stream import AlignRequest, align_file, write_in_background
from align_bwamem.problem import Reads
from bwa_agreement import run, write_fastq

SAME_BATCHES = f"-K{BASES_PER_THREAD}"  # as `AlignRequest` has by default


def digest(sam: Path) -> bytes:
    """The SHA-256 of a SAM file without its @PG line. This deletes the file."""
    with sam.open("rb") as stream:
        lines = itertools.takewhile(lambda line: not line.startswith(b"@PG"), stream)
        head = b"".join(lines)
        total = hashlib.file_digest(stream, lambda: hashlib.sha256(head))
    sam.unlink()
    return total.digest()


def time_bwa(prefix: Path, reads: list[Path], threads: int, sam: Path) -> float:
    start = time.perf_counter()
    command = [
        "bwa",
        "mem",
        f"-t{threads}",
        *[SAME_BATCHES] * (len(reads) - 1),
        "-o",
        *map(str, (sam, prefix, *reads)),
    ]
    subprocess.run(command, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def time_ours(runner: hetbench.Runner, index: Index, request: AlignRequest, sam: Path) -> float:
    start = time.perf_counter()
    with hetbench.open_output(sam) as stream:
        write_in_background(align_file(runner, request, index), stream)
    return time.perf_counter() - start


def time_command(runner: hetbench.Runner, prefix: Path, reads: list[Path], sam: Path) -> float:
    options = [f"--variant={runner.variant.name}", f"-t{runner.device.threads}", "-o", sam]
    start = time.perf_counter()
    run(sys.executable, "-m", "hetbench", "align", prefix, *reads, SAME_BATCHES, *options)
    return time.perf_counter() - start


def compare(arguments: argparse.Namespace, folder: Path) -> bool:
    index, is_same = find_index(arguments.reference), True
    prefix, sam = folder / "index", folder / "out.sam"
    reads = [folder / "reads.fq", folder / "mates.fq"][: 1 + arguments.pairs]
    write_index(index, prefix)
    request = AlignRequest(
        arguments.reference, reads[0], "sam", BATCH_BASES, mates=reads[1] if reads[1:] else None
    )
    runners = [
        hetbench.Runner("align_bwamem", variant=variant, threads=arguments.threads)
        for variant in arguments.variants
    ]
    for length in arguments.lengths:
        random, seconds = np.random.default_rng(length), []
        for count in (len(reads), arguments.reads):
            simulate = simulate_pairs if arguments.pairs else simulate_reads
            bases = simulate(
                random, index.genome, count // len(reads), length, 0.01, arguments.indels
            ).bases
            for end, path in enumerate(reads):
                own = bases.reshape(-1, len(reads), length)[:, end].ravel()
                bounds = np.arange(0, len(own) + 1, length)
                write_fastq(path, Reads(own, bounds, own[:0], np.zeros_like(bounds)))
            seconds.append(time_bwa(prefix, reads, arguments.threads, sam))
        theirs, expected = seconds[1] - seconds[0], digest(sam)
        print(f"{length} bases  bwa mem {arguments.reads / theirs:12,.0f} reads/s", flush=True)
        for runner in runners:
            runs = [
                (time_ours(runner, index, request, sam), digest(sam))
                for _ in range(arguments.runs + 1)
            ]
            outcome = "DIFFERENT"
            if all(sam_digest == expected for _, sam_digest in runs):
                outcome = "identical"
                if arguments.runs:
                    ours = statistics.median(taken for taken, _ in runs[1:])
                    rate, ratio = arguments.reads / ours, theirs / ours
                    outcome = f"{rate:12,.0f} reads/s  {ratio:.1f} times bwa, identical"
            print(f"{length} bases  {runner.variant.name:7} {outcome}", flush=True)
            is_same &= outcome != "DIFFERENT"
            if arguments.whole:
                runs = [(time_command(runner, prefix, reads, sam), digest(sam)) for _ in range(3)]
                outcome = "DIFFERENT"
                if all(sam_digest == expected for _, sam_digest in runs):
                    whole = statistics.median(taken for taken, _ in runs)
                    outcome = f"{whole:.1f} s, against bwa's {seconds[1]:.1f} s"
                print(f"  whole command {outcome}", flush=True)
                is_same &= outcome != "DIFFERENT"
    return is_same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--variants", nargs="+", default=["cpu"])
    parser.add_argument("--reads", type=int, default=1_000_000)
    parser.add_argument("--lengths", type=int, nargs="+", default=[150])
    parser.add_argument("--indels", type=float, default=0.0, help="one-base indels per base")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each variant")
    parser.add_argument("--pairs", action="store_true", help="--reads / 2 pairs")
    parser.add_argument("--whole", action="store_true", help="also time the whole commands")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not compare(parser.parse_args(), Path(folder)))


if __name__ == "__main__":
    main()
