"""The interface common to CUDA and OpenCL devices, so that one host function drives both."""

import functools
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from hetbench.devices.base import Array, Device, Phase, Shape, Span, byte_count
from hetbench.devices.foreign_queues import ForeignQueues
from hetbench.devices.hold import KERNELS as HOLD_KERNELS
from hetbench.devices.hold import Hold, QueueAccess
from hetbench.devices.info import DeviceInfo
from hetbench.devices.kernel_source import flatten, flatten_text
from hetbench.devices.pool import Block, Pool, Usage
from hetbench.devices.signatures import check_named, check_positional
from hetbench.support.errors import DeviceError

# Larger arrays are uploaded from pageable memory: pinning that much costs more than it saves.
STAGING_LIMIT_BYTES = 1 << 30
FLUSH_BYTES = 256 << 20  # twice the largest L2 cache; fixed, as OpenCL does not report the size


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array in device memory. `native` is PyCUDA's allocation or PyOpenCL's buffer."""

    _block: Block[Any]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def native(self) -> Any:
        return self._block.memory


@dataclass(frozen=True, eq=False)
class Program:
    """A compiled file. `native` is PyCUDA's module or PyOpenCL's program."""

    native: Any
    kernels: dict[Any, Any] = field(default_factory=dict, repr=False)
    source: str = field(default="", repr=False)
    # The launches that have passed their check, each with its arguments' names or numbers in order.
    checked: dict[object, list[Any]] = field(default_factory=dict, repr=False)


Argument = Buffer | np.generic


class Accelerator(Device, ABC):
    """A CUDA or OpenCL device. Work is queued in order on `queue`, its stream or command queue.

    Memory taken in `setup` stays resident. Memory taken in `run_kernel` lasts for one sample.
    """

    suffix: str  # of this back end's kernel files
    context: Any
    queue: Any
    max_block: int  # threads per block
    max_shared_bytes: int  # per block
    max_buffer_bytes: int

    def __init__(self, info: DeviceInfo, threads: int) -> None:
        super().__init__(info, threads)
        self._device_pool: Pool[Any] = Pool(self._allocate, self._fill)
        self._pools.append(self._device_pool)
        self._foreign_queues = ForeignQueues(info)
        self._flushed: Any = None
        self._programs: dict[object, Program] = {}
        # Each step's phase, its kernel's name, and the function that gives its seconds.
        self._events: list[tuple[Phase, str, Callable[[], float]]] = []
        self.hold: Hold | None = None  # made for the first held launch
        self._is_holding = self._flush_before_launch = False

    def compile(self, path: str | Path, defines: Mapping[str, object] | None = None) -> Program:
        """Compile a kernel file, which can include "hetbench.h" and files beside it.

        The result is cached on disk and in this device, so a second call costs nothing.
        """
        given = defines or {}
        return self._program((path, *given.items()), path, lambda: flatten(Path(path), given))

    def compile_source(self, source: str, defines: Mapping[str, object] | None = None) -> Program:
        """`compile` for a string. The compiler's messages point into the calling Python file."""
        given, home = defines or {}, sys._getframe(1).f_code.co_filename
        key = (home, source, *given.items())
        return self._program(key, home, lambda: flatten_text(source, Path(home).resolve(), given))

    def _program(self, key: object, path: str | Path, source: Callable[[], str]) -> Program:
        if key not in self._programs:
            start = time.perf_counter()
            text = source()
            self._programs[key] = Program(self._build(text, Path(path)), source=text)
            self.compile_seconds += time.perf_counter() - start
        return self._programs[key]

    def empty(self, shape: Shape, dtype: npt.DTypeLike) -> Buffer:
        """Uninitialised device memory. `bench compare` fills it with a poison byte."""
        block = self._device_pool.take(byte_count(shape, dtype))
        return Buffer(block, shape if isinstance(shape, tuple) else (shape,), np.dtype(dtype))

    def zeros(self, shape: Shape, dtype: npt.DTypeLike) -> Buffer:
        buffer = self.empty(shape, dtype)
        if size := byte_count(shape, dtype):
            self._record("upload", self._clear(buffer.native, size))
        return buffer

    def upload(self, array: Array) -> Buffer:
        buffer = self.empty(array.shape, array.dtype)
        if array.size:
            staged = self._stage(array.reshape(-1))
            self._record("upload", self._copy_in(buffer.native, staged))
            if array.nbytes > STAGING_LIMIT_BYTES:
                self.synchronize()  # the caller may change the array once we return
        return buffer

    def download(self, buffer: Buffer, count: int | None = None) -> Array:
        """Copy a buffer, or its first `count` rows, to an array valid until the next sample."""
        if count is not None and not 0 <= count <= buffer.shape[0]:
            raise ValueError(f"cannot download {count} rows of a buffer of shape {buffer.shape}")
        shape = buffer.shape if count is None else (count, *buffer.shape[1:])
        array = self.host_array(shape, buffer.dtype)
        if array.size:
            raw = array.reshape(-1).view(np.uint8)
            self._record("download", self._copy_out(raw, buffer.native))
        return array

    def launch(
        self,
        program: Program,
        name: str,
        *arguments: Argument | Mapping[str, Argument],
        threads: int,
        block: int,
    ) -> None:
        """Queue a kernel on at least `threads` threads, in whole blocks of `block`.

        The arguments may instead be one dict by parameter name, whose types must match exactly.
        """
        values = _checked_arguments(program, name, arguments)
        if not 1 <= block <= self.max_block:
            raise DeviceError(
                f"{name} asks for blocks of {block:,} threads, and {self.info.name} takes from 1 "
                f"to {self.max_block:,}"
            )
        if threads <= 0:
            return
        blocks = -(-int(threads) // block)
        if not self._is_holding:
            self._record("kernel", self._launch(program, name, values, blocks, block), name)
            return
        hold = self.hold = self.hold or self._make_hold()
        if self._flush_before_launch:
            self._flush_before_launch = False
            self.flush_cache()
        event = hold.launch(lambda: self._launch(program, name, values, blocks, block))
        self._events.append(("kernel", name, functools.partial(hold.kernel_seconds, event)))

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Record this block as a kernel. Its launches and transfers are not counted again."""
        first, was_holding, self._is_holding = len(self._events), self._is_holding, False
        with super().timed(name):
            yield
        self._is_holding = was_holding
        inside = [(phase, seconds()) for phase, _, seconds in self._events[first:]]
        transfers = [Span(phase, "", seconds) for phase, seconds in inside if phase != "kernel"]
        rest = self._spans.pop().seconds - sum(span.seconds for span in transfers)
        self._spans += [*transfers, Span("kernel", name, max(rest, 0.0))]
        del self._events[first:]

    @contextmanager
    def temporary(self) -> Iterator[None]:
        """Memory taken in this block is not pooled, but freed with its last reference."""
        with self._device_pool.scope(), self._host_pool.scope():
            try:
                yield
            finally:
                self.synchronize()

    @contextmanager
    def holding_launches(self, *, cold: bool) -> Iterator[None]:
        """Queue each launch in this block behind a hold, so that its span has no host time.

        With `cold`, the cache is flushed before the first launch, and so after the first uploads.
        """
        if self.hold:
            self.hold.reset()
        self._is_holding, self._flush_before_launch = True, cold
        try:
            yield
        finally:
            self._is_holding = False

    def flush_cache(self) -> None:
        if self._flushed is None:
            self._flushed = self._allocate(FLUSH_BYTES)
        self._fill(self._flushed, FLUSH_BYTES, 0)
        self.synchronize()

    def peak_bytes(self) -> int:
        return self._device_pool.usage.peak

    def take_spans(self) -> list[Span]:
        self.synchronize()
        events, self._events = self._events, []
        recorded = [Span(phase, name, seconds(), bool(name)) for phase, name, seconds in events]
        return recorded + super().take_spans()

    def _record(self, phase: Phase, event: Any, name: str = "") -> None:
        self._events.append((phase, name, functools.partial(self._seconds, event)))

    def _make_hold(self) -> Hold:
        """Neither its compiling nor its memory is the variant's."""
        compile_seconds, program = self.compile_seconds, self.compile(HOLD_KERNELS)
        sink = Buffer(Block(self._allocate(4), 4, Usage()), (1,), np.dtype(np.uint32))
        access = QueueAccess(
            hold=lambda steps: self._launch(program, "hold", [np.uint32(steps), sink], 1, 1),
            empty=lambda: self._launch(program, "empty", [np.uint32(0)], 1, 1),
            submit=self._submit,
            is_complete=self._is_complete,
            seconds=self._seconds,
        )
        hold, self.compile_seconds = Hold(access), compile_seconds
        return hold

    def _stage(self, flat: Array) -> Array:
        if flat.nbytes > STAGING_LIMIT_BYTES:
            return flat.view(np.uint8)
        staged = self.host_array(flat.shape, flat.dtype)
        self.map_pieces(np.copyto, staged, flat)
        return staged.view(np.uint8)

    # Each back end implements these. Those that queue timed work return an event for `_seconds`.

    @abstractmethod
    def _build(self, source: str, path: Path) -> Any: ...

    @abstractmethod
    def _allocate(self, size: int) -> Any: ...

    @abstractmethod
    def _fill(self, memory: Any, size: int, byte: int) -> None: ...

    @abstractmethod
    def _clear(self, memory: Any, size: int) -> Any: ...

    @abstractmethod
    def _copy_in(self, memory: Any, source: Array) -> Any: ...

    @abstractmethod
    def _copy_out(self, target: Array, memory: Any) -> Any: ...

    @abstractmethod
    def _launch(
        self, program: Program, name: str, arguments: Sequence[Argument], blocks: int, block: int
    ) -> Any: ...

    @abstractmethod
    def _seconds(self, event: Any) -> float: ...

    @abstractmethod
    def _is_complete(self, event: Any) -> bool: ...

    def _submit(self) -> None:
        """Send what is queued to the device, if the driver does not do so at once."""


def _checked_arguments(program: Program, kernel: str, given: Sequence[Any]) -> list[Argument]:
    """The arguments in the kernel's order. The first launch of each form is checked."""
    by_name = len(given) == 1 and isinstance(given[0], Mapping)
    arguments: Mapping[Any, Any] = given[0] if by_name else dict(enumerate(given, 1))
    for name, argument in arguments.items():
        if not isinstance(argument, Argument):
            raise TypeError(
                f"argument {name} of {kernel} has the type {type(argument).__name__}; pass a "
                "Buffer from upload or empty, or a NumPy scalar such as np.uint32(n) so that "
                "its width is known"
            )
    if (form := (kernel, *arguments)) not in program.checked:
        types = {name: (one.dtype, isinstance(one, Buffer)) for name, one in arguments.items()}
        if not by_name:
            check_positional(program.source, kernel, list(types.values()))
        program.checked[form] = check_named(program.source, kernel, types) if by_name else [*types]
    return [arguments[name] for name in program.checked[form]]
