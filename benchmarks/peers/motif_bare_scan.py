"""motif_pb's `cpu` variant beside a bare vectorised minimum-distance scan, in pairs per second.

The scan finds each start's least distance to all windows and nothing else, so it is what a
population count for each pair can give on one core.

Usage: motif_bare_scan.py [WORKLOAD [KEY=VALUE]...]
"""

import sys
import time
from statistics import median

import numpy as np

import hetbench
from hetbench.jit import jit, popcount

WINDOWS = 11_720
REPEATS = 15


@jit
def bare_scan(low: hetbench.Array, high: hetbench.Array, least: hetbench.Array) -> None:
    for start in range(len(low)):
        smallest = np.uint32(32)
        start_low, start_high = ~low[start], high[start]  # unlike any window, so no early zero
        for window in range(len(low)):
            unequal = np.uint32((start_low ^ low[window]) | (start_high ^ high[window]))
            smallest = min(smallest, popcount(unequal))
        least[start] = smallest


def bare_rate() -> float:
    low, high = np.random.default_rng(0).integers(1 << 32, size=(2, WINDOWS), dtype=np.uint32)
    least, seconds = np.empty(WINDOWS, np.uint32), []
    for _ in range(REPEATS):
        start = time.perf_counter()
        bare_scan(low, high, least)
        seconds.append(time.perf_counter() - start)
    return WINDOWS**2 / median(seconds)


def cpu_rate(workload: str, threads: int) -> float:
    params = dict(setting.split("=", 1) for setting in sys.argv[2:])
    run = hetbench.compare(
        "motif_pb",
        workloads=[workload],
        params=params,
        variants=["cpu"],
        threads=threads,
        processes=1,
    )
    if not run.ok:
        sys.exit("the cpu variant was not verified")
    frame = run.to_frame()
    # On the forward strand, the windows are the starts.
    return float((frame["items"] ** 2 * frame["param_k"]).sum() / frame["kernel"].sum())


def main() -> None:
    workload = sys.argv[1] if sys.argv[1:] else "table5"
    before, single, double = bare_rate(), cpu_rate(workload, 1), cpu_rate(workload, 2)
    bare = max(before, bare_rate())
    print(f"bare scan, one thread  {bare / 1e9:6.2f} G pairs/s")
    print(f"cpu, one thread        {single / 1e9:6.2f} G pairs/s  {single / bare:.2f} of the scan")
    print(f"cpu, two threads       {double / 1e9:6.2f} G pairs/s  {double / single:.2f} times that")


if __name__ == "__main__":
    main()
