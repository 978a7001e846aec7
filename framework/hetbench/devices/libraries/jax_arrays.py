"""JAX's arrays."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from hetbench.devices.libraries.arrays import Arrays, Library, Located, Pullback
from hetbench.devices.libraries.dlpack import Export, view_of
from hetbench.support.dtypes import DType, is_floating
from hetbench.support.errors import MissingLibraryError


class Jax(Library):
    name = "jax"
    type_name = "jax.Array"
    queues_at_once = False  # it may launch from a thread of its own

    def __init__(self, gpu: int | None) -> None:
        # By default JAX opens every GPU, even for work on the CPU, and takes 75% of its memory.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        import jax

        super().__init__(gpu)
        self._jax, self.array_type = jax, jax.Array
        if gpu is None:
            jax.config.update("jax_platforms", "cpu")  # which leaves a GPU that is open already
        try:
            devices = jax.devices("cpu" if gpu is None else "cuda")
        except RuntimeError:
            raise MissingLibraryError('JAX finds no GPU; run `pip install "jax[cuda13]"`') from None
        self._device = next(own for own in devices if gpu in (None, own.local_hardware_id))
        jax.config.update("jax_default_device", self._device)

    def wrap(self, memory: Export) -> Any:
        return self._jax.dlpack.from_dlpack(memory).block_until_ready()

    def from_host(self, array: npt.NDArray[Any]) -> Any:
        self.begin_job([array.dtype])
        return self._jax.device_put(np.array(array), self._device)

    def is_packed(self, array: Any) -> bool:
        return True

    def contiguous(self, array: Any) -> Any:
        return array

    def locate(self, array: Any) -> Located:
        places = (
            "cpu" if d.platform == "cpu" else f"cuda:{d.local_hardware_id}" for d in array.devices()
        )
        place = " and ".join(sorted(places))
        address = 0 if " " in place else array.block_until_ready().unsafe_buffer_pointer()
        return Located(place, view_of(array, address, array.shape, np.dtype(array.dtype)))

    def wait_for(self, array: Any) -> None:
        array.block_until_ready()

    def begin_job(self, dtypes: list[DType]) -> None:
        """JAX would otherwise round 64-bit inputs to 32 bits, without a word."""
        if any(dtype.name in ("float64", "int64", "uint64", "complex128") for dtype in dtypes):
            self._jax.config.update("jax_enable_x64", True)

    @contextlib.contextmanager
    def as_default(self) -> Iterator[None]:
        with super().as_default(), self._jax.default_device(self._device):
            yield

    @contextlib.contextmanager
    def in_full_precision(self) -> Iterator[None]:
        with self._jax.default_matmul_precision("highest"):
            yield

    def normal(self, shape: tuple[int, ...], dtype: DType, seed: int) -> Any:
        with self.as_default():
            return self._jax.random.normal(self._jax.random.key(seed), shape, dtype)

    def differentiate(
        self, function: Callable[[Arrays], Arrays], inputs: Arrays
    ) -> tuple[Arrays, Pullback]:
        def split(arrays: Arrays) -> tuple[Arrays, Arrays]:
            outputs = function(arrays)
            floats = {
                name: array
                for name, array in outputs.items()
                if isinstance(array, self.array_type) and is_floating(np.dtype(array.dtype))  # type: ignore[attr-defined]
            }
            names.extend(outputs)  # JAX sorts a dict's keys
            return floats, {name: outputs[name] for name in outputs if name not in floats}

        names: list[str] = []
        floats, pull, others = self._jax.vjp(split, dict(inputs), has_aux=True)
        outputs = floats | others

        def pullback(upstream: Arrays) -> Arrays:
            (gradients,) = pull(dict(upstream))
            return {name: gradients[name] for name in inputs}

        return {name: outputs[name] for name in names}, pullback
