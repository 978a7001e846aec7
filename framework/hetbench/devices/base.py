"""The base class of all devices, which is also the `cpu` device."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt

from hetbench.devices.compilers.kernel_source import Folders, KernelSource, Options
from hetbench.devices.cpu import c_code
from hetbench.devices.cpu.cores import available_memory
from hetbench.devices.info import DeviceInfo
from hetbench.devices.libraries.dlpack import view_of
from hetbench.devices.memory.guards import MemoryAccess
from hetbench.devices.memory.poison import Poison, Unit
from hetbench.devices.memory.pool import Block, Pool
from hetbench.devices.program import Program
from hetbench.support.errors import DeviceError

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
        access = HOST_MEMORY._replace(allocate=self._allocate_host, fill=self._fill_host)
        self._host_pool = Pool(access, "the host array")
        self._pools = [self._host_pool]
        self._executor = ThreadPoolExecutor(threads)
        self._spans: list[Span] = []
        self._programs: dict[object, Program] = {}
        self.files: set[Path] = set()  # the sources and headers that it has compiled

    def compile(
        self,
        path: str | Path,
        defines: Mapping[str, object] | None = None,
        *,
        options: Options = (),
        include: Folders = (),
    ) -> Program:
        """Compile a kernel file or, on the CPU, a C or C++ file.

        `options` go to the compiler, and `include` lists folders of headers. The result is cached
        on disk and in this device, so a second call costs nothing.
        """
        return self._program(path, None, defines or {}, options, include)

    def compile_source(
        self,
        source: str,
        defines: Mapping[str, object] | None = None,
        *,
        options: Options = (),
        include: Folders = (),
    ) -> Program:
        """`compile` for a string. The compiler's messages point into the calling Python file."""
        home = sys._getframe(1).f_code.co_filename
        return self._program(home, source, defines or {}, options, include)

    def call(self, program: Program, name: str, *arguments: Array | np.generic) -> Any:
        """Call a C or C++ function, as a kernel of that name. If it returns a number, return that.

        An array is passed as a pointer to its first element.
        """
        if self.info.backend != "cpu":
            raise DeviceError(f"call runs C on the cpu back end; on {self.info.name}, use launch")
        form = (name, *((type(value), getattr(value, "dtype", None)) for value in arguments))
        if form not in program.kernels:
            with self._compiling():
                program.kernels[form] = c_code.bind(program, name, arguments, self._build_c)
        # An input is read-only, so the function loses no write by getting a packed copy of it.
        arguments = tuple(
            np.asarray(a, order="C") if isinstance(a, np.ndarray) and not a.flags.writeable else a
            for a in arguments
        )
        values, start = c_code.ctypes_arguments(name, arguments), time.perf_counter()
        result = program.kernels[form](*values)
        self._spans.append(Span("kernel", name, time.perf_counter() - start, is_launch=True))
        return result

    def host_array(self, shape: Shape, dtype: npt.DTypeLike) -> Array:
        """An uninitialised host array, valid until the next sample. For a GPU it is pinned."""
        block = self._host_pool.take(as_shape(shape), np.dtype(dtype))
        if self._host_pool.is_inspecting:
            return host_view(block)
        return np.ndarray(block.shape, block.dtype, block.memory)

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
        first = len(self._spans)
        start, compiled_before = time.perf_counter(), self.compile_seconds
        yield
        self.synchronize()
        seconds = time.perf_counter() - start - (self.compile_seconds - compiled_before)
        self._spans[first:] = [span for span in self._spans[first:] if not span.is_launch]
        self._spans.append(Span("kernel", str(name), seconds))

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

    def reset(self) -> None:
        """Free all memory and forget all programs, so that the process can take another input."""
        self.take_spans()
        for pool in self._pools:
            pool.clear()
        self._programs, self.compile_seconds = {}, 0.0

    def end_setup(self) -> None:
        """Keep the memory allocated so far resident: it is never recycled between samples."""
        self.take_spans()
        for pool in self._pools:
            pool.keep_taken()

    def keep_spare_memory(self) -> None:
        """Keep up to a quarter of the free memory for later samples, as they may differ in kind."""
        for pool in self._pools:
            pool.max_spare_bytes = self.free_bytes() // 4

    def begin_sample(self, poison: Poison | None = None) -> None:
        """Recycle the previous sample's memory, and fill it with poison."""
        self.take_spans()
        for pool in self._pools:
            pool.recycle(poison)
        self.synchronize()

    def guard_memory(self) -> None:
        """Put guard bands around all memory that is allocated from now on."""
        self._host_pool.guard_limit = math.inf

    @property
    def guard_limit(self) -> float:
        """The largest block of the device's memory that gets guard bands."""
        return self._pools[-1].guard_limit

    @contextmanager
    def inspecting(self) -> Iterator[None]:
        """For a block that is not a sample: also guard temporary memory, and note what uses it."""
        for pool in self._pools:
            pool.is_inspecting = True
        try:
            yield
        finally:
            for pool in self._pools:
                pool.is_inspecting = False

    def stray_write(self) -> str | None:
        """Describe a write to a guard band since the last check, if there was one."""
        self.synchronize()
        damage = next(filter(None, (pool.damage() for pool in self._pools)), None)
        self.synchronize()
        return damage

    def allocating_seconds(self) -> float:
        return sum(pool.allocating_seconds for pool in self._pools)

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
        return list(self.map(lambda piece: function(*(array[piece] for array in arrays)), pieces))

    def _program(
        self,
        path: str | Path,
        text: str | None,
        defines: Mapping[str, object],
        options: Options,
        include: Folders,
    ) -> Program:
        if not isinstance(defines, Mapping):
            raise DeviceError(f"defines must be a dict of macros, not {defines!r}; or use options=")
        # As text, since 2 and 2.0 are equal in Python, and not in C.
        key = (path, text, repr((options, include)), *defines, *map(str, defines.values()))
        if key not in self._programs:
            with self._compiling():
                source = KernelSource.of(Path(path), text, defines, options, include)
                self.files |= source.files()
                self._programs[key] = self._build(source)
        return self._programs[key]

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.compile_seconds += time.perf_counter() - start

    def _build(self, source: KernelSource) -> Program:
        return self._build_c(source)

    def _build_c(self, source: KernelSource, entry: str | None = None) -> Program:
        program, built = c_code.compile_library(source, entry)
        self.files.update(built.files)
        return program

    def _fill_host(self, memory: Array, offset: int, size: int, unit: Unit) -> None:
        units = memory[offset : offset + size].view(unit.dtype)
        self.map_pieces(lambda piece: piece.fill(unit), units)

    def _allocate_host(self, size: int) -> Array:
        return _aligned_bytes(size)


def _aligned_bytes(size: int) -> Array:
    cache_line = 64
    memory = np.empty(size + cache_line, np.uint8)
    return memory[-memory.ctypes.data % cache_line :][:size]


def _host_part(memory: Array, offset: int, size: int) -> Array:
    return memory[offset : offset + size]


def _fill_on_one_thread(memory: Array, offset: int, size: int, unit: Unit) -> None:
    _host_part(memory, offset, size).view(unit.dtype).fill(unit)


HOST_MEMORY = MemoryAccess(_aligned_bytes, _host_part, _fill_on_one_thread, _host_part)


def host_view(block: Block) -> Array:
    """A block of host memory as an array, which keeps the block and so its guard alive."""
    view: Array = view_of(block, block.memory.ctypes.data, block.shape, block.dtype)
    return view


def as_shape(shape: Shape) -> tuple[int, ...]:
    return shape if isinstance(shape, tuple) else (shape,)


def byte_count(shape: Shape, dtype: npt.DTypeLike) -> int:
    return int(math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
