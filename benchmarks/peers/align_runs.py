"""What the benchmarks of whole `bench align` commands share: their inputs, and a clock."""

import argparse
import contextlib
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import hetbench
from align_bwamem.index.files import write_index
from align_bwamem.index.genome import Genome
from align_bwamem.index.names import has_files
from align_bwamem.index.store import find_index
from read_files import write_reads

BENCH = [sys.executable, "-m", "hetbench"]


class ReadSet(NamedTuple):
    """One file, or the two of pairs. In `size`, a pair counts as two reads."""

    paths: Sequence[Path]
    size: int


class Inputs(NamedTuple):
    """Each set of reads is the beginning of the next."""

    folder: Path
    prefix: Path  # of the index
    first: ReadSet  # one read or pair, for the time of start-up
    for_bwa: ReadSet
    distinct: ReadSet
    whole: ReadSet  # the distinct reads, several times over


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reference", type=Path)
    parser.add_argument("--folder", type=Path, help="keeps the reads for the next run")
    parser.add_argument("--single", action="store_true", help="single reads, and not pairs")
    parser.add_argument("--reads", type=int, default=20_000_000, help="a pair counts as two")
    parser.add_argument("--bwa-reads", type=int, default=400_000, help="at least, of those")
    parser.add_argument("--distinct", type=int, default=2_000_000, help="reads, which then recur")
    parser.add_argument("--length", type=int, default=150)
    parser.add_argument("--threads", type=int, default=hetbench.usable_cores())
    parser.add_argument("-K", type=int, default=10_000_000, help="as in bwa, for both programs")
    parser.add_argument("--runs", type=int, default=1, help="taken in turns, for a median")
    parser.add_argument("--base", type=Path, help="a checkout of another revision")
    parser.add_argument("--profile", action="store_true", help="pass that option on")


@contextlib.contextmanager
def prepared_inputs(arguments: argparse.Namespace) -> Iterator[Inputs]:
    """bwa gets whole batches of pairs, as their insert sizes would otherwise differ from ours."""
    batch = 1 if arguments.single else 2 * math.ceil(arguments.K / (2 * arguments.length))
    for_bwa = min(math.ceil(arguments.bwa_reads / batch) * batch, arguments.reads)
    distinct = min(max(arguments.distinct, for_bwa), arguments.reads)
    with tempfile.TemporaryDirectory() as temporary:
        folder, prefix = arguments.folder or Path(temporary), arguments.reference
        folder.mkdir(parents=True, exist_ok=True)
        index = find_index(arguments.reference)
        if not has_files(prefix):
            prefix = folder / "index"
            write_index(index, prefix)
        first, some, once = (
            _read_set(folder, index.genome, count, arguments)
            for count in (1 if arguments.single else 2, for_bwa, distinct)
        )
        whole = _repeated(once, math.ceil(arguments.reads / distinct))
        yield Inputs(folder, prefix, first, some, once, whole)


def _read_set(folder: Path, genome: Genome, count: int, arguments: argparse.Namespace) -> ReadSet:
    ends = ("single",) if arguments.single else ("1", "2")
    stem = f"{arguments.reference.name}_{count}x{arguments.length}"
    paths = [folder / f"{stem}_{end}.fq.gz" for end in ends]
    if not all(path.exists() for path in paths):
        write_reads(genome, paths, count // len(ends), arguments.length)
    return ReadSet(paths, count)


def _repeated(reads: ReadSet, times: int) -> ReadSet:
    paths = [path.with_name(f"{times}_times_{path.name}") for path in reads.paths]
    for source, path in zip(reads.paths, paths, strict=True):
        if not path.exists():
            with hetbench.write_whole(path) as stream:
                stream.writelines([source.read_bytes()] * times)
    return ReadSet(paths, times * reads.size)


def align_command(variant: str, inputs: Inputs, arguments: argparse.Namespace) -> list[object]:
    """It lacks only the reads and the output."""
    options = [f"--variant={variant}", f"-t{arguments.threads}", f"-K{arguments.K}", "-v1"]
    if arguments.profile:
        options.append("--profile")
    return [*BENCH, "align", *options, inputs.prefix]


def in_checkout(checkout: Path) -> list[object]:
    """What makes a command use another revision's code."""
    paths = [checkout / "framework", checkout / "plugins", os.environ.get("PYTHONPATH")]
    return ["env", f"PYTHONPATH={os.pathsep.join(str(path) for path in paths if path)}"]


def seconds_of(*command: object, is_quiet: bool = False) -> float:
    start, errors = time.perf_counter(), subprocess.DEVNULL if is_quiet else None
    subprocess.run(list(map(str, command)), stderr=errors, check=True)
    return time.perf_counter() - start


def warm_up(command: Sequence[object], inputs: Inputs) -> None:
    """Compile, and check the index. One pair would not reach all the code."""
    seconds_of(*command, *inputs.for_bwa.paths, "-o", os.devnull, is_quiet=True)
