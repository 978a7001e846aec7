"""Untimed calls after a row's samples, for the mistakes that repeating one call cannot show.

A variant may pass on what an earlier call left: in memory from `setup`, in memory that a library
hands out again, or in a kept answer. So it is called with each of those taken away.
"""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hetbench.devices.accelerator import Accelerator
from hetbench.devices.arguments import Buffer
from hetbench.devices.base import Array
from hetbench.devices.poison import POISONS, Poison, poisoned
from hetbench.devices.pool import Block
from hetbench.plugin.declarations import REFERENCE
from hetbench.plugin.loading import describe_exception
from hetbench.plugin.problem import Answer, Problem, load_answer
from hetbench.support.errors import UnsupportedError
from hetbench.worker.caller import Caller, Input
from hetbench.worker.clock import Sample
from hetbench.worker.gate import ContractError, WrongAnswerError
from hetbench.worker.job import ANSWER, input_folder
from hetbench.worker.reads import used_arrays
from hetbench.worker.tolerance import looseness

EXTREMES: tuple[Poison, ...] = ("low", "high")
# A buffer from `setup` may hold output if it is at most this large, or this many times the answer.
OUTPUT_BYTES, OUTPUT_FACTOR = 16 << 20, 4
# A new input gets a warning if it takes this many times as long as a repeated one, and this longer.
SLOW_FACTOR, SLOW_SECONDS = 5, 0.002
LEFT_OVER = "look for a counter or an output that is not reset, or an answer that is kept"
BUILD_IN_SETUP = "only setup may build what is kept, such as an index"


class _Resident(NamedTuple):
    block: Block
    after_setup: Array
    after_first_call: Array | None = None


class Audit:
    """Create it after `setup`, call `note_first_call`, and `run` it once the samples are taken."""

    def __init__(self, caller: Caller, first: Input) -> None:
        self.warnings: list[tuple[str, str]] = []
        self.unchecked: list[str] = []  # what could not be checked, and why
        self.inputs = [first]
        self._caller, self._device, self._current = caller, caller.device, first
        self._set_up_for = first.problem
        self._is_reference = caller.job.variant == REFERENCE
        answer_bytes = sum(array.nbytes for array in self._expected(first).values())
        blocks = self._device.guarded_blocks() if isinstance(self._device, Accelerator) else []
        limit = max(OUTPUT_BYTES, OUTPUT_FACTOR * answer_bytes)
        self._resident = [_Resident(b, self._read(b)) for b in blocks if 0 < b.used <= limit]
        for resident in self._resident:
            resident.block.is_downloaded = False

    def note_first_call(self) -> None:
        self._resident = [
            one._replace(after_first_call=self._read(one.block))
            for one in self._resident
            if one.block.is_downloaded
        ]

    def run(self, first_call: Sample, samples: Sequence[Sample]) -> None:
        self._call_with_outputs_reset()
        for seed in self._caller.job.other_seeds:
            try:
                self._call_on_another_input(seed, first_call, samples)
            except UnsupportedError as error:
                self.unchecked.append(f"it declines the input of seed {seed}: {error}")
                self.inputs.pop()
                return
            except (WrongAnswerError, ContractError):
                raise
            except Exception as error:
                cause = describe_exception(error)
                raise ContractError(
                    f"on the input of seed {seed}, after another: {cause}"
                ) from None
        if self._is_reference:
            return
        first, *others = map(self._expected, self.inputs)
        if loose := looseness(first, next(iter(others), None), self.inputs[0].gate.accepts):
            self.warnings.append(("tolerance", loose))
        self._call_with_library_memory()

    @contextlib.contextmanager
    def diagnosing(self) -> Iterator[None]:
        """If an answer in this block is wrong, see whether it changes with the poison."""
        try:
            yield
        except WrongAnswerError as error:
            if error.is_unwritten or self._is_reference:
                raise
            memory, gate, errors = self._caller.library_memory, self._current.gate, []
            for gate.poison in EXTREMES:
                try:
                    self._caller.call(self._current, memory.serving(gate.poison))
                except WrongAnswerError as again:
                    errors.append(again)
                except Exception:
                    self._caller.check_guards()
                    raise error from None
            if errors[1:] and errors[0].difference == errors[1].difference:
                raise
            found = next((one for one in errors if one.unwritten), None)
            raise WrongAnswerError(found.difference, found.unwritten) if found else error from None

    def _call_with_outputs_reset(self) -> None:
        """Put the downloaded buffers from `setup` back as `setup` left them.

        One that changes from call to call is left alone: it may be a counter that the host follows.
        """
        outputs = [
            one
            for one in self._resident
            if not np.array_equal(one.after_setup, now := self._read(one.block))
            and np.array_equal(one.after_first_call, now)  # type: ignore[arg-type]
        ]
        self._resident = []
        for poison in EXTREMES if outputs else ():
            for block, contents, _ in outputs:
                unwritten, other = (
                    poisoned(block.shape, block.dtype, one).reshape(-1).view(np.uint8)
                    for one in (POISONS[0], poison)
                )
                is_unwritten = np.array_equal(contents, unwritten)
                self._accelerator.upload(other if is_unwritten else contents, into=_bytes(block))
            self._current.gate.poison = poison
            with self._explaining(f"passes only on output that an earlier call left; {LEFT_OVER}"):
                self._caller.call(self._current)

    def _call_on_another_input(
        self, seed: int, first_call: Sample, samples: Sequence[Sample]
    ) -> None:
        caller, before = self._caller, self._current
        folder = input_folder(caller.job.problem_folder, seed)
        other = caller.open_input(folder, load_answer(folder / ANSWER), tests_verify=False)
        self.inputs.append(other)
        is_state_new, changed = self._set_up_again(other, folder)
        self._current = other if changed else before
        if changed:
            self.unchecked.append(
                f"setup reads {', '.join(changed)} and so was repeated for the next input; an "
                "answer kept in its state would pass"
            )
        allocating = self._device.allocating_seconds()
        advice = f"unless --seed {seed} fails too, {LEFT_OVER} ({BUILD_IN_SETUP})"
        with self._explaining(f"right on one input, but not on the next in its process; {advice}"):
            seconds = caller.call(other).total - (self._device.allocating_seconds() - allocating)
        if not changed and not self._is_reference:  # a running minimum fails in one of two orders
            with self._explaining(f"wrong on an earlier input after another one; {LEFT_OVER}"):
                caller.call(before)
        # With a new state or new shapes, the call may have compiled or allocated.
        has_same_shapes = _alike(before.problem, other.problem) == other.problem.arrays.keys()
        if samples and has_same_shapes and not is_state_new:
            self._warn_if_slow(min(seconds, first_call.total), samples)

    def _set_up_again(self, other: Input, folder: Path) -> tuple[bool, list[str]]:
        """Repeat `setup` if need be. Say whether it was, and what ties the state to this input."""
        caller, before = self._caller, self._current.problem
        if not (changed := caller.reads.changed(self._set_up_for, other.problem)):
            return False, []
        self._set_up_for, unused = other.problem, set()
        if other.arrays:
            caller.set_up(other)
        else:
            used = used_arrays(folder, lambda mapped: caller.set_up(other._replace(problem=mapped)))
            unused = _alike(before, other.problem) - used
        return True, sorted({*changed, *caller.reads.changed(before, other.problem)} - unused)

    def _warn_if_slow(self, seconds: float, samples: Sequence[Sample]) -> None:
        usual = float(np.quantile([sample.total for sample in samples], 0.9))
        if seconds > max(SLOW_FACTOR * usual, usual + SLOW_SECONDS):
            text = (
                f"a new input took {seconds / usual:,.0f} times as long as a repeated one; if the "
                "variant keeps work from call to call, its time is not that of computing an answer"
            )
            self.warnings.append(("new input", text))

    def _call_with_library_memory(self) -> None:
        """These come last, since a variant that cannot take other memory may raise at any point."""
        memory = self._caller.library_memory
        if reason := memory.why_not_serving():
            self.unchecked.append(f"its own arrays got no poison or guard bands: {reason}")
            return
        for poison in EXTREMES:
            self._current.gate.poison = poison
            try:
                with self._explaining("passes only on what newly allocated memory happens to hold"):
                    self._caller.call(self._current, memory.serving(poison))
            except (WrongAnswerError, ContractError):
                raise
            except Exception as error:
                self._caller.check_guards()  # which also raises if the fault was the device's
                self.unchecked.append(
                    f"given arrays with guard bands, it {describe_exception(error)}"
                )
                return
            if not memory.allocations and self._device.info.backend != "cpu":
                return

    @contextlib.contextmanager
    def _explaining(self, cause: str) -> Iterator[None]:
        try:
            with self._caller.inspecting():
                yield
        except WrongAnswerError as error:
            error.when = f"{cause}: "
            raise

    @property
    def _accelerator(self) -> Accelerator:
        assert isinstance(self._device, Accelerator)
        return self._device

    def _read(self, block: Block) -> Array:
        return self._accelerator.memory_access.read(block.memory, 0, block.used)

    def _expected(self, given: Input) -> Answer:
        return given.gate.expected or {}


def _bytes(block: Block) -> Buffer:
    return Buffer(block, (block.used,), np.dtype(np.uint8))


def _alike(one: Problem, other: Problem) -> set[str]:
    """The arrays that have the same shape and type in both."""
    forms = [{(name, a.shape, a.dtype) for name, a in p.arrays.items()} for p in (one, other)]
    return {name for name, _, _ in forms[0] & forms[1]}
