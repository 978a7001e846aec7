"""Tests a plugin's `verify`, by showing it wrong answers that are made from the reference's."""

from collections.abc import Iterator

from hetbench.plugin.loading import describe_exception
from hetbench.verification.arrays import holds_anywhere, is_nonzero, is_out_of_memory, namespace
from hetbench.verification.comparisons import Answer
from hetbench.verification.corruption import corruptions
from hetbench.verification.rounding import Setting, judging
from hetbench.worker.checks.gate import Gate


def try_corruptions(gate: Gate, *, is_statistical: bool) -> list[str | None]:
    wrong = _gross_corruptions(gate.expected) if is_statistical else corruptions(gate.expected)
    return [_fault(gate, what, actual) for what, actual in wrong]


def _gross_corruptions(answer: Answer) -> Iterator[tuple[str, Answer]]:
    """No statistic shows one changed element."""
    for name, array in answer.items():
        if holds_anywhere(is_nonzero, array):
            yield (
                f"{name!r} filled with zeros",
                {**answer, name: namespace(array).zeros_like(array)},
            )


def _fault(gate: Gate, what: str, actual: Answer) -> str | None:
    try:
        with judging(Setting(is_reference=True)):
            verdict: object = gate.verify(gate.expected, actual)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        return f"given {what}, it names no difference but {describe_exception(error)}"
    if verdict is None:
        return f"accepts {what}"
    if not verdict or not isinstance(verdict, str):
        return f"given {what}, it returns {verdict!r:.60} and not the difference in words"
    return None
