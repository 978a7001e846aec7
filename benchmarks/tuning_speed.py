"""Compares `bench tune` with an exhaustive search, on a Triton matrix product and a real GPU.

python benchmarks/tuning_speed.py --trials 64

Both commands start with empty caches. Their winners are then timed side by side.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import hetbench
from hetbench.results.tuning import Search, searches_in

PLUGIN = Path(__file__).parent.parent / "examples" / "matmul_triton.py"
PROCESSES = 5


def tune(folder: Path, caches: Path, trials: int, params: list[str]) -> tuple[Search, float]:
    """The search, and the seconds of the whole command."""
    folder.mkdir(parents=True)
    command = [sys.executable, "-m", "hetbench", "tune", f"--plugin={PLUGIN}", "--json=run.json"]
    command += [f"--trials={trials}", *(f"--param={pair}" for pair in params)]
    variables = {name: str(caches / name) for name in ("TRITON_CACHE_DIR", "HETBENCH_CACHE")}
    start = time.monotonic()
    subprocess.run(command, cwd=folder, env=os.environ | variables, check=True)
    seconds = time.monotonic() - start
    (search,) = searches_in(hetbench.load_run(folder / "run.json").environment)
    print(f"{folder.name}: {len(search.trials):,} trials, {seconds:.1f} s in all", flush=True)
    return search, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=64)
    parser.add_argument("-p", dest="params", action="append", default=[], metavar="KEY=VALUES")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the result files here")
    arguments = parser.parse_args()
    with hetbench.scratch_folder() as scratch:
        runs, trials, params = arguments.keep or scratch, arguments.trials, arguments.params
        tuned, seconds = tune(runs / "tuned", scratch / "first", trials, params)
        full, full_seconds = tune(runs / "exhaustive", scratch / "second", 10**9, params)
        print(f"the search takes {seconds / full_seconds:.1%} of the exhaustive one's time")
        os.environ["TRITON_CACHE_DIR"] = str(scratch / "second" / "TRITON_CACHE_DIR")
        with hetbench.Session() as session:
            task = session.load(PLUGIN, params=tuned.params)
            winners = [search.winner for search in (tuned, full) if search.winner]
            candidates = [task.add("triton", options=winner.options) for winner in winners]
            for _ in range(PROCESSES):
                ours, best = (candidate.sample() for candidate in candidates)
        low, high = hetbench.Run.speedup_interval(best, ours) or (0, 0)
        ratio = f"{hetbench.Run.speedup(best, ours):.3f} ({low:.3f} to {high:.3f})"
        print(f"its winner takes {ratio} of the exhaustive winner's time", flush=True)


if __name__ == "__main__":
    main()
