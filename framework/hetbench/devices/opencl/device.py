"""OpenCL devices, through PyOpenCL."""

import atexit
import operator
import os
import re
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyopencl as cl

from hetbench.devices.accelerator import Accelerator
from hetbench.devices.arguments import Argument, Buffer, Geometry, Shared
from hetbench.devices.base import Array
from hetbench.devices.compilers.build import opencl_cache_folders
from hetbench.devices.compilers.kernel_source import KernelSource, restore_locations
from hetbench.devices.foreign_queues import ForeignQueues
from hetbench.devices.info import DeviceInfo
from hetbench.devices.launches import Launch
from hetbench.devices.memory.poison import Unit
from hetbench.devices.opencl.identity import (
    NVIDIA_QUERIES,
    identity,
)
from hetbench.devices.opencl.listing import POCL, native_devices
from hetbench.devices.program import Program
from hetbench.support.cache import drop_damaged, note_written
from hetbench.support.errors import CompileError, DeviceError, DeviceMemoryError, does_not_open
from hetbench.support.files import naming_cache

POCL_ROOM_BYTES = 1 << 20  # more than it writes for any built-in kernel
# The lines that PyOpenCL adds around a compiler's log.
_WRAPPING = re.compile(r"clBuildProgram failed|Build on <|\(options: ")
_SUB_REGION = cl.Buffer.get_sub_region


def _require_room(folder: Path) -> None:
    """PoCL compiles in its cache. If it cannot write there, it aborts, or blames the kernel."""
    with naming_cache(folder), tempfile.TemporaryFile(dir=folder) as probe:
        probe.write(bytes(POCL_ROOM_BYTES))


class _TrackedQueue(cl.CommandQueue):  # type: ignore[misc]
    """Replaces `pyopencl.CommandQueue`, because OpenCL cannot list a device's queues."""

    foreign_queues: ClassVar[ForeignQueues | None] = None

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        if self.foreign_queues:
            self.foreign_queues.check_device(identity(self.device), self.device.name)
            self.foreign_queues.add(self)

    def __exit__(self, *details: Any) -> None:
        if self.foreign_queues:
            self.foreign_queues.forget(self)  # PyOpenCL finishes and releases it here
        super().__exit__(*details)


def _sub_region(buffer: Any, origin: int, size: int, flags: int = 0) -> Any:
    """Replaces `get_sub_region`. A guarded buffer is a sub-buffer, which OpenCL does not divide."""
    whole = buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT) or buffer
    return _SUB_REGION(whole, buffer.offset + origin, size, flags)


def _slice(buffer: Any, part: slice) -> Any:
    start, stop, _ = part.indices(buffer.size)
    return _sub_region(buffer, start, stop - start)


def _kernel(program: Program, name: str, argument_count: int) -> Any:
    names = program.native.kernel_names.split(";")
    if name not in names:
        raise DeviceError(f"the program has no kernel {name!r}; it has: {', '.join(names)}")
    kernel = cl.Kernel(program.native, name)
    if kernel.num_args != argument_count:
        raise DeviceError(
            f"{name} takes {kernel.num_args} arguments, and is given {argument_count}"
        )
    return kernel


def _native(argument: Argument) -> Any:
    if isinstance(argument, Buffer):
        return argument.native
    return cl.LocalMemory(argument.size) if isinstance(argument, Shared) else argument.tobytes()


class OpenClDevice(Accelerator):
    suffix = ".cl"

    def __init__(self, info: DeviceInfo, threads: int) -> None:
        super().__init__(info, threads)
        # PoCL gets as many threads as the cpu variants. PoCL 4 renamed the variable.
        os.environ["POCL_MAX_PTHREAD_COUNT"] = os.environ["POCL_CPU_MAX_CU_COUNT"] = str(threads)
        for folder in opencl_cache_folders().values():
            drop_damaged(folder)
            atexit.register(note_written, folder)
        native = next(native for found, native in native_devices() if found.name == info.name)
        if native.platform.name == POCL:
            _require_room(Path(os.environ["POCL_CACHE_DIR"]))
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        try:
            self.context = cl.Context([native])
            self.queue = _TrackedQueue(self.context, properties=profiling)
        except cl.Error as error:
            # NVIDIA's driver blames the host's memory when the card's is full.
            raise does_not_open(info.name, error, is_full="OUT_OF_" in str(error)) from None
        self.max_block = native.max_work_group_size
        self.max_shared_bytes = self.max_dynamic_shared_bytes = native.local_mem_size
        self.max_buffer_bytes = native.max_mem_alloc_size
        if NVIDIA_QUERIES in native.extensions:
            major, minor = native.compute_capability_major_nv, native.compute_capability_minor_nv
            self.compute_capability = 10 * major + minor

    def synchronize(self) -> None:
        queues = self._foreign_queues.to_wait_for()
        for queue in queues:
            queue.flush()  # one queue may wait for what another has not yet sent
        for queue in (self.queue, *queues):
            queue.finish()

    def watch_other_libraries(self) -> None:
        _TrackedQueue.foreign_queues = self._foreign_queues
        cl.CommandQueue = _TrackedQueue
        native = self.queue.device
        indexes = (
            cl.get_platforms().index(native.platform),
            native.platform.get_devices().index(native),
        )
        os.environ["PYOPENCL_CTX"] = "{}:{}".format(*indexes)  # what `create_some_context` opens

    def guard_memory(self) -> None:
        super().guard_memory()
        cl.Buffer.get_sub_region, cl.Buffer.__getitem__ = _sub_region, _slice

    def free_bytes(self) -> int:
        # OpenCL reports a device's total memory, but not how much is free.
        size = self.info.memory_bytes
        return size if self.info.is_gpu else min(size, super().free_bytes())

    def _build(self, source: KernelSource) -> Program:
        text = source.flattened()
        options = [option for option in source.options if not option.startswith("-D")]
        try:
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                cache = str(opencl_cache_folders()["other"])
                native = cl.Program(self.context, text).build(options, cache_dir=cache)
                return Program(native, source=text)
        except cl.Error as error:
            log = [line for line in str(error).splitlines() if line and not _WRAPPING.match(line)]
            message = restore_locations("\n".join(log) or str(error), text)
            raise CompileError(f"{source.path} does not compile:\n{message}") from None

    def _allocate(self, size: int, flags: int = cl.mem_flags.READ_WRITE) -> Any:
        try:
            return cl.Buffer(self.context, flags, size)
        except cl.Error as error:
            raise self._no_room(size, error) from None

    def _no_room(self, size: int, error: Exception) -> DeviceMemoryError:
        cause = f"it is out of memory, of which it has {self.info.memory_bytes:,} bytes in all"
        if size > self.max_buffer_bytes:
            cause = (
                f"OpenCL's limit on one buffer there is {self.max_buffer_bytes:,} bytes "
                "(CL_DEVICE_MAX_MEM_ALLOC_SIZE), however much memory is free"
            )
        return DeviceMemoryError(
            f"{self.info.name} cannot allocate a buffer of {size:,} bytes: {cause} ({error})"
        )

    def _allocate_host(self, size: int) -> Array:
        if not self.info.is_gpu:
            return super()._allocate_host(size)
        # Mapping such a buffer is how OpenCL hands out pinned memory.
        buffer = self._allocate(size, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR)
        access = cl.map_flags.READ | cl.map_flags.WRITE
        pinned: Array = cl.enqueue_map_buffer(self.queue, buffer, access, 0, size, np.uint8)[0]
        return pinned

    def _part(self, memory: Any, offset: int, size: int) -> Any:
        return _SUB_REGION(memory, offset, size)

    def _fill(self, memory: Any, offset: int, size: int, unit: Unit) -> None:
        cl.enqueue_fill_buffer(self.queue, memory, unit, offset, size)

    def _read(self, memory: Any, offset: int, size: int) -> Array:
        cl.enqueue_copy(self.queue, array := np.empty(size, np.uint8), memory, src_offset=offset)
        return array

    def _clear(self, memory: Any, size: int) -> Any:
        try:
            return cl.enqueue_fill_buffer(self.queue, memory, np.uint8(0), 0, size)
        except cl.MemoryError as error:
            raise self._no_room(size, error) from None

    def _copy_in(self, memory: Any, source: Array) -> Any:
        try:
            return cl.enqueue_copy(self.queue, memory, source, is_blocking=False)
        except cl.MemoryError as error:  # a GPU's driver allocates a buffer at its first use
            raise self._no_room(source.nbytes, error) from None

    def _copy_out(self, target: Array, memory: Any) -> Any:
        return cl.enqueue_copy(self.queue, target, memory, is_blocking=True)

    def _launch(
        self, program: Program, name: str, arguments: Sequence[Argument], geometry: Geometry
    ) -> Any:
        block = geometry.block
        is_first = (name, block) not in program.kernels
        if is_first:
            self.synchronize()
            program.kernels[name, block] = _kernel(program, name, len(arguments))
        start = time.perf_counter()
        kernel = program.kernels[name, block]
        for index, argument in enumerate(arguments):
            try:
                kernel.set_arg(index, _native(argument))
            except cl.Error as error:
                raise DeviceError(
                    f"{name} refuses argument {index + 1} ({error}); a __global pointer takes a "
                    "Buffer, a __local one hetbench.Shared(size), and a scalar its own width"
                ) from None
        threads = tuple(map(operator.mul, geometry.blocks, block))
        try:
            event = cl.enqueue_nd_range_kernel(self.queue, kernel, threads, block)
        except cl.Error as error:
            kind = DeviceMemoryError if isinstance(error, cl.MemoryError) else DeviceError
            raise kind(f"{name} does not launch as {geometry}: {error}") from None
        if is_first and self.info.has_event_times:
            # PoCL finishes compiling only when it learns the block size.
            event.wait()
            self.compile_seconds += max(time.perf_counter() - start - self._seconds(event), 0)
        return event

    def _describe(
        self, program: Program, name: str, arguments: Sequence[Argument], geometry: Geometry
    ) -> Launch:
        kernel, facts = program.kernels[name, geometry.block], cl.kernel_work_group_info
        launch = super()._describe(program, name, arguments, geometry)
        return launch._replace(
            shared_bytes=kernel.get_work_group_info(facts.LOCAL_MEM_SIZE, self.queue.device),
            local_bytes=kernel.get_work_group_info(facts.PRIVATE_MEM_SIZE, self.queue.device),
        )

    def _seconds(self, event: Any) -> float:
        event.wait()
        return float(event.profile.end - event.profile.start) / 1e9

    def _is_complete(self, event: Any) -> bool:
        return bool(event.command_execution_status == cl.command_execution_status.COMPLETE)

    def _submit(self) -> None:
        self.queue.flush()
