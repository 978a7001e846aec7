"""Replays recorded tuning spaces through `bench tune`'s search, beside random search and Optuna.

python benchmarks/tuning_replay.py ../shared/data/tuning/*.csv --trials 200 --seeds 8

A CSV file has a row for each valid configuration: its options, and its time as `ms`, which is empty
if it failed. A failed configuration costs a trial. The last line of the output is JSON.
"""

import argparse
import csv
import functools
import importlib.util
import itertools
import json
import math
import random
import sys
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from hetbench.tools.tune.chooser import Chooser
from hetbench.tools.tune.space import Space

TIME_COLUMN = "ms"
NEAR = 1.05
# Optuna proposes invalid configurations, and repeats others. Neither costs it a trial, but it gets
# only this many proposals for each trial.
MAX_PROPOSALS = 3


class Recording(NamedTuple):
    space: Space
    times: dict[tuple[Any, ...], float]  # by the options' values; infinite if it failed

    def time_of(self, options: dict[str, Any]) -> float:
        return self.times[tuple(options.values())]


def read_recording(path: Path) -> Recording:
    with path.open(newline="", encoding="utf-8-sig") as stream:
        reader = csv.DictReader(stream, restval="")
        rows = [row for row in reader if any(str(cell).strip() for cell in row.values())]
    headings = {name.strip().lower(): name for name in reader.fieldnames or () if name.strip()}
    time_column = headings.pop(TIME_COLUMN, None)
    if not (rows and headings and time_column):
        raise ValueError(f"it needs a column for each option, and one named {TIME_COLUMN}")
    times = {}
    for row in rows:
        measured = float(row[time_column].strip() or math.inf)
        values = tuple(parse(row[name].strip()) for name in headings.values())
        times[values] = measured if measured > 0 else math.inf
    if min(times.values()) == math.inf:
        raise ValueError("no row has a time")
    columns = (sorted(set(cells), key=sort_key) for cells in zip(*times, strict=True))
    axes = dict(zip(headings, columns, strict=True))
    return Recording(Space(axes, lambda options: tuple(options.values()) in times), times)


def parse(cell: str) -> Any:
    try:
        return int(cell) if cell.lstrip("-").isdigit() else float(cell)
    except ValueError:
        return cell


def sort_key(value: Any) -> tuple[bool, Any]:
    return isinstance(value, str), value


def with_hetbench(recording: Recording, trials: int, seed: int, lanes: int = 1) -> float:
    """With several lanes, each choice is made while the trials before it are still under way."""
    chooser, best, underway = Chooser(recording.space, seed), math.inf, deque[Any]()
    for point in itertools.islice(chooser, trials):
        seconds = recording.time_of(recording.space.options(point))
        best = min(best, seconds)
        underway.append((point, seconds))
        if len(underway) >= lanes:
            chooser.tell(*underway.popleft())
    return best


def with_random_search(recording: Recording, trials: int, seed: int) -> float:
    times = list(recording.times.values())
    return min(random.Random(seed).sample(times, min(trials, len(times))))


def with_optuna(recording: Recording, trials: int, seed: int) -> float:
    """Its default sampler, with each option's values as categories."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    tried: dict[tuple[Any, ...], float] = {}
    for _ in range(MAX_PROPOSALS * trials):
        trial, axes = study.ask(), recording.space.axes.items()
        values = tuple(trial.suggest_categorical(name, choices) for name, choices in axes)
        study.tell(trial, recording.times.get(values, math.inf))
        if values in recording.times:
            tried[values] = recording.times[values]
        if len(tried) == trials:
            break
    return min(tried.values(), default=math.inf)


def summary(ratios: list[float]) -> dict[str, float]:
    near = fmean(ratio <= NEAR for ratio in ratios)
    return {"mean_ratio": round(fmean(ratios), 4), "share_within_5_percent": round(near, 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="CSV")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--lanes", type=int, default=1, help="our trials under way at once")
    parser.add_argument("--no-optuna", action="store_true", help="it takes most of the time")
    arguments = parser.parse_args()
    if min(arguments.trials, arguments.seeds, arguments.lanes) < 1:
        parser.error("--trials, --seeds and --lanes must be at least 1")
    searches: dict[str, Callable[[Recording, int, int], float]] = {
        "hetbench": functools.partial(with_hetbench, lanes=arguments.lanes),
        "random": with_random_search,
    }
    if not importlib.util.find_spec("optuna"):
        print("Optuna is left out; run `pip install optuna`", file=sys.stderr)
    elif not arguments.no_optuna:
        searches["optuna"] = with_optuna
    recordings = {}
    for path in arguments.files:
        try:
            recordings[path] = read_recording(path)
        except (OSError, ValueError) as error:
            parser.error(f"{path}: {error}")
    ratios: dict[str, list[float]] = {name: [] for name in searches}
    cpu_seconds = dict.fromkeys(searches, 0.0)
    print(f"{'mean ratio, and share within 5%':34}", *(f"{name:>12}" for name in searches))
    for path, recording in recordings.items():
        optimum, cells = min(recording.times.values()), []
        for name, search in searches.items():
            start, seeds = time.process_time(), range(arguments.seeds)
            found = [search(recording, arguments.trials, seed) / optimum for seed in seeds]
            cpu_seconds[name] += time.process_time() - start
            ratios[name] += found
            cells.append("{:7.3f} {:4.0%}".format(*summary(found).values()))
        print(f"{path.stem:34}", *cells, flush=True)
    count = len(ratios["hetbench"]) * arguments.trials
    results = {
        name: summary(found) | {"cpu_seconds_per_trial": round(cpu_seconds[name] / count, 5)}
        for name, found in ratios.items()
    }
    print(json.dumps({**results.pop("hetbench"), "peers": results}))


if __name__ == "__main__":
    main()
