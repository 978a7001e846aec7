"""The few operations in which NumPy, PyTorch, CuPy and JAX differ.

`calibration` and `rounding` use only these, and functions that all four libraries name alike. So
they work on an array where it lies, and only single numbers come back from a GPU.
"""

import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from hetbench.support.dtypes import DType, dtype_named, finfo

# Elements at a time: few enough for NumPy's temporary arrays to stay in the cache, and for the
# other libraries enough to repay a launch.
NUMPY_PIECE, LIBRARY_PIECE = 1 << 14, 1 << 22


def namespace(array: Any) -> Any:
    package = type(array).__module__.partition(".")[0]
    modules = {"torch": "torch", "cupy": "cupy", "jax": "jax.numpy", "jaxlib": "jax.numpy"}
    return sys.modules[modules.get(package, "numpy")]


def dtype_of(array: Any) -> DType:
    own = array.dtype
    return own if isinstance(own, np.dtype) else dtype_named(str(own).removeprefix("torch."))


def size_of(array: Any) -> int:
    return math.prod(array.shape)


def unit_of(dtype: DType) -> float:
    """The unit roundoff: the largest relative error of rounding to this type."""
    return float(finfo(dtype).eps) / 2


def widened(array: Any, bits: int = 64) -> Any:
    """The array with floats of this many bits, or complex numbers with such parts."""
    xp = namespace(array)
    dtype = getattr(xp, f"complex{2 * bits}" if dtype_of(array).kind == "c" else f"float{bits}")
    if xp.__name__ == "jax.numpy":  # 64 bits may be switched off
        dtype = xp.result_type(dtype)
    return xp.asarray(array, dtype=dtype)


def cast_like(array: Any, other: Any) -> Any:
    """One library's array, or NumPy's, with the other's library, type and device."""
    xp = namespace(other)
    place = {"device": other.device} if xp.__name__ == "torch" else {}
    return xp.asarray(array, dtype=other.dtype, **place)


def sorted_rows(table: Any) -> Any:
    rows = namespace(table).sort(table, 1)
    return getattr(rows, "values", rows)  # PyTorch also gives the indexes


def pieces(*arrays: Any) -> Iterator[list[Any]]:
    """The same flat stretch of each array, widened to double precision."""
    step = NUMPY_PIECE if namespace(arrays[0]) is np else LIBRARY_PIECE
    flat = [array.reshape(-1) for array in arrays]
    for start in range(0, size_of(arrays[0]), step):
        yield [widened(array[start : start + step]) for array in flat]


def finite(array: Any) -> Any:
    """The array with zero in place of each infinity and NaN."""
    xp = namespace(array)
    return xp.where(xp.isfinite(array), array, 0)


def root_mean_square(array: Any) -> float:
    total = sum(float((abs(finite(piece)) ** 2).sum()) for (piece,) in pieces(array))
    return math.sqrt(total / max(size_of(array), 1))
