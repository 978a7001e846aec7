"""The feed for inputs that an array library made. They stay on the device from call to call."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hetbench.devices.accelerator import FLUSH_BYTES, Accelerator
from hetbench.devices.arguments import Buffer
from hetbench.devices.base import Array
from hetbench.devices.libraries.dlpack import Export, address_of, view_of
from hetbench.devices.libraries.gpu import Address
from hetbench.devices.memory.poison import Poison, poison_unit
from hetbench.devices.memory.pool import Block
from hetbench.plugin.problem import Problem
from hetbench.results.failures import ContractError
from hetbench.support.strides import Strides, is_dense, strides_of
from hetbench.verification.arrays import dtype_of
from hetbench.worker.feeds.base import Compute, Feed, Recipient
from hetbench.worker.feeds.slots import Slot, Slots


class ResidentFeed(Feed):
    """`make` gives the problem in its home's arrays. After `release`, it is called again."""

    has_transfers = False

    def __init__(self, recipient: Recipient, memory: Slots, make: Callable[[], Problem]) -> None:
        super().__init__(recipient, None)
        self._memory, self._home, self._make = memory, memory.home, make
        self._answer_strides: Mapping[str, Strides | None] = {}  # those of the reference's answer
        self._slots: dict[str, Slot] = {}
        self._shapes: dict[str, object] = {}
        self._written: dict[int, Slot] = {}  # by the id of what the variant got for it
        self._given: Problem | None = None  # which keeps those ids alive
        self._outputs: list[Array | Block] = []  # views, as in `Located`, and buffers' blocks
        self._used_before: int | None = None  # the library's bytes in use, before the latest call
        self._call_bytes: int | None = None
        self._lead: ResidentFeed | None = None
        self._may_have_lead = memory.is_shared

    @property
    def problem(self) -> Problem:
        self._problem = self._problem or self._load()
        return self._problem

    @property
    def is_loaded(self) -> bool:
        return bool(self._problem)

    def shapes(self) -> Mapping[str, object]:
        return self._shapes

    def inputs_now(self) -> Problem:
        """The problem with the present values of the arrays that the variant only reads."""
        problem, written = self.problem, self.written
        read = {k: self._memory.at_home(own) for k, own in self._slots.items() if k not in written}
        return problem.with_arrays({**problem.arrays, **read})

    def note_reference(self, answer: Mapping[str, Any]) -> None:
        self._answer_strides = {k: strides_of(self._home.locate(a).view) for k, a in answer.items()}

    def release(self) -> None:
        self._memory.pool.damage()  # which the pool remembers
        self._problem, self._given, self._slots, self._written = None, None, {}, {}
        self._outputs, self._lead = [], None
        self._device.end_setup()  # lets go of what the last call used
        self._release_spare_memory()

    def lead(self) -> Feed | None:
        """It shares the inputs that are only read, and has its own copy of those that are written.

        Verifying and restoring evict a kernel's code, and the few places that it touches in a large
        array. Only another call can bring those back. Both answers are then verified.
        """
        if self._lead and self._shares_output_with(self._lead):
            # The lead's answer would stand in for one that the timed call failed to write.
            self._lead, self._may_have_lead = None, False
        if self._may_have_lead and not self._lead:
            problem, written = self.problem, self.written
            size = sum(self._slots[name].block.used for name in written)
            self._may_have_lead = 2 * size < self._device.free_bytes()
            if self._may_have_lead:
                lead = self._lead = ResidentFeed(self._recipient, self._memory, self._make)
                copies = {name: self._slot(name, problem.arrays[name]) for name in written}
                lead._problem, lead._slots = problem, self._slots | copies
                lead._answer_strides = self._answer_strides
        return self._lead

    def for_setup(self) -> Problem:
        """Copies, so that a state that keeps one does not follow the inputs of later calls."""
        arrays = self.problem.arrays
        copies = {name: self._for_variant(self._slot(name, arrays[name])) for name in arrays}
        return self.problem.with_arrays(copies)

    def prepare(self, poison: Poison | None) -> Problem:
        problem, written = self.problem, self.written
        for name in written:
            if poison is not None and self._is_buffer(name):
                self._memory.poison(self._slots[name].block, poison)
            else:
                self._memory.restore(self._slots[name], problem.arrays[name])
        self._warm_cache()
        given = {k: self._for_variant(own, k in written) for k, own in self._slots.items()}
        self._given = problem.with_arrays(given)
        self._written = {id(given[name]): self._slots[name] for name in written}
        # Only now, so that the variant is the next to get that memory, with its poison.
        self._outputs = []
        self._device.take_spans()
        is_second_call = len(self.call_seconds) == 1  # the first may tune, or compile
        self._used_before = self._library.reset_peak() if self._library and is_second_call else None
        return self._given

    def run(self, compute: Compute) -> Any:
        return self._run_library(compute, self._finish) if self._library else compute()

    def answer(self, result: Any) -> dict[str, Any]:
        if self._library and self._used_before is not None:
            self._call_bytes = (self._library.peak_bytes() or 0) - self._used_before
        if not isinstance(result, Mapping) or not result:
            raise ContractError(
                f"run_kernel returned {type(result).__name__}, not a dict of arrays"
            )
        return {name: self._at_home(name, value) for name, value in result.items()}

    def poison_answer(self, poison: Poison) -> None:
        for output in self._outputs:
            if isinstance(output, Block):
                self._memory.poison(output, poison)
            elif output.size and output.flags.writeable:
                unit, start = poison_unit(output.dtype, poison), address_of(output)
                if self._gpu:
                    self._gpu.memory_access.fill(Address(start), 0, output.nbytes, unit)
                else:
                    view_of(output, start, (output.nbytes // unit.itemsize,), unit.dtype).fill(unit)
        self._device.synchronize()

    def peak_bytes(self) -> int | None:
        """The inputs, and what a call allocates. The gate's own arrays are left out."""
        own = self._call_bytes if self._library else self._device.peak_bytes()
        return None if own is None else own + sum(slot.block.used for slot in self._slots.values())

    def _load(self) -> Problem:
        problem = self._make()
        arrays, written = dict(problem.arrays), problem.named(list(self._recipient.writes))
        problem = problem.with_arrays(arrays)  # so that each original is freed once it is replaced
        self._shapes = {name: (tuple(own.shape), dtype_of(own)) for name, own in arrays.items()}
        if self._library:
            self._library.begin_job([dtype_of(array) for array in arrays.values()])
        for name in arrays:
            slot = self._slots[name] = self._slot(name, arrays[name])
            if self._memory.is_shared and name not in written:
                arrays[name] = self._memory.at_home(slot)
        self._release_spare_memory()
        return problem

    def _slot(self, name: str, array: Any) -> Slot:
        is_numpy = not (self._library or isinstance(self._device, Accelerator))
        takes_strides = self._library.takes_strides if self._library else is_numpy
        return self._memory.holding(name, array, keeps_strides=takes_strides)

    def _for_variant(self, slot: Slot, is_written: bool = False) -> Any:
        if self._library and slot.view.size:
            return self._library.wrap(Export(slot.view, self._library.gpu))
        if self._library:
            return self._library.from_host(np.empty(slot.view.shape, slot.view.dtype))
        if isinstance(self._device, Accelerator):
            return self._memory.as_buffer(slot)
        view = slot.view.view()
        view.flags.writeable = is_written
        return view

    def _warm_cache(self) -> None:
        """Leave the inputs in a GPU's cache, as a call would, and not what the gate last read."""
        info = self._device.info
        room, parts = (info.cache_bytes or FLUSH_BYTES // 2) if info.is_gpu else 0, []
        for slot in sorted(self._slots.values(), key=lambda slot: slot.block.used):
            if room > 0:
                parts.append((slot, room))
            room -= slot.block.used
        for slot, size in reversed(parts):
            self._memory.read(slot, size)

    def _finish(self, name: str, array: Any) -> Any:
        """A strided view has deferred part of the work, so making it contiguous is timed.

        A new array may have the layout of the reference's, and a gradient any.
        """
        assert self._library
        if self._library.is_packed(array) or id(array) in self._written:
            return array
        view = self._library.locate(array).view
        is_usual = self.problem.is_backward or strides_of(view) == self._answer_strides.get(name)
        is_kept = is_usual and is_dense(view) and not self._is_in_input(view)
        return array if is_kept else self._library.contiguous(array)

    def _at_home(self, name: str, value: Any) -> Any:
        home, memory, library = self._home, self._memory, self._library
        if slot := self._written.get(id(value)):
            return memory.at_home(slot)
        if isinstance(value, Buffer):
            if all(value._block is not slot.block for slot in self._slots.values()):
                self._outputs.append(value._block)
            return memory.at_home(memory.view_of_buffer(value))
        if library and isinstance(value, library.array_type):
            self._note_output(self._view_of(name, value))
            if library is home:
                return home.adopt(value)
            return memory.view_at_home(library.locate(library.contiguous(value)).view)
        if isinstance(value, np.ndarray) and type(value) is np.ndarray:
            if value.flags.c_contiguous:
                self._note_output(value)
            return home.from_host(value)
        if value is None or isinstance(value, int | float | complex):
            return home.from_host(np.empty(0, bool) if value is None else np.array(value))
        raise ContractError(
            f"run_kernel returned {name!r} as {type(value).__name__}; without `arrays`, a variant "
            "returns a Buffer or a NumPy array"
        )

    def _shares_output_with(self, other: "ResidentFeed") -> bool:
        return any(
            mine is theirs
            if isinstance(mine, Block) or isinstance(theirs, Block)
            else np.may_share_memory(mine, theirs)
            for mine, theirs in itertools.product(self._outputs, other._outputs)
        )

    def _note_output(self, view: Array) -> None:
        if not self._is_in_input(view):
            self._outputs.append(view)

    def _is_in_input(self, view: Array) -> bool:
        return any(np.may_share_memory(view, slot.view) for slot in self._slots.values())

    def _release_spare_memory(self) -> None:
        for library in filter(None, (self._home, self._library)):
            library.release_memory()
