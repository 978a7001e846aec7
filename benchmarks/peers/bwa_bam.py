"""Times `bench align --mark-duplicates` against its SAM piped through the samtools on the PATH.

With --base, another revision feeds the pipe. The exit status is 1 unless both BAM files have the
same counts in `samtools flagstat`; the tests compare the records themselves.
"""

import argparse
import shlex
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import align_runs
from align_runs import align_command, seconds_of, warm_up


def piped(aligner: Sequence[object], bam: Path, threads: int) -> list[object]:
    """The pipe at its fastest: all threads, and nothing compressed before the end."""
    steps: list[Sequence[object]] = [
        aligner,
        ["samtools", "fixmate", f"-@{threads}", "-m", "-u", "-", "-"],
        ["samtools", "sort", f"-@{threads}", "-u", "-T", bam.with_name("sort"), "-"],
        ["samtools", "markdup", f"-@{threads}", "--write-index", "-", f"{bam}##idx##{bam}.bai"],
    ]
    line = " | ".join(shlex.join(map(str, step)) for step in steps)
    return ["bash", "-o", "pipefail", "-c", line]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    align_runs.add_options(parser)
    parser.add_argument("--variant", default="cuda")
    arguments = parser.parse_args()
    with align_runs.prepared_inputs(arguments) as inputs:
        ours, bam = align_command(arguments.variant, inputs, arguments), inputs.folder / "out.bam"
        feeder = [*align_runs.in_checkout(arguments.base), *ours] if arguments.base else ours
        for command in (ours, feeder):
            warm_up(command, inputs)
        commands = {
            "the pipe": piped([*feeder, *inputs.whole.paths], bam, arguments.threads),
            "--mark-duplicates": [*ours, *inputs.whole.paths, "--mark-duplicates", "-o", bam],
        }
        seconds: dict[str, list[float]] = {label: [] for label in commands}
        sizes, counts = {}, set()
        for _ in range(arguments.runs):
            for label, command in commands.items():
                seconds[label].append(seconds_of(*command))
                flagstat = ["samtools", "flagstat", f"-@{arguments.threads}", str(bam)]
                counts.add(subprocess.check_output(flagstat))
                sizes[label] = bam.stat().st_size
                bam.unlink()
                Path(f"{bam}.bai").unlink()
    for label, times in seconds.items():
        print(f"{label}: {statistics.median(times):.2f} s, {sizes[label] / 1e6:,.0f} MB")
    if len(counts) > 1:
        sys.exit("the files differ:\n" + b"\n".join(counts).decode())


if __name__ == "__main__":
    main()
