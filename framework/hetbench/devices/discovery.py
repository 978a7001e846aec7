"""Finds devices and opens them.

Each back end is probed in a subprocess. A driver that crashes then loses only its own devices, and
the parent holds no GPU context while worker processes are timed.
"""

import contextlib
import importlib.util
import platform
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from hetbench.devices.base import Device
from hetbench.devices.cpu.cores import usable_threads
from hetbench.devices.cuda import driver as cuda_driver
from hetbench.devices.info import DeviceInfo, Inventory, cpu_info
from hetbench.devices.libraries.gpu import LibraryGpu
from hetbench.support.errors import CacheError, DeviceError
from hetbench.support.subprocesses import SubprocessFailedError, call_in_subprocess

PROBE_TIMEOUT_SECONDS = 120
# The module that lists each kind of device. `cuda_driver` finds GPUs without PyCUDA or nvcc.
_LISTERS = {"cuda": "cuda.device", "cuda_driver": "cuda.driver", "opencl": "opencl.listing"}
_NOT_INSTALLED = {
    "cuda": "PyCUDA does not load ({error}); on a machine with an NVIDIA GPU and the CUDA "
    "toolkit, run `pip install pycuda`",
    "opencl": "PyOpenCL does not load ({error}); run `pip install pyopencl`",
}
_NO_DEVICE = {
    "cuda": "the NVIDIA driver lists no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
    "opencl": "no OpenCL driver found; install your GPU's, or for one that uses the CPU, {pocl}",
}


def find_devices(
    backends: Iterable[str] = ("cuda", "opencl"), *, for_libraries: bool = False
) -> Inventory:
    """The CPU, and the devices of the given back ends.

    `for_libraries` adds the GPUs that only PyTorch, CuPy or JAX can use, without PyCUDA or nvcc.
    """
    return DeviceFinder().find(backends, for_libraries=for_libraries)


class DeviceFinder:
    """Probes each back end once, side by side."""

    def __init__(self) -> None:
        self._probes: dict[str, Future[list[DeviceInfo] | str]] = {}

    def start(self, backends: Iterable[str]) -> None:
        executor = ThreadPoolExecutor()
        for backend in set(backends) - {"cpu", *self._probes}:
            self._probes[backend] = executor.submit(_probe, backend)
        executor.shutdown(wait=False)

    def find(self, backends: Iterable[str], *, for_libraries: bool = False) -> Inventory:
        """As `find_devices`."""
        self.start(wanted := sorted(set(backends) - {"cpu"}))
        devices, missing = [cpu_info()], {}
        for backend in wanted:
            if not isinstance(found := self._probes[backend].result(), str):
                devices += found
                if all(device.obstacle for device in found):
                    missing[backend] = found[0].obstacle
                continue
            missing[backend] = found
            if backend == "cuda" and for_libraries and cuda_driver.is_installed():
                self.start(["cuda_driver"])
                reached = self._probes["cuda_driver"].result()
                devices += [] if isinstance(reached, str) else reached
        return Inventory(devices, missing)


def cuda_devices_here() -> list[DeviceInfo]:
    """The CUDA devices, listed by this process. If there are none, `find_devices` says why."""
    if not (importlib.util.find_spec("pycuda") and cuda_driver.is_installed()):
        return []
    with contextlib.suppress(DeviceError):
        cuda_driver.call("cuInit", 0)  # which, unlike PyCUDA's call, releases the GIL
    found = _list_devices("cuda")
    return [] if isinstance(found, str) else found


def open_device(
    info: DeviceInfo, threads: int | None = None, *, for_library: bool = False
) -> Device:
    threads = usable_threads(threads)
    if info.backend == "cuda" and for_library:
        return LibraryGpu(info, threads)
    if info.backend == "cuda":
        from hetbench.devices.cuda.device import CudaDevice

        return CudaDevice(info, threads)
    if info.backend == "opencl":
        from hetbench.devices.opencl.device import OpenClDevice

        return OpenClDevice(info, threads)
    return Device(info, threads)


def _probe(backend: str) -> list[DeviceInfo] | str:
    """A back end's devices, or the reason why it has none."""
    # Looking for the package here saves starting a process.
    if backend in _NOT_INSTALLED and not importlib.util.find_spec(f"py{backend}"):
        return _NOT_INSTALLED[backend].format(error=f"No module named 'py{backend}'")
    try:
        return call_in_subprocess(_list_devices, backend, timeout=PROBE_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return f"the {backend} driver gave no answer in {PROBE_TIMEOUT_SECONDS} s"
    except SubprocessFailedError as error:
        return f"the {backend} driver failed while listing its devices: {error}"


def _list_devices(backend: str) -> list[DeviceInfo] | str:
    try:
        devices = importlib.import_module(f"hetbench.devices.{_LISTERS[backend]}").list_devices()
    except ImportError as error:
        return _NOT_INSTALLED[backend].format(error=error)
    except (DeviceError, CacheError) as error:
        return str(error)
    return devices or _NO_DEVICE.get(backend, "").format(pocl=_pocl_advice())


def _pocl_advice() -> str:
    if (sys.platform, platform.machine()) == ("linux", "x86_64"):  # the only one with a wheel
        return 'run `pip install "pyopencl[pocl]"`'
    return "install your system's PoCL, such as Debian's pocl-opencl-icd"
