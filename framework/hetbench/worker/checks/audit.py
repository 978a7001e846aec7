"""Untimed calls after a row's samples, for the mistakes that repeating one call cannot show.

A variant may pass on what an earlier call left: in memory from `setup`, or in memory that a library
hands out again. So it is called with each of those taken away. `other_inputs` has the rest.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hetbench.devices.accelerator import Accelerator
from hetbench.devices.arguments import Buffer
from hetbench.devices.base import Array
from hetbench.devices.memory.poison import POISONS, Poison, poisoned
from hetbench.devices.memory.pool import Block
from hetbench.plugin.loading import describe_exception
from hetbench.results.failures import Failure
from hetbench.verification.tolerance import passing_shortcuts
from hetbench.worker.caller import Caller
from hetbench.worker.checks.gate import WrongAnswerError
from hetbench.worker.commands import AuditResult

EXTREMES: tuple[Poison, ...] = ("low", "high")
# A buffer from `setup` may hold output if it is at most this large, or this many times the answer.
OUTPUT_BYTES, OUTPUT_FACTOR = 16 << 20, 4
LEFT_OVER = "look for a counter or an output that is not reset, or an answer that is kept"


class _Resident(NamedTuple):
    block: Block
    after_setup: Array
    after_first_call: Array | None = None


class Auditor:
    """Create it after `setup`, call `note_first_call`, and `run` it once the samples are taken."""

    def __init__(self, caller: Caller) -> None:
        self._caller, self._device, self._gate = caller, caller.device, caller.first.gate
        self._resident: list[_Resident] = []
        if caller.command.is_audited and isinstance(self._device, Accelerator):
            answer = {} if caller.plugin.arrays else self._gate.expected
            answer_bytes = sum(array.nbytes for array in answer.values())
            for block in self._device.guarded_blocks():
                if 0 < block.used <= max(OUTPUT_BYTES, OUTPUT_FACTOR * answer_bytes):
                    block.is_downloaded = False
                    self._resident.append(_Resident(block, self._read(block)))

    def note_first_call(self) -> None:
        self._resident = [
            resident._replace(after_first_call=self._read(resident.block))
            for resident in self._resident
            if resident.block.is_downloaded
        ]

    def run(self, other: Path | None) -> AuditResult:
        result = AuditResult()
        self._call_with_outputs_reset()
        if self._caller.plugin.other_values or not self._caller.is_reference:
            result = self.find_shortcuts(other)
        if not self._caller.is_reference:
            result.precision = self._gate.precision
            if obstacle := self._call_with_library_memory():
                result.unchecked.append(obstacle)
        self._caller.check_guards()
        self._gate.check_input()
        result.accuracy = self._gate.accuracy
        return result

    def find_shortcuts(self, other: Path | None) -> AuditResult:
        other_answer, gate = self._caller.inputs.answer_to(other) if other else None, self._gate
        found = passing_shortcuts(gate.expected, gate.problem.arrays, other_answer, gate.accepts)
        return AuditResult(shortcuts=found)

    @contextlib.contextmanager
    def diagnosing(self) -> Iterator[None]:
        """If an answer in this block is wrong, see whether it changes with the poison."""
        caller = self._caller
        try:
            yield
        except WrongAnswerError as error:
            if error.is_explained or caller.is_reference or not caller.command.is_audited:
                raise
            errors = []
            for self._gate.poison in EXTREMES:
                try:
                    caller.call(caller.first, caller.library_memory.serving(self._gate.poison))
                except WrongAnswerError as again:
                    errors.append(again)
                except Exception:
                    caller.check_guards()
                    raise error from None
            if errors[1:] and errors[0].difference == errors[1].difference:
                raise
            found = next((again for again in errors if again.unwritten), None)
            raise found.as_unwritten() if found else error from None

    def _call_with_outputs_reset(self) -> None:
        """Put the downloaded buffers from `setup` back as `setup` left them.

        One that changes from call to call is left alone: it may be a counter that the host follows.
        """
        outputs = [
            resident
            for resident in self._resident
            if not np.array_equal(resident.after_setup, now := self._read(resident.block))
            and np.array_equal(resident.after_first_call, now)  # type: ignore[arg-type]
        ]
        self._resident = []
        for poison in EXTREMES if outputs else ():
            for block, contents, _ in outputs:
                if np.array_equal(contents, _poison_bytes(block, POISONS[0])):
                    contents = _poison_bytes(block, poison)  # `setup` left it unwritten
                self._accelerator.upload(contents, Buffer(block, (block.used,), contents.dtype))
            self._gate.poison = poison
            cause = f"passes only on output that an earlier call left; {LEFT_OVER}"
            with self._explaining(cause):
                self._caller.call(self._caller.first)

    def _call_with_library_memory(self) -> str | None:
        """Return the reason if the variant cannot be called in that way."""
        caller, memory = self._caller, self._caller.library_memory
        if reason := memory.why_not_serving():
            return f"its own arrays got no poison or guard bands: {reason}"
        for self._gate.poison in EXTREMES:
            try:
                with self._explaining("passes only on what newly allocated memory happens to hold"):
                    caller.call(caller.first, memory.serving(self._gate.poison))
            except Failure:
                raise
            except Exception as error:
                caller.check_guards()  # which also raises if the fault was the device's
                caller.set_up(caller.first)  # the call may have left its state half changed
                return f"given arrays with guard bands, it {describe_exception(error)}"
            if not memory.allocations and self._device.info.backend != "cpu":
                break
        return None

    @contextlib.contextmanager
    def _explaining(self, cause: str) -> Iterator[None]:
        try:
            with self._caller.inspecting():
                yield
        except WrongAnswerError as error:
            raise error.after(cause) from None

    @property
    def _accelerator(self) -> Accelerator:
        assert isinstance(self._device, Accelerator)
        return self._device

    def _read(self, block: Block) -> Array:
        return self._accelerator.memory_access.read(block.memory, 0, block.used)


def _poison_bytes(block: Block, poison: Poison) -> Array:
    return poisoned(block.shape, block.dtype, poison).reshape(-1).view(np.uint8)
