"""A plugin that squares the numbers of a file, and logs who did what, and when.

`LOGGED_FOLDER` holds the log. A run of a variant hangs if it can take a file `hold-VARIANT*` from
there, and leaves its process's number in `held`.
"""

import json
import os
import time
from pathlib import Path

import numpy as np

from hetbench import Parameter, Plugin, Problem, Variant, Workload, hookimpl, verify_exact

FOLDER = Path(os.environ.get("LOGGED_FOLDER", "."))


def log(what, start):
    who = os.environ.get("LOGGED_WORKER", "client")
    entry = {"what": what, "who": who, "start": start, "end": time.time()}
    with (FOLDER / "log").open("a") as stream:
        print(json.dumps(entry | {"trim": os.environ.get("MALLOC_TRIM_THRESHOLD_")}), file=stream)


@hookimpl
def describe():
    return Plugin(
        name="logged",
        variants=[Variant(name, "cpu") for name in ("reference", "a", "b", "c")],
        workloads=[Workload("file", {"shift": 0}, needs=["numbers"])],
        parameters=[Parameter("numbers", Path), Parameter("shift", int)],
        cache_answers=True,
    )


@hookimpl
def prepare(workload):
    start = time.time()
    numbers = np.array(workload.params["numbers"].read_text().split(), np.int64)
    time.sleep(0.2)
    log("prepare", start)
    return Problem({"numbers": numbers}, len(numbers), {"shift": workload.params["shift"]})


@hookimpl
def run_kernel(variant, problem):
    start = time.time()
    for hold in FOLDER.glob(f"hold-{variant.name}*"):
        hold.write_text(str(os.getpid()))
        hold.replace(FOLDER / "held")
        time.sleep(1000)
    time.sleep(0.02)
    log(variant.name, start)
    return {"squares": problem.arrays["numbers"] ** 2 + problem.params["shift"]}


@hookimpl
def verify(expected, actual):
    return verify_exact(expected, actual)
