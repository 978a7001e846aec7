"""A CUDA GPU on which PyTorch, CuPy or JAX launches the kernels.

hetbench makes the transfers, and times the library's whole call as it would one launch: behind a
hold, and between two events. Every stream of the context waits for the first event, and the second
waits for every stream, so work on a side stream is enclosed too.
"""

import contextlib
import ctypes
import functools
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_size_t, c_void_p
from typing import Any, TypeVar

import numpy as np

from hetbench.devices.accelerator import Accelerator
from hetbench.devices.arguments import Argument, Buffer, Geometry
from hetbench.devices.base import Array
from hetbench.devices.compilers.kernel_source import KernelSource
from hetbench.devices.cuda import driver as cuda_driver
from hetbench.devices.cuda.driver import call, get
from hetbench.devices.hold import KERNELS as HOLD_KERNELS
from hetbench.devices.info import DeviceInfo
from hetbench.devices.memory.poison import Unit
from hetbench.devices.program import Program
from hetbench.support.errors import DeviceError

DISABLE_TIMING = 2  # a CUevent_flags
_Result = TypeVar("_Result")


class Address(c_void_p):
    """An address in device memory. Unlike its base class, it can have a finalizer."""

    allocation: "Address"  # the allocation that this address lies in, which it keeps alive


class LibraryGpu(Accelerator):
    suffix = ".cu"
    queue = None  # the default stream, which PyTorch and CuPy use too

    def __init__(self, info: DeviceInfo, threads: int) -> None:
        super().__init__(info, threads)
        call("cuInit", 0)
        self.context = cuda_driver.primary_context(info)
        call("cuCtxSetCurrent", self.context)
        self.max_buffer_bytes = info.memory_bytes
        self.can_enclose = hasattr(cuda_driver.library(), "cuCtxWaitEvent")  # from CUDA 12.5 on
        self._all_streams = get("cuEventCreate", DISABLE_TIMING)
        self._spare_events: list[tuple[Any, Any]] = []
        self._host_seconds = 0.0  # of the last call that was not held

    def run_library(self, work: Callable[[], _Result]) -> _Result:
        """Call `work`, with the device idle. In a held call, record its time on the device."""
        if not (self._is_holding and self.can_enclose):
            start, result = time.perf_counter(), work()
            self._host_seconds = time.perf_counter() - start
            return result
        results: list[_Result] = []
        hold = self._prepare_hold()
        events = hold.launch(
            lambda: self._enclosing(lambda: results.append(work())), self._host_seconds
        )
        self._events.append(("kernel", "", functools.partial(hold.kernel_seconds, events)))
        return results[0]

    @contextlib.contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """The whole call is already timed, and waiting for the device here would spoil that."""
        yield

    def synchronize(self) -> None:
        call("cuCtxSetCurrent", self.context)
        call("cuCtxSynchronize")

    def free_bytes(self) -> int:
        return cuda_driver.free_bytes()

    def _build(self, source: KernelSource) -> Program:
        raise DeviceError(
            "a variant with `arrays` compiles through its library, not the device; for a kernel "
            'of your own, declare arrays="buffers"'
        )

    def _hold_program(self) -> Program:
        return Program(get("cuModuleLoadData", HOLD_KERNELS.with_suffix(".ptx").read_bytes()))

    def _allocate(self, size: int) -> Address:
        memory: Address = get("cuMemAlloc_v2", c_size_t(size), kind=Address)
        _free_with(memory, "cuMemFree_v2", memory.value)
        return memory

    def _allocate_host(self, size: int) -> Array:
        address = get("cuMemAllocHost_v2", c_size_t(size)).value
        memory = (ctypes.c_uint8 * size).from_address(address)
        _free_with(memory, "cuMemFreeHost", address)
        return np.frombuffer(memoryview(memory), np.uint8)

    def _part(self, memory: Any, offset: int, size: int) -> Address:
        part = Address(memory.value + offset)
        part.allocation = memory
        return part

    def _fill(self, memory: Any, offset: int, size: int, unit: Unit) -> None:
        start, count = c_void_p(memory.value + offset), c_size_t(size // unit.itemsize)
        call(
            f"cuMemsetD{8 * unit.itemsize}Async", start, ctypes.c_uint(int(unit)), count, self.queue
        )

    def _read(self, memory: Any, offset: int, size: int) -> Array:
        array, start = np.empty(size, np.uint8), c_void_p(memory.value + offset)
        call("cuMemcpyDtoH_v2", c_void_p(array.ctypes.data), start, c_size_t(size))
        return array

    def _clear(self, memory: Any, size: int) -> Any:
        return self._between_events(lambda: self._fill(memory, 0, size, np.uint8(0)))

    def _copy_in(self, memory: Any, source: Array) -> Any:
        return self._copy("cuMemcpyHtoDAsync_v2", memory, c_void_p(source.ctypes.data), source)

    def _copy_out(self, target: Array, memory: Any) -> Any:
        events = self._copy("cuMemcpyDtoHAsync_v2", c_void_p(target.ctypes.data), memory, target)
        call("cuStreamSynchronize", self.queue)
        return events

    def _copy(self, function: str, to: Any, source: Any, array: Array) -> tuple[Any, Any]:
        size = c_size_t(array.nbytes)
        return self._between_events(lambda: call(function, to, source, size, self.queue))

    def _launch(
        self, program: Program, name: str, arguments: Sequence[Argument], geometry: Geometry
    ) -> Any:
        """Launch one of the hold's kernels, on one thread."""
        if name not in program.kernels:
            program.kernels[name] = get("cuModuleGetFunction", program.native, name.encode())
        values = [a.native if isinstance(a, Buffer) else ctypes.c_uint32(a) for a in arguments]  # type: ignore[arg-type]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        launch = functools.partial(
            call, "cuLaunchKernel", program.kernels[name], *(1,) * 6, 0, self.queue, pointers, None
        )
        # The empty kernel measures the cost of the events, so it gets the same ones as a call.
        return self._enclosing(launch) if name == "empty" else self._between_events(launch)

    def _enclosing(self, action: Callable[[], None]) -> tuple[Any, Any]:
        start, end = events = self._take_events()
        call("cuEventRecord", start, self.queue)
        call("cuCtxWaitEvent", self.context, start)
        action()
        call("cuCtxRecordEvent", self.context, self._all_streams)
        call("cuStreamWaitEvent", self.queue, self._all_streams, 0)
        call("cuEventRecord", end, self.queue)
        return events

    def _between_events(self, action: Callable[[], None]) -> tuple[Any, Any]:
        start, end = events = self._take_events()
        call("cuEventRecord", start, self.queue)
        action()
        call("cuEventRecord", end, self.queue)
        return events

    def _take_events(self) -> tuple[Any, Any]:
        if self._spare_events:
            return self._spare_events.pop()
        return get("cuEventCreate", 0), get("cuEventCreate", 0)

    def _seconds(self, event: Any) -> float:
        call("cuEventSynchronize", event[1])
        self._spare_events.append(event)
        return float(get("cuEventElapsedTime", *event, kind=ctypes.c_float).value) / 1000

    def _is_complete(self, event: Any) -> bool:
        return not cuda_driver.library().cuEventQuery(event[1])


def _free_with(owner: object, function: str, address: int | None) -> None:
    weakref.finalize(
        owner, getattr(cuda_driver.library(), function), c_void_p(address)
    ).atexit = False
