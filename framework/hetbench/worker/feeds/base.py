"""What all feeds have, which is also the feed for a variant that takes NumPy's arrays."""

import contextlib
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from hetbench.devices.base import Device
from hetbench.devices.cuda.cupti import Tracer
from hetbench.devices.libraries.arrays import Library
from hetbench.devices.libraries.gpu import LibraryGpu
from hetbench.devices.memory.poison import Poison, poisoned
from hetbench.plugin.problem import Problem
from hetbench.results.failures import ContractError
from hetbench.support.strides import storage_for, strides_of, view_in

Compute = Callable[[], Any]  # makes the call, and returns what the variant did


class Recipient(NamedTuple):
    """The variant that a feed serves."""

    device: Device
    library: Library | None = None
    writes: Collection[str] = ()  # as it declares them
    buffers: Collection[str] = ()  # the plugin's inputs that only receive output


class Feed:
    """For each call, `prepare` and `answer` are outside the clock, and `run` is timed."""

    has_transfers = True

    def __init__(self, recipient: Recipient, problem: Problem | None) -> None:
        self.tracer: Tracer | None = None  # if set, it traces the variant's part of each call
        self.checks_inputs = True  # if not, `check_inputs` may do nothing
        self.call_seconds: list[float] = []  # the wall time of that part, for a library's variant
        self._recipient, self._problem = recipient, problem
        self._device, self._library = recipient.device, recipient.library
        self._gpu = self._device if isinstance(self._device, LibraryGpu) else None
        if self._gpu and self._library:
            self._gpu.can_enclose &= self._library.queues_at_once

    @property
    def problem(self) -> Problem:
        """The problem as the reference and `verify` get it."""
        assert self._problem
        return self._problem

    @property
    def is_for_library(self) -> bool:
        return bool(self._library)

    @property
    def written(self) -> list[str]:
        return self.problem.named(list(self._recipient.writes))

    def shapes(self) -> Mapping[str, object]:
        return {name: (array.shape, array.dtype) for name, array in self.problem.arrays.items()}

    def for_setup(self) -> Problem:
        return self.problem

    def prepare(self, poison: Poison | None) -> Problem:
        """The problem as the variant gets it, with its own copy of each array that it writes."""
        if not self._recipient.writes:
            return self.problem
        arrays = dict(self.problem.arrays)
        for name in self.written:
            strides = strides_of(arrays[name])
            source = storage_for(self._initial(name, poison), strides)
            storage = self._device.host_array(source.shape, source.dtype)
            np.copyto(storage, source)
            arrays[name] = view_in(storage, arrays[name].shape, strides)
        return self.problem.with_arrays(arrays)

    def run(self, compute: Compute) -> Any:
        return compute()

    def answer(self, result: Any) -> Any:
        """What `run` returned, as the gate takes it."""
        if not isinstance(result, Mapping):
            return result
        return {name: np.empty(0, bool) if own is None else own for name, own in result.items()}

    def lead(self) -> "Feed | None":
        """The feed for a call just before this one's, if that is needed to make the cache warm."""
        return None

    def check_inputs(self) -> None:
        """Raise if the variant changed inputs that the gate does not see."""

    def poison_answer(self, poison: Poison) -> None:
        """Overwrite the answer where the gate does not, since that memory is handed out again."""

    def compile_seconds(self) -> float:
        """A library's compiling and loading: the first call's excess over the fastest."""
        return self.call_seconds[0] - min(self.call_seconds) if self.call_seconds else 0.0

    def peak_bytes(self) -> int | None:
        return self._device.peak_bytes()

    def _is_buffer(self, name: str) -> bool:
        return name in self.problem.named(list(self._recipient.buffers))

    def _initial(self, name: str, poison: Poison | None) -> Any:
        """The values with which a written input starts a call."""
        array = self.problem.arrays[name]
        if poison is None or not self._is_buffer(name):
            return array
        return poisoned(array.shape, array.dtype, poison)

    def _run_library(self, compute: Compute, finish: Callable[[str, Any], Any]) -> dict[str, Any]:
        """Call a library's variant. `finish` gets each of its arrays, and is timed with it."""
        library = self._library
        assert library

        def work() -> dict[str, Any]:
            return {
                name: finish(name, own) if isinstance(own, library.array_type) else own
                for name, own in self._checked_types(compute()).items()
            }

        start = time.perf_counter() - self._device.compile_seconds
        with self.tracer.tracing() if self.tracer else contextlib.nullcontext():
            outputs = self._gpu.run_library(work) if self._gpu else work()
            for own in outputs.values():
                if isinstance(own, library.array_type):
                    library.wait_for(own)
            self._device.synchronize()
        self.call_seconds.append(time.perf_counter() - self._device.compile_seconds - start)
        return outputs

    def _checked_types(self, answer: object) -> Mapping[str, Any]:
        library = self._library
        assert library
        if not isinstance(answer, Mapping) or not answer:
            kind = type(answer).__name__
            raise ContractError(f"run_kernel returned {kind}, not a dict of {library.type_name}")
        for name, array in answer.items():
            if not (array is None or isinstance(array, (library.array_type, int, float, complex))):
                kind = f"{type(array).__module__.partition('.')[0]}.{type(array).__name__}"
                raise ContractError(
                    f"returned {name!r} as the type {kind}, not as {library.type_name} on "
                    f"{self._device.info.name}"
                )
        return answer

    def _view_of(self, name: str, array: Any) -> Any:
        """Where a library's answer lies, as in `Located`."""
        assert self._library
        (place, view), own = self._library.locate(array), self._device.info.name
        if place != own:
            raise ContractError(f"returned {name!r} on the device {place}, not on {own}")
        return view
