"""The clock: times a variant's start-up and its samples, with compilation set apart."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from hetbench.devices.base import Device

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class StartUp:
    init: float
    compile: float


@dataclass(frozen=True)
class Sample:
    """One run, in seconds. `compile` is what the run spent compiling, and is not in `total`."""

    total: float
    kernel: float
    upload: float
    download: float
    compile: float
    kernels: dict[str, float]


def time_start_up(
    open_device: Callable[[], Device], setup: Callable[[Device], _Result]
) -> tuple[Device, _Result, StartUp]:
    start = time.perf_counter()
    device = open_device()
    with _counting_jit(device):
        state = setup(device)
    device.end_setup()
    init = time.perf_counter() - start - device.compile_seconds
    return device, state, StartUp(init, device.compile_seconds)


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
    kernel = total if device.info.backend == "cpu" else phases["kernel"]
    sample = Sample(total, kernel, phases["upload"], phases["download"], compiling, dict(kernels))
    return result, sample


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
