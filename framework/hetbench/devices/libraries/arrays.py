"""PyTorch, CuPy and JAX: how each takes hetbench's memory, and where its own arrays lie.

A library is imported only when its class is instantiated, which happens in a worker.
"""

import os
import sys
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from hetbench.devices.libraries.dlpack import Export, view_of
from hetbench.support.dtypes import DType, dtype_named, is_added
from hetbench.support.errors import MissingLibraryError, UnsupportedError
from hetbench.support.strides import Strides, strides_of, view_in

LibraryName = Literal["torch", "cupy", "jax"]
# What to install, by the name of the module that is missing.
PACKAGES = {
    "torch": "run `pip install torch`",
    "triton": "run `pip install triton`",
    "cupy": "run `pip install cupy-cuda13x`, or cupy-cuda12x for CUDA 12",
    "jax": 'run `pip install jax`, or for a GPU `pip install "jax[cuda13]"`',
}


class Located(NamedTuple):
    """Where a contiguous array lies. `place` is a device's name, such as `cpu` or `cuda:0`."""

    place: str
    address: int
    shape: tuple[int, ...]
    dtype: DType


class Library(ABC):
    """An array library, set to work on GPU number `gpu`, or with None on the CPU."""

    type_name: ClassVar[str]
    array_type: type
    # Whether a call has queued all its work when it returns, so that events can enclose it.
    queues_at_once: ClassVar[bool] = True

    def __init__(self, gpu: int | None) -> None:
        self.gpu = gpu

    @abstractmethod
    def wrap(self, memory: Export) -> Any:
        """The library's array for this memory."""

    @abstractmethod
    def contiguous(self, array: Any) -> Any: ...

    @abstractmethod
    def locate(self, array: Any) -> Located:
        """Where a contiguous array lies, once the library has issued the work that fills it."""

    def strides_for(self, array: Any) -> Strides | None:
        """The strides with which the library gets this input, or None if it gets a packed copy."""
        return None

    def begin_job(self, dtypes: list[DType]) -> None:  # noqa: B027
        """Get ready for inputs of these types, and start counting memory."""

    def stop_pooling(self) -> None:  # noqa: B027
        """Allocate each array by itself, for a sanitizer, if no environment variable does that."""

    def why_not_intercepted(self, *, in_setup: bool) -> str | None:
        """If replacing the arrays that the library allocates would change what runs, the reason."""
        return None

    def peak_bytes(self) -> int | None:
        """The most GPU memory that the library itself held, if it says."""
        return None


class _Torch(Library):
    type_name = "torch.Tensor"

    def __init__(self, gpu: int | None) -> None:
        import torch

        super().__init__(gpu)
        self._torch, self.array_type = torch, torch.Tensor
        if gpu is not None:
            if not torch.cuda.is_available():
                raise MissingLibraryError(
                    f"PyTorch {torch.__version__} finds no GPU; install a build with CUDA"
                )
            torch.cuda.set_device(gpu)

    def wrap(self, memory: Export) -> Any:
        if not is_added(memory.dtype):
            return self._torch.from_dlpack(memory.__dlpack__())
        if not (dtype := getattr(self._torch, memory.dtype.name, None)):
            raise UnsupportedError(f"PyTorch has no {memory.dtype}")
        return self.wrap(memory.as_bits()).view(dtype)

    def contiguous(self, array: Any) -> Any:
        return array.resolve_conj().resolve_neg().contiguous()

    def locate(self, array: Any) -> Located:
        return Located(str(array.device), array.data_ptr(), tuple(array.shape), _torch_dtype(array))

    def strides_for(self, array: Any) -> Strides | None:
        """PyTorch has no negative strides."""
        strides = strides_of(array)
        return strides and tuple(map(abs, strides))

    def begin_job(self, dtypes: list[DType]) -> None:
        if self.gpu is not None:
            self._torch.cuda.reset_peak_memory_stats()

    def why_not_intercepted(self, *, in_setup: bool) -> str | None:
        """Before 2.9, a compiled function that is called under a dispatch mode stays eager."""
        if hasattr(
            self._torch.utils._python_dispatch.TorchDispatchMode, "ignore_compile_internals"
        ):
            return None
        # After the first call, a variant that compiles has imported Dynamo. `setup` may yet do so.
        if in_setup or "torch._dynamo" in sys.modules:
            return "before PyTorch 2.9, that would switch torch.compile off"
        return None

    def peak_bytes(self) -> int:
        return int(self._torch.cuda.max_memory_allocated())


class _Cupy(Library):
    type_name = "cupy.ndarray"

    def __init__(self, gpu: int | None) -> None:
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

    def contiguous(self, array: Any) -> Any:
        return array if array.flags.c_contiguous else array.copy(order="C")

    def locate(self, array: Any) -> Located:
        return Located(f"cuda:{array.device.id}", array.data.ptr, array.shape, array.dtype)

    def stop_pooling(self) -> None:
        self._cupy.cuda.set_allocator(None)

    def peak_bytes(self) -> int:
        return int(self._cupy.get_default_memory_pool().total_bytes())


class _Jax(Library):
    type_name = "jax.Array"
    queues_at_once = False  # it may launch from a thread of its own

    def __init__(self, gpu: int | None) -> None:
        # By default JAX opens every GPU, even for work on the CPU, and takes 75% of its memory.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        import jax

        super().__init__(gpu)
        self._jax, self.array_type = jax, jax.Array
        if gpu is None:
            jax.config.update("jax_platforms", "cpu")
        try:
            devices = jax.devices("cpu" if gpu is None else "cuda")
        except RuntimeError:
            raise MissingLibraryError('JAX finds no GPU; run `pip install "jax[cuda13]"`') from None
        own = next(one for one in devices if gpu in (None, one.local_hardware_id))
        jax.config.update("jax_default_device", own)

    def wrap(self, memory: Export) -> Any:
        return self._jax.dlpack.from_dlpack(memory).block_until_ready()

    def contiguous(self, array: Any) -> Any:
        return array

    def locate(self, array: Any) -> Located:
        places = (
            "cpu" if d.platform == "cpu" else f"cuda:{d.local_hardware_id}" for d in array.devices()
        )
        place = " and ".join(sorted(places))
        address = 0 if " " in place else array.block_until_ready().unsafe_buffer_pointer()
        return Located(place, address, array.shape, np.dtype(array.dtype))

    def begin_job(self, dtypes: list[DType]) -> None:
        """JAX would otherwise round 64-bit inputs to 32 bits, without a word."""
        if any(dtype.name in ("float64", "int64", "uint64", "complex128") for dtype in dtypes):
            self._jax.config.update("jax_enable_x64", True)


def to_numpy(array: Any) -> Any:
    """Any of the libraries' arrays, or NumPy's own, as a NumPy array."""
    if hasattr(array, "detach"):  # PyTorch's, whose own conversion lacks the added types
        array = array.detach().resolve_conj().resolve_neg()
        if array.is_contiguous() or not array.numel():
            array = array.cpu().contiguous()
            return view_of(array, array.data_ptr(), tuple(array.shape), _torch_dtype(array))
        span = sum(step * (n - 1) for step, n in zip(array.stride(), array.shape, strict=True))
        strides = tuple(step * array.element_size() for step in array.stride())
        return view_in(to_numpy(array.as_strided([span + 1], [1])), tuple(array.shape), strides)
    return array.get() if type(array).__module__ == "cupy" else np.asarray(array)


def _torch_dtype(array: Any) -> DType:
    return dtype_named(str(array.dtype).removeprefix("torch."))


LIBRARIES: dict[str, type[Library]] = {"torch": _Torch, "cupy": _Cupy, "jax": _Jax}
