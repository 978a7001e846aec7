"""Offers hetbench's memory to an array library through DLPack, without a copy."""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np
import numpy.typing as npt

from hetbench.support.dtypes import DType, is_added
from hetbench.support.errors import UnsupportedError
from hetbench.support.strides import Strides

CPU, CUDA = 1, 2  # values of DLDeviceType
_TYPE_CODES = {  # values of DLDataTypeCode, for the types that NumPy does not export
    "bfloat16": 4,
    "float8_e3m4": 7,
    "float8_e4m3": 8,
    "float8_e4m3b11fnuz": 9,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
}
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _TensorHead(ctypes.Structure):
    """The first fields of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


def view_of(
    owner: object,
    address: int,
    shape: tuple[int, ...],
    dtype: DType,
    strides: Strides | None = None,
) -> Any:
    """A NumPy array at this address, which keeps `owner` alive."""
    raw = f"|V{dtype.itemsize}"
    interface = {"version": 3, "data": (address, False), "shape": shape, "typestr": raw}
    if not address:  # as for an empty tensor
        return np.empty(shape, dtype) if 0 in shape else np.broadcast_to(np.zeros((), dtype), shape)
    interface["strides"] = strides
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(dtype)


def address_of(view: npt.NDArray[Any]) -> int:
    return int(view.__array_interface__["data"][0])


class Export:
    """NumPy describes the memory, and its description is given the true device and type."""

    def __init__(self, view: npt.NDArray[Any], gpu: int | None) -> None:
        self._view = view  # of device memory too, which NumPy never reads
        self._device = (CPU, 0) if gpu is None else (CUDA, gpu)

    @property
    def dtype(self) -> DType:
        return self._view.dtype

    def as_bits(self) -> "Export":
        """The same memory as signed integers, for a library that then views it in its own type."""
        gpu = self._device[1] if self._device[0] == CUDA else None
        return Export(self._view.view(f"i{self.dtype.itemsize}"), gpu)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(self, **_: object) -> object:
        code = _TYPE_CODES.get(self.dtype.name)
        if (is_added(self.dtype) and not code) or (not code and self.dtype.kind not in "biufc"):
            raise UnsupportedError(f"an array of {self.dtype} cannot be given to another library")
        capsule = (self.as_bits() if code else self)._view.__dlpack__()
        tensor = _TensorHead.from_address(_capsule_pointer(capsule, b"dltensor"))
        tensor.device_type, tensor.device_id = self._device
        tensor.type_code = code or tensor.type_code
        return capsule
