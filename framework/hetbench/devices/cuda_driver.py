"""NVIDIA's driver through ctypes, for variants that need neither PyCUDA nor the toolkit."""

import ctypes
import functools
from typing import Any

from hetbench.devices.info import DeviceInfo, pci_address
from hetbench.support.errors import DeviceError

# Values of CUdevice_attribute.
MULTIPROCESSORS, PCI_BUS, PCI_SLOT, L2_BYTES, PCI_DOMAIN = 16, 33, 34, 38, 50


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def is_installed() -> bool:
    try:
        return bool(library())
    except OSError:
        return False


def call(function: str, *arguments: Any) -> None:
    """Call the driver. A plain `int` is passed as a C int, so wrap addresses and sizes."""
    if status := getattr(library(), function)(*arguments):
        text = ctypes.c_char_p()
        library().cuGetErrorString(status, ctypes.byref(text))
        raise DeviceError(f"{function} failed: {(text.value or b'unknown error').decode()}")


def get(function: str, *arguments: Any, kind: Any = ctypes.c_void_p) -> Any:
    """Call a function that returns a value of this ctypes `kind` through its first argument."""
    result = kind()
    call(function, ctypes.byref(result), *arguments)
    return result


def list_devices() -> list[DeviceInfo]:
    call("cuInit", 0)
    return list(map(_describe, range(get("cuDeviceGetCount", kind=ctypes.c_int).value)))


def _describe(number: int) -> DeviceInfo:
    def attribute(which: int) -> int:
        return int(get("cuDeviceGetAttribute", which, number, kind=ctypes.c_int).value)

    version = get("cuDriverGetVersion", kind=ctypes.c_int).value
    return DeviceInfo(
        name=f"cuda:{number}",
        backend="cuda",
        model=get("cuDeviceGetName", 256, number, kind=ctypes.c_char * 256).value.decode(),
        identity=pci_address(*map(attribute, (PCI_DOMAIN, PCI_BUS, PCI_SLOT))),
        is_gpu=True,
        compute_units=attribute(MULTIPROCESSORS),
        memory_bytes=get("cuDeviceTotalMem_v2", number, kind=ctypes.c_size_t).value,
        driver=f"CUDA {version // 1000}.{version % 1000 // 10}",
        cache_bytes=attribute(L2_BYTES),
        is_library_only=True,
    )
