"""The checks that run a plugin's code on one workload."""

import dataclasses
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from hetbench.conformance.corruption import corruptions
from hetbench.conformance.findings import Check, Finding, Outcome
from hetbench.devices.discovery import python_command
from hetbench.devices.info import usable_cores
from hetbench.measure import reference_cache
from hetbench.measure.plan import Case
from hetbench.measure.prepared import Prepared, prepare_problem
from hetbench.measure.process import VariantError
from hetbench.measure.turn import run_untimed
from hetbench.plugin.declarations import Workload
from hetbench.plugin.loading import load_origin
from hetbench.plugin.problem import Answer
from hetbench.plugin.registry import LoadedPlugin
from hetbench.plugin.tracebacks import describe_exception
from hetbench.plugin.verifiers import verify_exact
from hetbench.support.errors import PluginError
from hetbench.worker.gate import POISONS
from hetbench.worker.main import Job

USE_A_VERIFIER = (
    "compare every array whole and `return` the difference, as in `return verify_exact(...)`"
)


class Trial:
    """It times nothing, and keeps the reference's answers in `folder`, apart from the cache."""

    def __init__(
        self,
        plugin: LoadedPlugin,
        workload: Workload,
        folder: Path,
        timeout: float,
        on_activity: Callable[[str], None],
    ) -> None:
        self._plugin = plugin
        self._workload = workload
        self._folder = folder
        self._timeout = timeout
        self._on_activity = on_activity

    def run(self, cases: Sequence[Case]) -> Iterator[Finding]:
        self._report("preparing")
        try:
            self._prepared = Prepared(self._plugin, self._workload, usable_cores(), self._folder)
            yield self._check_prepare()
        except PluginError as error:
            yield self._found("prepare", "failed", str(error))
            return
        self._prepared.answer_file = self._folder / "answer.npz"
        try:
            yield self._check_reference()
        except VariantError as error:
            advice = "; mend the reference, or have verify accept an answer that is equal"
            cause = f"rejected against its own answer: {error}{advice}"
            yield self._found(
                "reference", "failed", cause if error.status == "wrong" else str(error)
            )
            return
        except PluginError as error:
            yield self._found("declarations", "failed", str(error))
        yield self._check_verify()
        yield from map(self._check_variant, cases)

    def _check_prepare(self) -> Finding:
        first = self._prepared.problem.part_digests()
        again = prepare_problem(self._plugin, self._workload).part_digests()
        for other, where in ((again, "a second call"), (self._digests_apart(), "another process")):
            if changed := [part for part in first | other if first.get(part) != other.get(part)]:
                message = (
                    f"{where} gave another {' and '.join(changed)}; draw random numbers from "
                    "np.random.default_rng(workload.seed) in prepare, and use no clock, global "
                    "state or order of a set"
                )
                return self._found("prepare", "failed", message)
        return self._found("prepare", "passed", "the same problem each time")

    def _digests_apart(self) -> dict[str, str]:
        exchange = self._folder / "prepare.pickle"
        workload = dataclasses.replace(self._workload, params=dict(self._workload.params))
        exchange.write_bytes(pickle.dumps((self._plugin.origin, workload)))
        command, environment = python_command(__name__, write_digests.__name__)
        environment["PYTHONHASHSEED"] = "random"
        done = subprocess.run(
            [*command, os.fspath(exchange)], env=environment, capture_output=True, check=False
        )
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise PluginError(f"prepare fails in another process: {cause}")
        digests: dict[str, str] = pickle.loads(exchange.read_bytes())
        return digests

    def _check_reference(self) -> Finding:
        job = self._prepared.answer_job()
        twin = dataclasses.replace(job, answer_file=self._folder / "twin.npz")
        self._run(job, 1)
        self._run(twin, 1)
        self._prepared.describe_answer()
        answers = (reference_cache.load(one.answer_file) for one in (job, twin))
        if difference := verify_exact(*answers):
            message = (
                f"two runs disagree: {difference}; the answer must follow from the problem alone, "
                "so look for random numbers, unwritten memory and races"
            )
            return self._found("reference", "failed", message)
        return self._found("reference", "passed", "the same answer in two processes")

    def _check_verify(self) -> Finding:
        self._report("corrupting the answer")
        expected = reference_cache.load(self._prepared.answer_file)
        faults = [self._verify_fault(expected, *spoilt) for spoilt in corruptions(expected)]
        if found := [fault for fault in faults if fault]:
            more = f" (and {len(found) - 1} more of {len(faults)})" if found[1:] else ""
            return self._found("verify", "failed", f"{found[0]}{more}; {USE_A_VERIFIER}")
        if not faults:
            message = "the answer is empty, so it proves nothing; give the workload some work"
            return self._found("verify", "failed", message)
        return self._found("verify", "passed", f"rejects {len(faults)} corrupted answers")

    def _verify_fault(self, expected: Answer, what: str, actual: Answer) -> str | None:
        problem = self._prepared.problem
        try:
            verdict = self._plugin.hooks.verify(problem=problem, expected=expected, actual=actual)
        except Exception as error:
            return f"given {what}, it names no difference but {describe_exception(error)}"
        if verdict is None:
            return f"accepts {what}"
        if not verdict or not isinstance(verdict, str):
            return f"given {what}, it returns {verdict!r:.60} and not the difference in words"
        return None

    def _check_variant(self, case: Case) -> Finding:
        name = " ".join([case.variant.name, *(f"{key}={value}" for key, value in case.given)])
        if not case.device:
            return self._found("variant", "skipped", f"{name}: {case.skip_reason}")
        name += f" on {case.device.label}"
        if fault := case.variant.fault_in(case.options):
            return self._found("variant", "failed", f"{name}: {fault}")
        try:
            self._run(self._prepared.job(case), len(POISONS))
        except VariantError as error:
            advice = "; mend the variant to give the reference's answer" * (error.status == "wrong")
            outcome: Outcome = "skipped" if error.status == "skipped" else "failed"
            return self._found("variant", outcome, f"{name}: {error}{advice}")
        return self._found("variant", "passed", f"{name} agrees with the reference")

    def _run(self, job: Job, runs: int) -> None:
        run_untimed(job, runs, self._timeout, self._report)

    def _report(self, activity: str) -> None:
        self._on_activity(f"{self._workload.name}: {activity}")

    def _found(self, check: Check, outcome: Outcome, message: str) -> Finding:
        return Finding(check, outcome, message, self._workload.name)


def write_digests() -> None:
    """The other process: replace the file's plugin and workload with the problem's digests."""
    exchange = Path(sys.argv[1])
    origin, workload = pickle.loads(exchange.read_bytes())
    problem = load_origin(origin).call("prepare", workload=workload)
    exchange.write_bytes(pickle.dumps(problem.part_digests()))
