"""A trial: one case on one workload, with what its processes have found so far.

Trials hold no plugin, so the scheduler can run them on a cluster's worker too.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import msgspec

from hetbench.plugin.declarations import REFERENCE
from hetbench.results.failures import Failure
from hetbench.worker.commands import AuditResult, Open, ProcessResult, SetUp
from hetbench.worker.sampling import Policy


class Evidence(msgspec.Struct):
    """An unfinished row keeps this in the result file, so that `--resume` can add to it."""

    results: list[ProcessResult] = []
    seconds: list[float] = []  # that each process took, with its start
    audit: AuditResult | None = None
    sanitizers: list[str] | None = None  # the tools that found nothing
    second_opinion: str | None = None


@dataclass(eq=False)
class Trial:
    opening: Open
    options: Mapping[str, Any] = field(default_factory=dict)
    is_cold: bool = False
    is_brief: bool = False  # it gets one short process, whatever the rule's policy
    base: "Trial | None" = None  # with `--against`: the same case in the old revision
    runs_apart: bool = False  # it does not fit on the device together with its base
    evidence: Evidence = field(default_factory=Evidence)
    failure: Failure | None = None
    files: set[Path] = field(default_factory=set)  # as in `Usage`

    @property
    def is_reference(self) -> bool:
        return self.opening.code.variant == REFERENCE

    @property
    def has_begun(self) -> bool:
        return bool(self.failure or self.evidence.results or self.evidence.audit)

    def set_up(self, folder: Path, *, is_audited: bool = False) -> SetUp:
        results = self.evidence.results
        receipt = results[0].receipt if results and not is_audited else None
        return SetUp(
            folder, self.options, self.is_cold, is_audited, tests_verify=is_audited, receipt=receipt
        )


class Rule(Protocol):
    """A stopping rule: it says when a trial has had enough processes."""

    @property
    def policy(self) -> Policy | None:
        """How each process samples. With None, nothing is timed."""

    def wants_process(self, trial: Trial) -> bool: ...


class UntilVerified:
    policy = None

    def wants_process(self, trial: Trial) -> bool:
        return trial.evidence.audit is None


@dataclass(frozen=True)
class UntilSampled:
    """The count of processes never depends on the times' spread, which would bias intervals."""

    policy: Policy
    processes: int | None = None  # exactly this many, however long they take

    def most_processes(self, trial: Trial) -> int:
        return self.processes or (1 if trial.is_brief else self.policy.processes)

    def wants_process(self, trial: Trial) -> bool:
        policy, results = self.policy, trial.evidence.results
        if self.processes or trial.is_brief or not results:
            return len(results) < (self.processes or 1)
        if results[0].samples["total"][0] >= policy.long_call_seconds:
            return False
        # The first process may have compiled, so it does not count against the budget.
        has_time = sum(trial.evidence.seconds[1:]) < policy.row_budget_seconds
        return len(results) < policy.processes and (has_time or len(results) < policy.min_processes)
