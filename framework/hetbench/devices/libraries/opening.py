"""Opens an array library on a device."""

import functools
import gc

from hetbench.devices.libraries.arrays import Library
from hetbench.devices.libraries.cupy_arrays import Cupy
from hetbench.devices.libraries.jax_arrays import Jax
from hetbench.devices.libraries.torch_arrays import Torch

LIBRARIES: dict[str, type[Library]] = {"torch": Torch, "cupy": Cupy, "jax": Jax}


@functools.cache
def open_library(name: str, device_name: str) -> Library:
    number = device_name.partition(":")[2]
    library = LIBRARIES[name](int(number) if number else None)
    gc.freeze()  # or each collection would walk the library's own objects, for up to 0.1 s
    return library
