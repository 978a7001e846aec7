"""Work on an array of NumPy, PyTorch, CuPy or JAX where it lies, one flat piece at a time.

The rest of this package uses only these, and functions that all four libraries name alike. So no
temporary array is larger than a piece, and only summaries come back from a GPU.
"""

import functools
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from hetbench.devices.libraries.arrays import to_numpy
from hetbench.support.dtypes import DType, dtype_named, finfo, is_added, is_floating
from hetbench.verification.layout import (
    allocated,
    applied,
    is_on_gpu,
    movable,
    package_of,
    stored,
    stretch,
)
from hetbench.verification.layout import namespace as namespace

# Elements at a time: on a CPU few enough for the temporary arrays to stay in a cache, and on a GPU
# enough to repay a launch. Counts within a piece are exact in float32.
NUMPY_PIECE, CPU_PIECE, GPU_PIECE = 1 << 14, 1 << 18, 1 << 24
LEAST_LIGHT_PIECE = 1 << 18  # a multiple of a fingerprint's row, for elements of any size
NEIGHBOURS = 64  # the elements of a block, which may share a tolerance; no piece splits one


def dtype_of(array: Any) -> DType:
    own = array.dtype
    return own if isinstance(own, np.dtype) else dtype_named(str(own).removeprefix("torch."))


def size_of(array: Any) -> int:
    return math.prod(array.shape)


def unit_of(dtype: DType) -> float:
    """The unit roundoff: the largest relative error of rounding to this type."""
    return float(finfo(dtype).eps) / 2


def is_out_of_memory(error: BaseException) -> bool:
    """Whether this error, or one that it was raised from, is any library's lack of memory."""
    is_named = isinstance(error, MemoryError) or type(error).__name__.endswith("MemoryError")
    signs = (
        "RESOURCE_EXHAUSTED",  # JAX, which may raise a ValueError
        "can't allocate memory",  # PyTorch on the CPU
        "out of memory",  # the CUDA runtime and driver
        "_ALLOC_FAILED",  # cuBLAS, cuDNN, cuFFT and cuSOLVER
    )
    text = str(error) if isinstance(error, RuntimeError | ValueError) else ""
    if is_named or any(sign in text for sign in signs):
        return True
    return error.__cause__ is not None and is_out_of_memory(error.__cause__)


def cast(array: Any, *, dtype: DType) -> Any:
    """The array with this type, and itself if it has that already."""
    package, own = package_of(array), dtype_of(array)
    if own == dtype:
        return array
    if package == "torch":
        return array.to(getattr(namespace(array), dtype.name))
    if package == "cupy" and is_added(own) and own.itemsize == 1:  # which it can only hold
        values = np.arange(256, dtype=np.uint8).view(own).astype(np.float32)
        return cast(placed_like(values, array)[movable(array)], dtype=dtype)
    if package == "cupy" and is_added(dtype) and dtype.itemsize == 1:
        return placed_like(array.get().astype(dtype), array)
    return array.astype(dtype)


def widened(array: Any, bits: int = 64) -> Any:
    """The array with floats of this many bits, or complex numbers with such parts."""
    dtype = np.dtype(f"c{bits // 4}" if dtype_of(array).kind == "c" else f"f{bits // 8}")
    if package_of(array) == "jax":  # outside `applied`, 64 bits may be switched off
        dtype = sys.modules["jax"].dtypes.canonicalize_dtype(dtype)
    return np.asarray(array, dtype) if package_of(array) == "numpy" else cast(array, dtype=dtype)


def working_bits(array: Any, dtype: DType) -> int:
    """The width in which to compare answers of this type. On a GPU, float32 halves the traffic."""
    return 32 if dtype.itemsize <= 2 and package_of(array) != "numpy" else 64


def placed_like(array: Any, other: Any) -> Any:
    """An array, which may be NumPy's, in the other's library and on its device."""
    package, xp = package_of(other), namespace(other)
    if package in (package_of(array), "numpy"):
        return array
    if package == "jax":
        return sys.modules["jax"].device_put(array, other.device)
    array = np.array(array, order="C")  # PyTorch takes no read-only or reversed array
    plain = array.view(f"i{array.itemsize}") if is_added(array.dtype) else array
    if package == "cupy":
        return xp.asarray(plain).view(array.dtype)
    return xp.from_numpy(plain).to(other.device).view(getattr(xp, array.dtype.name))


def on_host(array: Any) -> Any:
    if package_of(array) == "cupy":
        return movable(array).get().view(array.dtype)
    return array if package_of(array) == "numpy" else to_numpy(array)


def counting(length: int, like: Any) -> Any:
    """0, 1, 2 and so on, where the other array lies."""
    place = {"device": like.device} if package_of(like) == "torch" else {}
    return namespace(like).arange(length, **place)


def sorted_along(array: Any, axis: int) -> Any:
    result = namespace(array).sort(array, axis)
    return getattr(result, "values", result)  # PyTorch also gives the indexes


def taken_along(array: Any, indexes: Any, axis: int) -> Any:
    xp = namespace(array)
    take = xp.take_along_dim if package_of(array) == "torch" else xp.take_along_axis
    if package_of(array) in ("numpy", "jax"):
        return take(array, indexes, axis)
    return take(bits_of(array), indexes, axis).view(array.dtype)  # not all types can be indexed


def finite(array: Any) -> Any:
    """The array with zero in place of each infinity and NaN."""
    xp = namespace(array)
    if package_of(array) == "torch" and not array.is_complex():  # one kernel in place of five
        return xp.nan_to_num(array, 0, 0, 0)
    return xp.where(xp.isfinite(array), array, 0)


def uniform_draws(seed: int, like: Any) -> Callable[[int], Any]:
    """A function that draws so many numbers between -1 and 1, where the array lies."""
    package, xp = package_of(like), namespace(like)
    if package == "numpy":
        return functools.partial(np.random.default_rng(seed).uniform, -1, 1)
    if package == "cupy":
        random = xp.random.default_rng(seed)
        return lambda count: 2 * random.random(count, dtype=xp.float32) - 1
    if package == "torch":
        generator = xp.Generator(like.device).manual_seed(seed)
        place = {"dtype": xp.float32, "device": like.device}
        return lambda count: xp.rand(count, generator=generator, **place).mul_(2).sub_(1)
    seeds = np.random.default_rng(seed)
    return lambda count: applied(
        _jax_draws, placed_like(seeds.integers(1 << 31, dtype=np.int32), like), count=count
    )


def _jax_draws(seed: Any, *, count: int) -> Any:
    random = sys.modules["jax"].random
    return random.uniform(random.key(seed), (count,), np.float32, -1, 1)


class Derived:
    """An elementwise function of arrays and numbers, whose pieces are computed as they are read."""

    def __init__(self, function: Callable[..., Any], *operands: Any, **constants: Any) -> None:
        self._function, self._operands, self._constants = function, operands, constants
        self.shape: tuple[int, ...] = tuple(operands[0].shape)
        self.source: Any = getattr(operands[0], "source", operands[0])  # an array that exists

    def piece(self, start: int, stop: int) -> Any:
        parts = {id(operand): operand for operand in self._operands}  # one may be given twice
        for key, operand in parts.items():
            if hasattr(operand, "shape"):
                parts[key] = piece_of(operand, start, stop)
        operands = (parts[id(operand)] for operand in self._operands)
        return applied(self._function, *operands, **self._constants)


def piece_of(array: Any, start: int, stop: int) -> Any:
    return array.piece(start, stop) if isinstance(array, Derived) else stretch(array, start, stop)


def piece_size(array: Any) -> int:
    array = array.source if isinstance(array, Derived) else array
    if package_of(array) == "numpy":
        return LEAST_LIGHT_PIECE if array.dtype == bool else NUMPY_PIECE
    return GPU_PIECE if is_on_gpu(array) else CPU_PIECE


def spans(array: Any, step: int | None = None) -> list[tuple[int, int]]:
    """The start and stop of each piece. The last one takes in a remainder of under a block."""
    size = size_of(array)
    starts = range(0, max(size - NEIGHBOURS + 1, min(size, 1)), step or piece_size(array))
    return list(zip(starts, [*starts[1:], size], strict=False))


def light_spans(array: Any) -> list[tuple[int, int]]:
    """Longer pieces, for work with few operations and few temporary arrays."""
    return spans(array, max(4 * piece_size(array), LEAST_LIGHT_PIECE))


def pieces(array: Any) -> Iterator[Any]:
    return (piece_of(array, *span) for span in spans(array))


def in_blocks(piece: Any) -> list[Any]:
    """Tables with a block in each row. A short last block reaches back into the one before it."""
    whole = len(piece) - len(piece) % NEIGHBOURS
    tables = [piece[:whole].reshape(-1, NEIGHBOURS)] if whole else []
    return tables if whole == len(piece) else [*tables, piece[-NEIGHBOURS:].reshape(1, -1)]


def spread_over_blocks(values: Any, length: int) -> Any:
    """A piece of this length, in which each block's elements have that block's value."""
    table = namespace(values).broadcast_to(values.reshape(-1, 1), (len(values), NEIGHBOURS))
    return table.reshape(-1)[:length]


def joined(parts: Iterable[Any], shape: tuple[int, ...]) -> Any:
    """The array that has these flat pieces, of which there is at least one."""
    array, start = None, 0
    for part in parts:
        array = stored(allocated(shape, part) if array is None else array, start, part)
        start += len(part)
    return array


def built(array: Any) -> Any:
    """A packed copy of an array, or the whole of a derived one."""
    return joined(pieces(array) if size_of(array) else [piece_of(array, 0, 0)], tuple(array.shape))


def with_element(array: Any, place: int, element: Any) -> Any:
    """A packed copy, with a NumPy array's one element at this flat place."""
    return stored(built(array), place, placed_like(element, array))


def summaries(
    function: Callable[..., tuple[Any, ...]], *operands: Any, **constants: Any
) -> Iterator[list[float]]:
    """The single numbers that the function gives for each piece of the arrays among the operands.

    A GPU is awaited twice: after the first piece, where a caller may stop, and after the last.
    """
    array = Derived(function, *operands, **constants)
    return read(pieces(array), array.source)


def read(rows: Iterable[tuple[Any, ...]], source: Any) -> Iterator[list[float]]:
    """Rows of single numbers that lie with `source`. From a GPU, the first and then all others."""
    is_batched = is_on_gpu(source)
    rows = iter(rows)
    for row in rows:
        if not is_batched:
            yield [float(number) for number in row]
            continue
        yield from _read_together([row])
        yield from _read_together(list(rows))


def _read_together(rows: list[tuple[Any, ...]]) -> list[list[float]]:
    numbers = [number for row in rows for number in row]
    if not numbers:
        return []
    if package_of(numbers[0]) == "jax":
        table = np.array(sys.modules["jax"].device_get(numbers), float)
    else:
        table = to_numpy(namespace(numbers[0]).stack(numbers)).astype(float)
    found: list[list[float]] = table.reshape(len(rows), -1).tolist()
    return found


def count_of(mask: Any) -> int:
    return sum(int(count) for (count,) in summaries(_count, mask))


def _count(mask: Any) -> tuple[Any]:
    return (np.count_nonzero(mask) if package_of(mask) == "numpy" else mask.sum(),)


def holds_anywhere(test: Callable[..., Any], *operands: Any, **constants: Any) -> bool:
    """Whether a cheap elementwise test is true of any element."""
    found = Derived(_any, *operands, test=test, **constants)
    rows = (found.piece(*span) for span in light_spans(found))
    return any(is_found for (is_found,) in read(rows, found.source))


def _any(*operands: Any, test: Callable[..., Any], **constants: Any) -> tuple[Any]:
    return (test(*operands, **constants).any(),)


def computable(values: Any) -> Any:
    """Values that the library can compare: PyTorch and CuPy lack that for some types."""
    dtype = dtype_of(values)
    if package_of(values) == "torch" and dtype.kind == "u" and dtype.itemsize > 1:
        return cast(values, dtype=np.dtype(np.int64))
    is_lacking = is_added(dtype) and dtype.itemsize == 1 and package_of(values) != "numpy"
    return widened(values, 32) if is_lacking else values


def is_nonzero(values: Any) -> Any:
    return computable(values) != 0


def is_nan(values: Any) -> Any:
    return namespace(values).isnan(computable(values))


def differ(one: Any, other: Any, *, equal_nan: bool = True) -> Any:
    """Where two pieces have different values."""
    one, other = computable(one), computable(other)
    differs = one != other
    if equal_nan and is_floating(dtype_of(one)):
        differs = differs & ((one == one) | (other == other))
    return np.asarray(differs) if package_of(differs) == "numpy" else differs  # with no mask


def are_equal(one: Any, other: Any, *, equal_nan: bool = True) -> bool:
    """Whether two arrays have the same type, shape and values. Zeros of either sign are equal."""
    is_alike = (dtype_of(one), tuple(one.shape)) == (dtype_of(other), tuple(other.shape))
    return is_alike and not holds_anywhere(differ, one, other, equal_nan=equal_nan)


def is_constant(array: Any) -> bool:
    """Whether all elements equal the first, which is then no NaN."""
    return not holds_anywhere(differ_from, array, [stretch(array, 0, 1)])


def differ_from(values: Any, single: list[Any]) -> Any:
    """`single` holds an array of one element. The list keeps that from being cut into pieces."""
    return differ(values, single[0], equal_nan=False)


def repeated(value: Any, like: Any) -> Any:
    """An array like another, with a NumPy array's one value. PyTorch's and CuPy's is a view."""
    if package_of(like) == "numpy":  # whose users may take a pointer to it
        return np.full_like(like, value[0])
    return namespace(like).broadcast_to(placed_like(value, like).reshape(()), tuple(like.shape))


def largest_magnitude(array: Any) -> float:
    """Of the finite elements, or zero."""
    return max((largest for (largest,) in summaries(_largest, array)), default=0.0)


def _largest(values: Any) -> tuple[Any]:
    return (abs(finite(widened(values, working_bits(values, dtype_of(values))))).max(),)


def smallest_value(array: Any) -> float:
    """Of an array of real numbers, with zero in place of each infinity and NaN; or zero."""
    return min((smallest for (smallest,) in summaries(_smallest, array)), default=0.0)


def _smallest(values: Any) -> tuple[Any]:
    return (finite(values).min(),)


def root_mean_square(array: Any) -> float:
    """Of all elements, with zero in place of each infinity and NaN."""
    total = sum(squares for (squares,) in summaries(_sum_of_squares, array))
    return math.sqrt(total / max(size_of(array), 1))


def _sum_of_squares(values: Any) -> tuple[Any]:
    return ((abs(finite(widened(values))) ** 2).sum(),)


def sampled(array: Any, places: Any) -> Any:
    """The elements at a few flat places, as a NumPy array."""
    if not array.ndim:
        return on_host(stretch(array, 0, 1))[places]
    indexes = np.unravel_index(places, tuple(array.shape))
    return on_host(applied(elements_at, array, *indexes))


def elements_at(array: Any, *indexes: Any) -> Any:
    if package_of(array) in ("numpy", "jax"):
        return array[indexes]
    indexes = tuple(placed_like(index, array) for index in indexes)
    plain = array if dtype_of(array).kind == "c" else bits_of(array)  # not all types can be indexed
    return plain[indexes].view(array.dtype)


def bits_of(values: Any) -> Any:
    """A view as signed integers of the elements' size, or with two for an element of 16 bytes."""
    return values.view(getattr(namespace(values), f"int{8 * min(values.dtype.itemsize, 8)}"))
