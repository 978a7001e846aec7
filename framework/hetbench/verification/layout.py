"""Reads and writes a flat stretch of an array of any library and strides, with no whole copy.

A stretch is counted in C order, whatever the strides, so it is the same in every library.
"""

import functools
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from hetbench.support.strides import GAP_BYTE, laid_out, strides_of

_PACKAGES = {"torch": "torch", "cupy": "cupy", "jax": "jax", "jaxlib": "jax"}


@functools.cache
def _package(kind: type) -> str:
    names = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((_PACKAGES[name] for name in names if name in _PACKAGES), "numpy")


def package_of(array: Any) -> str:
    """The array's library: `numpy`, `torch`, `cupy` or `jax`."""
    kind: type = type(array)
    return _package(kind)


def namespace(array: Any) -> Any:
    package = package_of(array)
    return sys.modules["jax.numpy" if package == "jax" else package]


def is_on_gpu(array: Any) -> bool:
    if package_of(array) == "jax":
        return any(device.platform != "cpu" for device in array.devices())
    return package_of(array) == "cupy" or getattr(array, "is_cuda", False)


def applied(function: Callable[..., Any], *operands: Any, **constants: Any) -> Any:
    """Call a function of arrays and numbers, the first of which is an array.

    JAX compiles every operation for every shape, so it gets the function as a whole. It finds the
    compiled code by the function's identity: pass one of a module, not a closure.
    """
    if package_of(operands[0]) != "jax":
        return function(*operands, **constants)
    with _jax_with_64_bits():
        return _compiled(function, tuple(constants))(*operands, **constants)


@functools.lru_cache(256)
def _compiled(function: Callable[..., Any], constants: tuple[str, ...]) -> Any:
    donated = (0,) if function is _jax_store else ()  # which is then updated in place
    return sys.modules["jax"].jit(function, static_argnames=constants, donate_argnums=donated)


def _jax_with_64_bits() -> AbstractContextManager[Any]:
    """By default JAX has neither float64 nor offsets past 2^31."""
    jax = sys.modules["jax"]
    enable = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64
    context: AbstractContextManager[Any] = enable(True)
    return context


def stretch(array: Any, start: int, stop: int) -> Any:
    """These elements as a flat array, which is a view if the array is packed."""
    package = package_of(array)
    if package == "jax":
        return applied(_jax_stretch, array, start, length=stop - start)
    if package == "torch":
        array = array.detach()
    elif isinstance(array, np.matrix):  # which cannot be flat
        array = np.asarray(array)
    if _is_packed(array):
        flat = array.reshape(-1)[start:stop]
    else:
        parts = [block.reshape(-1) for block in _blocks(movable(array), start, stop)]
        join = (np.ma if isinstance(array, np.ma.MaskedArray) else namespace(array)).concatenate
        flat = join(parts)
        flat = flat if flat.dtype == array.dtype else _as_type_of(flat, array)
    return flat.resolve_conj().resolve_neg() if package == "torch" else flat


def stored(array: Any, start: int, values: Any) -> Any:
    """The array after flat values of its type are written into it. JAX's old one is then gone."""
    if package_of(array) == "jax":
        return applied(_jax_store, array, values, start)
    values, done = movable(values), 0
    for block in _blocks(movable(array), start, start + len(values)):
        size = math.prod(block.shape)
        block[...] = values[done : done + size].reshape(block.shape)
        done += size
    return array


def allocated(shape: tuple[int, ...], like: Any) -> Any:
    """A packed array, not yet written, with another's library, type and device."""
    package, xp = package_of(like), namespace(like)
    if package == "jax":
        with _jax_with_64_bits():
            return xp.empty(shape, like.dtype, device=like.device)
    if package == "torch":
        return xp.empty(shape, dtype=like.dtype, device=like.device)
    if package == "cupy":
        return xp.empty(shape, movable(like).dtype).view(like.dtype)
    return np.empty(shape, like.dtype)


def allocated_with_strides(like: Any) -> Any:
    """An array, not yet written, with another's shape and strides too."""
    package, shape = package_of(like), tuple(like.shape)
    if package == "jax" or _is_packed(like):
        return allocated(shape, like)
    if package == "numpy":
        return laid_out(np.broadcast_to(np.zeros((), like.dtype), shape), strides_of(like)).view()
    xp, strides = namespace(like), _byte_strides(like)
    reaches = [step * (length - 1) for step, length in zip(strides, shape, strict=True)]
    span = sum(map(abs, reaches)) + like.itemsize
    if package == "torch":
        storage = xp.full((span,), GAP_BYTE, dtype=xp.uint8, device=like.device)
        return storage.view(like.dtype).as_strided(shape, like.stride())
    start = xp.full(span, GAP_BYTE, xp.uint8).data - sum(min(reach, 0) for reach in reaches)
    return xp.ndarray(shape, movable(like).dtype, start, strides).view(like.dtype)


def without_repeats(array: Any) -> Any:
    """A view in which each broadcast axis has one element."""
    if package_of(array) == "jax" or _is_packed(array):
        return array
    return array[tuple(slice(None if step else 1) for step in _byte_strides(array))]


def movable(array: Any) -> Any:
    """A view that the library can copy: CuPy and PyTorch can do little with 8-bit floats."""
    is_lacking = array.itemsize == 1 and package_of(array) in ("cupy", "torch")
    return array.view(namespace(array).uint8) if is_lacking else array


def _as_type_of(flat: Any, array: Any) -> Any:
    """Undoes `movable`, and the native byte order that NumPy gives to what it joins."""
    return flat.astype(array.dtype) if package_of(array) == "numpy" else flat.view(array.dtype)


def _is_packed(array: Any) -> bool:
    return bool(array.is_contiguous() if package_of(array) == "torch" else array.flags.c_contiguous)


def _byte_strides(array: Any) -> tuple[int, ...]:
    if package_of(array) == "torch":
        return tuple(step * array.itemsize for step in array.stride())
    return tuple(array.strides)


def _blocks(array: Any, start: int, stop: int) -> Iterator[Any]:
    """Views that hold a stretch, in order: the end of a row, whole rows, and the start of a row."""
    if array.ndim <= 1 or _is_packed(array):
        yield (array if array.ndim == 1 else array.reshape(-1))[start:stop]
        return
    if start == stop:
        yield array[:0]
    row = math.prod(array.shape[1:])
    while start < stop:
        index, offset = divmod(start, row)
        if offset or stop - start < row:
            count = min(row - offset, stop - start)
            yield from _blocks(array[index], offset, offset + count)
        else:
            count = (stop - start) // row * row
            yield array[index : index + count // row]
        start += count


def _jax_stretch(array: Any, start: Any, *, length: int) -> Any:
    return sys.modules["jax"].lax.dynamic_slice(array.reshape(-1), (start,), (length,))


def _jax_store(array: Any, values: Any, start: Any) -> Any:
    flat = sys.modules["jax"].lax.dynamic_update_slice(array.reshape(-1), values, (start,))
    return flat.reshape(array.shape)
