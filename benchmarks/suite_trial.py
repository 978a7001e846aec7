"""Tries `bench evaluate` on faulty and on right candidates for KernelBench's problems.

    python benchmarks/suite_trial.py KERNELBENCH FOLDER [--problems 50] [--jobs 1] [--compile]

KERNELBENCH is the folder that holds level1, level2 and level3. Seeded problems are written into
FOLDER at sizes that suit a CPU, each with the candidates of suite_candidates.py.
"""

import argparse
import multiprocessing
import warnings
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

import hetbench
import kernel_suites
from suite_candidates import RIGHT, write_trial


def judge(part: Path) -> list[hetbench.Row]:
    result = part / "run.json"
    saving: dict[str, Any] = {"resume" if result.exists() else "json": result}
    scores = kernel_suites.evaluate(
        part / "problems", part / "candidates", verify_only=True, threads=1, **saving
    )
    return [verdict.row for verdict in scores.verdicts]


def print_counts(rows: Iterable[hetbench.Row]) -> None:
    totals, ours, theirs = Counter[str](), Counter[str](), Counter[str]()
    for row in rows:
        file, is_refused = Path(row.params[row.variant]), row.status != "verified"
        kind = file.name.partition("-")[0]
        for key in (kind,) if kind in RIGHT else (kind, "all faults"):
            totals[key] += 1
            ours[key] += is_refused
            theirs[key] += row.second_opinion != "passes"
        if is_refused == (kind in RIGHT):
            print(
                f"{file}: {row.status}",
                row.reason or "",
                "(says nothing)" if row.says_nothing else "",
            )
    print(f"{'kind':12} candidates  refused here  refused by the suite's check")
    for kind in sorted(totals, key=lambda kind: (kind in RIGHT, kind)):
        print(f"{kind:12} {totals[kind]:10} {ours[kind]:13} {theirs[kind]:29}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernelbench", type=Path)
    parser.add_argument("folder", type=Path, help="a new one, or that of a trial to resume")
    parser.add_argument("--problems", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--compile", action="store_true", help="also try torch.compile")
    arguments = parser.parse_args()
    folder, rights = arguments.folder, list(RIGHT) if arguments.compile else ["float64"]
    torch.set_num_threads(1)
    if not folder.exists():
        parts = [folder / f"part-{number}" for number in range(arguments.jobs)]
        with warnings.catch_warnings(action="ignore"):
            write_trial(arguments.kernelbench, parts, arguments.problems, arguments.seed, rights)
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        print_counts(row for rows in pool.map(judge, folder.glob("part-*")) for row in rows)


if __name__ == "__main__":
    main()
