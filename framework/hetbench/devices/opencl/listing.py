"""Lists the OpenCL devices that can build a kernel, each physical one once."""

import contextlib
import ctypes
import os
import shutil
from dataclasses import replace
from typing import Any

import pyopencl as cl

from hetbench.devices.compilers.build import opencl_cache_folders
from hetbench.devices.cuda.driver import L2_BYTES
from hetbench.devices.info import DeviceInfo
from hetbench.devices.opencl.identity import (
    NVIDIA_QUERIES,
    SIMULATOR,
    identity,
    is_emulator,
    is_gpu,
)
from hetbench.support.errors import DeviceError
from hetbench.support.files import user_cache

POCL = "Portable Computing Language"


def list_devices() -> list[DeviceInfo]:
    return [
        replace(info, cache_bytes=_cache_bytes(info, native)) for info, native in native_devices()
    ]


def _cache_bytes(info: DeviceInfo, native: Any) -> int:
    """The size of a GPU's last cache, or 0 if it is unknown.

    OpenCL does not say which cache a driver reports. Intel's gives the last. AMD's and NVIDIA's
    give the L1, so for NVIDIA's GPUs the CUDA driver is asked.
    """
    if NVIDIA_QUERIES not in native.extensions:
        is_last = info.is_gpu and native.platform.name.startswith("Intel")
        return int(native.global_mem_cache_size) if is_last else 0
    gpu, size = ctypes.c_int(), ctypes.c_int()
    with contextlib.suppress(OSError):
        cuda = ctypes.CDLL("libcuda.so.1")
        address = f"{info.identity.partition('/')[0]}.0".encode()
        if not cuda.cuInit(0) and not cuda.cuDeviceGetByPCIBusId(ctypes.byref(gpu), address):
            cuda.cuDeviceGetAttribute(ctypes.byref(size), L2_BYTES, gpu)
    return size.value


def native_devices() -> list[tuple[DeviceInfo, Any]]:
    """Each device with PyOpenCL's object for it: GPUs first, and a simulator last."""
    # The drivers keep compiled kernels themselves, keyed by source, options and target.
    folders = opencl_cache_folders()
    os.environ.setdefault("POCL_CACHE_DIR", str(folders["pocl"]))
    os.environ.setdefault("CUDA_CACHE_PATH", str(folders["nvidia"]))
    if not user_cache("pytools"):  # where PyOpenCL would fail to store its launchers
        cl._PYOPENCL_NO_CACHE = True
    try:
        platforms = cl.get_platforms()
    except cl.LogicError:
        platforms = []
    natives = [native for platform in platforms for native in platform.get_devices()]
    usable = [native for native in natives if not _why_unusable(native)]
    if natives and not usable:
        raise DeviceError(_why_unusable(natives[0]))
    usable.sort(key=_rank)
    found: dict[str, tuple[DeviceInfo, Any]] = {}
    for native in usable:
        info = _describe(native, len(found))
        found.setdefault(info.identity, (info, native))
    return list(found.values())


def _rank(native: Any) -> tuple[bool, ...]:
    return native.platform.name == SIMULATOR, not is_gpu(native), is_emulator(native)


def _why_unusable(native: Any) -> str | None:
    """The reason that a listed device could build no kernel, if there is one."""
    if native.platform.name != POCL:
        return None
    if native.version.endswith("-generic") and "x86_64" in native.version:
        return "this PoCL is older than the CPU; install a newer one, such as pocl-opencl-icd"
    return None if shutil.which("ld") else "PoCL needs the linker ld; install binutils"


def _describe(native: Any, number: int) -> DeviceInfo:
    return DeviceInfo(
        name=f"opencl:{number}",
        backend="opencl",
        model=native.name.strip(),
        identity=identity(native),
        is_gpu=is_gpu(native),
        compute_units=native.max_compute_units,
        memory_bytes=native.global_mem_size,
        driver=f"{native.platform.name} {native.driver_version}".replace(POCL, "PoCL"),
    )
