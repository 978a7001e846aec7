"""CuPy's arrays."""

from typing import Any

import numpy as np
import numpy.typing as npt

from hetbench.devices.libraries.arrays import Library, Located
from hetbench.devices.libraries.dlpack import Export, view_of
from hetbench.support.dtypes import is_added
from hetbench.support.errors import MissingLibraryError, UnsupportedError


class Cupy(Library):
    name = "cupy"
    type_name = "cupy.ndarray"

    def __init__(self, gpu: int | None) -> None:
        if gpu is None:
            raise MissingLibraryError("CuPy's arrays need an NVIDIA GPU; check `nvidia-smi`")
        import cupy

        super().__init__(gpu)
        self._cupy, self.array_type = cupy, cupy.ndarray
        cupy.cuda.Device(gpu).use()

    def wrap(self, memory: Export) -> Any:
        if not is_added(memory.dtype):
            return self._cupy.from_dlpack(memory)
        try:
            return self.wrap(memory.as_bits()).view(memory.dtype)
        except (TypeError, ValueError) as error:
            raise UnsupportedError(f"CuPy takes no {memory.dtype}: {error}") from None

    def from_host(self, array: npt.NDArray[Any]) -> Any:
        packed = np.asarray(array, order="C")
        bits = packed.view(f"i{packed.itemsize}") if is_added(packed.dtype) else packed
        return self._cupy.asarray(bits).view(packed.dtype)

    def is_packed(self, array: Any) -> bool:
        return bool(array.flags.c_contiguous)

    def contiguous(self, array: Any) -> Any:
        return array if array.flags.c_contiguous else array.copy(order="C")

    def locate(self, array: Any) -> Located:
        strides = None if array.flags.c_contiguous else array.strides
        view = view_of(array, array.data.ptr, array.shape, array.dtype, strides)
        return Located(f"cuda:{array.device.id}", view)

    def seed(self, seed: int) -> None:
        self._cupy.random.seed(seed)

    def stop_pooling(self) -> None:
        self._cupy.cuda.set_allocator(None)

    def release_memory(self) -> None:
        self._cupy.get_default_memory_pool().free_all_blocks()

    def peak_bytes(self) -> int:
        return int(self._cupy.get_default_memory_pool().total_bytes())
