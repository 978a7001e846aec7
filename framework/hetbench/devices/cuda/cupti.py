"""Traces a library's work on a CUDA GPU with CUPTI, if `cupti-python` is installed.

Once a process has traced, each of its later launches costs the host a few microseconds more. So a
process traces only after its last undisturbed call.
"""

import importlib.metadata
import importlib.util
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from hetbench.devices.compilers.symbols import base_name

BUFFER_BYTES = 1 << 20
# This release accepts any CUPTI and any cuda-bindings of CUDA 13, so pip keeps those that PyTorch
# pins. A later one asks for a later CUPTI. The extra `cupti` names the same release.
REQUIREMENT = "cupti-python==13.0.1"
# With these, a library was built for an older CUDA, and has loaded a CUPTI of its own.
OLDER_CUPTI = ("nvidia-cuda-cupti-cu11", "nvidia-cuda-cupti-cu12")


class Trace(NamedTuple):
    """One call's work on the device."""

    seconds: float  # in which any kernel, copy or fill ran: overlaps count once, and gaps do not
    kernels: dict[str, float]


class Activity(NamedTuple):
    start: int  # in nanoseconds
    end: int
    symbol: str


def is_installed() -> bool:
    return importlib.util.find_spec("cupti") is not None


def advice(driver: str) -> str:
    """How to get CUPTI's times, given a `DeviceInfo.driver` such as `CUDA 13.0`."""
    if not driver.startswith("CUDA 13."):
        return f"timing it with CUPTI needs a driver for CUDA 13, and this one is for {driver}"
    if any(any(importlib.metadata.distributions(name=name)) for name in OLDER_CUPTI):
        return "timing it with CUPTI needs libraries built for CUDA 13, and these are older"
    return f"CUPTI can time it: run `pip install {REQUIREMENT}`"


class Tracer:
    """`traces` gets an entry for each `tracing` block in which the device did any work."""

    def __init__(self) -> None:
        from cupti import cupti

        self.traces: list[Trace] = []
        self._cupti = cupti
        self._activities: list[Activity] = []
        kinds = cupti.ActivityKind
        self._names = {kinds.CONCURRENT_KERNEL: "", kinds.MEMCPY: "memcpy", kinds.MEMSET: "memset"}
        cupti.activity_register_callbacks(lambda: (BUFFER_BYTES, 0), self._receive)
        with self.tracing():  # raises now if CUPTI cannot trace this GPU
            pass

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """The device must be idle at both ends of the block."""
        self._activities.clear()
        for kind in self._names:
            self._cupti.activity_enable(kind)
        try:
            yield
        finally:
            self._cupti.activity_flush_all(1)
            for kind in self._names:
                self._cupti.activity_disable(kind)
        if self._activities:
            self.traces.append(summarize(self._activities))

    def _receive(self, records: Sequence[Any]) -> None:
        self._activities += [
            Activity(one.start, one.end, self._names[one.kind] or one.name)
            for one in records
            if one.kind in self._names
        ]


def summarize(activities: Sequence[Activity]) -> Trace:
    """Kernels go by their names without template arguments, numbered if two then have the same."""
    busy, reached, by_symbol = 0, 0, defaultdict[str, int](int)
    for start, end, symbol in sorted(activities):
        busy += max(end - max(start, reached), 0)
        reached = max(reached, end)
        by_symbol[symbol] += end - start
    kernels, seen = {}, Counter[str]()
    for symbol, nanoseconds in by_symbol.items():
        seen[name := base_name(symbol)] += 1
        kernels[f"{name} #{seen[name]}" if seen[name] > 1 else name] = nanoseconds / 1e9
    return Trace(busy / 1e9, kernels)
