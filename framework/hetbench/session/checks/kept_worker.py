"""A worker that verifies one case on input after input, untimed, as `bench check` needs.

That is the one place where reusing a process pays: there are dozens of small inputs, and opening a
GPU or starting a sanitizer takes far longer than each.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hetbench.results.failures import Failure, Kind
from hetbench.session.trial import Trial
from hetbench.session.workers.pool import Pool
from hetbench.session.workers.process import WorkerProcess
from hetbench.verification.rounding import Varied
from hetbench.worker.commands import (
    Audit,
    AuditResult,
    Command,
    FindShortcuts,
    Repeat,
    Reply,
    SetUp,
)

DECLINING = (Kind.UNSUPPORTED, Kind.REFUSED_INPUT)


class KeptWorker:
    """With a `launcher`, the process runs under that sanitizer, and makes one call for each.

    It begins with `worker`, if that is given.
    """

    def __init__(
        self,
        pool: Pool,
        trial: Trial,
        launcher: Sequence[str] | None = None,
        worker: WorkerProcess | None = None,
    ) -> None:
        self._pool, self._launcher, self._options = pool, launcher, trial.options
        self.opening = replace(trial.opening, is_sanitized=bool(launcher))
        self._worker = worker

    def verify(self, folder: Path, timeout: float | None = None) -> float:
        """Return the seconds of the first call, or raise `Failure`."""
        seconds = self._set_up(SetUp(folder, self._options, is_audited=not self._launcher), timeout)
        if not self._launcher:
            self._ask(Repeat())
            self._ask(Audit(None))
        return seconds

    def verify_values(self, folder: Path, varied: Varied, *, finds_shortcuts: bool) -> AuditResult:
        """Verify one call on other values. The problem that they replace has the folder above."""
        self._set_up(SetUp(folder, self._options, varied=varied))
        return self._ask(FindShortcuts(folder.parent)) if finds_shortcuts else AuditResult()

    def _set_up(self, command: SetUp, timeout: float | None = None) -> float:
        was_used = bool(self._worker)
        try:
            return self._ask(command, timeout)
        except Failure as failure:
            if was_used and failure.kind not in DECLINING and self._may_be_stale(failure):
                return self._ask(command, timeout)
            raise

    def _ask(self, command: Command[Reply], timeout: float | None = None) -> Reply:
        try:
            self._worker = self._worker or self._pool.take(self.opening, self._launcher)
            return self._worker.ask(command, timeout)
        except Failure as failure:
            if failure.kind not in DECLINING:
                self.close()
            raise

    def close(self) -> None:
        if self._worker:
            self._pool.retire(self._worker)
        self._worker = None

    def _may_be_stale(self, failure: Failure) -> bool:
        """Whether what the plugin's modules kept from an earlier input could be the cause."""
        return failure.kind is not Kind.TIMEOUT
