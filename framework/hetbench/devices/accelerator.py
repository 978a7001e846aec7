"""The interface common to CUDA and OpenCL devices, so that one host function drives both."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import numpy.typing as npt

from hetbench.devices.arguments import Argument, Buffer, Extent, Geometry, checked_arguments
from hetbench.devices.base import Array, Device, Phase, Shape, Span, as_shape, byte_count
from hetbench.devices.compilers.kernel_source import KernelSource
from hetbench.devices.foreign_queues import ForeignQueues
from hetbench.devices.hold import KERNELS as HOLD_KERNELS
from hetbench.devices.hold import Hold, QueueAccess
from hetbench.devices.info import SIMULATED, DeviceInfo
from hetbench.devices.launches import Launch
from hetbench.devices.memory.guards import MemoryAccess
from hetbench.devices.memory.poison import Unit
from hetbench.devices.memory.pool import Block, Pool, Usage
from hetbench.devices.program import Program
from hetbench.support.errors import DeviceError

# Larger arrays are uploaded from pageable memory: pinning that much costs more than it saves.
STAGING_LIMIT_BYTES = 1 << 30
FLUSH_BYTES = 256 << 20  # twice the largest L2 cache; fixed, as OpenCL does not report the size


class Accelerator(Device, ABC):
    """A CUDA or OpenCL device. Work is queued in order on `queue`, its stream or command queue.

    Memory taken in `setup` stays resident. Memory taken in `run_kernel` lasts for one sample.

    - `suffix` is `.cu` or `.cl`.
    - `max_block`, `max_shared_bytes`, `max_dynamic_shared_bytes` and `max_buffer_bytes` are the
      device's limits.
    - `compute_capability` is an NVIDIA GPU's, such as 90, through either back end, and otherwise 0.
    - `context` and `queue` are the PyCUDA or PyOpenCL objects. Between guard bands, a buffer's
      `native` is an address or a sub-buffer.
    """

    suffix: str  # of this back end's kernel files
    context: Any
    queue: Any
    max_block: int  # threads per block
    max_shared_bytes: int  # per block, if declared in the kernel
    max_dynamic_shared_bytes: int  # per block, if asked for at the launch
    max_buffer_bytes: int
    compute_capability = 0  # of an NVIDIA GPU, such as 90 for 9.0

    def __init__(self, info: DeviceInfo, threads: int) -> None:
        super().__init__(info, threads)
        self.memory_access = MemoryAccess(self._allocate, self._part, self._fill, self._read)
        self._device_pool = Pool(self.memory_access, "the buffer")
        self._pools.append(self._device_pool)
        self._foreign_queues = ForeignQueues(info)
        self._flushed: Any = None
        # Each step's phase, its kernel's name, and the function that gives its seconds.
        self._events: list[tuple[Phase, str, Callable[[], float]]] = []
        self.launches: list[Launch] | None = None  # if it is a list, each launch is added
        self.hold: Hold | None = None  # made for the first held launch
        self._is_holding = self._flush_before_launch = False

    def empty(self, shape: Shape, dtype: npt.DTypeLike) -> Buffer:
        """Uninitialised device memory. `bench compare` fills it with poison."""
        block = self._device_pool.take(as_shape(shape), np.dtype(dtype))
        return Buffer(block, block.shape, block.dtype)

    def zeros(self, shape: Shape, dtype: npt.DTypeLike) -> Buffer:
        """Device memory that is filled with zeros. The filling counts as `upload`."""
        buffer = self.empty(shape, dtype)
        if size := byte_count(shape, dtype):
            self._record("upload", self._clear(buffer.native, size))
        return buffer

    def upload(self, array: Array | Buffer, into: Buffer | None = None) -> Buffer:
        """Copy an array to a new buffer, or to the start of the buffer `into`.

        An input that is on the device already is a `Buffer`, and is returned as it is.
        """
        if isinstance(array, Buffer):
            if into:
                raise DeviceError("this input is on the device already; give it to the launch")
            return array
        if into and array.nbytes > byte_count(into.shape, into.dtype):
            raise DeviceError(f"{array.nbytes:,} bytes do not fit in {into.shape} of {into.dtype}")
        buffer = into or self.empty(array.shape, array.dtype)
        if array.size:
            staged = self._stage(array.ravel())
            self._record("upload", self._copy_in(buffer.native, staged))
            if array.nbytes > STAGING_LIMIT_BYTES:
                self.synchronize()  # the caller may change the array once we return
        return buffer

    def variable(self, program: Program, name: str, dtype: npt.DTypeLike) -> Buffer:
        """A CUDA program's `__constant__` or `__device__` variable, as a flat buffer."""
        raise DeviceError(f"on {self.info.name}, pass {name} to the kernel as an argument")

    def download(self, buffer: Buffer, count: int | None = None) -> Array:
        """Copy a buffer, or its first `count` rows, to an array valid until the next sample."""
        if count is not None and not 0 <= count <= buffer.shape[0]:
            raise ValueError(f"cannot download {count} rows of a buffer of shape {buffer.shape}")
        shape = buffer.shape if count is None else (count, *buffer.shape[1:])
        array = self.host_array(shape, buffer.dtype)
        buffer._block.is_downloaded = True
        if array.size:
            raw = array.reshape(-1).view(np.uint8)
            self._record("download", self._copy_out(raw, buffer.native))
        return array

    def launch(
        self,
        program: Program,
        name: str,
        *arguments: Argument | Mapping[str, Argument],
        threads: Extent,
        block: Extent,
        shared_bytes: int = 0,
    ) -> None:
        """Queue a kernel on at least `threads` threads, in whole blocks of `block`.

        Each is a number, or a tuple of x, y and perhaps z. `shared_bytes` is CUDA's dynamic shared
        memory. The arguments may instead be one dict by parameter name, with exact types.
        """
        if shared_bytes and self.info.backend != "cuda":
            raise DeviceError(
                f"{name} is given shared_bytes, which is CUDA's; in OpenCL, pass "
                "hetbench.Shared(size) for a __local pointer"
            )
        values, sizes = checked_arguments(program, name, arguments, self.info.backend == "cuda")
        geometry = Geometry.of(name, threads, block, int(shared_bytes) + sizes)
        self._check_limits(name, geometry)
        if 0 in geometry.blocks:
            return
        if self._device_pool.is_inspecting:
            for index, value in enumerate(values):
                if isinstance(value, Buffer) and (guard := value._block.guard):
                    guard.uses[program.source, name, index] = None
        if not self._is_holding:
            self._record("kernel", self._launch(program, name, values, geometry), name)
            if self.launches is not None:
                self.launches.append(self._describe(program, name, values, geometry))
            return
        hold = self._prepare_hold()
        event = hold.launch(lambda: self._launch(program, name, values, geometry))
        self._events.append(("kernel", name, functools.partial(hold.kernel_seconds, event)))

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Record this block as a kernel. Its launches and transfers are not counted again."""
        first, was_holding = len(self._events), self._is_holding
        self._is_holding = False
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
            self._is_holding = self._flush_before_launch = False

    def flush_if_cold(self) -> None:
        """In a held call with `cold`, flush the cache, if that has not been done yet."""
        if self._flush_before_launch:
            self._flush_before_launch = False
            self.flush_cache()

    def flush_cache(self) -> None:
        if self._flushed is None:
            self._flushed = self._allocate(FLUSH_BYTES)
        self._fill(self._flushed, 0, FLUSH_BYTES, np.uint8(0))
        self.synchronize()

    def guard_memory(self) -> None:
        super().guard_memory()
        # Oclgrind, if the user runs under it, would take the bands for part of the buffer.
        is_simulated = self.info.identity == SIMULATED
        self._device_pool.guard_limit = 0 if is_simulated else self.max_buffer_bytes

    def guarded_blocks(self) -> list[Block]:
        return self._device_pool.guarded_blocks()

    def reset(self) -> None:
        super().reset()
        self._flushed = None

    def peak_bytes(self) -> int | None:
        return self._device_pool.usage.peak

    def take_spans(self) -> list[Span]:
        self.synchronize()
        events, self._events = self._events, []
        if not self.info.has_event_times:  # `timed` blocks go too: they are only part of a phase
            events, self._spans = [], []
        recorded = [Span(phase, name, seconds(), bool(name)) for phase, name, seconds in events]
        return recorded + super().take_spans()

    def _record(self, phase: Phase, event: Any, name: str = "") -> None:
        self._events.append((phase, name, functools.partial(self._seconds, event)))

    def _check_limits(self, name: str, geometry: Geometry) -> None:
        if min(geometry.block) < 1 or math.prod(geometry.block) > self.max_block:
            raise DeviceError(
                f"{name} asks for blocks of {geometry.block_label} threads, and {self.info.name} "
                f"takes from 1 to {self.max_block:,}"
            )
        if not 0 <= geometry.shared_bytes <= self.max_dynamic_shared_bytes:
            raise DeviceError(
                f"{name} asks for {geometry.shared_bytes:,} bytes of shared memory, and a block on "
                f"{self.info.name} has up to {self.max_dynamic_shared_bytes:,}"
            )

    def _prepare_hold(self) -> Hold:
        self.hold = self.hold or self._make_hold()
        self.flush_if_cold()
        return self.hold

    def _make_hold(self) -> Hold:
        """A `Hold`, whose compile time and memory are not counted as the variant's."""
        compile_seconds, program = self.compile_seconds, self._hold_program()
        sink = Buffer(Block(self._allocate(4), 4, Usage()), (1,), np.dtype(np.uint32))
        one_thread = Geometry((1,), (1,))
        access = QueueAccess(
            hold=lambda steps: self._launch(program, "hold", [np.uint32(steps), sink], one_thread),
            empty=lambda: self._launch(program, "empty", [np.uint32(0)], one_thread),
            submit=self._submit,
            is_complete=self._is_complete,
            seconds=self._seconds,
        )
        hold, self.compile_seconds = Hold(access), compile_seconds
        return hold

    def _hold_program(self) -> Program:
        return self.compile(HOLD_KERNELS)

    def _stage(self, flat: Array) -> Array:
        if flat.nbytes > STAGING_LIMIT_BYTES:
            return flat.view(np.uint8)
        staged = self.host_array(flat.shape, flat.dtype)
        self.map_pieces(np.copyto, staged, flat)
        return staged.view(np.uint8)

    # Each back end implements these. Those that queue timed work return an event for `_seconds`.

    @abstractmethod
    def _build(self, source: KernelSource) -> Program: ...

    @abstractmethod
    def _allocate(self, size: int) -> Any: ...

    @abstractmethod
    def _part(self, memory: Any, offset: int, size: int) -> Any:
        """Some of the memory, as an object that keeps all of it allocated."""

    @abstractmethod
    def _fill(self, memory: Any, offset: int, size: int, unit: Unit) -> None: ...

    @abstractmethod
    def _read(self, memory: Any, offset: int, size: int) -> Array: ...

    @abstractmethod
    def _clear(self, memory: Any, size: int) -> Any: ...

    @abstractmethod
    def _copy_in(self, memory: Any, source: Array) -> Any: ...

    @abstractmethod
    def _copy_out(self, target: Array, memory: Any) -> Any: ...

    @abstractmethod
    def _launch(
        self, program: Program, name: str, arguments: Sequence[Argument], geometry: Geometry
    ) -> Any: ...

    @abstractmethod
    def _seconds(self, event: Any) -> float: ...

    @abstractmethod
    def _is_complete(self, event: Any) -> bool: ...

    def _describe(
        self, program: Program, name: str, arguments: Sequence[Argument], geometry: Geometry
    ) -> Launch:
        """A launch that has just been made, with as much as the driver tells of its kernel."""
        blocks, threads = math.prod(geometry.blocks), math.prod(geometry.block)
        return Launch(name, name, blocks, threads, geometry.shared_bytes)

    def _submit(self) -> None:
        """Send what is queued to the device, if the driver does not do so at once."""
