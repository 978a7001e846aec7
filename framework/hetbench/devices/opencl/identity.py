"""Tells what kind of device an OpenCL driver offers, and which physical one it is."""

import contextlib
import ctypes
import struct
import uuid
from typing import Any

import pyopencl as cl

from hetbench.devices.cuda import driver as cuda_driver
from hetbench.devices.info import SIMULATED, pci_address
from hetbench.support.errors import DeviceError

SIMULATOR = "Oclgrind"
NVIDIA_QUERIES = "cl_nv_device_attribute_query"
DEVICE_UUID_KHR, DEVICE_PCI_BUS_INFO_KHR = 0x106A, 0x410F  # values of cl_device_info


def is_emulator(native: Any) -> bool:
    """Intel's FPGA emulator calls itself an accelerator, and runs on the CPU."""
    return "emulat" in f"{native.platform.name} {native.name}".lower()


def is_gpu(native: Any) -> bool:
    return not (native.type & cl.device_type.CPU or is_emulator(native))


def identity(native: Any) -> str:
    """`DeviceInfo.identity`. As far as the driver allows, it is the same whichever are visible."""
    if native.platform.name == SIMULATOR:
        return SIMULATED
    if not is_gpu(native):
        return "cpu"
    siblings = native.platform.get_devices()
    if not (address := _address(native)):
        return f"{native.platform.name} {siblings.index(native)}"
    # The parts of a divided card share its address.
    parts = [other for other in siblings if is_gpu(other) and _address(other) == address]
    part = parts.index(native)
    if NVIDIA_QUERIES in native.extensions and cuda_driver.MIG in native.name:
        with contextlib.suppress(OSError, DeviceError, IndexError):
            gpus = cuda_driver.list_devices()
            return [gpu.identity for gpu in gpus if gpu.identity.startswith(address)][part]
    return f"{address}/{part}" if part else address


def _address(native: Any) -> str | None:
    """A PCI address, or else a UUID, which also tells the tiles of one Intel card apart."""
    if NVIDIA_QUERIES in native.extensions:
        return pci_address(native.pci_domain_id_nv, native.pci_bus_id_nv, native.pci_slot_id_nv)
    if "cl_khr_device_uuid" in native.extensions and any(raw := _query(native, DEVICE_UUID_KHR)):
        return str(uuid.UUID(bytes=raw))
    if "cl_khr_pci_bus_info" in native.extensions:
        place = struct.unpack("4I", _query(native, DEVICE_PCI_BUS_INFO_KHR))
    elif "cl_amd_device_attribute_query" in native.extensions:
        amd = native.topology_amd  # whose numbers are signed bytes, with no domain
        place = (0, amd.bus & 0xFF, amd.device & 0xFF, amd.function & 0xFF)
    else:
        return None
    function = f".{place[3]}" if place[3] else ""
    return pci_address(*place[:3]) + function if any(place) else None


def _query(native: Any, name: int) -> bytes:
    """Sixteen bytes from `clGetDeviceInfo`, or zeros. PyOpenCL refuses queries that it lacks."""
    value, device = ctypes.create_string_buffer(16), ctypes.c_void_p(native.int_ptr)
    ctypes.CDLL(cl._cl.__file__).clGetDeviceInfo(device, name, ctypes.c_size_t(16), value, None)
    return value.raw
