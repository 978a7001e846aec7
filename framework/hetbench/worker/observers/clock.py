"""The clock: times a variant's start-up and its samples, and counts compilation separately.

`init` is opening the device and the plugin's `setup`, with its resident uploads. `compile` is
compiling kernels, C and numba code, or loading them from the cache, wherever that happens. `upload`
includes `zeros`. CUDA's events around a transfer enclose the call that queues it, and OpenCL's do
not, so CUDA's transfers read a few microseconds higher each.

A warning is given if the events add up to more than the wall time, or to less than a quarter of it
with over 10 ms unexplained. A `device.timed` block is wall time until the device is idle, and the
launches inside it are not counted again.
"""

import math
import random
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, TypeVar, cast, get_args

from hetbench.devices.accelerator import Accelerator
from hetbench.devices.base import Device, Phase
from hetbench.devices.info import DeviceInfo
from hetbench.devices.libraries.gpu import LibraryGpu
from hetbench.results.row import HELD_EVENTS

# Without a hold, a launch's events include up to 25 µs of host time. If every launch of a call
# takes this long, that is under 0.25%, and not worth a second call.
LONG_LAUNCH_SECONDS = 0.01
EXTRA_CALL_SHARE = 0.25
_random = random.SystemRandom()  # which neither a fork nor a plugin's seed can repeat
NUMBA_LOCK_MODULE = "numba.core.compiler_lock"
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
    shortest_launch: float = math.inf
    is_late: bool = False  # a launch came after its hold had ended, so `kernel` may have host time
    is_throttled: bool = False


def time_setup(device: Device, setup: Callable[[], _Result]) -> tuple[_Result, StartUp]:
    start, compiled_before = time.perf_counter(), device.compile_seconds
    with _timing_numba(device):
        state = setup()
    device.end_setup()
    compiling = device.compile_seconds - compiled_before
    return state, StartUp(time.perf_counter() - start - compiling, compiling)


def time_sample(
    device: Device, run: Callable[[], _Result], has_transfers: bool = True
) -> tuple[_Result, Sample]:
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
    for span in (spans := device.take_spans()):
        phases[span.phase] += span.seconds
        if span.name:
            kernels[span.name] += span.seconds
    total = max(wall - compiling, 0.0)
    is_cpu = device.info.backend == "cpu"
    may_copy_unseen = has_transfers and not isinstance(device, LibraryGpu)
    in_doubt = () if is_cpu else get_args(Phase) if may_copy_unseen else ("kernel",)
    unknown = tuple(phase for phase in in_doubt if phase not in phases)
    split = (total if is_cpu else phases["kernel"], phases["upload"], phases["download"])
    shortest = min((span.seconds for span in spans if span.is_launch), default=math.inf)
    return result, Sample(total, *split, compiling, dict(kernels), unknown, shortest)


def clock_name(device: DeviceInfo) -> str:
    """How `kernel` is measured on a device, for the result file."""
    if device.backend == "cpu" or not device.has_event_times:
        return "wall"
    return HELD_EVENTS if device.is_gpu else "events"


def with_held_kernels(
    device: Device, sample: Sample, call: Callable[[], Sample], *, cold: bool = False
) -> Sample:
    """On a GPU, replace a sample's kernel times with those of another call, with held launches.

    The holds lengthen that call, so its `total` and its transfers are not used.
    """
    needs_hold = sample.shortest_launch < LONG_LAUNCH_SECONDS
    if isinstance(device, LibraryGpu):
        needs_hold = device.can_enclose
    if not (isinstance(device, Accelerator) and device.info.is_gpu and needs_hold):
        return sample
    # Or a variant that is slow in every second call could always be so in the call that is unused.
    if _random.random() < EXTRA_CALL_SHARE:
        sample = call()
    while True:
        with device.holding_launches(cold=cold):
            held = call()
        late_hold = device.hold if device.hold and device.hold.late else None
        if not (late_hold and late_hold.lengthen()):
            unknown = tuple(phase for phase in sample.unknown if phase in held.unknown)
            times = replace(sample, kernel=held.kernel, kernels=held.kernels, unknown=unknown)
            return replace(times, is_late=bool(late_hold))


@contextmanager
def _timing_numba(device: Device) -> Iterator[None]:
    """Add the time that numba spends compiling, or loading its cache, to `compile_seconds`."""

    def add(seconds: float) -> None:
        device.compile_seconds += seconds

    def start_timer() -> None:
        from numba.core import event

        stack.enter_context(event.install_timer("numba:compiler_lock", add))

    # Importing numba here would add 0.3 s to the `init` of every variant that never uses it.
    # So an import hook, which finds nothing itself, starts the timer if the variant imports numba.
    def find_spec(name: str, *_: object) -> None:
        if name == NUMBA_LOCK_MODULE:
            start_timer()

    with ExitStack() as stack:
        if NUMBA_LOCK_MODULE in sys.modules:
            start_timer()
        else:
            sys.meta_path.insert(0, hook := cast(Any, SimpleNamespace(find_spec=find_spec)))
            stack.callback(sys.meta_path.remove, hook)
        yield
