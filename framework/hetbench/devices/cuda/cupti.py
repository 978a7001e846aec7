"""Traces a library's work on a CUDA GPU with CUPTI, if `cupti-python` is installed.

Once a process has traced, each of its later launches costs the host a few microseconds more. So a
process traces only after its last undisturbed call.
"""

import importlib.metadata
import importlib.util
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from hetbench.devices.compilers.symbols import base_name
from hetbench.devices.launches import Launch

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
    """`traces` gets an entry for each `tracing` block in which the device did any work.

    If it `describes`, `launches` has the kernels of the latest block, under their symbols.
    """

    def __init__(self, *, describes: bool = False) -> None:
        from cupti import cupti

        self.traces: list[Trace] = []
        self.launches: list[Launch] = []
        self._cupti, self._describes = cupti, describes
        self._activities: list[Activity] = []
        kinds = cupti.ActivityKind
        self._names = {kinds.CONCURRENT_KERNEL: "", kinds.MEMCPY: "memcpy", kinds.MEMSET: "memset"}
        cupti.activity_register_callbacks(lambda: (BUFFER_BYTES, 0), self._receive)
        with self.tracing():  # raises now if CUPTI cannot trace this GPU
            pass

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """The device must be idle at both ends of the block."""
        self._activities, self.launches = [], []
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
            Activity(record.start, record.end, self._names[record.kind] or record.name)
            for record in records
            if record.kind in self._names
        ]
        if self._describes:
            kernels = (record for record in records if self._names.get(record.kind) == "")
            self.launches += map(_describe, sorted(kernels, key=lambda record: record.start))


def _describe(kernel: Any) -> Launch:
    return Launch(
        kernel.name,
        kernel.name,
        blocks=kernel.grid_x * kernel.grid_y * kernel.grid_z,
        threads=kernel.block_x * kernel.block_y * kernel.block_z,
        shared_bytes=kernel.static_shared_memory + kernel.dynamic_shared_memory,
        registers=kernel.registers_per_thread,
        local_bytes=kernel.local_memory_per_thread or None,  # CUPTI 13 always gives 0
    )


def summarize(activities: Sequence[Activity]) -> Trace:
    busy, reached, by_symbol = 0, 0, defaultdict[str, int](int)
    for start, end, symbol in sorted(activities):
        busy += max(end - max(start, reached), 0)
        reached = max(reached, end)
        by_symbol[symbol] += end - start
    names = kernel_names(by_symbol)
    kernels = {names[symbol]: nanoseconds / 1e9 for symbol, nanoseconds in by_symbol.items()}
    return Trace(busy / 1e9, kernels)


def kernel_names(symbols: Iterable[str]) -> dict[str, str]:
    """Kernels go by their names without template arguments, numbered if two then have the same."""
    names, seen = {}, Counter[str]()
    for symbol in dict.fromkeys(symbols):
        seen[name := base_name(symbol)] += 1
        names[symbol] = f"{name} #{seen[name]}" if seen[name] > 1 else name
    return names
