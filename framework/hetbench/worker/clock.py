"""The clock: times a variant's start-up and its samples, with compilation set apart."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar, get_args

from hetbench.devices.base import Device, Phase

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class StartUp:
    init: float
    compile: float


@dataclass(frozen=True)
class Sample:
    """One run, in seconds. `compile` is what the run spent compiling, and is not in `total`.

    `unknown` names the phases that an accelerator did not see, as another library did them.
    """

    total: float
    kernel: float
    upload: float
    download: float
    compile: float
    kernels: dict[str, float]
    unknown: tuple[str, ...] = ()

    @property
    def may_hide_compiling(self) -> bool:
        """Another library compiles unseen, and often on its first call."""
        return "kernel" in self.unknown


def time_opening(open_device: Callable[[], Device]) -> tuple[Device, float]:
    start = time.perf_counter()
    return open_device(), time.perf_counter() - start


def time_setup(
    device: Device, setup: Callable[[], _Result], opening_seconds: float
) -> tuple[_Result, StartUp]:
    start = time.perf_counter()
    with _counting_jit(device):
        state = setup()
    device.end_setup()
    init = opening_seconds + time.perf_counter() - start - device.compile_seconds
    return state, StartUp(init, device.compile_seconds)


def time_sample(device: Device, run: Callable[[], _Result]) -> tuple[_Result, Sample]:
    """Time `run`, from an idle device to an idle device."""
    compiled_before = device.compile_seconds
    with _counting_jit(device):
        start = time.perf_counter()
        result = run()
        device.synchronize()
        wall = time.perf_counter() - start
    compiling = device.compile_seconds - compiled_before
    phases: dict[str, float] = defaultdict(float)
    kernels: dict[str, float] = defaultdict(float)
    for span in device.take_spans():
        phases[span.phase] += span.seconds
        if span.name:
            kernels[span.name] += span.seconds
    total = max(wall - compiling, 0.0)
    is_cpu = device.info.backend == "cpu"
    unknown = () if is_cpu else tuple(phase for phase in get_args(Phase) if phase not in phases)
    split = (total if is_cpu else phases["kernel"], phases["upload"], phases["download"])
    return result, Sample(total, *split, compiling, dict(kernels), unknown)


@contextmanager
def _counting_jit(device: Device) -> Iterator[None]:
    """Add the time that numba spends compiling, or loading its cache, to the device's count."""
    if device.info.backend != "cpu" and "numba" not in sys.modules:
        yield
        return
    from numba.core import event

    def add(seconds: float) -> None:
        device.compile_seconds += seconds

    with event.install_timer("numba:compiler_lock", add):
        yield
