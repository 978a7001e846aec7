"""Runs a variant that takes and returns the arrays of PyTorch, CuPy or JAX."""

import contextlib
import functools
import gc
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hetbench.devices.arguments import Buffer
from hetbench.devices.base import Array, Device, byte_count
from hetbench.devices.cuda.cupti import Tracer
from hetbench.devices.libraries.arrays import LIBRARIES, Library, Located
from hetbench.devices.libraries.dlpack import Export, view_of
from hetbench.devices.libraries.gpu import Address, LibraryGpu
from hetbench.devices.memory.poison import Poison, poison_unit
from hetbench.devices.memory.pool import Block, Usage
from hetbench.plugin.problem import Problem
from hetbench.results.failures import Failure, Kind
from hetbench.support.strides import storage_for, view_in
from hetbench.verification.comparisons import Answer
from hetbench.worker.checks.gate import ContractError, have_same_bytes


@functools.cache
def open_library(name: str, device_name: str) -> Library:
    number = device_name.partition(":")[2]
    library = LIBRARIES[name](int(number) if number else None)
    gc.freeze()  # or each collection would walk the library's own objects, for up to 0.1 s
    return library


class DeviceArrays:
    """Moves a problem to a library's arrays, and the variant's answer back.

    For each call, `prepare` runs before the clock starts and `run` is timed. The
    inputs are copies in the device's own pooled memory, so no call sees what another did to them.
    """

    def __init__(self, library: Library, device: Device, problem: Problem) -> None:
        self.tracer: Tracer | None = None  # if set, it traces the variant's part of each call
        self.call_seconds: list[float] = []  # the wall time of that part
        self._library = library
        self._device = device
        self._gpu = device if isinstance(device, LibraryGpu) else None
        self._problem = problem
        self._strides = {name: library.strides_for(array) for name, array in problem.arrays.items()}
        # What is copied for each input: its elements, and whatever lies between them.
        self._storage = {k: storage_for(problem.arrays[k], own) for k, own in self._strides.items()}
        self._inputs: dict[str, Any] = {}  # a `Buffer` on a GPU, and an array on the CPU
        self._given = problem
        self._outputs: list[tuple[Any, Located]] = []
        library.begin_job([array.dtype for array in problem.arrays.values()])
        if self._gpu:
            self._gpu.can_enclose &= library.queues_at_once

    def for_setup(self) -> Problem:
        """The problem on the device. What `setup` does not keep of it is freed."""
        self.prepare()
        self._upload()
        self._device.synchronize()
        given, self._given, self._inputs = self._given, self._problem, {}
        return given

    def prepare(self) -> None:
        arrays, self._outputs = {}, []
        for name, array in self._storage.items():
            if self._gpu:
                buffer = self._inputs[name] = self._gpu.empty(array.shape, array.dtype)
                if guard := buffer._block.guard:
                    guard.name = f"the input {name!r}"
                view = view_of(buffer, buffer.native.value, array.shape, array.dtype)
            else:
                view = self._inputs[name] = self._device.host_array(array.shape, array.dtype)
                self._device.map_pieces(np.copyto, view.reshape(-1), array.reshape(-1))
            view = view_in(view, self._problem.arrays[name].shape, self._strides[name])
            arrays[name] = self._library.wrap(Export(view, self._library.gpu))
        self._given = self._problem.with_arrays(arrays)

    def run(self, run_kernel: Callable[[Problem], object]) -> Answer:
        def compute() -> dict[str, Any]:
            return self._contiguous(run_kernel(self._given))

        self._upload()
        self._device.synchronize()
        if self._gpu:
            self._gpu.flush_if_cold()
        start = time.perf_counter() - self._device.compile_seconds
        with self.tracer.tracing() if self.tracer else contextlib.nullcontext():
            arrays = self._gpu.run_library(compute) if self._gpu else compute()
            places = {name: self._locate(name, array) for name, array in arrays.items()}
            self._device.synchronize()
        self.call_seconds.append(time.perf_counter() - self._device.compile_seconds - start)
        return {name: self._on_host(array, places[name]) for name, array in arrays.items()}

    def check_inputs(self) -> None:
        """Raise if they changed. That is slow, so it is done after calls 1, 2, 4, 8 and so on."""
        if len(self.call_seconds).bit_count() == 1:
            with self._gpu.temporary() if self._gpu else contextlib.nullcontext():
                changed = [repr(name) for name in self._inputs if self._has_changed(name)]
            if changed:
                reason = f"changed its input: array {', '.join(changed)}; copy it first"
                raise Failure(Kind.CHANGED_INPUT, reason)

    def poison_answer(self, poison: Poison) -> None:
        """Overwrite the answer on the GPU, since the library will hand that memory out again."""
        for _, located in self._outputs:
            if self._gpu and (size := byte_count(located.shape, located.dtype)):
                unit = poison_unit(located.dtype, poison)
                self._gpu.memory_access.fill(Address(located.address), 0, size, unit)
        self._device.synchronize()

    def compile_seconds(self) -> float:
        """The library's compiling and loading: the first call's excess over the fastest."""
        return self.call_seconds[0] - min(self.call_seconds)

    def peak_bytes(self) -> int | None:
        own = self._library.peak_bytes() if self._gpu else None
        return None if own is None else own + (self._device.peak_bytes() or 0)

    def _upload(self) -> None:
        for name, buffer in self._inputs.items():
            if self._gpu:
                self._gpu.upload(self._storage[name], into=buffer)

    def _has_changed(self, name: str) -> bool:
        now = self._gpu.download(self._inputs[name]) if self._gpu else self._inputs[name]
        return not have_same_bytes(self._device, self._storage[name], now)

    def _contiguous(self, answer: object) -> dict[str, Any]:
        """A strided view has deferred part of the work, so making it contiguous is timed."""
        library = self._library
        if not isinstance(answer, Mapping) or not answer:
            kind = type(answer).__name__
            raise ContractError(f"run_kernel returned {kind}, not a dict of {library.type_name}")
        for name, array in answer.items():
            if not isinstance(array, (library.array_type, int, float, complex)):
                kind = f"{type(array).__module__.partition('.')[0]}.{type(array).__name__}"
                raise ContractError(
                    f"returned {name!r} as the type {kind}, not as {library.type_name} on "
                    f"{self._device.info.name}"
                )
        return {
            name: library.contiguous(array) if isinstance(array, library.array_type) else array
            for name, array in answer.items()
        }

    def _locate(self, name: str, array: Any) -> Located | None:
        if not isinstance(array, self._library.array_type):
            return None
        located, own = self._library.locate(array), self._device.info.name
        if located.place != own:
            raise ContractError(f"returned {name!r} on the device {located.place}, not on {own}")
        self._outputs.append((array, located))
        return located

    def _on_host(self, array: Any, located: Located | None) -> Array:
        if located is None:
            return np.array(array)
        _, address, shape, dtype = located
        if not byte_count(shape, dtype):
            return np.empty(shape, dtype)
        if self._gpu:
            return self._gpu.download(Buffer(Block(Address(address), 0, Usage()), shape, dtype))
        view: Array = view_of(array, address, shape, dtype)
        return view
