"""Times the whole `bench align` command against `bwa mem`, on simulated reads, to a SAM file.

A time is printed only if the SAM is bwa's byte for byte, apart from @PG, for all the reads that bwa
was given; otherwise the exit status is 1. Start-up is the time for one read or pair, with the index
checked and the code compiled. bwa's rate always leaves its own start-up out.

With --base, another revision runs the first variant first, and all of our SAM must then be its.
"""

import argparse
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import hetbench
from align_bwamem.index.files import write_index
from align_bwamem.index.genome import Genome
from align_bwamem.index.store import find_index
from read_files import write_reads

BENCH = [sys.executable, "-m", "hetbench"]
COMPARED_BYTES = 1 << 20  # at a time


class ReadFiles(NamedTuple):
    """Each is one file, or the two of pairs. The fewer reads begin the more."""

    one: list[Path]
    few: list[Path]
    many: list[Path]
    few_count: int
    many_count: int


def add_options(parser: argparse.ArgumentParser, reads: int, bwa_reads: int) -> None:
    parser.add_argument("--variants", nargs="+", default=["cuda", "cpu"])
    parser.add_argument("--reads", type=int, default=reads, help="a pair counts as two")
    parser.add_argument("--bwa-reads", type=int, default=bwa_reads, help="at least, of those")
    parser.add_argument("--distinct", type=int, default=2_000_000, help="reads, which then recur")
    parser.add_argument("--length", type=int, default=150)
    parser.add_argument("--threads", type=int, default=hetbench.usable_cores())
    parser.add_argument("-K", type=int, default=10_000_000, help="as in bwa, for both programs")
    parser.add_argument("--runs", type=int, default=1, help="of which the median is taken")
    parser.add_argument("--plain", action="store_true", help="do not compress the reads")
    parser.add_argument("--profile", action="store_true", help="pass that option on")


def name_files(folder: Path, ends: int, arguments: argparse.Namespace) -> ReadFiles:
    """bwa gets whole batches of pairs, as their insert sizes would otherwise differ from ours."""
    batch = 2 * math.ceil(arguments.K / (2 * arguments.length)) if ends == 2 else 1
    few = min(math.ceil(arguments.bwa_reads / batch) * batch, arguments.reads)
    distinct, suffix = (
        min(max(arguments.distinct, few), arguments.reads),
        ".gz" * (not arguments.plain),
    )
    one, some, many = (
        [folder / f"{name}_{end + 1}.fq{suffix}" for end in range(ends)]
        for name in ("one", "few", "many")
    )
    return ReadFiles(one, some, many, few, math.ceil(arguments.reads / distinct) * distinct)


def write_files(genome: Genome, files: ReadFiles, arguments: argparse.Namespace) -> None:
    ends, distinct = len(files.one), min(max(arguments.distinct, files.few_count), arguments.reads)
    write_reads(genome, files.one, 1, arguments.length)
    write_reads(genome, files.few, files.few_count // ends, arguments.length)
    write_reads(
        genome, files.many, distinct // ends, arguments.length, files.many_count // distinct
    )


def seconds_of(*command: object, is_quiet: bool = False) -> float:
    start, errors = time.perf_counter(), subprocess.DEVNULL if is_quiet else None
    subprocess.run(list(map(str, command)), stderr=errors, check=True)
    return time.perf_counter() - start


def time_bwa(prefix: Path, files: ReadFiles, sam: Path, arguments: argparse.Namespace) -> float:
    """bwa's reads per second."""
    command = ["bwa", "mem", f"-t{arguments.threads}", f"-K{arguments.K}", "-o", sam, prefix]
    start_up, whole = (seconds_of(*command, *r, is_quiet=True) for r in (files.one, files.few))
    rate = files.few_count / (whole - start_up)
    print(
        f"bwa mem: {files.few_count:,} reads, {rate:,.0f} reads/s after {start_up:.1f} s",
        flush=True,
    )
    return rate


def read_header(sam: BinaryIO) -> list[bytes]:
    """The header without @PG, and the first record."""
    lines = [sam.readline()]
    while lines[-1].startswith(b"@"):
        lines.append(sam.readline())
    return [line for line in lines if not line.startswith(b"@PG")]


def begins_with(sam: Path, expected: Path) -> bool:
    with sam.open("rb") as ours, expected.open("rb") as theirs:
        if read_header(ours) != read_header(theirs):
            return False
        pieces = iter(lambda: theirs.read(COMPARED_BYTES), b"")
        return all(piece == ours.read(len(piece)) for piece in pieces)


def time_start_up(command: Sequence[object], files: ReadFiles) -> float:
    """`command` lacks only the reads and the output."""
    return seconds_of(*command, *files.one, "-o", files.one[0].with_name("one.sam"), is_quiet=True)


def time_verified(command: Sequence[object], reads: Sequence[Path], expected: Path) -> float:
    """The SAM is left beside `expected`, as ours.sam."""
    expected.with_name("ours.sam").unlink(missing_ok=True)  # or replacing it would be timed
    seconds = seconds_of(*command, *reads, "-o", sam := expected.with_name("ours.sam"))
    if not begins_with(sam, expected):
        sys.exit(f"the SAM of `{' '.join(map(str, command))}` does not begin with {expected.name}")
    return seconds


def time_ours(
    command: Sequence[object], files: ReadFiles, expected: Path, bwa_rate: float, runs: int
) -> str:
    """A line of figures."""
    start_ups = [time_start_up(command, files) for _ in range(runs)]
    wholes = [time_verified(command, files.many, expected) for _ in range(runs)]
    start_up, whole = statistics.median(start_ups), statistics.median(wholes)
    rate, later = files.many_count / whole, files.many_count / (whole - start_up)
    return (
        f"{files.many_count:,} reads in {whole:.2f} s, {rate:,.0f} reads/s, {rate / bwa_rate:.1f} "
        f"times bwa; after {start_up:.2f} s of start-up, {later / bwa_rate:.1f} times"
    )


def align_command(variant: str, prefix: Path, arguments: argparse.Namespace) -> list[object]:
    options = [f"--variant={variant}", f"-t{arguments.threads}", f"-K{arguments.K}", "-v1"]
    return [*BENCH, "align", *options, *["--profile"] * arguments.profile, prefix]


def in_checkout(checkout: Path) -> list[object]:
    """What makes a command use another revision's code."""
    paths = [checkout / "framework", checkout / "plugins", os.environ.get("PYTHONPATH")]
    return ["env", f"PYTHONPATH={os.pathsep.join(str(path) for path in paths if path)}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--pairs", action="store_true")
    parser.add_argument("--base", type=Path, help="a checkout of another revision")
    add_options(parser, reads=1_000_000, bwa_reads=500_000)
    arguments = parser.parse_args()
    if not shutil.which("bwa"):
        sys.exit("bwa is not on PATH")
    with tempfile.TemporaryDirectory() as name:
        folder, index = Path(name), find_index(arguments.reference)
        prefix, expected = folder / "index", folder / "bwa.sam"
        write_index(index, prefix)
        files = name_files(folder, 1 + arguments.pairs, arguments)
        write_files(index.genome, files, arguments)
        bwa_rate = time_bwa(prefix, files, expected, arguments)
        commands = {one: align_command(one, prefix, arguments) for one in arguments.variants}
        if arguments.base:
            base = [*in_checkout(arguments.base), *commands[arguments.variants[0]]]
            commands = {"base": base, **commands}
        for label, command in commands.items():
            time_start_up(command, files)  # which compiles, and checks the index
            figures = time_ours(command, files, expected, bwa_rate, arguments.runs)
            print(f"{label}: {figures}", flush=True)
            if label == "base":
                expected = (folder / "ours.sam").rename(folder / "base.sam")


if __name__ == "__main__":
    main()
