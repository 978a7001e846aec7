"""The checks that run a plugin's code on one workload."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from hetbench.conformance.corruption import corruptions
from hetbench.conformance.findings import Check, Finding, Outcome
from hetbench.conformance.inputs import OtherInputs
from hetbench.conformance.variant_checks import VariantChecks
from hetbench.devices.cores import usable_cores
from hetbench.measure.plan import Case
from hetbench.measure.prepared import PreparedWorkload, prepare_problem
from hetbench.measure.process import VariantError, run_process
from hetbench.plugin.declarations import Workload
from hetbench.plugin.loading import describe_exception, load_origin
from hetbench.plugin.problem import Answer, load_answer
from hetbench.plugin.registry import LoadedPlugin
from hetbench.plugin.verifiers import verify_exact
from hetbench.support.errors import PluginError
from hetbench.support.subprocesses import SubprocessFailedError, call_in_subprocess

USE_A_VERIFIER = (
    "compare every array whole and `return` the difference, as in `return verify_exact(...)`"
)


class WorkloadChecks:
    """Nothing is timed. The reference's answers go in `folder`, and the cache is not used."""

    def __init__(
        self,
        plugin: LoadedPlugin,
        workload: Workload,
        folder: Path,
        timeout: float,
        on_activity: Callable[[str], None],
    ) -> None:
        self._reference_seconds = 0.0
        self._plugin = plugin
        self._workload = workload
        self._folder = folder
        self._timeout = timeout
        self._on_activity = on_activity

    def run(self, name: str, cases: Sequence[Case], pinned: Collection[str]) -> Iterator[Finding]:
        """`name` is what `--plugin` was given, and `pinned` the parameters that `-p` set."""
        self._report("preparing")
        try:
            self._prepared = PreparedWorkload(
                self._plugin, self._workload, self._folder, is_cached=False
            )
            yield self._check_prepare()
        except PluginError as error:
            yield self._finding("prepare", "failed", str(error))
            return
        try:
            yield self._check_reference()
        except VariantError as error:
            advice = "; fix the reference, or have verify accept an answer that is equal"
            cause = f"rejected against its own answer: {error}{advice}"
            yield self._finding(
                "reference", "failed", cause if error.status == "wrong" else str(error)
            )
            return
        except PluginError as error:
            yield self._finding("declarations", "failed", str(error))
        yield self._check_verify()
        base, limits = self._prepared, (self._timeout, self._report)
        with closing(OtherInputs(base, pinned, self._reference_seconds, *limits)) as others:
            checks = (VariantChecks(name, base, case, *limits) for case in cases)
            # Every variant meets the same loose tolerance, which is reported once.
            yield from dict.fromkeys(finding for one in checks for finding in one.run(others))

    def _check_prepare(self) -> Finding:
        first = self._prepared.problem.part_digests()
        again = prepare_problem(self._plugin, self._workload).part_digests()
        elsewhere = self._digests_in_subprocess()
        for other, where in ((again, "a second call"), (elsewhere, "another process")):
            if changed := [part for part in first | other if first.get(part) != other.get(part)]:
                message = (
                    f"{where} gave another {' and '.join(changed)}; draw random numbers from "
                    "np.random.default_rng(workload.seed) in prepare, or from the argument rng of "
                    "an inputs function, and use no clock, global state or order of a set"
                )
                return self._finding("prepare", "failed", message)
        return self._finding("prepare", "passed", "the same problem each time")

    def _digests_in_subprocess(self) -> dict[str, str]:
        workload = dataclasses.replace(self._workload, params=dict(self._workload.params))
        try:
            return call_in_subprocess(
                _part_digests,
                self._plugin.owner.origin,
                workload,
                variables={"PYTHONHASHSEED": "random"},
            )
        except SubprocessFailedError as error:
            raise PluginError(f"prepare fails in another process: {error}") from None

    def _check_reference(self) -> Finding:
        first = self._prepared.answer_job(usable_cores(), self._timeout)
        second = dataclasses.replace(first, answer_file=self._folder / "second.npz")
        self._reference_seconds = run_process(first, self._report).process_seconds
        run_process(second, self._report)
        self._prepared.summarize_answer()
        answers = load_answer(first.answer_file), load_answer(second.answer_file)
        if difference := verify_exact(*answers):
            message = (
                f"two runs disagree: {difference}; the answer must follow from the problem alone, "
                "so look for random numbers, unwritten memory and races"
            )
            return self._finding("reference", "failed", message)
        return self._finding("reference", "passed", "the same answer in two processes")

    def _check_verify(self) -> Finding:
        self._report("corrupting the answer")
        expected = load_answer(self._prepared.answer_file)
        faults = [self._verify_fault(expected, *pair) for pair in corruptions(expected)]
        if found := [fault for fault in faults if fault]:
            more = f" (and {len(found) - 1} more of {len(faults)})" if found[1:] else ""
            return self._finding("verify", "failed", f"{found[0]}{more}; {USE_A_VERIFIER}")
        if not faults:
            message = "the answer is empty, so it proves nothing; give the workload some work"
            return self._finding("verify", "failed", message)
        return self._finding("verify", "passed", f"rejects {len(faults)} corrupted answers")

    def _verify_fault(self, expected: Answer, what: str, actual: Answer) -> str | None:
        problem, hooks = self._prepared.problem, self._plugin.owner.hooks
        try:
            verdict = hooks.verify(problem=problem, expected=expected, actual=actual)
        except Exception as error:
            return f"given {what}, it names no difference but {describe_exception(error)}"
        if verdict is None:
            return f"accepts {what}"
        if not verdict or not isinstance(verdict, str):
            return f"given {what}, it returns {verdict!r:.60} and not the difference in words"
        return None

    def _report(self, activity: str) -> None:
        self._on_activity(f"{self._workload.name}: {activity}")

    def _finding(self, check: Check, outcome: Outcome, message: str) -> Finding:
        return Finding(check, outcome, message, self._workload.name)


def _part_digests(origin: str, workload: Workload) -> dict[str, str]:
    digests: dict[str, str] = load_origin(origin).call("prepare", workload=workload).part_digests()
    return digests
