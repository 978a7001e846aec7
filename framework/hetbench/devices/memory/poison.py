"""The values that fill memory before a call, so that what a variant fails to write is wrong.

Calls take the poisons in turn. An unset minimum is then below every input on one call, an unset
maximum above them on another, and no unwritten element is right on all.
"""

import functools
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from hetbench.support.dtypes import DType, finfo, is_floating

Poison = Literal["high", "low", "odd"] | int  # a number is a byte for every type
Unit = np.unsignedinteger[Any]
POISONS: tuple[Poison, ...] = ("high", "low", "odd")
# For records, text and other types without an order. An integer's "odd" is these bytes too.
_BYTES = {"high": 0xFF, "low": 0x00, "odd": 0xF7}


@functools.cache
def poison_unit(dtype: DType, poison: Poison) -> Unit:
    """The 1, 2 or 4 bytes that are repeated to fill an array of this type.

    They give the type's largest value, its least, and for floats a NaN. A device fills with at most
    4 bytes, so a 64-bit value is its upper half twice, which is as good as the extreme itself.
    """
    if not isinstance(poison, str):
        return np.uint8(poison)
    if dtype.kind == "b":
        return np.uint8(poison != "low")
    if is_floating(dtype) and finfo(dtype).bits <= 64:
        limits = finfo(dtype)
        value = np.array({"high": limits.max, "low": limits.min, "odd": np.nan}[poison])
        value = value.astype(limits.dtype)
    elif dtype.kind == "i" and poison != "odd":
        value = np.array(np.iinfo(dtype).max if poison == "high" else np.iinfo(dtype).min, dtype)
    else:
        return np.uint8(_BYTES[poison])
    unit: Unit = value.reshape(1).view(f"u{min(value.itemsize, 4)}")[-1]
    return unit


def poisoned(shape: tuple[int, ...], dtype: DType, poison: Poison) -> npt.NDArray[Any]:
    """A new array that is all poison."""
    array, unit = np.empty(shape, dtype), poison_unit(dtype, poison)
    array.reshape(-1).view(unit.dtype).fill(unit)
    return array
