"""The checks of one variant: on several seeds, awkward sizes and other values, and sanitized."""

import contextlib
import shlex
import time
from collections.abc import Collection, Iterator, Sequence

from hetbench.results.failures import Failure, Kind
from hetbench.session.checks import sanitizers
from hetbench.session.checks.kept_worker import DECLINING, KeptWorker
from hetbench.session.checks.other_values import try_values
from hetbench.session.plan import Case
from hetbench.session.prepared import PreparedWorkload
from hetbench.session.session import Task
from hetbench.session.trial import UntilVerified
from hetbench.session.workers.pool import Pool
from hetbench.tools.check.findings import Check, Finding, Outcome
from hetbench.tools.check.large_input import LARGE_SECONDS, LargeInput
from hetbench.tools.check.other_sizes import SEEDS, OtherSizes, size_of
from hetbench.verification.values import Variation

# A sanitizer can be a thousand times slower than the device, so it gets ever larger inputs.
TOOL_SECONDS = 15.0  # it gets no more once it has taken this long in all
LAST_CALL_SECONDS = 2.0  # nor after a call that takes this long
QUICK_CALL_SECONDS = 0.2  # after a slower call, the next input has at least twice the size
TOOL_TIMEOUT_SECONDS = 30.0  # a set-up or a call that takes this long is given up
# After one of these at the workload's own size, no smaller size would show more.
AT_EVERY_SIZE = (Kind.TIMEOUT, Kind.COMPILE_ERROR, Kind.IGNORED_INPUT, Kind.KILLED)
SAY_NOTHING_OF_OFFSETS = (
    *DECLINING,
    Kind.OUT_OF_MEMORY,
    Kind.TIMEOUT,
    Kind.REFERENCE_FAILED,
    Kind.KILLED,
)


class VariantChecks:
    """`plugin` is what `--plugin` was given, for the command that a failure prints."""

    def __init__(self, pool: Pool, plugin: str, task: Task, case: Case) -> None:
        self._pool, self._plugin, self._task, self._case = pool, plugin, task, case
        self._base, self._candidate = task.prepared, task.add_case(case)
        self._trial, self._passed = self._candidate.trial, list[PreparedWorkload]()
        self._name = " ".join([case.variant.name, *(f"{key}={value}" for key, value in case.given)])
        self._name += f" on {case.device.label}" if case.device else ""

    def run(
        self, sizes: OtherSizes | None, values: Collection[Variation], large: LargeInput
    ) -> Iterator[Finding]:
        self._task.measure([self._candidate], UntilVerified(), lambda *_: None)
        failure, audit = self._trial.failure, self._trial.evidence.audit
        if failure and (failure.kind.status == "skipped" or failure.kind is Kind.BAD_OPTION):
            outcome: Outcome = "failed" if failure.kind is Kind.BAD_OPTION else "skipped"
            yield self._finding("variant", outcome, failure.reason, failure)
            return
        if audit and (looseness := audit.warnings.get("tolerance")):
            yield Finding("verify", "warning", looseness)
        with self._pool.exclusive(self._trial.opening.devices):
            yield (finding := self._check_sizes(sizes))
            if finding.outcome != "passed":
                return
            if values:
                yield self._check_values(values)
            opening = self._trial.opening
            if sizes and large.applies and opening.device == opening.home:
                yield self._check_large(large)
            if sizes and opening.device.backend != "cpu":
                yield self._sanitize(sorted([self._base, *self._passed], key=size_of))

    def _check_sizes(self, sizes: OtherSizes | None) -> Finding:
        """Try the sizes in ascending order. If the workload's own has failed, only those below."""
        base, failure, declined = self._base, self._trial.failure, 0
        with contextlib.closing(KeptWorker(self._pool, self._trial)) as worker:
            is_settled = failure and failure.kind in AT_EVERY_SIZE
            for prepared in sizes.ascending() if sizes and not is_settled else ():
                if failure and size_of(prepared) >= size_of(base):
                    break
                try:
                    worker.verify(prepared.inputs.folder)
                    self._passed.append(prepared)
                except Failure as error:
                    if error.kind not in DECLINING:
                        return self._failure("variant", prepared, error)
                    declined += 1
        if failure:
            return self._failure("variant", base, failure)
        audit = self._trial.evidence.audit
        assert audit
        message = f"{self._name} agrees with the reference on "
        seeds = min(audit.inputs, 1 + len(base.inputs.others))
        message += f"{seeds} seeds" if seeds > 1 else "its one input"
        if self._passed:
            message += f" and {len(self._passed)} other sizes"
        if declined := declined + (sizes.declined if sizes else 0):
            message += f" ({declined} declined)"
        message = "; ".join([message, *audit.unchecked])
        return Finding("variant", "passed", message, variant=self._case.variant.name)

    def _check_values(self, values: Collection[Variation]) -> Finding:
        audit, passed = self._trial.evidence.audit, 0
        assert audit
        tries = try_values(self._pool, self._base.inputs, self._trial, values, audit.precision)
        with contextlib.closing(tries):
            for variation, found in tries:
                if isinstance(found, Failure):
                    command = [*self._command("check", self._base), "--values", str(variation)]
                    message = f"{found}\n  to repeat it: {shlex.join(command)}"
                    return self._finding("values", "failed", message, found)
                passed += 1
        message = f"right on {passed} inputs with other values; {len(values) - passed} do not apply"
        return self._finding("values", "passed" if passed else "not checked", message)

    def _check_large(self, large: LargeInput) -> Finding:
        """A fault here is only a warning, since many kernels never meet such an input."""
        what = "an input of over 2^31 elements"
        if not (prepared := large.prepared()):
            return self._finding("large input", "not checked", f"{what}: {large.obstacle}")
        try:
            with self._pool.worker(self._trial.opening) as worker:
                worker.ask(self._trial.set_up(prepared.inputs.folder), LARGE_SECONDS)
        except Failure as failure:
            if failure.kind in SAY_NOTHING_OF_OFFSETS:
                return self._finding("large input", "not checked", f"{what}: {failure}")
            message = (
                f"fails on {what}, so look for a 32-bit offset, or raise UnsupportedError there: "
                f"{failure}\n  to repeat it: {shlex.join(self._command('compare', prepared))}"
            )
            return self._finding("large input", "warning", message, failure)
        return self._finding("large input", "passed", f"right on {what}")

    def _sanitize(self, inputs: Sequence[PreparedWorkload]) -> Finding:
        backend, unit = self._trial.opening.device.backend, self._base.plugin.description.unit
        if reason := sanitizers.why_missing(backend):
            return self._finding("sanitizer", "not checked", reason)
        clean, unchecked = [], None
        for tool in sanitizers.TOOLS[backend]:
            done: list[PreparedWorkload] = []
            with sanitizers.open_sanitizer(self._pool, self._trial, tool) as sanitizer:
                deadline, seconds = None, 0.0
                for prepared in inputs:
                    if seconds > QUICK_CALL_SECONDS and prepared.items < 2 * done[-1].items:
                        continue
                    try:
                        taken = sanitizer.check(prepared.inputs.folder, TOOL_TIMEOUT_SECONDS)
                    except Failure as failure:
                        if failure.kind is not Kind.SANITIZER_FAILED:
                            return self._failure("sanitizer", prepared, failure)
                        # Running out of time or memory on a larger input only ends the series.
                        if not done or isinstance(failure, sanitizers.ToolError):
                            unchecked = unchecked or failure
                        break
                    seconds = taken if done else 0.0  # the first call compiles
                    done.append(prepared)
                    deadline = deadline or time.monotonic() + TOOL_SECONDS
                    if seconds > LAST_CALL_SECONDS or time.monotonic() > deadline:
                        break
            if done:
                clean.append(
                    f"{tool.name} on {len(done)} inputs of up to {done[-1].items:,} {unit}"
                )
        if unchecked:
            return self._finding("sanitizer", "not checked", unchecked.reason, unchecked)
        return self._finding("sanitizer", "passed", f"nothing found by {', '.join(clean)}")

    def _command(self, command: str, prepared: PreparedWorkload) -> list[str]:
        workload, case = prepared.workload, self._case
        (declared,) = (w for w in prepared.plugin.description.workloads if w.name == workload.name)
        params = {k: v for k, v in workload.params.items() if v != declared.params.get(k)}
        words = ["bench", command, "--plugin", self._plugin, "--workload", workload.name]
        for name, value in (*params.items(), *case.given):
            words += ["-p", f"{name}={value}"]
        return [*words, "--variant", case.variant.name]

    def _failure(self, check: Check, prepared: PreparedWorkload, failure: Failure) -> Finding:
        workload, words = prepared.workload, [*self._command("compare", prepared), "--quick"]
        if workload.seed:
            words += ["--seed", str(workload.seed)]
        if check == "sanitizer":
            words += ["--sanitize"]
        elif prepared.inputs.others:
            words += ["--inputs", str(SEEDS)]
        message = failure.reason
        if failure.kind is Kind.WRONG_ANSWER:  # further lines are to be copied, and stay whole
            first, *more = message.split("\n")
            message = "\n".join([f"{first}; fix the variant to give the reference's answer", *more])
        is_overrun = failure.kind in (Kind.CRASH, Kind.STRAY_WRITE)
        if check == "variant" and prepared is not self._base and not is_overrun:
            message += "; to decline a size, raise UnsupportedError"
        message += f"\n  smallest failing command found: {shlex.join(words)}"
        return self._finding(check, "failed", message, failure)

    def _finding(
        self, check: Check, outcome: Outcome, message: str, failure: Failure | None = None
    ) -> Finding:
        kind, variant = failure.kind.value if failure else None, self._case.variant.name
        return Finding(check, outcome, f"{self._name}: {message}", variant=variant, failure=kind)
