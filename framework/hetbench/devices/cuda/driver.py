"""NVIDIA's driver through ctypes, for variants that need neither PyCUDA nor the toolkit."""

import ctypes
import functools
import uuid
from typing import Any

from hetbench.devices.info import DeviceInfo, pci_address
from hetbench.devices.launches import Multiprocessor
from hetbench.support.errors import DeviceError, DeviceMemoryError, does_not_open

# Values of CUdevice_attribute.
MULTIPROCESSORS, PCI_BUS, PCI_SLOT, L2_BYTES, PCI_DOMAIN = 16, 33, 34, 38, 50
SM_LIMITS = (39, 106, 82, 81, 111)  # in the order of the fields of `Multiprocessor`
MIG = " MIG "  # in the name of a slice, as in "NVIDIA A100-SXM4-40GB MIG 1g.5gb"
OUT_OF_MEMORY = 2  # a CUresult


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def is_installed() -> bool:
    try:
        return bool(library())
    except OSError:
        return False


def is_initialized() -> bool:
    """Whether any code in this process has started the driver, which does not survive a fork."""
    context = ctypes.c_void_p()
    return is_installed() and library().cuCtxGetCurrent(ctypes.byref(context)) == 0


def call(function: str, *arguments: Any) -> None:
    """Call the driver. A plain `int` is passed as a C int, so wrap addresses and sizes."""
    if status := getattr(library(), function)(*arguments):
        text = ctypes.c_char_p()
        library().cuGetErrorString(status, ctypes.byref(text))
        kind = DeviceMemoryError if status == OUT_OF_MEMORY else DeviceError
        raise kind(f"{function} failed: {(text.value or b'unknown error').decode()}")


def get(function: str, *arguments: Any, kind: Any = ctypes.c_void_p) -> Any:
    """Call a function that returns a value of this ctypes `kind` through its first argument."""
    result = kind()
    call(function, ctypes.byref(result), *arguments)
    return result


def free_bytes() -> int:
    """Of the current context's device."""
    size = ctypes.c_size_t
    return int(get("cuMemGetInfo_v2", ctypes.byref(size()), kind=size).value)


def primary_context(info: DeviceInfo) -> Any:
    """Retain the context that all CUDA libraries in the process share."""
    try:
        return get("cuDevicePrimaryCtxRetain", info.number)
    except DeviceError as error:
        is_full = isinstance(error, DeviceMemoryError)
        raise does_not_open(info.name, error, is_full=is_full) from None


def list_devices() -> list[DeviceInfo]:
    call("cuInit", 0)
    return list(map(_describe, range(get("cuDeviceGetCount", kind=ctypes.c_int).value)))


def multiprocessor(info: DeviceInfo) -> Multiprocessor:
    return Multiprocessor(*(_attribute(which, info.number) for which in SM_LIMITS))


def version_label(version: int) -> str:
    """`DeviceInfo.driver`, from a version such as 13000."""
    return f"CUDA {version // 1000}.{version % 1000 // 10}"


def slice_identity(number: int, address: str) -> str:
    """A MIG slice's `DeviceInfo.identity`. All slices of a card have its PCI address."""
    raw = get("cuDeviceGetUuid_v2", number, kind=ctypes.c_ubyte * 16)
    return f"{address}/MIG-{uuid.UUID(bytes=bytes(raw))}"


def _attribute(which: int, number: int) -> int:
    return int(get("cuDeviceGetAttribute", which, number, kind=ctypes.c_int).value)


def _describe(number: int) -> DeviceInfo:
    model = get("cuDeviceGetName", 256, number, kind=ctypes.c_char * 256).value.decode()
    address = pci_address(*(_attribute(which, number) for which in (PCI_DOMAIN, PCI_BUS, PCI_SLOT)))
    version = get("cuDriverGetVersion", kind=ctypes.c_int).value
    return DeviceInfo(
        name=f"cuda:{number}",
        backend="cuda",
        model=model,
        identity=slice_identity(number, address) if MIG in model else address,
        is_gpu=True,
        compute_units=_attribute(MULTIPROCESSORS, number),
        memory_bytes=get("cuDeviceTotalMem_v2", number, kind=ctypes.c_size_t).value,
        driver=version_label(version),
        cache_bytes=_attribute(L2_BYTES, number),
        is_library_only=True,
    )
