"""Other values for an input, with its type and shape."""

import numpy as np

from hetbench.devices.base import Array
from hetbench.support.dtypes import is_floating


def altered(array: Array) -> Array:
    """An array with other values and in another order. Indexes and probabilities stay in range."""
    flat = array.reshape(-1)
    if is_floating(array.dtype):
        flat = (0.5 * flat + 0.125).astype(array.dtype)
    elif array.dtype.kind == "b":
        flat = ~flat
    elif array.dtype.kind in "iu":
        flat = flat // 2 if flat.any() else np.ones_like(flat)
    return np.roll(flat, 1).reshape(array.shape)
