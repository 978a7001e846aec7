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
from hetbench.worker.commands import Audit, Repeat, SetUp

DECLINING = (Kind.UNSUPPORTED, Kind.REFUSED_INPUT)


class KeptWorker:
    """With a `launcher`, the process runs under that sanitizer, and makes one call for each."""

    def __init__(self, pool: Pool, trial: Trial, launcher: Sequence[str] | None = None) -> None:
        self._pool, self._launcher, self._options = pool, launcher, trial.options
        self.opening = replace(trial.opening, is_sanitized=bool(launcher))
        self._worker: WorkerProcess | None = None

    def verify(self, folder: Path, timeout: float | None = None) -> float:
        """Return the seconds of the first call, or raise `Failure`."""
        was_used, seconds = bool(self._worker), None
        try:
            self._worker = self._worker or self._pool.take(self.opening, self._launcher)
            set_up = SetUp(folder, self._options, is_audited=not self._launcher)
            seconds = self._worker.ask(set_up, timeout)
            if not self._launcher:
                self._worker.ask(Repeat())
                self._worker.ask(Audit(None))
        except Failure as failure:
            if failure.kind in DECLINING:
                raise
            self.close()
            if was_used and seconds is None and self._may_be_stale(failure):
                return self.verify(folder, timeout)
            raise
        return seconds

    def close(self) -> None:
        if self._worker:
            self._pool.retire(self._worker)
        self._worker = None

    def _may_be_stale(self, failure: Failure) -> bool:
        """Whether what the plugin's modules kept from an earlier input could be the cause."""
        return failure.kind is not Kind.TIMEOUT
