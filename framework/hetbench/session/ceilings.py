"""A device's ceilings: its peak rate for each of a few simple operations, kept in the cache."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path

from hetbench.devices.cpu.cores import thread_variables, usable_cores
from hetbench.devices.info import DeviceInfo
from hetbench.session.workers.locks import lock_gpu
from hetbench.support.cache import read_entry, writing_entry
from hetbench.support.cache_entries import cache_path
from hetbench.support.errors import DeviceError
from hetbench.support.files import fingerprint
from hetbench.support.subprocesses import SubprocessFailedError, call_in_subprocess
from hetbench.worker import ceilings as probes

# What each ceiling counts per second.
UNITS = {
    "copy": "bytes read plus written: the memory ceiling",
    "random_read": "dependent 32-byte reads, far beyond the cache",
    "cached_read": "the same within 8 MiB",
    "popcount": "32-bit population counts",
    "float32": "operations, in multiply-adds",
    "float64": "the same in double precision",
    "tf32": "the same on the tensor cores, summed in float32",
    "float16": "the same",
    "bfloat16": "the same",
    "float8": "the same",
    "int8": "the same, summed in int32",
    "upload": "bytes from pinned memory",
    "download": "bytes to pinned memory",
}


def measure_ceilings(info: DeviceInfo, report: Callable[[str], None]) -> Mapping[str, float]:
    """Measure and cache the rates named in `UNITS`. A device lacks those that do not apply."""
    threads = usable_cores()
    try:
        with lock_gpu(info, report):
            rates = call_in_subprocess(
                probes.run_probes, info, threads, variables=thread_variables(threads)
            )
    except SubprocessFailedError as error:
        raise DeviceError(f"the ceilings of {info.name} could not be measured: {error}") from None
    with writing_entry(_cache_path(info, threads)) as stream:
        stream.write(json.dumps(rates).encode())
    return rates


def cached_ceilings(info: DeviceInfo, threads: int) -> Mapping[str, float]:
    """The rates that were last measured, or an empty mapping."""
    rates: dict[str, float] = json.loads(read_entry(_cache_path(info, threads)) or "{}")
    return rates


def _cache_path(info: DeviceInfo, threads: int) -> Path:
    source = fingerprint(sorted(Path(probes.__file__).parent.glob("*.*")))
    key = (info.backend, info.model, info.identity, info.driver, info.is_gpu or threads, source)
    return cache_path("ceilings", f"{hashlib.sha256(repr(key).encode()).hexdigest()}.json")
