"""The clock: times a variant's start-up and its samples, and counts compilation separately."""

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
    """The seconds that a process spends before its first call."""

    init: float
    compile: float


@dataclass(frozen=True)
class Sample:
    """The times of one call, in seconds. `compile` is not part of `total`.

    `unknown` names the phases that have no device events, because another library did that work.
    """

    total: float
    kernel: float
    upload: float
    download: float
    compile: float
    kernels: dict[str, float]  # by kernel name
    unknown: tuple[str, ...] = ()

    @property
    def may_hide_compiling(self) -> bool:
        """Whether another library ran the kernels. Its compiling cannot be told from its work."""
        return "kernel" in self.unknown


def time_opening(open_device: Callable[[], Device]) -> tuple[Device, float]:
    start = time.perf_counter()
    return open_device(), time.perf_counter() - start


def time_setup(
    device: Device, setup: Callable[[], _Result], opening_seconds: float
) -> tuple[_Result, StartUp]:
    start = time.perf_counter()
    with _timing_numba(device):
        state = setup()
    device.end_setup()
    init = opening_seconds + time.perf_counter() - start - device.compile_seconds
    return state, StartUp(init, device.compile_seconds)


def time_sample(device: Device, run: Callable[[], _Result]) -> tuple[_Result, Sample]:
    """Time `run`, from an idle device to an idle device."""
    compiled_before = device.compile_seconds
    with _timing_numba(device):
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
def _timing_numba(device: Device) -> Iterator[None]:
    """Add the time that numba spends compiling, or loading its cache, to `compile_seconds`."""
    if device.info.backend != "cpu" and "numba" not in sys.modules:
        yield
        return
    from numba.core import event

    def add(seconds: float) -> None:
        device.compile_seconds += seconds

    with event.install_timer("numba:compiler_lock", add):
        yield
