"""The checks of one variant: on several seeds, on awkward sizes, and under the sanitizers."""

import contextlib
import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hetbench.conformance.findings import Check, Finding, Outcome
from hetbench.conformance.inputs import SEEDS, OtherInputs, size_of
from hetbench.devices.cores import usable_cores
from hetbench.devices.poison import POISONS
from hetbench.measure import sanitizers
from hetbench.measure.plan import Case
from hetbench.measure.prepared import PreparedWorkload
from hetbench.measure.process import Report, VariantError
from hetbench.measure.reuse import ProcessKeeper
from hetbench.worker.job import Job

# A sanitizer can be a thousand times slower than the device, so it gets ever larger inputs.
TOOL_SECONDS = 15.0  # it gets no more once it has taken this long in all
LAST_CALL_SECONDS = 2.0  # nor after a call that takes this long
QUICK_CALL_SECONDS = 0.2  # after a slower call, the next input has at least twice the size
TOOL_TIMEOUT_SECONDS = 30.0  # a set-up or a call that takes this long is given up


class VariantChecks:
    """`plugin` is what `--plugin` was given, for the command that a failure prints."""

    def __init__(
        self, plugin: str, base: PreparedWorkload, case: Case, timeout: float, report: Report
    ) -> None:
        self._plugin, self._base, self._case = plugin, base, case
        self._timeout, self._report = timeout, report
        self._name = " ".join([case.variant.name, *(f"{key}={value}" for key, value in case.given)])
        self._name += f" on {case.device.label}" if case.device else ""

    def run(self, others: OtherInputs) -> Iterator[Finding]:
        if obstacle := self._case.obstacle(self._base.workload):
            yield self._finding("variant", obstacle[0], f"{self._name}: {obstacle[1]}")
            return
        passed: list[PreparedWorkload] = []
        with contextlib.closing(ProcessKeeper()) as keeper:
            findings = list(self._check_answers(keeper, others, passed))
        yield from findings
        if findings[-1].outcome == "passed" and self._case.variant.backend != "cpu":
            yield self._sanitize(sorted(passed, key=size_of))

    def _check_answers(
        self, keeper: ProcessKeeper, others: OtherInputs, passed: list[PreparedWorkload]
    ) -> Iterator[Finding]:
        base, failure, declined = self._base, None, 0
        others.prepare()
        try:
            result = keeper.run(self._job(base), self._report, keep=True)
            passed.append(base)
            if looseness := dict(result.warnings).get("tolerance"):
                yield self._finding("verify", "warning", looseness)
        except VariantError as error:
            if error.status == "skipped":
                yield self._finding("variant", "skipped", f"{self._name}: {error}")
                return
            failure = self._failure("variant", base, error)
            if str(error).startswith("timed out") or " does not compile" in str(error):
                yield failure
                return
        for prepared in others.ascending():
            if failure and size_of(prepared) >= size_of(base):
                break
            try:
                keeper.run(self._job(prepared), self._report, keep=True)
                passed.append(prepared)
            except VariantError as error:
                if not error.is_refusal:
                    failure = self._failure("variant", prepared, error)
                    break
                declined += 1
        if failure:
            yield failure
            return
        declined += others.declined
        notes = "".join(f"; {one}" for one in (base.inputs_note, *result.unchecked) if one)
        message = f"{self._name} agrees with the reference on "
        message += f"{result.inputs} seeds" if result.inputs > 1 else "its one input"
        message += f" and {len(passed) - 1} other sizes" * (len(passed) > 1)
        message += f" ({declined} declined)" * bool(declined)
        yield self._finding("variant", "passed", message + notes)

    def _sanitize(self, inputs: Sequence[PreparedWorkload]) -> Finding:
        backend = self._case.variant.backend
        if reason := sanitizers.why_missing(backend):
            return self._finding("sanitizer", "not checked", f"{self._name}: {reason}")
        clean, unchecked = [], None
        for tool in sanitizers.TOOLS[backend]:
            done: list[PreparedWorkload] = []
            with sanitizers.open_sanitizer(tool) as sanitizer:
                deadline, seconds = None, 0.0
                for prepared in inputs:
                    if (
                        done
                        and seconds > QUICK_CALL_SECONDS
                        and prepared.items < 2 * done[-1].items
                    ):
                        continue
                    job = replace(
                        self._job(prepared), timeout=min(self._timeout, TOOL_TIMEOUT_SECONDS)
                    )
                    try:
                        seconds = sanitizer.run(job, self._report).warm_up[0].total * bool(done)
                    except VariantError as error:
                        return self._failure("sanitizer", prepared, error)
                    except sanitizers.NotCheckedError as error:
                        # Running out of time or memory on a larger input only ends the series.
                        if not done or isinstance(error, sanitizers.ToolError):
                            unchecked = unchecked or str(error)
                        break
                    done.append(prepared)
                    deadline = deadline or time.monotonic() + TOOL_SECONDS
                    if seconds > LAST_CALL_SECONDS or time.monotonic() > deadline:
                        break
            if done:
                unit = self._base.plugin.description.unit
                clean.append(
                    f"{tool.name} on {len(done)} inputs of up to {done[-1].items:,} {unit}"
                )
        if unchecked:
            return self._finding("sanitizer", "not checked", f"{self._name}: {unchecked}")
        return self._finding(
            "sanitizer", "passed", f"{self._name}: nothing found by {', '.join(clean)}"
        )

    def _job(self, prepared: PreparedWorkload) -> Job:
        job = prepared.job(self._case, usable_cores(), self._timeout)
        job = replace(job, untimed_calls=len(POISONS), is_first=prepared is self._base)
        return replace(job, is_audited=True, other_seeds=prepared.other_seeds or ())

    def _failure(self, check: Check, prepared: PreparedWorkload, error: VariantError) -> Finding:
        workload, case = prepared.workload, self._case
        (declared,) = (w for w in prepared.plugin.description.workloads if w.name == workload.name)
        params = {k: v for k, v in workload.params.items() if v != declared.params.get(k)}
        words = ["bench", "compare", "--plugin", self._plugin, "--workload", workload.name]
        for name, value in (*params.items(), *case.given):
            words += ["-p", f"{name}={value}"]
        words += ["--variant", case.variant.name, "--quick"]
        words += ["--seed", str(workload.seed)] * bool(workload.seed)
        words += (
            ["--sanitize"]
            if check == "sanitizer"
            else ["--inputs", str(SEEDS)] * bool(prepared.other_seeds)
        )
        advice = "; fix the variant to give the reference's answer" * (error.status == "wrong")
        is_crash = str(error).startswith(("crashed", "wrote"))
        if check == "variant" and prepared is not self._base and not is_crash:
            advice += "; to decline a size, raise UnsupportedError"
        message = (
            f"{self._name}: {error}{advice}\n  smallest failing command found: {shlex.join(words)}"
        )
        return self._finding(check, "failed", message)

    def _finding(self, check: Check, outcome: Outcome, message: str) -> Finding:
        return Finding(check, outcome, message, self._base.workload.name)
