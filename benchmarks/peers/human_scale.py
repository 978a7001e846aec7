"""Generates a genome of human size, indexes it, and aligns pairs to it, against `bwa mem`.

Each step leaves its result in FOLDER, and is skipped if that is there: after an interruption, run
the same command again. The steps named `cuda-in-N-GiB` first fill the rest of the card's memory.
"""

import argparse
import functools
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import bwa_sam
import hetbench
from align_bwamem.index.store import find_index
from human_like import write_genome


def generate(arguments: argparse.Namespace) -> str:
    write_genome(arguments.fasta, arguments.chrX, arguments.bases, arguments.seed)
    return f"{arguments.bases:,} bases"


def index(arguments: argparse.Namespace) -> str:
    def peak_bytes(fasta: Path) -> int:
        _, status, usage = os.wait4(subprocess.Popen([*bwa_sam.BENCH, "index", fasta]).pid, 0)
        return sys.exit("bench index failed") if status else usage.ru_maxrss * 1024

    (tiny := arguments.folder / "tiny.fa").write_text(f">tiny\n{'ACGT' * 1000}\n")
    _, floor, start = peak_bytes(tiny), peak_bytes(tiny), time.perf_counter()  # the first compiles
    peak = peak_bytes(arguments.fasta)
    return (
        f"{time.perf_counter() - start:.0f} s and {peak / 2**30:.2f} GiB, which is "
        f"{(peak - floor) / arguments.bases:.2f} bytes per base above a tiny index's peak"
    )


def check(arguments: argparse.Namespace) -> str:
    find_index(arguments.fasta)
    return "the index is sound"


def simulate(arguments: argparse.Namespace) -> str:
    bwa_sam.write_files(find_index(arguments.fasta).genome, arguments.files, arguments)
    return f"{arguments.files.many_count:,} reads"


def run_bwa(arguments: argparse.Namespace) -> str:
    rate = bwa_sam.time_bwa(arguments.fasta, arguments.files, arguments.expected, arguments)
    return f"{rate:.0f} reads/s"


def align(variant: str, free_gib: int | None, arguments: argparse.Namespace) -> str:
    files, bwa_rate = arguments.files, float((arguments.folder / "bwa.txt").read_text().split()[0])
    command, ballast = bwa_sam.align_command(variant, arguments.fasta, arguments), []
    if variant == "cpu":  # which would take minutes for all reads
        seconds = bwa_sam.time_verified(command, files.few, arguments.expected)
        return f"{files.few_count:,} reads in {seconds:.0f} s, with start-up and any compiling"
    if free_gib:
        device = hetbench.Runner("align_bwamem", variant=variant).device
        assert isinstance(device, hetbench.Accelerator)
        ballast.append(device.empty(device.free_bytes() - (free_gib << 30), "u1"))
    else:
        bwa_sam.time_start_up(command, files)  # which compiles
    return bwa_sam.time_ours(command, files, arguments.expected, bwa_rate, arguments.runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chrX", type=Path, help="FASTA of the real sequence")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--bases", type=int, default=3_100_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--caps", type=int, nargs="*", default=[16], help="GiB of device memory")
    parser.add_argument("--step", help="run only this one")
    bwa_sam.add_options(parser, reads=20_000_000, bwa_reads=400_000)
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    arguments.fasta, arguments.expected = folder / "genome.fa", folder / "bwa.sam"
    arguments.files = bwa_sam.name_files(folder, 2, arguments)
    steps: dict[str, Callable[[argparse.Namespace], str]]
    steps = {"genome": generate, "index": index, "check": check, "reads": simulate, "bwa": run_bwa}
    steps |= {variant: functools.partial(align, variant, None) for variant in arguments.variants}
    for cap in arguments.caps if "cuda" in arguments.variants else ():
        steps[f"cuda-in-{cap}-GiB"] = functools.partial(align, "cuda", cap)
    if arguments.step:
        start, result = time.perf_counter(), steps[arguments.step](arguments)
        (folder / "ours.sam").unlink(missing_ok=True)
        with hetbench.write_whole(folder / f"{arguments.step}.txt") as stream:
            stream.write(f"{result} (the step took {time.perf_counter() - start:.0f} s)".encode())
        return
    for name in steps:
        # A child's peak memory includes its parent's, so each step has a process of its own.
        command = [sys.executable, *sys.argv, f"--step={name}"]
        if not (folder / f"{name}.txt").exists() and subprocess.call(command):
            sys.exit(f"the step {name} failed")
        print(f"{name}: {(folder / f'{name}.txt').read_text()}", flush=True)


if __name__ == "__main__":
    main()
