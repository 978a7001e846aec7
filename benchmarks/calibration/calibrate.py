"""How often `bench diff` errs, and what the harness adds to an empty kernel.

Usage: calibrate.py cpu|cuda|opencl [TRIALS]

Each run measures a variant and a copy that does 10% more work, with the default settings. A trial
compares one run with the next: the variant with itself, and the variant with the slowed copy.
"""

import dataclasses
import sys
from collections import Counter
from pathlib import Path

import hetbench
from hetbench import Row, Run

PLUGIN = Path(__file__).with_name("spin_plugin.py")


def measure(variants: list[str], workload: str) -> list[Row]:
    run = hetbench.compare(PLUGIN, workloads=[workload], variants=variants)
    if not run.ok:
        sys.exit(f"not verified: {[row.reason for row in run.results]}")
    return [next(row for row in run.results if row.variant == name) for name in variants]


def verdict(old: Row, new: Row) -> str:
    renamed = dataclasses.replace(new, variant=old.variant)
    (change,) = hetbench.diff_runs(Run([old]), Run([renamed]))
    return change.verdict


def main(backend: str, trials: str = "20") -> None:
    variants = [backend, f"{backend}_slow"]
    if backend != "cpu":
        (empty,) = measure([backend], "empty")
        print(f"an empty kernel's total: {1e6 * (empty.total or 0):.1f} µs", flush=True)
    unchanged, slowed = Counter[str](), Counter[str]()
    before, _ = measure(variants, "spin")
    print(f"{before.device_name}: {1e3 * (before.total or 0):.2f} ms a run")
    for trial in range(1, int(trials) + 1):
        same, slow = measure(variants, "spin")
        unchanged[verdict(before, same)] += 1
        slowed[verdict(before, slow)] += 1
        print(
            f"{trial} trials: unchanged {dict(unchanged)}, 10% more work {dict(slowed)}", flush=True
        )
        before = same


if __name__ == "__main__":
    main(*sys.argv[1:])
