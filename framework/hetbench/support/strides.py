"""The layout of an array that is not packed in C order, such as a slice or a transpose."""

from typing import Any

import numpy as np
import numpy.typing as npt

Strides = tuple[int, ...]
GAP_BYTE = 0xF7  # fills what lies between the elements; repeated, it is no plausible input


def strides_of(array: npt.NDArray[Any]) -> Strides | None:
    """The strides, or None if the array is packed. A field of records counts as packed."""
    is_plain = array.flags.c_contiguous or any(step % array.itemsize for step in array.strides)
    return None if is_plain else array.strides


def span_of(array: npt.NDArray[Any], strides: Strides) -> int:
    """The bytes from the array's lowest address to its highest, if it had these strides."""
    steps = zip(strides, array.shape, strict=True)
    return sum(abs(step) * (length - 1) for step, length in steps) + array.itemsize


def is_dense(array: npt.NDArray[Any]) -> bool:
    """Whether the array is packed in some order of its axes. Nothing is read."""
    axes = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
    return bool(array.transpose(axes).flags.c_contiguous)


def laid_out(array: npt.NDArray[Any], strides: Strides | None) -> npt.NDArray[Any]:
    """The same values with these strides, or with None packed."""
    return view_in(storage_for(array, strides), array.shape, strides)


def storage_for(array: npt.NDArray[Any], strides: Strides | None) -> npt.NDArray[Any]:
    """Packed memory that holds the array's values at these strides."""
    if not strides:
        return np.asarray(array, order="C")
    storage = np.full(span_of(array, strides), GAP_BYTE, np.uint8).view(array.dtype)
    view_in(storage, array.shape, strides)[...] = array
    return storage


def view_in(
    storage: npt.NDArray[Any], shape: tuple[int, ...], strides: Strides | None
) -> npt.NDArray[Any]:
    """The array in what `storage_for` gave, or in a copy of that. Nothing is read."""
    if not strides:
        return storage
    start = sum(max(-step, 0) * (length - 1) for step, length in zip(strides, shape, strict=True))
    return np.ndarray(shape, storage.dtype, storage.view(np.uint8), start, strides)
