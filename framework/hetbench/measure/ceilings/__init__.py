"""The most that a device can do of each simple operation, measured and then kept in the cache."""

import dataclasses
import hashlib
import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median

from hetbench.devices.accelerator import Accelerator
from hetbench.devices.base import Device
from hetbench.devices.discovery import open_device, python_command
from hetbench.devices.info import DeviceInfo
from hetbench.plugin.sources import fingerprint
from hetbench.support.errors import DeviceError
from hetbench.support.files import cache_folder, write_whole
from hetbench.worker.clock import time_sample

# What each ceiling counts a second.
UNITS = {
    "copy": "bytes read plus written",
    "random_read": "dependent 32-byte reads, far beyond the cache",
    "cached_read": "the same within 8 MiB",
    "popcount": "32-bit population counts",
    "upload": "bytes from pinned memory",
    "download": "bytes to pinned memory",
}
REPEATS = 5

# A probe does some work on a device, and returns how much it did.
Probe = Callable[[], float]


def measure_ceilings(info: DeviceInfo, threads: int) -> Mapping[str, float]:
    """Rates a second by the names in `UNITS`. A CPU has no upload or download."""
    command, environment = python_command(__name__, print_ceilings.__name__)
    command.append(json.dumps([dataclasses.asdict(info), threads]))
    done = subprocess.run(command, env=environment, capture_output=True, check=False)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise DeviceError(f"the ceilings of {info.name} could not be measured: {cause}")
    with write_whole(_cache_path(info, threads)) as stream:
        stream.write(done.stdout.splitlines()[-1])
    return known_ceilings(info, threads)


def known_ceilings(info: DeviceInfo, threads: int) -> Mapping[str, float]:
    """Those last measured, if any were."""
    path = _cache_path(info, threads)
    rates: dict[str, float] = json.loads(path.read_bytes()) if path.exists() else {}
    return rates


def _cache_path(info: DeviceInfo, threads: int) -> Path:
    probes = fingerprint(sorted(Path(__file__).parent.glob("*.*")))
    key = (info.backend, info.model, info.identity, info.driver, info.is_gpu or threads, probes)
    return cache_folder("ceilings") / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.json"


def print_ceilings() -> None:
    """The measuring process."""
    fields, threads = json.loads(sys.argv[1])
    device = open_device(DeviceInfo(**fields), threads)
    if isinstance(device, Accelerator):
        from hetbench.measure.ceilings.on_accelerator import make_probes as accelerator_probes

        probes = accelerator_probes(device)
    else:
        from hetbench.measure.ceilings.on_cpu import make_probes

        probes = make_probes(device)
    device.end_setup()
    print(json.dumps({name: _rate(device, name, probe) for name, probe in probes.items()}))


def _rate(device: Device, name: str, probe: Probe) -> float:
    rates = []
    for _ in range(1 + REPEATS):
        device.begin_sample()
        amount, sample = time_sample(device, probe)
        seconds = {"upload": sample.upload, "download": sample.download}.get(name, sample.kernel)
        rates.append(amount / seconds)
    return median(rates[1:])
