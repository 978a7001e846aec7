"""The milliseconds of each of the aligner's kernels and transfers, for a batch of simulated reads.

They are the device's events in the median one of several calls. The answer is not verified, so its
checksum is printed, to compare variants, or revisions by way of PYTHONPATH.
"""

import argparse
import collections
import time
import zlib
from pathlib import Path

import numpy as np

from align_bwamem import options
from align_bwamem.index.store import find_index
from align_bwamem.io.simulate import simulate_pairs, simulate_reads
from align_bwamem.problem import CHAIN, EXTEND, SAM, make_problem
from align_bwamem.sam_problem import FIRST_END, SECOND_END, Layout, make_sam_problem
from align_bwamem.sam_settings import SamSettings
from hetbench import Problem, Runner

SUBSTITUTIONS, INDELS = 0.01, 0.001
NAME_BYTES = 38  # as in a sequencer's files
CALLS = 5
TRANSFERS = ("upload", "download")


def simulated_problem(arguments: argparse.Namespace) -> Problem:
    """Single reads without indels or, for the stage SAM, pairs with names and qualities."""
    index, random = find_index(arguments.reference), np.random.default_rng(0)
    if arguments.stage != SAM:
        reads = simulate_reads(
            random, index.genome, arguments.reads, arguments.length, SUBSTITUTIONS, 0.0
        )
        return make_problem(index, reads, options.DEFAULTS, arguments.stage)
    pairs = arguments.reads // 2
    reads = simulate_pairs(random, index.genome, pairs, arguments.length, SUBSTITUTIONS, INDELS)
    reads = reads._replace(
        names=np.full(reads.size * NAME_BYTES, ord("A"), np.uint8),
        name_bounds=np.arange(reads.size + 1) * NAME_BYTES,
        qualities=np.full(len(reads.bases), ord("F"), np.uint8),
    )
    ends = np.tile(np.array([FIRST_END, SECOND_END], np.uint8), pairs)
    layout = Layout(ends, np.arange(reads.size), np.array([0, reads.size]))
    return make_sam_problem(index, reads, layout, options.DEFAULTS, SamSettings())


def report(runner: Runner, problem: Problem) -> None:
    checksum = 0
    for _, array in sorted(runner.run(problem).items()):  # the first call builds the tables
        checksum = zlib.crc32(array.data, checksum)
    calls = []
    for _ in range(CALLS):
        start = time.perf_counter()
        runner.run(problem)
        whole = time.perf_counter() - start
        steps: dict[str, float] = collections.defaultdict(float)
        for span in runner.device.take_spans():
            steps[span.name or span.phase] += span.seconds
        kernels = sum(seconds for name, seconds in steps.items() if name not in TRANSFERS)
        calls.append((kernels, whole, steps))
    kernels, whole, steps = sorted(calls, key=lambda call: call[0])[CALLS // 2]
    print(
        f"{runner.variant.name} {runner.options}: all kernels {kernels * 1e3:.2f}, "
        f"the whole call {whole * 1e3:.1f}, checksum {checksum:08x}"
    )
    print("   ", ", ".join(f"{name} {seconds * 1e3:.2f}" for name, seconds in steps.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("variants", nargs="+", help="such as cuda, or cuda_paper,blocks=512")
    parser.add_argument("--stage", choices=(CHAIN, EXTEND, SAM), default=CHAIN)
    parser.add_argument("--reads", type=int, default=1_000_000)
    parser.add_argument("--length", type=int, default=150)
    arguments = parser.parse_args()
    problem = simulated_problem(arguments)
    for variant in arguments.variants:
        name, *settings = variant.split(",")
        chosen = dict(setting.split("=") for setting in settings)
        report(Runner("align_bwamem", variant=name, options=chosen), problem)


if __name__ == "__main__":
    main()
