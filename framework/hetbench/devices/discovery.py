"""Finds devices and opens them.

Each back end is probed in a process of its own: a driver that crashes then costs only its own
devices, and the caller holds no GPU context while others are timed.
"""

import dataclasses
import importlib
import json
import os
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from hetbench.devices.base import Device
from hetbench.devices.info import DeviceInfo, Inventory, cpu_info, usable_cores
from hetbench.support.errors import DeviceError

PROBE_TIMEOUT_SECONDS = 120
_NOT_INSTALLED = {
    "cuda": "PyCUDA does not load ({error}); on a machine with an NVIDIA GPU and the CUDA "
    "toolkit, run `pip install pycuda`",
    "opencl": "PyOpenCL does not load ({error}); run `pip install pyopencl`",
}
_NO_DEVICE = {
    "cuda": "the NVIDIA driver lists no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
    "opencl": "no OpenCL driver found; install your GPU's, or run "
    '`pip install "pyopencl[pocl]"` for one that uses the CPU',
}


def find_devices(backends: Iterable[str] = ("cuda", "opencl")) -> Inventory:
    """The CPU, and the devices of the given back ends."""
    wanted = sorted(set(backends) - {"cpu"})
    devices, missing = [cpu_info()], {}
    with ThreadPoolExecutor() as executor:
        for backend, found in zip(wanted, executor.map(_probe_apart, wanted), strict=True):
            if isinstance(found, str):
                missing[backend] = found
            else:
                devices += found
    return Inventory(devices, missing)


def open_device(info: DeviceInfo, threads: int | None = None) -> Device:
    threads = threads or usable_cores()
    if info.backend == "cuda":
        from hetbench.devices.cuda import CudaDevice

        return CudaDevice(info, threads)
    if info.backend == "opencl":
        from hetbench.devices.opencl import OpenClDevice

        return OpenClDevice(info, threads)
    return Device(info, threads)


def python_command(module: str, function: str) -> tuple[list[str], dict[str, str]]:
    """The command and environment that call a function in a fresh process with our imports."""
    command = [sys.executable, "-P", "-c", f"from {module} import {function}; {function}()"]
    path = os.pathsep.join(entry or os.curdir for entry in sys.path)
    return command, {**os.environ, "PYTHONPATH": path}


def print_probe() -> None:
    """The probing process: print the devices of one back end as JSON, or why there are none."""
    backend = sys.argv[1]
    try:
        devices = importlib.import_module(f"hetbench.devices.{backend}").list_devices()
        found = [dataclasses.asdict(device) for device in devices] or _NO_DEVICE[backend]
    except ImportError as error:
        found = _NOT_INSTALLED[backend].format(error=error)
    except DeviceError as error:
        found = str(error)
    print(json.dumps(found))


def _probe_apart(backend: str) -> list[DeviceInfo] | str:
    command, environment = python_command(__name__, print_probe.__name__)
    try:
        done = subprocess.run(
            [*command, backend],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PROBE_TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"the {backend} driver gave no answer in {PROBE_TIMEOUT_SECONDS} s"
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        return f"the {backend} driver failed while listing its devices: {cause}"
    found = json.loads(done.stdout.splitlines()[-1])
    return found if isinstance(found, str) else [DeviceInfo(**fields) for fields in found]
