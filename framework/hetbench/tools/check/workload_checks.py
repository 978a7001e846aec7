"""The checks that run a plugin's own hooks on one workload. Nothing is timed or cached."""

import contextlib
import dataclasses
import time
from collections.abc import Collection, Iterator, Sequence

from hetbench.plugin.declarations import Workload
from hetbench.plugin.loading import describe_exception, load_origin
from hetbench.plugin.problem import Problem, load_answer
from hetbench.plugin.registry import LoadedPlugin
from hetbench.results.failures import Failure, Kind
from hetbench.session.plan import Case
from hetbench.session.prepared import PreparedWorkload, prepare_problem
from hetbench.session.session import Session
from hetbench.support.errors import PluginError, unknown
from hetbench.support.subprocesses import SubprocessFailedError, call_in_subprocess
from hetbench.tools.check.findings import Finding
from hetbench.tools.check.other_sizes import SEEDS, OtherSizes
from hetbench.tools.check.variant_checks import VariantChecks
from hetbench.verification.comparisons import Answer, verify_exact
from hetbench.verification.corruption import corruptions
from hetbench.verification.rounding import Setting, judging
from hetbench.verification.values import Variation, variations
from hetbench.worker.commands import ANSWER, SetUp

USE_A_VERIFIER = (
    "compare every array whole and `return` the difference, as in `return verify_exact(...)`"
)


def check_workload(
    session: Session,
    plugin: LoadedPlugin,
    name: str,
    workload: Workload,
    cases: Sequence[Case],
    pinned: Collection[str],
    values: str | None,
) -> list[Finding]:
    """`name` is what `--plugin` was given, `pinned` what `-p` set, and `values` is `--values`."""

    def findings(stack: contextlib.ExitStack) -> Iterator[Finding]:
        session.pool.report("preparing")
        try:
            task = stack.enter_context(session.prepare(plugin, workload, SEEDS, uses_cache=False))
            yield _check_prepare(task.prepared)
        except PluginError as error:
            yield Finding("prepare", "failed", str(error))
            return
        chosen = _choose_values(task.prepared, values)
        start = time.monotonic()
        try:
            yield _check_reference(session, task.prepared)
        except Failure as failure:
            message = failure.reason
            if failure.kind is Kind.WRONG_ANSWER:
                advice = "fix the reference, or have verify accept an answer that is equal"
                message = f"rejected against its own answer: {failure}; {advice}"
            yield Finding("reference", "failed", message, failure=failure.kind.value)
            return
        except PluginError as error:
            yield Finding("declarations", "failed", str(error))
        sizes = OtherSizes(session, task.prepared, pinned, time.monotonic() - start, stack)
        yield _check_verify(task.prepared)
        for case in cases:
            checks = VariantChecks(session.pool, name, task, case)
            yield from checks.run(None if values else sizes, chosen)

    with contextlib.ExitStack() as stack:
        # Every variant meets the same loose tolerance, which is reported once.
        unique = dict.fromkeys(findings(stack))
    return [dataclasses.replace(finding, workload=workload.name) for finding in unique]


def _choose_values(prepared: PreparedWorkload, values: str | None) -> list[Variation]:
    if values:
        arrays = Problem.load(prepared.inputs.folder).arrays
        if values not in (known := list(map(str, variations(arrays, {}, with_nan=True)))):
            raise unknown("values", values, known)
    return [own for own in prepared.inputs.variations if values in (None, str(own))]


def _check_prepare(prepared: PreparedWorkload) -> Finding:
    plugin, workload = prepared.plugin, prepared.workload
    first = Problem.load(prepared.inputs.folder).part_digests()
    again = prepare_problem(plugin, workload).part_digests()
    try:
        elsewhere = call_in_subprocess(
            _part_digests,
            plugin.owner.origin,
            dataclasses.replace(workload, params=dict(workload.params)),
            variables={"PYTHONHASHSEED": "random"},
        )
    except SubprocessFailedError as error:
        raise PluginError(f"prepare fails in another process: {error}") from None
    for other, where in ((again, "a second call"), (elsewhere, "another process")):
        if changed := [part for part in first | other if first.get(part) != other.get(part)]:
            message = (
                f"{where} gave another {' and '.join(changed)}; draw random numbers from "
                "np.random.default_rng(workload.seed) in prepare, or from the argument rng of "
                "an inputs function, and use no clock, global state or order of a set"
            )
            return Finding("prepare", "failed", message)
    return Finding("prepare", "passed", "the same problem each time")


def _part_digests(origin: str, workload: Workload) -> dict[str, str]:
    digests: dict[str, str] = load_origin(origin).call("prepare", workload=workload).part_digests()
    return digests


def _check_reference(session: Session, prepared: PreparedWorkload) -> Finding:
    inputs = prepared.inputs
    # One answer comes from a new interpreter, since forked processes all order their sets alike.
    with session.pool.worker(inputs.reference, launcher=()) as worker:
        worker.ask(SetUp(inputs.folder, {}))
    first = load_answer(inputs.folder / ANSWER)
    inputs.ensure_answer(session.pool, inputs.folder)
    if difference := verify_exact(first, load_answer(inputs.folder / ANSWER)):
        message = (
            f"two runs disagree: {difference}; the answer must follow from the problem alone, "
            "so look for random numbers, unwritten memory and races"
        )
        return Finding("reference", "failed", message)
    return Finding("reference", "passed", "the same answer in two processes")


def _check_verify(prepared: PreparedWorkload) -> Finding:
    folder, hooks = prepared.inputs.folder, prepared.plugin.owner.hooks
    problem, expected = Problem.load(folder), load_answer(folder / ANSWER)

    def fault(what: str, actual: Answer) -> str | None:
        try:
            with judging(Setting(is_reference=True)):
                verdict = hooks.verify(problem=problem, expected=expected, actual=actual)
        except Exception as error:
            return f"given {what}, it names no difference but {describe_exception(error)}"
        if verdict is None:
            return f"accepts {what}"
        if not verdict or not isinstance(verdict, str):
            return f"given {what}, it returns {verdict!r:.60} and not the difference in words"
        return None

    faults = [fault(*pair) for pair in corruptions(expected)]
    if found := list(filter(None, faults)):
        more = f" (and {len(found) - 1} more of {len(faults)})" if found[1:] else ""
        return Finding("verify", "failed", f"{found[0]}{more}; {USE_A_VERIFIER}")
    if not faults:
        message = "the answer is empty, so it proves nothing; give the workload some work"
        return Finding("verify", "failed", message)
    return Finding("verify", "passed", f"rejects {len(faults)} corrupted answers")
