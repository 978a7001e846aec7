"""CUDA devices, through PyCUDA."""

import atexit
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import numpy.typing as npt
from pycuda import driver

from hetbench.devices.accelerator import Accelerator
from hetbench.devices.arguments import Argument, Buffer, Geometry, given_type
from hetbench.devices.base import Array
from hetbench.devices.compilers.kernel_source import KernelSource
from hetbench.devices.compilers.nvcc import (
    architecture_for,
    argument_layout,
    compile_cubin,
    find_nvcc,
    why_unsupported,
)
from hetbench.devices.compilers.symbols import find_symbol, plain_name, qualified
from hetbench.devices.cuda import driver as cuda_driver
from hetbench.devices.info import DeviceInfo, pci_address
from hetbench.devices.launches import Launch
from hetbench.devices.memory.poison import Unit
from hetbench.devices.memory.pool import Block, Usage
from hetbench.devices.program import Program
from hetbench.support.errors import DeviceError, DeviceMemoryError


def list_devices() -> list[DeviceInfo]:
    try:
        driver.init()
    except driver.Error as error:
        raise DeviceError(f"no NVIDIA GPU answers ({error}); check `nvidia-smi`") from None
    find_nvcc()
    return [_describe(number) for number in range(driver.Device.count())]


def _describe(number: int) -> DeviceInfo:
    gpu = driver.Device(number)
    version, obstacle = driver.get_driver_version(), why_unsupported(gpu.compute_capability())
    return DeviceInfo(
        name=f"cuda:{number}",
        backend="cuda",
        model=gpu.name(),
        identity=_identity(gpu),
        is_gpu=True,
        compute_units=gpu.multiprocessor_count,
        memory_bytes=gpu.total_memory(),
        driver=cuda_driver.version_label(version),
        cache_bytes=gpu.l2_cache_size,
        is_library_only=bool(obstacle),
        obstacle=obstacle,
    )


def _identity(gpu: Any) -> str:
    # Device.pci_bus_id is a method, which hides the attribute of that name.
    bus = int(gpu.get_attribute(driver.device_attribute.PCI_BUS_ID))
    address = pci_address(gpu.pci_domain_id, bus, gpu.pci_device_id)
    if cuda_driver.MIG not in gpu.name():
        return address
    number = [*map(driver.Device, range(driver.Device.count()))].index(gpu)
    return cuda_driver.slice_identity(number, address)


@contextmanager
def _made_current(context: Any) -> Iterator[None]:
    context.push()
    try:
        yield
    finally:
        driver.Context.pop()


class _Pointer(int):
    """An address inside `allocation`, which PyCUDA accepts wherever it does an allocation."""

    allocation: Any

    @property
    def gpudata(self) -> int:
        return int(self)


class CudaDevice(Accelerator):
    suffix = ".cu"

    def __init__(self, info: DeviceInfo, threads: int) -> None:
        super().__init__(info, threads)
        driver.init()
        gpu = driver.Device(info.number)
        cuda_driver.primary_context(info)  # PyCUDA would hold the GIL for 0.3 s
        self.context = gpu.retain_primary_context()
        self.context.push()
        atexit.register(driver.Context.pop)
        self.queue = driver.Stream()
        self.max_block = gpu.max_threads_per_block
        self.max_shared_bytes = gpu.max_shared_memory_per_block
        self.max_dynamic_shared_bytes = gpu.max_shared_memory_per_block_optin
        self.max_buffer_bytes = info.memory_bytes
        self._architecture = architecture_for(gpu.compute_capability())
        self.compute_capability = int(self._architecture.removeprefix("sm_"))
        self._spare_events: list[tuple[Any, Any]] = []

    def synchronize(self) -> None:
        driver.Context.synchronize()  # every stream of the current context, whoever made it
        if foreign_contexts := self._foreign_queues.to_wait_for():
            for context in (self.context, *foreign_contexts):
                with _made_current(context):
                    driver.Context.synchronize()

    def watch_other_libraries(self) -> None:
        """Track the contexts that raw PyCUDA code creates. CuPy and numba use the primary one."""
        make, detach = driver.Device.make_context, driver.Context.detach

        def make_tracked(gpu: Any, *arguments: Any, **keywords: Any) -> Any:
            self._foreign_queues.check_device(_identity(gpu), gpu.name())
            context = make(gpu, *arguments, **keywords)
            self._foreign_queues.add(context)
            return context

        def detach_tracked(context: Any) -> None:
            with _made_current(context):
                driver.Context.synchronize()
            self._foreign_queues.forget(context)
            detach(context)

        driver.Device.make_context, driver.Context.detach = make_tracked, detach_tracked
        os.environ["CUDA_DEVICE"] = str(self.info.number)  # for `pycuda.autoinit`

    def flush_cache(self) -> None:
        with _made_current(self.context):
            super().flush_cache()

    def free_bytes(self) -> int:
        return int(driver.mem_get_info()[0])

    def variable(self, program: Program, name: str, dtype: npt.DTypeLike) -> Buffer:
        try:
            address, size = program.native.get_global(name)
        except driver.LogicError:
            raise DeviceError(f"the program has no variable {name!r} on the device") from None
        count = size // np.dtype(dtype).itemsize
        return Buffer(Block(address, size, Usage()), (count,), np.dtype(dtype))

    def _build(self, source: KernelSource) -> Program:
        cubin = compile_cubin(source, self._architecture)
        try:
            module = driver.module_from_buffer(cubin.image)
        except driver.Error as error:
            raise DeviceError(
                f"{self.info.name} does not load the code of {source.path} ({error}); its driver "
                f"is for {self.info.driver}, so check that `nvcc --version` is no newer"
            ) from None
        text = source.declarations()
        return Program(module, source=text, symbols=cubin.kernels, origin=source)

    def _prepare(self, program: Program, name: str, arguments: Sequence[Argument]) -> Any:
        """The kernel, ready for these types. An instance that the file lacks is compiled now."""
        module, kernels = program.native, program.symbols
        symbol = find_symbol(kernels, name)
        if not symbol and "<" in name and program.origin:
            with self._compiling():
                instance = qualified(program.source, name)
                cubin = compile_cubin(program.origin, self._architecture, instance)
                if (symbol := cubin.instance) not in kernels:  # else only its spelling differs
                    module = program.kernels[name] = driver.module_from_buffer(cubin.image)
                    kernels = cubin.kernels
        if symbol not in kernels:
            raise DeviceError(
                f"the program has no kernel {name!r}; it has: "
                f"{', '.join(map(plain_name, kernels)) or '(none)'}. Name a template with its "
                "arguments, as in 'sum<float, 256>'"
            )
        layout = argument_layout(name, kernels[symbol], list(map(given_type, arguments)))
        return module.get_function(symbol).prepare([layout])

    def _allocate(self, size: int) -> Any:
        try:
            return driver.mem_alloc(size)
        except driver.MemoryError:
            raise DeviceMemoryError(
                f"{self.info.name} has {self.free_bytes():,} bytes free, and {size:,} are needed"
            ) from None

    def _allocate_host(self, size: int) -> Array:
        pinned: Array = driver.pagelocked_empty(size, np.uint8)
        return pinned

    def _part(self, memory: Any, offset: int, size: int) -> Any:
        pointer = _Pointer(int(memory) + offset)
        pointer.allocation = memory
        return pointer

    def _fill(self, memory: Any, offset: int, size: int, unit: Unit) -> None:
        memset = getattr(driver, f"memset_d{8 * unit.itemsize}_async")
        memset(int(memory) + offset, int(unit), size // unit.itemsize, self.queue)

    def _read(self, memory: Any, offset: int, size: int) -> Array:
        self.queue.synchronize()
        driver.memcpy_dtoh(array := np.empty(size, np.uint8), int(memory) + offset)
        return array

    def _clear(self, memory: Any, size: int) -> Any:
        return self._between_events(driver.memset_d8_async, memory, 0, size, self.queue)

    def _copy_in(self, memory: Any, source: Array) -> Any:
        return self._between_events(driver.memcpy_htod_async, memory, source, self.queue)

    def _copy_out(self, target: Array, memory: Any) -> Any:
        events = self._between_events(driver.memcpy_dtoh_async, target, memory, self.queue)
        self.queue.synchronize()
        return events

    def _launch(
        self, program: Program, name: str, arguments: Sequence[Argument], geometry: Geometry
    ) -> Any:
        form = (name, *map(type, arguments))
        if form not in program.kernels:
            program.kernels[form] = self._prepare(program, name, arguments)
        kernel, shared_bytes = program.kernels[form], geometry.shared_bytes
        values = [
            a.native if isinstance(a, Buffer) else cast(np.generic, a).tobytes() for a in arguments
        ]
        grid, block = (*geometry.blocks, 1, 1)[:3], (*geometry.block, 1, 1)[:3]
        call = functools.partial(kernel.prepared_async_call, shared_size=shared_bytes)
        try:
            if shared_bytes:  # past 48 KiB, a kernel must opt in
                allowance = driver.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
                if shared_bytes > kernel.get_attribute(allowance):
                    kernel.set_attribute(allowance, shared_bytes)
            return self._between_events(call, grid, block, self.queue, *values)
        except (driver.LogicError, driver.LaunchError) as error:
            driver.Context.synchronize()  # raises if the fault is an earlier kernel's
            raise DeviceError(
                f"{name} does not launch as {geometry}: {error}; it allows blocks of "
                f"{kernel.max_threads_per_block:,} threads, and declares "
                f"{kernel.shared_size_bytes:,} bytes of shared memory itself"
            ) from None

    def _describe(
        self, program: Program, name: str, arguments: Sequence[Argument], geometry: Geometry
    ) -> Launch:
        kernel = program.kernels[name, *map(type, arguments)]
        launch = super()._describe(program, name, arguments, geometry)
        return launch._replace(
            shared_bytes=kernel.shared_size_bytes + geometry.shared_bytes,
            registers=kernel.num_regs,
            local_bytes=kernel.local_size_bytes,
        )

    def _between_events(self, action: Callable[..., Any], *arguments: Any) -> tuple[Any, Any]:
        events = (
            self._spare_events.pop() if self._spare_events else (driver.Event(), driver.Event())
        )
        events[0].record(self.queue)
        action(*arguments)
        events[1].record(self.queue)
        return events

    def _seconds(self, event: Any) -> float:
        if not event[1].query():  # which, unlike waiting, keeps the GIL
            event[1].synchronize()
        self._spare_events.append(event)
        return float(event[0].time_till(event[1])) / 1000

    def _is_complete(self, event: Any) -> bool:
        return bool(event[1].query())
