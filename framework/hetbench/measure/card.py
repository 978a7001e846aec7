"""A physical card while it is being timed: ours alone, and watched through NVML."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pynvml

from hetbench.devices.info import DeviceInfo
from hetbench.support.locks import hold_lock

# Not under the cache or TMPDIR, which differ between users and jobs that share a card.
LOCK_FOLDER = Path("/tmp")
LOCKS_VARIABLE = "HETBENCH_LOCKS"
LOOK_EVERY_SECONDS = 0.05
THROTTLES = {0x4: "its power cap", 0x8: "a hardware slowdown", 0x60: "heat", 0x80: "a power brake"}


@contextlib.contextmanager
def exclusive_use(info: DeviceInfo, on_wait: Callable[[], None]) -> Iterator[None]:
    """Wait until no other run is timing on this GPU, through any back end."""
    if not info.is_gpu:
        yield
        return
    name = hashlib.sha256(info.identity.encode()).hexdigest()[:16]
    with hold_lock(_lock_file(f"card-{name}"), on_wait):
        yield


def exclusive_host(on_wait: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """Wait until no cluster's run is measuring, or doing other heavy work, on this host."""
    return hold_lock(_lock_file("host"), on_wait)


def _lock_file(name: str) -> Path:
    return Path(os.environ.get(LOCKS_VARIABLE) or LOCK_FOLDER, f"hetbench-{name}.lock")


class CardWatch:
    """Looks for throttling and other users, and reads the energy. Without NVML it sees nothing."""

    def __init__(self, info: DeviceInfo) -> None:
        self.warnings: dict[str, str] = {}
        self._card: Any = None
        self._last_look = 0.0
        if info.is_gpu:
            with contextlib.suppress(pynvml.NVMLError):
                pynvml.nvmlInit()
                self._card = pynvml.nvmlDeviceGetHandleByPciBusId(f"{info.identity}.0")

    def joules(self) -> float | None:
        millijoules = self._ask(pynvml.nvmlDeviceGetTotalEnergyConsumption)
        return None if millijoules is None else millijoules / 1000

    def look(self) -> None:
        """Call this between samples, while the worker has the card open."""
        if time.monotonic() - self._last_look < LOOK_EVERY_SECONDS:
            return
        reasons = self._ask(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons) or 0
        if causes := [cause for bits, cause in THROTTLES.items() if reasons & bits]:
            now = self._ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM)
            most = self._ask(pynvml.nvmlDeviceGetMaxClockInfo, pynvml.NVML_CLOCK_SM)
            self.warnings["throttle"] = (
                f"the card was throttled by {' and '.join(causes)}, to {now} of {most} MHz"
            )
        # They are counted, not named: inside a container, NVML's process numbers are the host's.
        users = self._ask(pynvml.nvmlDeviceGetComputeRunningProcesses) or ()
        if len(users) > 1:
            size = sum(user.usedGpuMemory or 0 for user in users) / 2**20
            self.warnings["shared"] = (
                f"{len(users) - 1} other process(es) had the card open, and with ours held "
                f"{size:,.0f} MiB of it; see `nvidia-smi`"
            )
        self._last_look = time.monotonic()

    def _ask(self, query: Callable[..., Any], *arguments: Any) -> Any:
        if self._card is not None:
            with contextlib.suppress(pynvml.NVMLError):
                return query(self._card, *arguments)
        return None
