"""Guarded memory on a variant's device, for inputs that an array library made.

That library, on the device that it made them on, is the inputs' *home*. If the variant runs on the
same device, home and variant see the same memory. Otherwise the values cross through the host.
"""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from hetbench.devices.accelerator import Accelerator
from hetbench.devices.arguments import Buffer
from hetbench.devices.base import HOST_MEMORY, Array, Device
from hetbench.devices.cuda import driver
from hetbench.devices.libraries.arrays import Library, to_numpy
from hetbench.devices.libraries.dlpack import Export, address_of, view_of
from hetbench.devices.memory.poison import Poison, poison_unit
from hetbench.devices.memory.pool import Block, Pool
from hetbench.support.strides import span_of, storage_for, strides_of

NO_ADDRESS = 1 << 12  # for OpenCL, whose buffers have none; NumPy refuses 0


class Slot(NamedTuple):
    """`view` is the input within `block`, as in `Located`. On OpenCL, its address means nothing."""

    block: Block
    view: Array


class Slots:
    def __init__(self, home: Library, device: Device) -> None:
        self.is_shared = home.place == device.info.name
        self.home, self._device = home, device
        self._accelerator = device if isinstance(device, Accelerator) else None
        self._access = self._accelerator.memory_access if self._accelerator else HOST_MEMORY
        self.pool = Pool(self._access, "the input")
        self.pool.guard_limit = device.guard_limit

    def holding(self, name: str, array: Any, *, keeps_strides: bool) -> Slot:
        """A new slot with a copy of one of the home's arrays."""
        layout = self.home.locate(array).view
        strides = strides_of(layout) if keeps_strides else None
        strides = strides if strides and min(strides) >= 0 else None
        shape = (span_of(layout, strides) // layout.itemsize,) if strides else layout.shape
        with self.pool.scope():
            block = self.pool.take(shape, layout.dtype)
        if block.guard:
            block.guard.name = f"the input {name!r}"
        slot = Slot(
            block, view_of(block, self._address(block), layout.shape, layout.dtype, strides)
        )
        self.restore(slot, array)
        return slot

    def restore(self, slot: Slot, array: Any) -> None:
        strides, size = strides_of(slot.view), slot.block.used
        source = array if strides else self.home.contiguous(array)
        if not size:
            return
        if self.is_shared:
            start = address_of(self.home.locate(source).view)
            self._device.synchronize()
            _copy(address_of(slot.view), start, size, is_on_gpu=bool(self._accelerator))
            self._device.synchronize()  # `source` may be freed on return
        elif self._accelerator:
            self._accelerator.upload(to_numpy(source), into=self.as_buffer(slot))
        else:
            storage = storage_for(to_numpy(source), strides)
            _copy(address_of(slot.view), address_of(storage), size, is_on_gpu=False)

    def poison(self, block: Block, poison: Poison) -> None:
        if block.used:
            self._access.fill(block.memory, 0, block.used, poison_unit(block.dtype, poison))

    def as_buffer(self, slot: Slot) -> Buffer:
        return Buffer(slot.block, slot.view.shape, slot.view.dtype)

    def view_of_buffer(self, buffer: Buffer) -> Slot:
        address = self._address(buffer._block)
        return Slot(buffer._block, view_of(buffer, address, buffer.shape, buffer.dtype))

    def at_home(self, slot: Slot) -> Any:
        """The slot's present values as the home's array. On one device, that is no copy."""
        if self._accelerator and not self.is_shared:
            return self.home.from_host(self._accelerator.download(self.as_buffer(slot)))
        return self.view_at_home(slot.view)

    def view_at_home(self, view: Array) -> Any:
        if not (self.is_shared and view.size):
            return self.home.from_host(view if view.size else np.empty(view.shape, view.dtype))
        self.home.begin_job([view.dtype])
        return self.home.wrap(Export(view, self.home.gpu))

    def read(self, slot: Slot, size: int) -> None:
        """Read about the last `size` bytes of a slot, which brings them into a GPU's cache."""
        block = slot.block
        words = min(size, block.used) // 4
        start = (block.used // 4 - words) * 4
        if words and self.is_shared:
            tail = view_of(block, self._address(block) + start, (words,), np.dtype(np.int32))
            self.home.wait_for(self.home.wrap(Export(tail, self.home.gpu)).max())
        elif words:
            self._access.read(block.memory, start, 4 * words)

    def _address(self, block: Block) -> int:
        memory = block.memory
        if self._device.info.backend == "opencl":
            return NO_ADDRESS
        if isinstance(memory, np.ndarray):
            return address_of(memory)
        return memory.value or 0 if isinstance(memory, ctypes.c_void_p) else int(memory)


def _copy(target: int, source: int, size: int, *, is_on_gpu: bool) -> None:
    if is_on_gpu:
        addresses = ctypes.c_void_p(target), ctypes.c_void_p(source)
        driver.call("cuMemcpyDtoD_v2", *addresses, ctypes.c_size_t(size))
    else:
        ctypes.memmove(target, source, size)
