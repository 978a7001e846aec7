"""Loads a job's plugin, sets its variant up, and makes single calls of it under the gate."""

import contextlib
import gc
from collections.abc import Callable, Iterator
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from hetbench.devices.base import Device
from hetbench.devices.libraries import Library
from hetbench.devices.poison import POISONS
from hetbench.plugin.declarations import REFERENCE
from hetbench.plugin.loading import load_origin
from hetbench.plugin.problem import Answer, Problem
from hetbench.plugin.sources import home_folder
from hetbench.worker.allocators import LibraryMemory
from hetbench.worker.clock import Sample, StartUp, time_sample, time_setup
from hetbench.worker.device_arrays import DeviceArrays
from hetbench.worker.gate import ContractError, Gate
from hetbench.worker.job import Job
from hetbench.worker.reads import SetupReads


class Input(NamedTuple):
    problem: Problem
    gate: Gate
    arrays: DeviceArrays | None  # for a variant that takes a library's arrays


class Caller:
    """`heartbeat` gets the count of verified calls after each step."""

    def __init__(
        self, job: Job, device: Device, library: Library | None, heartbeat: Callable[[int], None]
    ) -> None:
        self.job, self.device, self.calls = job, device, 0
        self.reads = SetupReads()
        self.library_memory = LibraryMemory(device, library, home_folder(job.variant_file))
        self._library, self._heartbeat = library, heartbeat
        self._plugin = load_origin(job.plugin_origin)
        is_extension = job.variant_origin != job.plugin_origin
        self._provider = load_origin(job.variant_origin) if is_extension else self._plugin
        variants = self._provider.description.variants
        self._arguments = {
            "variant": next(variant for variant in variants if variant.name == job.variant),
            "device": device,
            "options": MappingProxyType(job.options),
        }
        self._state: Any = None
        self._serves_setup = bool(library) and job.is_audited and job.variant != REFERENCE
        self._serves_setup &= not self.library_memory.why_not_serving(in_setup=True)
        if not job.sanitizer:  # which must see each buffer's true size, and what is unwritten
            device.guard_memory()
        elif library:
            library.stop_pooling()

    def open_input(self, folder: Path, expected: Answer | None, *, tests_verify: bool) -> Input:
        problem = Problem.load(folder)

        def verify(expected: Answer, actual: Answer) -> Any:
            return self._plugin.hooks.verify(problem=problem, expected=expected, actual=actual)

        gate = Gate(problem, expected, verify, self.device, tests_verify=tests_verify)
        arrays = DeviceArrays(self._library, self.device, problem) if self._library else None
        return Input(problem, gate, arrays)

    def set_up(self, given: Input, opening_seconds: float = 0.0) -> StartUp:
        """Make the state anew. From now on, `reads` tells what it was made from."""
        self._state, self.reads, job = None, SetupReads(), self.job
        self.device.end_setup()  # lets go of what the last call used
        self.device.begin_sample(None if job.sanitizer else POISONS[0])
        if self.calls:
            gc.collect()  # two states may not fit in memory

        def call_setup() -> Any:
            problem = given.problem
            if given.arrays and self._provider.implements("setup"):
                problem = given.arrays.for_setup()
            problem = self.reads.watching(problem)
            return self._provider.hooks.setup(problem=problem, **self._arguments)

        def setup() -> Any:
            if self._serves_setup:
                # A real fault recurs below, and one that the other allocator caused does not.
                with (
                    contextlib.suppress(Exception),
                    self.library_memory.serving(POISONS[0]),
                ):
                    return call_setup()
            return call_setup()

        with self.inspecting():
            self._state, start_up = time_setup(self.device, setup, opening_seconds)
        self._heartbeat(self.calls)
        return start_up

    def call(
        self, given: Input, within: contextlib.AbstractContextManager[None] | None = None
    ) -> Sample:
        """Time one call, and verify its answer. The variant runs inside the block `within`."""
        (problem, gate, arrays), device = given, self.device

        def run_kernel(problem: Problem) -> Any:
            hooks = self._provider.hooks
            return hooks.run_kernel(problem=problem, state=self._state, **self._arguments)

        def run_within(problem: Problem) -> Any:
            with within or contextlib.nullcontext():
                return run_kernel(problem)

        run = run_within if within else run_kernel
        device.begin_sample(None if self.job.sanitizer else gate.poison)
        if arrays:
            arrays.prepare()
        if self.job.cold_cache:
            device.flush_cache()
        try:
            answer, sample = time_sample(
                device, lambda: arrays.run(run) if arrays else run(problem)
            )
        except RuntimeError as error:
            if within or not (self._serves_setup and "not resizable" in str(error)):
                raise
            self._serves_setup = False  # a tensor from `setup` must grow, which ours cannot
            self.set_up(given)
            return self.call(given)
        try:
            if arrays:
                arrays.check_inputs()
            gate.check_answer(answer)
        except Exception:
            self.check_guards()  # a stray write is the likelier cause, and the better message
            raise
        if arrays:
            arrays.poison_answer(gate.poison)
        self.calls += 1
        self._heartbeat(self.calls)
        return sample

    @contextlib.contextmanager
    def inspecting(self) -> Iterator[None]:
        """A block with no samples in it. Its temporary memory is checked too, and at its end."""
        with self.device.inspecting():
            yield
        self.check_guards()

    def check_guards(self) -> None:
        if damage := self.device.stray_write() or self.library_memory.pool.damage():
            raise ContractError(damage)
