"""The CPU time of the tables, the CSV, the diff and the report, for made-up runs of two sizes.

Usage: report_scale.py [--only OUTPUT]... [ROWS]...

A run sweeps either one option on one input, or the size of the input with four variants.
"""

import argparse
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import hetbench
from hetbench.report.changes import print_changes
from hetbench.report.terminal import open_console
from hetbench.results.row import PHASES, SAMPLED

VARIANTS = {"reference": "cpu", "cpu": "cpu", "cuda": "cuda:0", "opencl": "opencl:0"}
PROCESSES, SAMPLES = 5, 20
WARM_UP_ROWS = 8  # a first, untimed run loads pandas, scipy and matplotlib


def made_up_row(rng: np.random.Generator, variant: str, size: int, block: int = 0) -> hetbench.Row:
    samples = rng.uniform(1e-3, 2e-3) * rng.lognormal(0, 0.02, (PROCESSES, SAMPLES))
    device = VARIANTS[variant]
    return hetbench.Row(
        plugin="made_up",
        workload="default",
        params={"n": size},
        items=size,
        input_digest=f"sha256:{size}",
        variant=variant,
        options={"block": block} if block else {},
        options_given=("block",) if block else (),
        device=device,
        device_name=device,
        device_kind="cpu" if device == "cpu" else "gpu",
        status="verified",
        seconds=dict.fromkeys(PHASES, float(np.median(samples))),
        samples=dict.fromkeys(SAMPLED, samples.tolist()),
    )


def sweep_of_options(count: int) -> hetbench.Run:
    rng = np.random.default_rng(0)
    swept = [made_up_row(rng, "cuda", 1, block) for block in range(1, count)]
    return hetbench.Run([made_up_row(rng, "reference", 1), *swept])


def sweep_of_sizes(count: int) -> hetbench.Run:
    rng, sizes = np.random.default_rng(0), range(1, count // len(VARIANTS) + 1)
    return hetbench.Run([made_up_row(rng, variant, size) for size in sizes for variant in VARIANTS])


def print_diff(run: hetbench.Run, _: Path) -> None:
    print_changes(open_console(io.StringIO()), hetbench.diff_runs(run, run))


OUTPUTS: dict[str, Callable[[hetbench.Run, Path], object]] = {
    "tables": lambda run, _: str(run),
    "csv": hetbench.Run.save_csv,
    "diff": print_diff,
    "report": lambda run, path: hetbench.save_report({"run": run}, path),
}


def cpu_seconds(output: str, run: hetbench.Run) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        OUTPUTS[output](run, Path(folder, output))
        return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("counts", nargs="*", type=int, default=[200, 2000], metavar="ROWS")
    parser.add_argument("--only", action="append", choices=list(OUTPUTS))
    arguments = parser.parse_args()
    for output in arguments.only or OUTPUTS:
        for swept, make_run in (("options", sweep_of_options), ("sizes", sweep_of_sizes)):
            cpu_seconds(output, make_run(WARM_UP_ROWS))
            times = {count: cpu_seconds(output, make_run(count)) for count in arguments.counts}
            figures = ", ".join(f"{count:,} rows {times[count]:.3g} s" for count in times)
            print(f"{output}, sweep of {swept}: {figures}", flush=True)


if __name__ == "__main__":
    main()
