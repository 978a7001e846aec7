"""Prepares the other inputs on which `check` runs the variants, with the reference's answers."""

import contextlib
import signal
import threading
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from hetbench.conformance import sizes
from hetbench.devices.cores import available_memory, usable_cores
from hetbench.measure.answers import ensure_answer, ensure_other_inputs
from hetbench.measure.prepared import PreparedWorkload
from hetbench.measure.process import Report, VariantError
from hetbench.measure.reuse import ProcessKeeper
from hetbench.support.errors import HetbenchError, InputError

# To estimate a size's memory, one parameter is taken to set up to this many dimensions of an array.
MAX_DIMENSIONS = 4
SEEDS = 3  # at the workload's own size
# A size is given up if `prepare` or the reference takes this many times as long as at the
# workload's own size, and these seconds more. A smaller step or threshold can mean far more work.
SLOW_FACTOR, SLOW_SECONDS = 5, 10.0


class OtherInputs:
    """Gives `base` its other seeds, and prepares the awkward sizes. Close it after use.

    `pinned` names the parameters to leave alone, and `seconds` is the reference's time on `base`.
    """

    def __init__(
        self,
        base: PreparedWorkload,
        pinned: Collection[str],
        seconds: float,
        timeout: float,
        report: Report,
    ) -> None:
        self.declined = 0  # by `prepare` or the reference
        self._sizes: list[PreparedWorkload] = []
        self._base, self._report, self._keeper = base, report, ProcessKeeper()
        self._timeout = min(timeout, SLOW_FACTOR * seconds + SLOW_SECONDS)
        self._pinned, self._is_prepared = pinned, False

    def prepare(self) -> None:
        """Make the inputs, once. It is called late, so that skipped variants cost nothing."""
        base, was_prepared, self._is_prepared = self._base, self._is_prepared, True
        ensure_other_inputs(base, SEEDS, self._compute_answer)
        if was_prepared or base.writes_files:
            return
        candidates = sizes.values_by_parameter(base.plugin.description, base.workload, self._pinned)
        self._prepare(sizes.together(candidates, base.workload.params))
        if len(candidates) > 1 and self.declined > len(self._sizes):  # they constrain each other
            self._prepare(sizes.one_at_a_time(candidates))

    def ascending(self) -> Iterator[PreparedWorkload]:
        """The sizes in ascending order. Each answer is computed when it is first needed."""
        for prepared in sorted(self._sizes, key=size_of):
            try:
                ensure_answer(prepared, self._compute_answer)
            except VariantError:
                self._sizes.remove(prepared)
                self.declined += 1
            else:
                yield prepared

    def close(self) -> None:
        self._keeper.close()

    def _prepare(self, points: Sequence[sizes.Point]) -> None:
        base, defaults = self._base, self._base.workload.params
        base_bytes = sum(file.stat().st_size for file in base.folder.glob("*.np?"))
        for point in points:
            params = {**defaults, **point}
            growth = max(value / max(defaults[name], 1) for name, value in point.items())
            is_too_large = (
                growth > 1 and base_bytes * growth**MAX_DIMENSIONS > available_memory() / 8
            )
            if params == defaults or is_too_large:
                continue
            seed = SEEDS + len(self._sizes) + self.declined
            (folder := base.folder / f"size-{seed}").mkdir()
            workload = replace(base.workload, params=params, seed=seed)
            limit = _time_limit(SLOW_FACTOR * base.prepare_seconds + SLOW_SECONDS)
            try:
                with warnings.catch_warnings(action="ignore"), limit:
                    self._sizes.append(
                        PreparedWorkload(base.plugin, workload, folder, is_cached=False)
                    )
                self._sizes[-1].unload()
            except (HetbenchError, OSError):
                self.declined += 1

    def _compute_answer(self, prepared: PreparedWorkload) -> None:
        job = prepared.answer_job(usable_cores(), self._timeout)
        self._keeper.run(replace(job, is_first=False), self._report, keep=True)


def size_of(prepared: PreparedWorkload) -> tuple[int, int]:
    numbers = (value for value in prepared.workload.params.values() if type(value) is int)
    return prepared.items, sum(numbers)


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Stop a `prepare` that loops for ever, as in drawing more distinct values than there are."""

    def give_up(*_: object) -> None:
        raise InputError("prepare takes too long")

    is_alarm_free = not signal.getitimer(signal.ITIMER_REAL)[0]
    if not (is_alarm_free and threading.current_thread() is threading.main_thread()):
        yield
        return
    handler = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
