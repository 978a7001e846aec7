"""What a trial of `bench tune` costs beyond compiling, for the Triton matrix product on a GPU.

python benchmarks/tuning_trial_cost.py

The option that is searched changes nothing. So one kernel serves every trial, and no trial is
dropped early for being slow. The start-up and the finalists are left out.
"""

import re
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import hetbench

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "examples"))
from matmul_triton import product, triton

TRIALS, FIRST_COUNTED = 48, 16  # by then, most workers have opened the GPU and loaded Triton


def main(backend: Any = "cuda", multiply: Any = triton) -> None:
    benchmark = replace(product)
    benchmark.inputs(product.functions["inputs"])
    benchmark.reference(product.implementations["reference"].function)
    benchmark.variant(backend, name="same", arrays="torch")(lambda a, b, unused=0: multiply(a, b))
    ends: dict[int, float] = {}

    def note(_done: float, _planned: float, text: str) -> None:
        count = int(found[1]) if (found := re.search(r"(\d+) trials", text)) else 0
        ends.setdefault(count, time.monotonic())
        if count == TRIALS:
            raise KeyboardInterrupt

    try:
        hetbench.tune(benchmark, params={"unused": range(1000)}, trials=2 * TRIALS, progress=note)
    except hetbench.Interrupted as stop:
        each = (ends[TRIALS] - ends[FIRST_COUNTED]) / (TRIALS - FIRST_COUNTED)
        print(stop.run, f"a trial costs {each:.3f} s", sep="\n")


if __name__ == "__main__":
    main()
