"""Times the whole `bench align` command against `bwa mem`, on simulated reads, to a SAM file.

A time is printed only if the SAM is bwa's byte for byte, apart from @PG, for all the reads that bwa
was given; otherwise the exit status is 1. Start-up is the time for one read or pair, with the index
checked and the code compiled. A peer's rate always leaves its own start-up out.

With --base, another revision runs the first variant first, and all of our SAM must then be its.
"""

import argparse
import os
import shutil
import statistics
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import align_runs
import hetbench
from align_runs import Inputs, ReadSet, align_command, seconds_of, warm_up

COMPARED_BYTES = 1 << 20  # at a time
Commands = Mapping[str, Sequence[object]]  # by label


def time_peer(command: Sequence[object], inputs: Inputs, reads: ReadSet) -> float:
    """Its reads per second."""
    start_up, whole = (
        seconds_of(*command, *given.paths, is_quiet=True) for given in (inputs.first, reads)
    )
    if whole <= start_up:
        sys.exit(f"{command[0]}: {reads.size:,} reads took no longer than one; give it more")
    rate = reads.size / (whole - start_up)
    print(f"{command[0]}: {reads.size:,} reads, {rate:,.0f} reads/s after {start_up:.1f} s")
    return rate


def time_minibwa(inputs: Inputs, arguments: argparse.Namespace) -> None:
    """Its alignments are not bwa's, so they are not compared."""
    threads, prefix = f"-t{arguments.threads}", inputs.folder / f"{arguments.reference.name}.mini"
    if not Path(f"{prefix}.mbw").exists():
        seconds_of("minibwa", "index", threads, arguments.reference, prefix, is_quiet=True)
    sam = inputs.folder / "minibwa.sam"
    time_peer(["minibwa", "map", threads, "-o", sam, prefix], inputs, inputs.distinct)
    sam.unlink()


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


def time_verified(label: str, command: Sequence[object], inputs: Inputs) -> float:
    """The SAM must begin with expected.sam. That of the base then takes the file's place."""
    sam, expected = inputs.folder / "ours.sam", inputs.folder / "expected.sam"
    seconds = seconds_of(*command, *inputs.whole.paths, "-o", sam)
    if not begins_with(sam, expected):
        sys.exit(f"{label}: {sam} does not begin with {expected.name}")
    if label == "base":
        sam.replace(expected)
    else:
        sam.unlink()  # or replacing it would be timed
    return seconds


def report(commands: Commands, inputs: Inputs, bwa_rate: float, runs: int) -> None:
    """Run the commands in turns, and print a line of figures for each."""
    seconds: dict[str, list[float]] = {label: [] for label in commands}
    for _ in range(runs):
        for label, command in commands.items():
            seconds[label].append(time_verified(label, command, inputs))
    for label, command in commands.items():
        median = statistics.median(seconds[label])
        rate = inputs.whole.size / median
        start_up = seconds_of(*command, *inputs.first.paths, "-o", os.devnull, is_quiet=True)
        print(
            f"{label}: {inputs.whole.size:,} reads in {median:.2f} s ({min(seconds[label]):.2f} "
            f"to {max(seconds[label]):.2f}), {rate:,.0f} reads/s, {rate / bwa_rate:.1f} times bwa; "
            f"start-up {start_up:.2f} s"
        )


def report_capped(gib: int, inputs: Inputs, bwa_rate: float, arguments: argparse.Namespace) -> None:
    """`cuda`, while this process holds all but so much of the card's memory."""
    device = hetbench.Runner("align_bwamem", variant="cuda").device
    assert isinstance(device, hetbench.Accelerator)
    with device.temporary():
        device.empty(device.free_bytes() - (gib << 30), "u1")
        command = align_command("cuda", inputs, arguments)
        report({f"cuda in {gib} GiB": command}, inputs, bwa_rate, arguments.runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    align_runs.add_options(parser)
    parser.add_argument("--variants", nargs="+", default=["cuda"])
    parser.add_argument("--minibwa", action="store_true", help="time that too")
    parser.add_argument("--caps", type=int, nargs="+", default=[], help="GiB of device memory")
    arguments = parser.parse_args()
    for program in ["bwa", "minibwa"] if arguments.minibwa else ["bwa"]:
        if not shutil.which(program):
            sys.exit(f"{program} is not on PATH")
    with align_runs.prepared_inputs(arguments) as inputs:
        commands = {name: align_command(name, inputs, arguments) for name in arguments.variants}
        if arguments.base:
            base = [*align_runs.in_checkout(arguments.base), *commands[arguments.variants[0]]]
            commands = {"base": base, **commands}
        for command in commands.values():
            warm_up(command, inputs)
        expected = inputs.folder / "expected.sam"
        options = [f"-t{arguments.threads}", f"-K{arguments.K}", "-o", expected]
        bwa_rate = time_peer(["bwa", "mem", *options, inputs.prefix], inputs, inputs.for_bwa)
        if arguments.minibwa:
            time_minibwa(inputs, arguments)
        report(commands, inputs, bwa_rate, arguments.runs)
        for gib in arguments.caps:
            report_capped(gib, inputs, bwa_rate, arguments)
        expected.unlink()


if __name__ == "__main__":
    main()
