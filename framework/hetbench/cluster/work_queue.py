"""Decides which host measures which cases. It uses neither Dask nor a clock."""

import collections
import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from hetbench.measure.plan import Case

# A case that was running on this many workers when they died may be what killed them.
MAX_LOSSES = 2
# An open workload has its files on the client's disk, so a fast host may run only this far ahead.
OPEN_WORKLOADS_PER_HOST = 2


class Batch(NamedTuple):
    """Cases of one workload that one host measures in the same rounds."""

    workload: int  # its index
    cases: Sequence[Case]


def class_of(case: Case) -> str | None:
    """The class of device that a case needs. On a cluster, its device is named for its class."""
    return case.device.name if case.device else None


class WorkQueue:
    """Each of the `pending` cases of each workload is waiting, in exactly one batch, or done."""

    def __init__(self, pending: Sequence[Sequence[Case]]) -> None:
        self._planned = [list(cases) for cases in pending]
        self._waiting = [list(cases) for cases in pending]
        self._per_class = collections.Counter(class_of(case) for own in pending for case in own)
        self._claimed: collections.Counter[int] = collections.Counter()  # batches, by workload
        self._opened: set[int] = set()
        self._answered: set[int] = set()
        self._losses: list[tuple[int, Case | None]] = []

    def claim(self, host: str, classes: Mapping[str, Collection[str]]) -> Batch | None:
        """The host's share of the first workload that has cases for it. `classes` are by host.

        A share is counted over the whole run. With enough workloads a host therefore gets whole
        ones, so that their cases run in the same rounds and on the same host as their baselines.
        """
        open_count = sum(not self.is_done(number) for number in self._opened)
        is_full = open_count >= OPEN_WORKLOADS_PER_HOST * len(classes)
        for number, waiting in enumerate(self._waiting):
            # A workload's first batch gets the reference's answer, which the others must wait for.
            awaits_answer = self._claimed[number] and number not in self._answered
            if awaits_answer or (is_full and number not in self._opened):
                continue
            share = {
                name: math.ceil(self._per_class[name] / sum(name in c for c in classes.values()))
                for name in classes[host]
            }
            cases = []
            for case in waiting:
                if (name := class_of(case)) is None:
                    cases.append(case)
                elif share.get(name):
                    share[name] -= 1
                    cases.append(case)
            if cases:
                self._opened.add(number)
                return self._take(number, cases)
        return None

    def classes_waiting(self) -> set[str | None]:
        return {class_of(case) for waiting in self._waiting for case in waiting}

    def claim_classes(self, classes: Collection[str | None]) -> Batch | None:
        """The first workload's waiting cases of these classes, whatever hosts there are."""
        for number, waiting in enumerate(self._waiting):
            if cases := [case for case in waiting if class_of(case) in classes]:
                return self._take(number, cases)
        return None

    def mark_answered(self, workload: int) -> None:
        self._answered.add(workload)

    def count_loss(self, workload: int, case: Case | None) -> bool:
        """Count a worker that died while it ran the case, and return whether to give the case up.

        With no `case`, it was computing the reference's answer, and the whole workload is given up.
        """
        self._losses.append((workload, case))
        gives_up = self._losses.count((workload, case)) >= MAX_LOSSES
        if gives_up and not case:
            self._waiting[workload] = []
        return gives_up

    def release(self, batch: Batch, unfinished: Collection[Case]) -> None:
        """End a batch, and put its `unfinished` cases back in the queue."""
        again = [*self._waiting[batch.workload], *(c for c in batch.cases if c in unfinished)]
        self._waiting[batch.workload] = [c for c in self._planned[batch.workload] if c in again]
        self._claimed[batch.workload] -= 1

    def is_done(self, workload: int) -> bool:
        return not (self._waiting[workload] or self._claimed[workload])

    def _take(self, workload: int, cases: Sequence[Case]) -> Batch:
        self._waiting[workload] = [case for case in self._waiting[workload] if case not in cases]
        self._claimed[workload] += 1
        return Batch(workload, cases)
