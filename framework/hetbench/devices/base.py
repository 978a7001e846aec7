"""The base class of all devices, which is also the `cpu` device."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt

from hetbench.devices.info import DeviceInfo, available_memory
from hetbench.devices.pool import Pool

Array = npt.NDArray[Any]
Shape = int | tuple[int, ...]
Phase = Literal["upload", "kernel", "download"]
# One core cannot saturate memory, so threads copy, fill and compare large arrays in pieces.
PIECE_BYTES = 4 << 20
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Span(NamedTuple):
    """One recorded step of a sample. Only kernels have a name."""

    phase: Phase
    name: str
    seconds: float
    is_launch: bool = False  # and not a `timed` block


class Device:
    """What a variant runs on. It records the time of each step, so plugins never read a clock."""

    def __init__(self, info: DeviceInfo, threads: int) -> None:
        self.info = info
        self.threads = threads
        self.compile_seconds = 0.0
        self.on_progress: Callable[[float, float], None] | None = None
        self._host_pool: Pool[Array] = Pool(self._allocate_host, self._fill_host)
        self._pools: list[Pool[Any]] = [self._host_pool]
        self._executor = ThreadPoolExecutor(threads)
        self._spans: list[Span] = []

    def host_array(self, shape: Shape, dtype: npt.DTypeLike) -> Array:
        """An uninitialised host array, valid until the next sample. For a GPU it is pinned."""
        size = byte_count(shape, dtype)
        return self._host_pool.take(size).memory[:size].view(dtype).reshape(shape)

    def map(
        self, function: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> Iterator[_Result]:
        """Apply a function that releases the GIL on `threads` threads, keeping the order."""
        if self.threads == 1:
            return map(function, items)
        return self._executor.map(function, items)

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Record this block, with all that it queues on the device, as a kernel of that name."""
        self.synchronize()
        start, compiled_before = time.perf_counter(), self.compile_seconds
        yield
        self.synchronize()
        seconds = time.perf_counter() - start - (self.compile_seconds - compiled_before)
        self._spans.append(Span("kernel", name, seconds))

    def progress(self, done: float, total: float) -> None:
        """Report how much of a long run has been issued. Without a progress bar, do nothing."""
        if self.on_progress:
            self.synchronize()
            self.on_progress(done, total)

    def free_bytes(self) -> int:
        """The free memory of this device, as far as its driver reports it."""
        return available_memory()

    def synchronize(self) -> None:
        """Wait until the whole device is idle."""

    # The methods from here on are called by hetbench, and not by plugins.

    def watch_other_libraries(self) -> None:
        """Make `synchronize` also wait for the queues that a variant creates from now on."""

    def end_setup(self) -> None:
        """Keep the memory allocated so far resident: it is never recycled between samples."""
        self.take_spans()
        for pool in self._pools:
            pool.keep_taken()

    def begin_sample(self, poison: int | None = None) -> None:
        """Recycle the previous sample's memory, and fill it with the poison byte."""
        self.take_spans()
        for pool in self._pools:
            pool.recycle(poison)
        self.synchronize()

    def flush_cache(self) -> None:
        """Evict the previous sample's data from a GPU's cache."""

    def peak_bytes(self) -> int | None:
        """The most device memory that was allocated at once."""
        return None

    def take_spans(self) -> list[Span]:
        """Return the steps recorded since the last call, and forget them."""
        spans, self._spans = self._spans, []
        return spans

    def map_pieces(self, function: Callable[..., _Result], *arrays: Array) -> list[_Result]:
        """Call the function on matching pieces of equally long flat arrays, on all threads."""
        size, step = len(arrays[0]), max(PIECE_BYTES // arrays[0].itemsize, 1)
        if size <= step:
            return [function(*arrays)]
        pieces = (slice(first, first + step) for first in range(0, size, step))
        return list(self.map(lambda piece: function(*(one[piece] for one in arrays)), pieces))

    def _fill_host(self, memory: Array, _size: int, byte: int) -> None:
        self.map_pieces(lambda piece: piece.fill(byte), memory)

    def _allocate_host(self, size: int) -> Array:
        cache_line = 64
        memory = np.empty(size + cache_line, np.uint8)
        return memory[-memory.ctypes.data % cache_line :][:size]


def byte_count(shape: Shape, dtype: npt.DTypeLike) -> int:
    return int(math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
