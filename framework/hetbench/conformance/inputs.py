"""Prepares the other inputs on which `check` runs the variants, with the reference's answers."""

import contextlib
import signal
import threading
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from hetbench.conformance import sizes
from hetbench.devices.cores import usable_cores
from hetbench.measure.answers import ensure_other_inputs
from hetbench.measure.prepared import PreparedWorkload
from hetbench.measure.process import Report, VariantError
from hetbench.measure.reuse import ProcessKeeper
from hetbench.support.errors import HetbenchError, InputError

SEEDS = 3  # at the workload's own size
# A size is given up if `prepare` or the reference takes this many times as long as at the
# workload's own size, and these seconds more. A smaller step or threshold can mean far more work.
SLOW_FACTOR, SLOW_SECONDS = 5, 10.0


class OtherInputs:
    """Gives `base` its other seeds. `sizes` are the awkward ones that the plugin took, ascending.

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
        self.sizes: list[PreparedWorkload] = []
        self.declined = 0
        self._base, self._report, self._timeout = base, report, timeout
        ladders = sizes.ladders(base.plugin.description, base.workload, pinned)
        with contextlib.closing(ProcessKeeper()) as self._keeper:
            ensure_other_inputs(base, SEEDS, self._compute_answer)
            self._timeout = min(timeout, SLOW_FACTOR * seconds + SLOW_SECONDS)
            self._add(sizes.together(ladders, base.workload.params))
            if len(ladders) > 1 and self.declined > len(self.sizes):  # they constrain each other
                self._add(sizes.one_at_a_time(ladders))
        self.sizes.sort(key=size_of)

    def _add(self, points: Sequence[sizes.Point]) -> None:
        base = self._base
        for point in points:
            params, seed = (
                {**base.workload.params, **point},
                SEEDS + len(self.sizes) + self.declined,
            )
            if params == base.workload.params:
                continue
            (folder := base.folder / f"size-{seed}").mkdir()
            workload = replace(base.workload, params=params, seed=seed)
            try:
                with (
                    warnings.catch_warnings(action="ignore"),
                    _time_limit(SLOW_FACTOR * base.prepare_seconds + SLOW_SECONDS),
                ):
                    prepared = PreparedWorkload(base.plugin, workload, folder, is_cached=False)
                prepared.unload()
                self._compute_answer(prepared)
                self.sizes.append(prepared)
            except (HetbenchError, OSError, VariantError):
                self.declined += 1

    def _compute_answer(self, prepared: PreparedWorkload) -> None:
        self._keeper.run(
            prepared.answer_job(usable_cores(), self._timeout), self._report, keep=True
        )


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
