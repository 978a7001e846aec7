"""Plain descriptions of devices, which can pass between processes.

A device's identity tells it apart in locks, ceilings, a cluster's workers and asv's machines:

- An NVIDIA GPU has its PCI address, the same through CUDA and OpenCL.
- A MIG slice has the card's address, a slash, and the slice's UUID.
- An AMD or Intel GPU has its UUID, or else its PCI address. If the driver gives neither, it has the
  platform and the index, which changes with the visible devices.
- The CPU is `cpu`, also through OpenCL. Intel's FPGA emulator counts as the CPU, and is listed only
  if no other OpenCL driver offers that.
"""

import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import psutil

from hetbench.devices.cpu.cores import visible_cores
from hetbench.support.errors import unknown

Backend = Literal["cpu", "cuda", "opencl"]
SIMULATED = "simulator"  # the `identity` of Oclgrind's device


@dataclass(frozen=True)
class DeviceInfo:
    """A device as one back end sees it.

    `name` is `cpu`, `cuda:0` or `opencl:0`. `identity` is a GPU's PCI address or UUID, or `cpu`,
    and is the same through every back end. A MIG slice has its own UUID after the address and a
    slash. `compute_units` counts cores or multiprocessors.
    """

    name: str
    backend: Backend
    model: str
    identity: str
    is_gpu: bool
    compute_units: int
    memory_bytes: int
    driver: str = ""
    cache_bytes: int = 0  # a GPU's L2 cache, if its size is known
    is_library_only: bool = False  # a CUDA GPU without PyCUDA or nvcc, for variants with `arrays`
    obstacle: str = ""  # if nvcc cannot compile for such a GPU, the reason and the remedy

    @property
    def label(self) -> str:
        return device_label(self.name, self.is_gpu)

    @property
    def number(self) -> int:
        """An accelerator's number in its back end, such as 1 for `cuda:1`."""
        return int(self.name.partition(":")[2])

    @property
    def has_event_times(self) -> bool:
        """False for Apple's OpenCL, whose events count ticks on some devices and 0 on others."""
        return not (self.backend == "opencl" and self.driver.startswith("Apple "))


@dataclass(frozen=True)
class Inventory:
    """The devices found and, for each back end that has none, the reason and the remedy."""

    devices: Sequence[DeviceInfo]
    missing: Mapping[str, str] = field(default_factory=dict)

    def named(self, name: str) -> DeviceInfo:
        for device in self.devices:
            if device.name == name:
                return device
        error = unknown("device", name, (device.name for device in self.devices))
        if reason := self.missing.get(name.partition(":")[0]):
            error.args = (f"{error} ({reason})",)
        raise error

    def preferred(self, backend: Backend) -> list[DeviceInfo]:
        """A back end's GPUs or, if it has none, its first other device."""
        devices = [device for device in self.devices if device.backend == backend]
        return [device for device in devices if device.is_gpu] or devices[:1]


def device_label(name: str, is_gpu: bool) -> str:
    """A device's name as tables show it. OpenCL on a CPU is marked as such."""
    return name if is_gpu or name == "cpu" else f"{name} (CPU)"


def device_class(device: DeviceInfo) -> str:
    """A description shared by interchangeable devices: a cluster runs a case on any of them."""
    memory = f"{device.memory_bytes / 2**30:.0f} GiB" if device.is_gpu else ""
    parts = (device.backend, device.model, f"{device.compute_units} units", memory, device.driver)
    return ", ".join(filter(None, (*parts, "libraries only" if device.is_library_only else "")))


def cpu_info() -> DeviceInfo:
    cpuinfo = Path("/proc/cpuinfo")
    match = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    model = match[1] if match else platform.machine()
    memory = psutil.virtual_memory().total
    return DeviceInfo("cpu", "cpu", model, "cpu", False, visible_cores(), memory)


def pci_address(domain: int, bus: int, slot: int) -> str:
    return f"{domain:04x}:{bus:02x}:{slot:02x}"
