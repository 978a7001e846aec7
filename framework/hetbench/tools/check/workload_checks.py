"""The checks that run a plugin's own hooks on one workload. Nothing is timed or cached."""

import contextlib
import dataclasses
import time
from collections.abc import Collection, Iterator, Mapping, Sequence

from hetbench.plugin.declarations import Workload
from hetbench.plugin.loading import load_origin
from hetbench.plugin.preparing import prepare_on_host
from hetbench.plugin.problem import load_answer
from hetbench.plugin.registry import LoadedPlugin
from hetbench.results.failures import Failure, Kind
from hetbench.session.plan import Case
from hetbench.session.prepared import PreparedWorkload
from hetbench.session.session import Session
from hetbench.session.workers.process import WorkerProcess
from hetbench.support.errors import PluginError, unknown
from hetbench.support.subprocesses import SubprocessFailedError, call_in_subprocess
from hetbench.tools.check.findings import Finding
from hetbench.tools.check.large_input import LargeInput
from hetbench.tools.check.other_sizes import SEEDS, OtherSizes
from hetbench.tools.check.variant_checks import VariantChecks
from hetbench.verification.comparisons import verify_exact
from hetbench.verification.values import Variation, variations
from hetbench.worker.checks.repeatability import IF_RANDOM
from hetbench.worker.commands import ANSWER, Prepare, Repeat, SetUp, TryCorruptions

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
            yield _check_prepare(session, task.prepared)
        except PluginError as error:
            yield Finding("prepare", "failed", str(error))
            return
        chosen = _choose_values(task.prepared, values)
        start = time.monotonic()
        try:
            verifier = _run_reference(session, task.prepared)
            yield _check_reference(session, task.prepared)
        except Failure as failure:
            message = failure.reason
            if failure.kind is Kind.WRONG_ANSWER:
                advice = "fix the reference, or have verify accept an answer that is equal"
                message = f"rejected against its own answer: {failure}; {advice}. {IF_RANDOM}"
            yield Finding("reference", "failed", message, failure=failure.kind.value)
            return
        except PluginError as error:
            yield Finding("declarations", "failed", str(error))
        sizes = OtherSizes(session, task.prepared, pinned, time.monotonic() - start, stack)
        yield verifier
        large = LargeInput(session, task.prepared, pinned, stack)
        for case in cases:
            checks = VariantChecks(session.pool, name, task, case)
            yield from checks.run(None if values else sizes, chosen, large)

    with contextlib.ExitStack() as stack:
        # Every variant meets the same loose tolerance, which is reported once.
        unique = dict.fromkeys(findings(stack))
    return [dataclasses.replace(finding, workload=workload.name) for finding in unique]


def _choose_values(prepared: PreparedWorkload, values: str | None) -> list[Variation]:
    if values:
        arrays = prepared.outline.stand_ins()
        if values not in (known := list(map(str, variations(arrays, {}, with_nan=True)))):
            raise unknown("values", values, known)
    return [
        variation for variation in prepared.inputs.variations if values in (None, str(variation))
    ]


def _check_prepare(session: Session, prepared: PreparedWorkload) -> Finding:
    first = prepared.outline.part_digests
    try:
        again, elsewhere = _prepare_twice(session, prepared)
    except (SubprocessFailedError, Failure) as error:
        raise PluginError(f"prepare fails in another process: {error}") from None
    for other, where in ((again, "a second call"), (elsewhere, "another process")):
        if changed := [part for part in {**first, **other} if first.get(part) != other.get(part)]:
            message = (
                f"{where} gave another {' and '.join(changed)}; draw random numbers from "
                "np.random.default_rng(workload.seed) in prepare, or from the argument rng of "
                "an inputs function, and use no clock, global state or order of a set"
            )
            return Finding("prepare", "failed", message)
    return Finding("prepare", "passed", "the same problem each time")


def _prepare_twice(session: Session, prepared: PreparedWorkload) -> list[Mapping[str, str]]:
    """The digests of the problem's parts: from the same process again, and from a new one."""
    plugin, workload, pool = prepared.plugin, prepared.workload, session.pool
    if plugin.description.arrays:
        reference, command = prepared.inputs.reference, Prepare(prepared.inputs.folder)
        again = pool.prepare(reference, command).part_digests
        with pool.exclusive(reference.devices), pool.worker(reference, ()) as worker:
            return [again, worker.ask(command).part_digests]
    return [
        prepare_on_host(plugin.owner, workload).part_digests(),
        call_in_subprocess(
            _part_digests,
            plugin.owner.origin,
            dataclasses.replace(workload, params=dict(workload.params)),
            variables={"PYTHONHASHSEED": "random"},
        ),
    ]


def _part_digests(origin: str, workload: Workload) -> dict[str, str]:
    return prepare_on_host(load_origin(origin), workload).part_digests()


def _is_exact(prepared: PreparedWorkload) -> bool:
    """A GPU's sums may come in any order, so there `verify` judges, as it does random answers."""
    plugin = prepared.plugin.description
    return not (plugin.arrays or plugin.random == "statistics")


def _run_reference(session: Session, prepared: PreparedWorkload) -> Finding:
    """Run it in a new interpreter, since forked ones all order their sets alike. Test `verify`."""
    inputs, pool = prepared.inputs, session.pool
    with pool.exclusive(inputs.reference.devices), pool.worker(inputs.reference, ()) as worker:
        worker.ask(SetUp(inputs.folder, {}))
        if not _is_exact(prepared):
            worker.ask(Repeat())
        return _verify_finding(worker)


def _check_reference(session: Session, prepared: PreparedWorkload) -> Finding:
    """Run it again, and compare."""
    inputs = prepared.inputs
    first = load_answer(inputs.folder / ANSWER) if _is_exact(prepared) else None
    inputs.ensure_answer(session.pool, inputs.folder)
    if first is None:
        return Finding("reference", "passed", "verify accepts its answer in each call")
    if difference := verify_exact(first, load_answer(inputs.folder / ANSWER)):
        message = (
            f"two runs disagree: {difference}; the answer must follow from the problem alone, "
            f"so look for random numbers, unwritten memory and races. {IF_RANDOM}"
        )
        return Finding("reference", "failed", message)
    return Finding("reference", "passed", "the same answer in two processes")


def _verify_finding(worker: WorkerProcess) -> Finding:
    try:
        faults = worker.ask(TryCorruptions())
    except Failure as failure:
        return Finding("verify", "failed", failure.reason, failure=failure.kind.value)
    if found := list(filter(None, faults)):
        more = f" (and {len(found) - 1} more of {len(faults)})" if found[1:] else ""
        return Finding("verify", "failed", f"{found[0]}{more}; {USE_A_VERIFIER}")
    if not faults:
        message = "the answer is empty, so it proves nothing; give the workload some work"
        return Finding("verify", "failed", message)
    return Finding("verify", "passed", f"rejects {len(faults)} corrupted answers")
