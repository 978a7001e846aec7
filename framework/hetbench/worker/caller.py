"""Loads a plugin, sets one variant up, and makes single calls of it under the gate."""

import contextlib
import functools
import gc
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from hetbench.devices.base import Device
from hetbench.devices.libraries.arrays import Library
from hetbench.devices.memory.poison import POISONS
from hetbench.plugin.declarations import REFERENCE
from hetbench.plugin.loading import describe_exception, load_origin
from hetbench.plugin.problem import Problem, load_answer, load_calibration
from hetbench.plugin.sources import home_folder
from hetbench.results.failures import Failure, Kind
from hetbench.verification.calibration import Calibration, calibrate
from hetbench.verification.comparisons import Answer
from hetbench.verification.rounding import Setting
from hetbench.worker.checks.allocators import LibraryMemory
from hetbench.worker.checks.gate import Gate, have_same_bytes
from hetbench.worker.commands import ANSWER, CALIBRATION, Open, SetUp
from hetbench.worker.device_arrays import DeviceArrays
from hetbench.worker.observers.clock import Sample, StartUp, time_sample, time_setup

Block = contextlib.AbstractContextManager[None]


class Input(NamedTuple):
    problem: Problem
    gate: Gate
    arrays: DeviceArrays | None  # for a variant that takes a library's arrays


class Parent(NamedTuple):
    heartbeat: Callable[[], None]
    await_calibration: Callable[[Path], None]


class Caller:
    """Creating it sets the variant up for `first`, the input that is timed."""

    def __init__(
        self,
        opening: Open,
        command: SetUp,
        device: Device,
        library: Library | None,
        parent: Parent,
    ) -> None:
        code = opening.code
        self.device, self.command, self.is_reference = device, command, code.variant == REFERENCE
        self.library_memory = LibraryMemory(device, library, home_folder(code.variant_file))
        self._library, self._parent = library, parent
        self._is_sanitized = opening.is_sanitized
        self._plugin = load_origin(code.plugin_origin)
        is_extension = code.variant_origin != code.plugin_origin
        self._provider = load_origin(code.variant_origin) if is_extension else self._plugin
        variants = self._provider.description.variants
        self._variant = next(variant for variant in variants if variant.name == code.variant)
        self._arguments = {
            "variant": self._variant,
            "device": device,
            "options": MappingProxyType(command.options),
        }
        # In an audited process, the arrays that `setup` makes get poison and guard bands too.
        self._guards_state = bool(library) and command.is_audited and not self.is_reference
        self._guards_state &= not self.library_memory.why_not_serving(in_setup=True)
        if not self._is_sanitized:
            device.guard_memory()
        elif library:
            library.stop_pooling()
        self._state: Any = None
        self.first_seconds = 0.0  # of the first call
        self.first = self.open_input(command.folder)
        self.start_up = self.set_up(self.first)

    def open_input(self, folder: Path) -> Input:
        problem = Problem.load(folder)
        expected = load_answer(folder / ANSWER) if (folder / ANSWER).exists() else None

        def verify(expected: Answer, actual: Answer) -> Any:
            return self._plugin.hooks.verify(problem=problem, expected=expected, actual=actual)

        tests_verify = self.command.tests_verify and folder == self.command.folder
        calibration = functools.partial(self._load_calibration, folder)
        setting = Setting(
            calibration, self._variant.precision, self.command.varied, self.is_reference
        )
        gate = Gate(problem, expected, verify, self.device, setting, tests_verify=tests_verify)
        return Input(problem, gate, self._arrays_for(problem))

    def with_problem(self, problem: Problem) -> Input:
        """The first input with another problem, for a `run` whose answer is not verified."""
        return Input(problem, self.first.gate, self._arrays_for(problem))

    def set_up(self, given: Input) -> StartUp:
        """Make the state anew."""
        had_state, self._state = self._state is not None, None
        self.device.end_setup()  # lets go of what the last call used
        self.device.begin_sample(None if self._is_sanitized else POISONS[0])
        if had_state:
            gc.collect()  # two states may not fit in memory

        def call_setup() -> Any:
            problem = given.problem
            if given.arrays and self._provider.implements("setup"):
                problem = given.arrays.for_setup()
            return self._provider.hooks.setup(problem=problem, **self._arguments)

        def setup() -> Any:
            if self._guards_state:
                # A real fault recurs below, and one that the other allocator caused does not.
                with contextlib.suppress(Exception), self.library_memory.serving(POISONS[0]):
                    return call_setup()
            return call_setup()

        with self.inspecting():
            self._state, start_up = time_setup(self.device, setup)
        self._parent.heartbeat()
        return start_up

    def run(self, given: Input, within: Block | None = None) -> tuple[Any, Sample]:
        """Time one call, inside the block `within`. Its answer is not yet verified."""
        problem, gate, arrays = given

        def run_kernel(problem: Problem) -> Any:
            hooks = self._provider.hooks
            return hooks.run_kernel(problem=problem, state=self._state, **self._arguments)

        def run_within(problem: Problem) -> Any:
            with within or contextlib.nullcontext():
                return run_kernel(problem)

        run = run_within if within else run_kernel
        self.device.begin_sample(None if self._is_sanitized else gate.poison)
        if arrays:
            arrays.prepare()
        if self.command.is_cold:
            self.device.flush_cache()
        result = time_sample(self.device, lambda: arrays.run(run) if arrays else run(problem))
        self._parent.heartbeat()
        return result

    def call(self, given: Input, within: Block | None = None) -> Sample:
        """`run`, and verify the answer."""
        answer, sample = self.run(given, within)
        try:
            if given.arrays:
                given.arrays.check_inputs()
            given.gate.check_answer(answer)
        except Exception:
            self.check_guards()  # a stray write is the likelier cause, and the better message
            raise
        if given.arrays:
            given.arrays.poison_answer(given.gate.poison)
        return sample

    def call_first(self) -> Sample:
        """The first call. If it raises, see whether our own precautions are the cause."""
        try:
            with self.inspecting():
                sample = self.call(self.first)
        except Failure:
            raise
        except Exception as error:
            if self._guards_state and isinstance(error, RuntimeError):
                self._guards_state = False  # a tensor from `setup` may have to grow; ours cannot
                self.set_up(self.first)
                return self.call_first()
            is_refusal = isinstance(error, ValueError) or type(error).__name__ == "TypingError"
            if is_refusal and not self._library and self._writes_to_input():
                reason = f"{describe_exception(error)}; a variant must not change its input"
                raise Failure(Kind.CHANGED_INPUT, reason) from None
            raise
        self.first_seconds = sample.total
        return sample

    def calibrate(self, widths: tuple[int | None, ...]) -> Calibration:
        """Call the variant, which is the reference, on inputs near the first."""
        problem, gate, _ = self.first

        def reference(arrays: Answer) -> Answer:
            self.set_up(given := self.with_problem(replace(problem, arrays=arrays)))
            return {name: array.copy() for name, array in self.run(given)[0].items()}

        with warnings.catch_warnings(action="ignore"):
            return calibrate(reference, problem.arrays, gate.expected or {}, widths)

    @contextlib.contextmanager
    def inspecting(self) -> Iterator[None]:
        """A block with no samples in it. Its temporary memory is checked too, and at its end."""
        with self.device.inspecting():
            yield
        self.check_guards()

    def check_guards(self) -> None:
        if damage := self.device.stray_write() or self.library_memory.pool.damage():
            raise Failure(Kind.STRAY_WRITE, damage)

    def _load_calibration(self, folder: Path) -> Calibration | None:
        if not (file := folder / CALIBRATION).exists():
            self._parent.await_calibration(folder)
        return load_calibration(file) if file.exists() else None

    def _arrays_for(self, problem: Problem) -> DeviceArrays | None:
        return DeviceArrays(self._library, self.device, problem) if self._library else None

    def _writes_to_input(self) -> bool:
        """Whether the variant changes copies of its arrays. The originals are read-only."""
        originals = self.first.problem.arrays
        copies = {name: array.copy() for name, array in originals.items()}
        with contextlib.suppress(Exception):
            self.run(self.with_problem(self.first.problem.with_arrays(copies)))
        return not all(have_same_bytes(self.device, originals[n], copies[n]) for n in copies)
