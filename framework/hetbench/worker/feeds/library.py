"""The feed that copies host inputs to the arrays of PyTorch, CuPy or JAX, and the answer back."""

import contextlib
from typing import Any

import numpy as np

from hetbench.devices.arguments import Buffer
from hetbench.devices.base import Array
from hetbench.devices.libraries.arrays import Library
from hetbench.devices.libraries.dlpack import Export, address_of, view_of
from hetbench.devices.libraries.gpu import Address
from hetbench.devices.memory.poison import Poison, poison_unit
from hetbench.devices.memory.pool import Block, Usage
from hetbench.plugin.problem import Problem
from hetbench.results.failures import Failure, Kind
from hetbench.support.strides import Strides, storage_for, strides_of, view_in
from hetbench.worker.checks.host_gate import have_same_bytes
from hetbench.worker.feeds.base import Compute, Feed, Recipient


class LibraryFeed(Feed):
    """The inputs are copies in the device's pooled memory, so no call sees what another did."""

    _library: Library

    def __init__(self, recipient: Recipient, problem: Problem) -> None:
        super().__init__(recipient, problem)
        self._strides = {name: self._strides_for(array) for name, array in problem.arrays.items()}
        # What is copied for each input: its elements, and whatever lies between them.
        self._storage = {k: storage_for(problem.arrays[k], own) for k, own in self._strides.items()}
        self._inputs: dict[str, Any] = {}  # a `Buffer` on a GPU, and an array on the CPU
        self._given: dict[str, Any] = {}  # the library's arrays in them
        self._outputs: list[Array] = []  # views, as in `Located`
        self._library.begin_job([array.dtype for array in problem.arrays.values()])
        self._library.reset_peak()

    def for_setup(self) -> Problem:
        """The problem on the device. What `setup` does not keep of it is freed."""
        given = self.prepare(None)
        self._upload()
        self._device.synchronize()
        self._inputs, self._given = {}, {}
        return given

    def prepare(self, poison: Poison | None) -> Problem:
        self._given, self._outputs = {}, []
        for name in filter(self._is_buffer, self.written):
            self._storage[name] = storage_for(self._initial(name, poison), self._strides[name])
        for name, array in self._storage.items():
            if self._gpu:
                buffer = self._inputs[name] = self._gpu.empty(array.shape, array.dtype)
                if guard := buffer._block.guard:
                    guard.name = f"the input {name!r}"
                view = view_of(buffer, buffer.native.value, array.shape, array.dtype)
            else:
                view = self._inputs[name] = self._device.host_array(array.shape, array.dtype)
                self._device.map_pieces(np.copyto, view.reshape(-1), array.reshape(-1))
            view = view_in(view, self.problem.arrays[name].shape, self._strides[name])
            self._given[name] = self._library.wrap(Export(view, self._library.gpu))
        self._written = [self._given[name] for name in self.written]
        return self.problem.with_arrays(self._given)

    def run(self, compute: Compute) -> dict[str, Any]:
        self._upload()
        self._device.synchronize()
        if self._gpu:
            self._gpu.flush_if_cold()
        outputs = self._run_library(compute, self._finish)
        return {name: self._on_host(name, array) for name, array in outputs.items()}

    def check_inputs(self) -> None:
        """That is slow, so it is done after calls 1, 2, 4, 8 and so on."""
        if self.checks_inputs and len(self.call_seconds).bit_count() == 1:
            with self._gpu.temporary() if self._gpu else contextlib.nullcontext():
                kept = [name for name in self._inputs if name not in self.written]
                changed = [repr(name) for name in kept if self._has_changed(name)]
            if changed:
                reason = (
                    f"changed its input: array {', '.join(changed)}; copy it first, or declare "
                    f"writes=[{', '.join(changed)}]"
                )
                raise Failure(Kind.CHANGED_INPUT, reason)

    def poison_answer(self, poison: Poison) -> None:
        for view in self._outputs:
            if self._gpu and view.size:
                unit = poison_unit(view.dtype, poison)
                self._gpu.memory_access.fill(Address(address_of(view)), 0, view.nbytes, unit)
        self._device.synchronize()

    def peak_bytes(self) -> int | None:
        own = self._library.peak_bytes() if self._gpu else None
        return None if own is None else own + (self._device.peak_bytes() or 0)

    def _strides_for(self, array: Array) -> Strides | None:
        """PyTorch has no negative strides."""
        strides = strides_of(array) if self._library.takes_strides else None
        return strides and tuple(map(abs, strides))

    def _upload(self) -> None:
        for name, buffer in self._inputs.items():
            if self._gpu:
                self._gpu.upload(self._storage[name], into=buffer)

    def _has_changed(self, name: str) -> bool:
        now = self._gpu.download(self._inputs[name]) if self._gpu else self._inputs[name]
        return not have_same_bytes(self._device, self._storage[name], now)

    def _finish(self, _name: str, array: Any) -> Any:
        """A strided view has deferred part of the work, so making it contiguous is timed."""
        is_written_input = any(array is own for own in self._written)
        return array if is_written_input else self._library.contiguous(array)

    def _on_host(self, name: str, array: Any) -> Array | None:
        if not isinstance(array, self._library.array_type):
            return None if array is None else np.array(array)
        view: Array = self._view_of(name, self._library.contiguous(array))
        self._outputs.append(view)
        if not view.size:
            return np.empty(view.shape, view.dtype)
        if self._gpu:
            block = Block(Address(address_of(view)), 0, Usage())
            return self._gpu.download(Buffer(block, view.shape, view.dtype))
        return view
