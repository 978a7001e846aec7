"""What hetbench needs of an array library. PyTorch, CuPy and JAX each have a module beside this.

A library is imported only when its class is instantiated, which happens in a worker.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import numpy.typing as npt

from hetbench.devices.libraries.dlpack import Export, view_of
from hetbench.support.dtypes import DType, dtype_named
from hetbench.support.errors import UnsupportedError
from hetbench.support.strides import Strides, view_in

LibraryName = Literal["torch", "cupy", "jax"]
# What to install, by the name of the module that is missing.
PACKAGES = {
    "torch": "run `pip install torch`",
    "triton": "run `pip install triton`",
    "cupy": "run `pip install cupy-cuda13x`, or cupy-cuda12x for CUDA 12",
    "jax": 'run `pip install jax`, or for a GPU `pip install "jax[cuda13]"`',
}
_BY_PACKAGE: dict[str, LibraryName] = {
    "torch": "torch",
    "cupy": "cupy",
    "jax": "jax",
    "jaxlib": "jax",
}

Arrays = Mapping[str, Any]
Pullback = Callable[
    [Arrays], Arrays
]  # gives the inputs' gradients, with None for one that is unused

_default_device = ContextVar("default_device", default="cpu")
made_on = _default_device.get  # the name of the device on which inputs are being made


class Located(NamedTuple):
    """Where an array lies. `place` is a device's name, such as `cpu` or `cuda:0`.

    `view` has the array's address, shape, strides and type. On a GPU, NumPy must never read it.
    """

    place: str
    view: npt.NDArray[Any]


class Library(ABC):
    """An array library, set to work on GPU number `gpu`, or with None on the CPU."""

    name: ClassVar[LibraryName]
    type_name: ClassVar[str]
    array_type: type
    # Whether a call has queued all its work when it returns, so that events can enclose it.
    queues_at_once: ClassVar[bool] = True
    takes_strides: ClassVar[bool] = False  # if not, it gets a packed copy of each input

    def __init__(self, gpu: int | None) -> None:
        self.gpu = gpu
        self.place = "cpu" if gpu is None else f"cuda:{gpu}"

    @abstractmethod
    def wrap(self, memory: Export) -> Any:
        """The library's array for this memory."""

    @abstractmethod
    def from_host(self, array: npt.NDArray[Any]) -> Any:
        """A copy on the library's device."""

    @abstractmethod
    def is_packed(self, array: Any) -> bool: ...

    @abstractmethod
    def contiguous(self, array: Any) -> Any: ...

    @abstractmethod
    def locate(self, array: Any) -> Located:
        """Where an array lies, once the library has issued the work that fills it."""

    def adopt(self, array: Any) -> Any:
        """Any library's array as a plain one of this library, on its device."""
        if isinstance(array, self.array_type) and self.locate(array).place == self.place:
            return array
        return self.from_host(to_numpy(array))

    def copy(self, array: Any) -> Any:
        return array.copy()

    def wait_for(self, array: Any) -> None:  # noqa: B027
        """Wait for the work on this array that waiting for the device would miss."""

    def begin_job(self, dtypes: list[DType]) -> None:  # noqa: B027
        """Get ready for inputs of these types."""

    def seed(self, seed: int) -> None:  # noqa: B027
        """Seed the library's global generators, if it has any."""

    @contextlib.contextmanager
    def as_default(self) -> Iterator[None]:
        """A block in which new arrays are made on the library's device."""
        token = _default_device.set(self.place)
        try:
            yield
        finally:
            _default_device.reset(token)

    def in_full_precision(self) -> contextlib.AbstractContextManager[None]:
        """A block in which float32 products are not rounded to TF32."""
        return contextlib.nullcontext()

    def normal(self, shape: tuple[int, ...], dtype: DType, seed: int) -> Any:
        """Standard normal numbers."""
        raise UnsupportedError(f"{self.type_name} has no gradients")

    def differentiate(
        self, function: Callable[[Arrays], Arrays], inputs: Arrays
    ) -> tuple[Arrays, Pullback]:
        """Run the forward pass. Return its outputs, and the function for the backward pass."""
        raise UnsupportedError(f"{self.type_name} has no gradients")

    def stop_pooling(self) -> None:  # noqa: B027
        """Allocate each array by itself, for a sanitizer, if no environment variable does that."""

    def release_memory(self) -> None:  # noqa: B027
        """Give the GPU's driver back what the library's allocator holds and does not use."""

    def why_not_intercepted(self, *, in_setup: bool) -> str | None:
        """If replacing the arrays that the library allocates would change what runs, the reason."""
        return None

    def reset_peak(self) -> int | None:
        """Start `peak_bytes` anew, and return the bytes now in use; or None if it cannot."""
        return None

    def peak_bytes(self) -> int | None:
        """The most GPU memory that the library itself held, if it says."""
        return None


def library_of(array: object) -> LibraryName | None:
    """None for a NumPy array, and for what is no array."""
    packages = (kind.__module__.partition(".")[0] for kind in type(array).__mro__)
    return next((_BY_PACKAGE[package] for package in packages if package in _BY_PACKAGE), None)


def to_numpy(array: Any) -> Any:
    """Any of the libraries' arrays, or NumPy's own, as a NumPy array."""
    if hasattr(array, "detach"):  # PyTorch's, whose own conversion lacks the added types
        array = array.detach().resolve_conj().resolve_neg()
        if array.is_contiguous() or not array.numel():
            array = array.cpu().contiguous()
            return view_of(array, array.data_ptr(), tuple(array.shape), torch_dtype(array))
        span = sum(step * (n - 1) for step, n in zip(array.stride(), array.shape, strict=True))
        flat = to_numpy(array.as_strided([span + 1], [1]))
        return view_in(flat, tuple(array.shape), torch_strides(array))
    return array.get() if type(array).__module__ == "cupy" else np.asarray(array)


def torch_dtype(array: Any) -> DType:
    return dtype_named(str(array.dtype).removeprefix("torch."))


def torch_strides(array: Any) -> Strides:
    return tuple(step * array.element_size() for step in array.stride())
