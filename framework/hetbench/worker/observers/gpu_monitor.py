"""Watches a GPU through NVML while it is being timed.

A sample is left out, and counted, if NVML says before or after it that the GPU is throttled by
power or heat. A process that has no other samples keeps them. A warning gives the counts and the
clock, and another gives the number of other processes that had the GPU open.

Energy is the whole GPU's during sampling, divided by the items processed. It includes the holds,
and the pauses in which answers are checked, so it is an upper bound. It needs 0.5 s of sampling.
NVML may give neither figure for a MIG slice.
"""

import contextlib
import time
from typing import Any

from hetbench.devices.info import DeviceInfo

POLL_SECONDS = 0.05  # between looks at the GPU's processes, which are slow to list
# The bits of NVML's throttle reasons that slow a busy GPU down.
THROTTLES = {0x4: "its power cap", 0x8: "a hardware slowdown", 0x60: "heat", 0x80: "a power brake"}


def start_nvml() -> None:
    """Only the first call in a process is slow."""
    import pynvml

    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()


class GpuMonitor:
    """Warns of throttling and of other processes, and reads the energy counter.

    On a CPU, or without NVML, it reports nothing.
    """

    def __init__(self, info: DeviceInfo, neighbours: int = 0) -> None:
        self._own_processes = 1 + neighbours
        self.warnings: dict[str, str] = {}  # by kind
        self._gpu: Any = None
        self._last_poll = 0.0
        if info.is_gpu:
            import pynvml

            self._nvml = pynvml
            start_nvml()
            with contextlib.suppress(pynvml.NVMLError):
                address, _, part = info.identity.partition("/")
                if part:  # the whole card's energy and processes are not a MIG slice's
                    self._gpu = pynvml.nvmlDeviceGetHandleByUUID(part)
                else:
                    self._gpu = pynvml.nvmlDeviceGetHandleByPciBusId(f"{address}.0")
        self._start_millijoules = self._query("TotalEnergyConsumption")

    def joules_used(self) -> float:
        """The whole GPU's energy since this monitor was created, or 0 if that is unknown."""
        start, now = self._start_millijoules, self._query("TotalEnergyConsumption")
        return (now - start) / 1000 if start and now else 0.0

    def used_share(self) -> float | None:
        """The share of the GPU's memory that all processes hold."""
        memory = self._query("MemoryInfo")
        return memory.used / memory.total if memory else None

    def poll(self) -> bool:
        """Update `warnings`, and return whether the GPU is throttled. Call this between samples."""
        if (reasons := self._query("CurrentClocksEventReasons")) is None:
            reasons = self._query("CurrentClocksThrottleReasons") or 0  # a driver before 535
        causes = [cause for bits, cause in THROTTLES.items() if reasons & bits]
        if causes and "throttle" not in self.warnings:
            clock = self._query("ClockInfo", self._nvml.NVML_CLOCK_SM)
            max_clock = self._query("MaxClockInfo", self._nvml.NVML_CLOCK_SM)
            self.warnings["throttle"] = (
                f"the GPU was throttled by {' and '.join(causes)}, to {clock} of {max_clock} MHz"
            )
        if time.monotonic() - self._last_poll >= POLL_SECONDS:
            self._look_for_other_processes()
        return bool(causes)

    def _look_for_other_processes(self) -> None:
        # Processes are counted and not named: in a container, NVML gives the host's process ids.
        processes = self._query("ComputeRunningProcesses") or ()
        if (others := len(processes) - self._own_processes) > 0:
            size = sum(process.usedGpuMemory or 0 for process in processes) / 2**20
            self.warnings["shared"] = (
                f"{others} other process(es) had the GPU open; they and this one held "
                f"{size:,.0f} MiB of its memory; see `nvidia-smi`"
            )
        self._last_poll = time.monotonic()

    def _query(self, name: str, *arguments: Any) -> Any:
        """The result of NVML's `nvmlDeviceGet<name>`, or None if that is not available."""
        if self._gpu is not None and hasattr(self._nvml, f"nvmlDeviceGet{name}"):
            with contextlib.suppress(self._nvml.NVMLError):
                return getattr(self._nvml, f"nvmlDeviceGet{name}")(self._gpu, *arguments)
        return None
