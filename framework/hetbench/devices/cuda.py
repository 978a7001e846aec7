"""CUDA devices, through PyCUDA."""

import atexit
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pycuda import driver

from hetbench.devices.accelerator import Accelerator, Argument, Buffer, Program
from hetbench.devices.base import Array
from hetbench.devices.info import DeviceInfo, pci_address
from hetbench.devices.nvcc import compile_cubin, find_nvcc
from hetbench.support.errors import DeviceError


def list_devices() -> list[DeviceInfo]:
    try:
        driver.init()
    except driver.Error as error:
        raise DeviceError(f"no NVIDIA GPU answers ({error}); check `nvidia-smi`") from None
    find_nvcc()
    return [_describe(number) for number in range(driver.Device.count())]


def _describe(number: int) -> DeviceInfo:
    gpu = driver.Device(number)
    version = driver.get_driver_version()
    return DeviceInfo(
        name=f"cuda:{number}",
        backend="cuda",
        model=gpu.name(),
        identity=_identity(gpu),
        is_gpu=True,
        compute_units=gpu.multiprocessor_count,
        memory_bytes=gpu.total_memory(),
        driver=f"CUDA {version // 1000}.{version % 1000 // 10}",
        cache_bytes=gpu.l2_cache_size,
    )


def _identity(gpu: Any) -> str:
    # Device.pci_bus_id is a method, which hides the attribute of that name.
    bus = int(gpu.get_attribute(driver.device_attribute.PCI_BUS_ID))
    return pci_address(gpu.pci_domain_id, bus, gpu.pci_device_id)


@contextmanager
def _made_current(context: Any) -> Iterator[None]:
    context.push()
    try:
        yield
    finally:
        driver.Context.pop()


def _kernel(program: Program, name: str) -> Any:
    try:
        return program.native.get_function(name)
    except driver.LogicError as error:
        raise DeviceError(
            f"the program has no kernel {name!r} ({error}); check the name, and that it is "
            'declared KERNEL or extern "C"'
        ) from None


def _as_words(argument: Argument) -> Iterable[Argument]:
    """Split a struct into words of its own alignment: PyCUDA packs only numbers and pointers."""
    if isinstance(argument, np.void) and argument.dtype.isalignedstruct:
        return np.frombuffer(argument.tobytes(), f"u{argument.dtype.alignment}")
    return (argument,)


class CudaDevice(Accelerator):
    suffix = ".cu"

    def __init__(self, info: DeviceInfo, threads: int) -> None:
        super().__init__(info, threads)
        driver.init()
        gpu = driver.Device(int(info.name.partition(":")[2]))
        # The primary context is the one that other CUDA libraries in the process use too.
        self.context = gpu.retain_primary_context()
        self.context.push()
        atexit.register(driver.Context.pop)
        self.queue = driver.Stream()
        self.max_block = gpu.max_threads_per_block
        self.max_shared_bytes = gpu.max_shared_memory_per_block
        self.max_buffer_bytes = info.memory_bytes
        self._architecture = "sm_{}{}".format(*gpu.compute_capability())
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
        os.environ["CUDA_DEVICE"] = self.info.name.partition(":")[2]  # for `pycuda.autoinit`

    def flush_cache(self) -> None:
        with _made_current(self.context):
            super().flush_cache()

    def free_bytes(self) -> int:
        return int(driver.mem_get_info()[0])

    def _build(self, source: str, path: Path) -> Any:
        return driver.module_from_buffer(compile_cubin(source, self._architecture, path))

    def _allocate(self, size: int) -> Any:
        try:
            return driver.mem_alloc(size)
        except driver.MemoryError:
            raise DeviceError(
                f"{self.info.name} has {self.free_bytes():,} bytes free, and {size:,} are needed"
            ) from None

    def _allocate_host(self, size: int) -> Array:
        pinned: Array = driver.pagelocked_empty(size, np.uint8)
        return pinned

    def _fill(self, memory: Any, size: int, byte: int) -> None:
        driver.memset_d8_async(memory, byte, size, self.queue)

    def _clear(self, memory: Any, size: int) -> Any:
        return self._between_events(self._fill, memory, size, 0)

    def _copy_in(self, memory: Any, source: Array) -> Any:
        return self._between_events(driver.memcpy_htod_async, memory, source, self.queue)

    def _copy_out(self, target: Array, memory: Any) -> Any:
        events = self._between_events(driver.memcpy_dtoh_async, target, memory, self.queue)
        self.queue.synchronize()
        return events

    def _launch(
        self, program: Program, name: str, arguments: Sequence[Argument], blocks: int, block: int
    ) -> Any:
        arguments = [word for argument in arguments for word in _as_words(argument)]
        layout = "".join("P" if isinstance(a, Buffer) else a.dtype.char for a in arguments)
        if (name, layout) not in program.kernels:
            program.kernels[name, layout] = _kernel(program, name).prepare(layout)
        values = [a.native if isinstance(a, Buffer) else a for a in arguments]
        call = program.kernels[name, layout].prepared_async_call
        return self._between_events(call, (blocks, 1), (block, 1, 1), self.queue, *values)

    def _between_events(self, action: Callable[..., Any], *arguments: Any) -> tuple[Any, Any]:
        events = (
            self._spare_events.pop() if self._spare_events else (driver.Event(), driver.Event())
        )
        events[0].record(self.queue)
        action(*arguments)
        events[1].record(self.queue)
        return events

    def _seconds(self, event: Any) -> float:
        event[1].synchronize()
        self._spare_events.append(event)
        return float(event[0].time_till(event[1])) / 1000

    def _is_complete(self, event: Any) -> bool:
        return bool(event[1].query())
