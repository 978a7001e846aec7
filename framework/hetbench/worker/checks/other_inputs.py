"""Calls a variant on other inputs than the one that it was set up for.

A state may hold an index or packed weights, and so may not serve another input at all. A failure
here is therefore only a lead, and `session/checks/auditing.py` decides what it means. The
exception is an answer that follows none of the inputs.
"""

import contextlib
import faulthandler
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hetbench.results.failures import Failure, Kind
from hetbench.verification.values import altered
from hetbench.worker.caller import Caller
from hetbench.worker.checks.audit import LEFT_OVER
from hetbench.worker.checks.gate import WrongAnswerError
from hetbench.worker.commands import AuditResult
from hetbench.worker.inputs import Input
from hetbench.worker.observers.clock import Sample

# A new input gets a warning if it takes this many times as long as a repeated one, and this longer.
SLOW_FACTOR, SLOW_SECONDS = 5, 0.002
IGNORES_INPUT = (
    "its answer follows none of its inputs; move the work on the input, and its upload, from setup "
    f"into the timed call, or {LEFT_OVER}"
)


def try_input(
    caller: Caller, folder: Path, set_up_for: Path | None, samples: Sequence[Sample]
) -> AuditResult:
    first, device = caller.first, caller.device
    given = first if folder == caller.command.folder else caller.open_input(folder)
    if set_up_for:
        caller.set_up(caller.open_input(set_up_for))
    allocating = device.allocating_seconds()
    try:
        with _quiet_crashes(), caller.inspecting():
            seconds = caller.call(given).total - (device.allocating_seconds() - allocating)
    except WrongAnswerError as error:
        is_new_to_state = not set_up_for and given is not first
        is_stale = is_new_to_state and _gives_first_answer(caller, given)
        if is_stale and not follows_altered_input(caller):
            raise Failure(Kind.IGNORED_INPUT, IGNORES_INPUT, error.largest_error) from None
        raise
    given.gate.check_input()
    result = AuditResult(accuracy=given.gate.accuracy)
    # With new shapes, the call may have compiled or allocated.
    if samples and given is not first and given.feed.shapes() == first.feed.shapes():
        usual = float(np.quantile([sample.total for sample in samples], 0.9))
        if min(seconds, caller.first_seconds) > max(SLOW_FACTOR * usual, usual + SLOW_SECONDS):
            result.warnings["new input"] = (
                f"a new input took {seconds / usual:,.0f} times as long as a repeated one; if the "
                "variant keeps work from call to call, its time is not that of computing an answer"
            )
    return result


def follows_altered_input(caller: Caller) -> bool:
    """Alter one array of the first input at a time, the smallest first, until the answer moves."""
    problem = caller.first.gate.problem
    for name in sorted(problem.arrays, key=lambda name: problem.arrays[name].nbytes):
        arrays = {**problem.arrays, name: altered(problem.arrays[name])}
        if not _gives_first_answer(caller, caller.with_problem(replace(problem, arrays=arrays))):
            return True
    return False


def _gives_first_answer(caller: Caller, given: Input) -> bool:
    with _quiet_crashes(), np.errstate(all="ignore"):
        answer, _ = caller.run(given)
    return caller.first.gate.accepts(answer)


@contextlib.contextmanager
def _quiet_crashes() -> Iterator[None]:
    """A right variant may crash on an input that its state does not fit, so print no stack."""
    faulthandler.disable()
    try:
        yield
    finally:
        faulthandler.enable()
