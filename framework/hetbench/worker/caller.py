"""Loads a plugin, sets one variant up, and makes single calls of it under the gate."""

import contextlib
import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from hetbench.devices.accelerator import Accelerator
from hetbench.devices.base import Device
from hetbench.devices.libraries.arrays import Library
from hetbench.devices.libraries.opening import open_library
from hetbench.devices.memory.poison import POISONS
from hetbench.plugin.declarations import REFERENCE, Plugin
from hetbench.plugin.loading import HookModule, describe_exception, load_origin
from hetbench.plugin.problem import Problem
from hetbench.plugin.sources import home_folder
from hetbench.results.failures import Failure, Kind
from hetbench.verification.calibration import Calibration
from hetbench.verification.comparisons import Answer
from hetbench.verification.rounding import Setting
from hetbench.worker.checks.allocators import LibraryMemory
from hetbench.worker.checks.host_gate import have_same_bytes
from hetbench.worker.checks.repeatability import calibration_for, refuse_if_random
from hetbench.worker.commands import Open, Opinion, SetUp
from hetbench.worker.feeds.base import Compute, Feed, Recipient
from hetbench.worker.inputs import Input, MadeInputs, SavedInputs
from hetbench.worker.invocation import Invocation
from hetbench.worker.observers.clock import Sample, StartUp, time_sample, time_setup
from hetbench.worker.resident.maker import Maker

Block = contextlib.AbstractContextManager[None]


class Parent(NamedTuple):
    heartbeat: Callable[[], None]
    await_calibration: Callable[[Path], None]
    tell: Callable[[Opinion], None]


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
        assert isinstance(self._plugin.description, Plugin)
        self.plugin = self._plugin.description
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
        self._invocation = Invocation(self.plugin, self._variant, library)
        recipient = Recipient(device, library, self._variant.writes, self.plugin.buffers)
        setting = Setting(
            precision=self._variant.precision, varied=command.varied, is_reference=self.is_reference
        )
        self.inputs = (
            MadeInputs(
                self._plugin,
                recipient,
                setting,
                open_maker(opening, self._plugin, parent.heartbeat),
            )
            if opening.home
            else SavedInputs(self._plugin, recipient, setting, parent.await_calibration)
        )
        self._state: Any = None
        self.first_seconds = 0.0  # of the first call
        self.first = self.open_input(command.folder)
        self.start_up = self.set_up(self.first)

    def open_input(self, folder: Path) -> Input:
        tests_verify = self.command.tests_verify and folder == self.command.folder
        return self.inputs.open(folder, tests_verify=tests_verify, receipt=self.command.receipt)

    def with_problem(self, problem: Problem) -> Input:
        """The first input with another problem, for a `run` whose answer is not verified."""
        return Input(self.inputs.feed_for(problem), self.first.gate)

    def set_up(self, given: Input) -> StartUp:
        """Make the state anew."""
        had_state, self._state = self._state is not None, None
        self.inputs.focus(given)
        self.device.end_setup()  # lets go of what the last call used
        self.device.begin_sample(None if self._is_sanitized else POISONS[0])
        if had_state:
            gc.collect()  # two states may not fit in memory

        def call_setup() -> Any:
            if not self._provider.implements("setup"):
                return None
            return self._provider.hooks.setup(problem=given.feed.for_setup(), **self._arguments)

        def setup() -> Any:
            if self._guards_state:
                # A real fault recurs below, and one that the other allocator caused does not.
                with contextlib.suppress(Exception), self.library_memory.serving(POISONS[0]):
                    return call_setup()
            return call_setup()

        with self.inspecting(), self._precision():
            self._state, start_up = time_setup(self.device, setup)
        self._parent.heartbeat()
        return start_up

    def run(self, given: Input, within: Block | None = None) -> tuple[Any, Sample]:
        """Time one call, inside the block `within`. Its answer is not yet verified."""
        (answer,), sample = self._run_each(given, [given.feed], within)
        return answer, sample

    def call(self, given: Input, within: Block | None = None, *, is_led: bool = False) -> Sample:
        """`run`, and verify the answer. With `is_led`, an untimed call may come just before it."""
        lead = given.feed.lead() if is_led else None
        feeds = [lead, given.feed] if lead else [given.feed]
        answers, sample = self._run_each(given, feeds, within)
        try:
            self._tell_second_opinion(answers[-1])
            given.feed.check_inputs()
            for answer in reversed(answers):
                if self.is_reference and given.gate.calls < 2:
                    self._refuse_if_random(given, answer)
                given.gate.check_answer(answer)
        except Exception:
            self.check_guards()  # a stray write is the likelier cause, and the better message
            raise
        for feed in feeds:
            feed.poison_answer(given.gate.poison)
        return sample

    def _run_each(
        self, given: Input, feeds: Sequence[Feed], within: Block | None
    ) -> tuple[list[Any], Sample]:
        """One call after another, with no other work between them. The last is the sample."""
        gate, device, hooks = given.gate, self.device, self._provider.hooks
        self.inputs.focus(given)

        def run_kernel(problem: Problem) -> Any:
            return hooks.run_kernel(problem=problem, state=self._state, **self._arguments)

        def compute_within(compute: Compute) -> Any:
            with within or contextlib.nullcontext():
                return compute()

        device.begin_sample(poison := None if self._is_sanitized else gate.poison)
        results = []
        with self._precision():
            problems, names = [feed.prepare(poison) for feed in feeds], gate.output_names
            for feed, problem in zip(feeds, problems, strict=True):
                compute = self._invocation.begin(run_kernel, problem, names)
                compute = partial(compute_within, compute) if within else compute
                if self.command.is_cold:
                    device.flush_cache()
                device.synchronize()
                result, sample = time_sample(device, partial(feed.run, compute), feed.has_transfers)
                results.append(result)
        self._parent.heartbeat()
        answers = (feed.answer(result) for feed, result in zip(feeds, results, strict=True))
        return [self._invocation.renamed(own, problems[0], names) for own in answers], sample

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
                rule = "a variant must not change its input, unless writes= names it"
                raise Failure(Kind.CHANGED_INPUT, f"{describe_exception(error)}; {rule}") from None
            raise
        self.first_seconds = sample.total
        return sample

    def calibrate(self, widths: tuple[int | None, ...]) -> Calibration:
        """Call the variant, which is the reference, on inputs near the first."""
        gate = self.first.gate
        problem = gate.problem

        def reference(arrays: Answer) -> Answer:
            self.set_up(given := self.with_problem(replace(problem, arrays=arrays)))
            return {name: array.copy() for name, array in self.run(given)[0].items()}

        if widths and self._must_repeat_itself:
            refuse_if_random(gate.expected, reference(problem.arrays))
        return calibration_for(self.plugin, reference, problem.arrays, gate.expected, widths)

    @contextlib.contextmanager
    def inspecting(self) -> Iterator[None]:
        """A block with no samples in it. Its temporary memory is checked too, and at its end."""
        with self.device.inspecting():
            yield
        self.check_guards()

    def check_guards(self) -> None:
        damage = self.device.stray_write() or self.inputs.stray_write()
        if damage := damage or self.library_memory.pool.damage():
            raise Failure(Kind.STRAY_WRITE, damage)

    def _tell_second_opinion(self, actual: Answer) -> None:
        """Only of a candidate's very first answer."""
        gate = self.first.gate
        is_due = self.command.is_audited and not (self.is_reference or gate.calls)
        if is_due and self._plugin.implements("second_opinion"):
            answers = {"expected": gate.expected, "actual": actual}
            if text := self._plugin.hooks.second_opinion(problem=gate.problem, **answers):
                self._parent.tell(Opinion(str(text)))

    @property
    def _must_repeat_itself(self) -> bool:
        """Whether two calls of the reference must agree. Other values may leave only noise."""
        return self.plugin.random != "statistics" and not self.command.varied

    def _refuse_if_random(self, given: Input, answer: Any) -> None:
        if self._must_repeat_itself and isinstance(answer, Mapping):  # or the gate refuses it
            arrays = {name: array for name, array in answer.items() if hasattr(array, "dtype")}
            refuse_if_random(given.gate.expected, arrays)

    def _precision(self) -> Block:
        """The reference never uses TF32, which PyTorch's convolutions and JAX do by default."""
        if self.is_reference and self._library:
            return self._library.in_full_precision()
        return contextlib.nullcontext()

    def _writes_to_input(self) -> bool:
        """Whether the variant changes copies of its arrays. The originals are read-only."""
        if isinstance(self.device, Accelerator) and not self.first.feed.has_transfers:
            return False
        problem = self.first.gate.problem.on_host()
        copies = {name: array.copy() for name, array in problem.arrays.items()}
        with contextlib.suppress(Exception):
            feed = Feed(Recipient(self.device), problem.with_arrays(copies))
            self.run(Input(feed, self.first.gate))
        return not all(have_same_bytes(self.device, problem.arrays[n], copies[n]) for n in copies)


def open_maker(opening: Open, plugin: HookModule, heartbeat: Callable[[], None]) -> Maker:
    assert opening.home and opening.code.home_arrays
    home = open_library(opening.code.home_arrays, opening.home.name)
    return Maker(plugin, home, opening.home, opening.threads, heartbeat)
