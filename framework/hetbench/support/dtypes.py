"""NumPy's types, with the ones that `ml_dtypes` adds: bfloat16 and the 8-bit floats."""

from typing import Any

import numpy as np

DType = np.dtype[Any]


def is_added(dtype: DType) -> bool:
    """Whether the type is one of `ml_dtypes`, which NumPy's files and `kind` do not describe."""
    return dtype.type.__module__ == "ml_dtypes"


def is_floating(dtype: DType) -> bool:
    return dtype.kind in "fc" or (is_added(dtype) and "float" in dtype.name)


def finfo(dtype: DType) -> Any:
    """`np.finfo`, for the added types too."""
    if not is_added(dtype):
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)


def dtype_named(name: str) -> DType:
    if name in np.sctypeDict:
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name, name))
