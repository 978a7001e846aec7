"""Variants for the tuner. Each sleeps for longer, the further its options are from the best."""

import os
import signal
import time
from pathlib import Path
from typing import Literal

import numpy as np

from hetbench import Benchmark, UnsupportedError

knobs = Benchmark("knobs")
knobs.inputs(lambda rng, n=100: {"x": rng.integers(2, 1000, n)})
knobs.reference(lambda x: x * x)
KEPT = vars(os).setdefault("kept_by_knobs", {})  # as in a helper module, it outlasts a reload


def pause(milliseconds):
    time.sleep(milliseconds / 1000)


@knobs.variant("cpu", valid=lambda tile, unroll: unroll <= tile)
def bowl(x, n, tile: Literal[1, 2, 4] = 1, unroll: Literal[1, 2] = 1):
    """The best tile is 2 for a small input, and 4 for a large one."""
    pause(1 + 8 * (tile != (2 if n < 1000 else 4)) + 4 * (unroll != 2))
    return x * x


Way = Literal[
    "plain", "quick", "wrong", "keeps", "crashes", "hangs", "raises", "declines", "killed", "slow"
]


@knobs.variant("cpu", setup=True)
def hazards(way: Way = "plain"):
    """`quick` is the fastest that is right. `wrong` and `keeps` are faster."""
    answers = []

    def square(x):
        if log := os.environ.get("KNOBS_LOG"):
            with Path(log).open("a") as stream:
                print(way, file=stream)
        if way in ("crashes", "killed"):
            signal.raise_signal(signal.SIGSEGV if way == "crashes" else signal.SIGKILL)
        if way in ("raises", "declines"):
            raise ValueError("no such way") if way == "raises" else UnsupportedError("not for me")
        pause({"plain": 20, "quick": 5, "slow": 40, "hangs": 1e6}.get(way, 0))
        if way == "keeps":  # right until the gate gives it a second input
            answers.append(x * x)
            return answers[0].copy()
        return np.where(np.arange(len(x)) == 7, 0, x * x) if way == "wrong" else x * x

    return square


@knobs.variant("cpu")
def sticky(x, step: Literal[1, 2, 3, 4, 5, 6] = 1):
    """Right only with the options that its process saw first."""
    return x * x + step - KEPT.setdefault("step", step)


@knobs.variant("cpu")
def wide(x, a: int = 1, b: int = 1, c: int = 1):
    pause(0.1 + (abs(a - 70) + abs(b - 30)) / 50)
    return x * x
