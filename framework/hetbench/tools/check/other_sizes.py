"""Prepares a workload at its awkward sizes, with the reference's answers."""

import contextlib
import signal
import threading
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from hetbench.devices.cpu.cores import available_memory
from hetbench.plugin.preparing import prepare_on_host
from hetbench.results.failures import Failure
from hetbench.session.inputs import Inputs
from hetbench.session.prepared import PreparedWorkload
from hetbench.session.session import Session
from hetbench.support.errors import HetbenchError, InputError
from hetbench.tools.check import sizes

# To estimate a size's memory, one parameter is taken to set up to this many dimensions of an array.
MAX_DIMENSIONS = 4
SEEDS = 3  # at the workload's own size
# A size is given up if `prepare` or the reference takes this many times as long as at the
# workload's own size, and these seconds more. A smaller step or threshold can mean far more work.
SLOW_FACTOR, SLOW_SECONDS = 5, 10.0


class OtherSizes:
    """`pinned` names the parameters to leave alone. `seconds` is the reference's time on `base`."""

    def __init__(
        self,
        session: Session,
        base: PreparedWorkload,
        pinned: Collection[str],
        seconds: float,
        files: contextlib.ExitStack,
    ) -> None:
        self.declined = 0  # by `prepare` or the reference
        self._session, self._base, self._pinned, self._files = session, base, pinned, files
        self._timeout = SLOW_FACTOR * seconds + SLOW_SECONDS
        self._sizes: list[PreparedWorkload] = []

    def ascending(self) -> Iterator[PreparedWorkload]:
        """The sizes. They are made when first needed, so that a skipped variant costs nothing."""
        base = self._base
        if not (self._sizes or self.declined):
            values = sizes.values_by_parameter(base.plugin.description, base.workload, self._pinned)
            self._prepare(sizes.together(values, base.workload.params))
            if len(values) > 1 and self.declined > len(self._sizes):  # they constrain each other
                self._prepare(sizes.one_at_a_time(values))
            if values and not base.plugin.description.arrays:
                # If `prepare` writes its input to a file, the other sizes have overwritten it.
                prepare_on_host(base.plugin.owner, base.workload)
        for prepared in sorted(self._sizes, key=size_of):
            if self._has_answer(prepared.inputs):
                yield prepared
            else:
                self._sizes.remove(prepared)
                self.declined += 1

    def _has_answer(self, inputs: Inputs) -> bool:
        """A size has none if only there the answer is not finite, as for a mean of no terms."""
        inputs.on_answer = None  # `summarize` and `work` need not cope with odd sizes
        try:
            inputs.ensure_answer(self._session.pool, inputs.folder, self._timeout)
        except Failure:
            return False
        base = self._base.inputs
        if self._base.plugin.description.equal_nan or not inputs.count_not_finite(inputs.folder):
            return True
        return bool(base.count_not_finite(base.folder))

    def _prepare(self, points: Sequence[sizes.Point]) -> None:
        base, defaults = self._base, self._base.workload.params
        files, home = base.inputs.folder.glob("*.np?"), base.inputs.reference.home
        base_bytes = base.outline.nbytes if home else sum(file.stat().st_size for file in files)
        room = (home.memory_bytes if home and home.is_gpu else available_memory()) / 8
        for point in points:
            params = {**defaults, **point}
            growth = max(value / max(defaults[name], 1) for name, value in point.items())
            is_large = growth > 1 and base_bytes * growth**MAX_DIMENSIONS > room
            if params == defaults or is_large:
                continue
            seed = SEEDS + len(self._sizes) + self.declined
            workload = replace(base.workload, params=params, seed=seed)
            limit = _time_limit(SLOW_FACTOR * base.prepare_seconds + SLOW_SECONDS)
            try:
                with warnings.catch_warnings(action="ignore"), limit:
                    task = self._session.prepare(base.plugin, workload, 1, uses_cache=False)
                self._sizes.append(self._files.enter_context(task).prepared)
            except (HetbenchError, OSError):
                self.declined += 1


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
