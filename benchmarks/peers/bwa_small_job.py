"""The CPU time and memory of a small job: `cpu`, bwa, and perhaps another checkout, in turns."""

import argparse
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from align_bwamem.index.files import write_index
from align_bwamem.index.store import find_index
from align_runs import BENCH, in_checkout
from read_files import write_reads


def cost(command: Sequence[object]) -> tuple[float, float]:
    """CPU seconds and peak megabytes, from GNU time. A fork would count our own size."""
    timed = ["time", "-f", "%U %S %M", *map(str, command)]
    done = subprocess.run(timed, capture_output=True, check=True)
    user, system, kibibytes = map(float, done.stderr.split()[-3:])
    return user + system, kibibytes * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--pairs", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--base", type=Path, help="a checkout of another revision")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        index = find_index(arguments.reference)
        files = [f"{folder}/{name}" for name in ("index", "1.fq.gz", "2.fq.gz")]
        write_index(index, Path(files[0]))
        write_reads(index.genome, list(map(Path, files[1:])), arguments.pairs)
        ours = [*BENCH, "align", "--variant=cpu", *files]
        programs: dict[str, Sequence[object]] = {"bwa": ["bwa", "mem", *files], "cpu": ours}
        if arguments.base:
            programs["base"] = [*in_checkout(arguments.base), *ours]
        # The first round compiles, and checks the index.
        rounds = [[cost(run) for run in programs.values()] for _ in range(1 + arguments.runs)][1:]
    for name, costs in zip(programs, zip(*rounds, strict=True), strict=True):
        seconds, megabytes = map(statistics.median, zip(*costs, strict=True))
        print(f"{name:5} {seconds:6.2f} CPU seconds {megabytes:7,.0f} MB")


if __name__ == "__main__":
    main()
