"""Deals the cases of a run out to hosts. It knows nothing of Dask, or of time."""

import collections
import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from hetbench.measure.plan import Case

# A case that was running on so many workers when they died may be what killed them.
MOST_LOSSES = 2
# An open workload has its files on the client's disk, so a fast host may run only so far ahead.
OPEN_WORKLOADS_A_HOST = 2


class Batch(NamedTuple):
    """Cases of one workload, which take their turns together on one host."""

    workload: int
    cases: Sequence[Case]


def class_of(case: Case) -> str | None:
    return case.device.name if case.device else None


class Board:
    """Each case is waiting, or in exactly one batch, or done. The caller provides the locking."""

    def __init__(self, wanted: Sequence[Sequence[Case]]) -> None:
        self._order = [list(cases) for cases in wanted]
        self._waiting = [list(cases) for cases in wanted]
        self._counts = collections.Counter(class_of(case) for cases in wanted for case in cases)
        self._out: collections.Counter[int] = collections.Counter()  # batches, by workload
        self._begun: set[int] = set()
        self._answered: set[int] = set()
        self._losses: list[tuple[int, Case | None]] = []

    def claim(self, host: str, classes: Mapping[str, Collection[str]]) -> Batch | None:
        """A host's share of the first workload that has any. `classes` are those of every host.

        The share is of the whole run. With workloads enough, a host therefore gets whole ones, so
        that all their cases take turns together and have their baselines at home.
        """
        open_count = sum(not self.is_done(number) for number in self._begun)
        is_full = open_count >= OPEN_WORKLOADS_A_HOST * len(classes)
        for number, waiting in enumerate(self._waiting):
            # The first batch finds the reference's answer, which the others need.
            is_being_opened = self._out[number] and number not in self._answered
            if is_being_opened or (is_full and number not in self._begun):
                continue
            room = {
                name: math.ceil(self._counts[name] / sum(name in own for own in classes.values()))
                for name in classes[host]
            }
            cases = []
            for case in waiting:
                if (name := class_of(case)) is None:
                    cases.append(case)
                elif room.get(name):
                    room[name] -= 1
                    cases.append(case)
            if cases:
                self._begun.add(number)
                return self._take(number, cases)
        return None

    def classes_waiting(self) -> set[str | None]:
        return {class_of(case) for waiting in self._waiting for case in waiting}

    def claim_stranded(self, classes: Collection[str | None]) -> Batch | None:
        """Waiting cases of classes that no host has."""
        for number, waiting in enumerate(self._waiting):
            if cases := [case for case in waiting if class_of(case) in classes]:
                return self._take(number, cases)
        return None

    def answered(self, workload: int) -> None:
        self._answered.add(workload)

    def is_fatal(self, workload: int, case: Case | None) -> bool:
        """Note that a worker died under a case, and say whether to give the case up.

        No case stands for the search for the reference's answer, which takes the workload with it.
        """
        self._losses.append((workload, case))
        is_fatal = self._losses.count((workload, case)) >= MOST_LOSSES
        if is_fatal and not case:
            self._waiting[workload] = []
        return is_fatal

    def release(self, batch: Batch, unfinished: Collection[Case]) -> None:
        again = [*self._waiting[batch.workload], *(c for c in batch.cases if c in unfinished)]
        self._waiting[batch.workload] = [c for c in self._order[batch.workload] if c in again]
        self._out[batch.workload] -= 1

    def is_done(self, workload: int) -> bool:
        return not (self._waiting[workload] or self._out[workload])

    def _take(self, workload: int, cases: Sequence[Case]) -> Batch:
        self._waiting[workload] = [case for case in self._waiting[workload] if case not in cases]
        self._out[workload] += 1
        return Batch(workload, cases)
