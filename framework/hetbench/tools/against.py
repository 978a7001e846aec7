"""`bench compare --against`: measures each case beside its base until there is a verdict.

A row is sampled in pairs of fresh processes, one of each revision. The two set up side by side, and
then take turns in the order A B B A, while the idle one is stopped. A turn is 5 ms of calls, whose
mean is its sample; a call of over 0.1 s is a turn by itself. On a GPU, a turn's first call is
discarded, and on a CPU both sides' turns start on the same core. A pair's turns last 0.1 s on a GPU
and 1 s on a CPU. Every call is verified, and the first pair is audited. Two processes that do not
fit on the device together run one after the other, and a note says so.

One pair is one observation, so the variation between processes counts as noise. A pair's typical
ratio is the median of its turns' ratios, or the same for the fastest of each 16 turns, which other
work on the machine disturbs far less. The second is used if it varies less between the pairs, and
is within three standard errors of the first. The ratio of the two sides' means can overrule it. So
`new/old` need not be the quotient of the two medians beside it.

The interval is Student's t interval on the logarithms, from the third pair on. The 1% chance that
it errs is divided among the times of all rows, the three ratios, and the successive looks: look k
gets 6 / ((k + 5)(k + 6)) of it. So the intervals of a whole run hold together at 99%, wherever it
stops.

A row is sampled until one time is `slower`, all have verdicts, or its budget is spent. The budget
starts after the first pair, which may compile. It is 4 s on a GPU and 42 s on a CPU, or five pairs
if those take longer. `--budget` sets a firm one, `--processes` limits the pairs instead, and
`--quick` takes one pair.

Those intervals are wide, and on a busy machine the mean's may never fit within the threshold. So a
time that is still inconclusive when its row may not go on gets a last look, with plain 95%
intervals. It is `same` if both the typical ratio's and the mean's then fit, and a note says so. A
change as large as the threshold passes that look at most once in 40. The look comes only at the
end, so that a rare slow call has the whole budget in which to show itself.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hetbench.results.diff import CONFIDENCE, Change, Judge
from hetbench.results.failures import Failure
from hetbench.results.row import Row
from hetbench.results.statistics import paired_ratios
from hetbench.session.candidate import Candidate
from hetbench.session.plan import Case, Request
from hetbench.session.session import Task
from hetbench.session.trial import Trial
from hetbench.support.errors import HetbenchError, InputError, InputWarning
from hetbench.tools.revision import Revision

# The seconds that a row gets after its first pair of processes, which may have had to compile.
CPU_BUDGET, GPU_BUDGET = 42.0, 4.0
MIN_PAIRS = 5  # allowed even past a default budget, so that a slow kernel gets a verdict too
LAST_LOOK = partial(paired_ratios, error_rate=0.05, is_only_look=True)
APART = "old and new did not fit on the device together, so they took no turns"


@dataclass(frozen=True)
class Limits:
    """How long a row may go on."""

    budget: float | None
    max_pairs: int | None

    def __post_init__(self) -> None:
        if self.budget is not None and not self.budget > 0:
            raise InputError(f"budget must be more than 0 seconds, not {self.budget:g}")

    def allows_more(self, seconds: Sequence[float], *, is_gpu: bool) -> bool:
        """Whether a row may go on after pairs that took these seconds."""
        if self.max_pairs and len(seconds) >= self.max_pairs:
            return False
        if self.budget is None and (self.max_pairs or len(seconds) < MIN_PAIRS):
            return True
        budget = self.budget or (GPU_BUDGET if is_gpu else CPU_BUDGET)
        later = seconds[1:]
        return not later or sum(later) + later[-1] <= budget

    def advise(self, _old: Row, new: Row) -> str:
        cure = "raise --budget"
        if new.process_count == self.max_pairs:
            cure = "allow more with --processes, and leave out --quick"
        return f"no verdict from {new.process_count} pair(s) of processes; {cure}"


class Against:
    """The stopping rule: a row goes on until a time is slower or all have verdicts."""

    def __init__(self, request: Request, revision: Revision, judge: Judge, limits: Limits) -> None:
        self.revision = revision
        self.policy = request.rule.policy  # for a variant that has no base
        self._request, self._limits, self._judge = request, limits, judge
        self._sides: dict[Trial, tuple[Candidate, Candidate | None]] = {}
        self._borrowed: dict[Trial, Path | None] = {}

    def cases_in_repository(self, cases: Sequence[Case]) -> list[Case]:
        """Both sides would run one copy of any other variant."""
        kept, tree = [], self.revision.tree
        for case in cases:
            file = self._request.plugin.provider(case.variant).file
            cause = f"{case.variant.name} is from {file}, outside the repository {tree.root}"
            if tree.moved(file) != file:
                kept.append(case)
            elif self._request.named:
                raise InputError(f"{cause}; name its own plugin or extension with --plugin")
            else:
                warnings.warn(f"{cause}, so it is left out", InputWarning, stacklevel=1)
        return kept

    def start(self, cases: Sequence[Case]) -> "Against":
        """Share the chance of a false verdict among all the times of all rows."""
        count = sum(
            1 if self._judge.metric or not case.device or case.device.backend == "cpu" else 2
            for workload in self._request.workloads
            for case in cases
            if not case.obstacle(workload)
        )
        estimate = partial(paired_ratios, error_rate=(1 - CONFIDENCE) / max(count, 1))
        self._judge = replace(self._judge, estimate=estimate, advise=self._limits.advise)
        return self

    def add_bases(self, task: Task, candidates: Sequence[Candidate]) -> None:
        variants = self.revision.variants.result()
        for candidate in candidates:
            case, base = candidate.case, None
            if candidate.trial.failure or isinstance(variants, Failure):
                base = task.add_case(case)
                if isinstance(variants, Failure):
                    base.trial.failure = base.trial.failure or variants
            elif (old := variants.get(case.variant.name)) and old.backend == case.variant.backend:
                base = task.add_case(case._replace(given=()), code=old.code)
                base.trial.opening = replace(base.trial.opening, old_tree=old.tree)
                given = dict(case.given)
                base.trial.options = {k: given.get(k, value) for k, value in old.defaults.items()}
            candidate.trial.base = base.trial if base else None
            self._sides[candidate.trial] = candidate, base

    def wants_process(self, trial: Trial) -> bool:
        if not trial.evidence.results:
            return True
        change = self._change(trial)
        return change.is_undecided and not change.is_regression and self._may_go_on(trial)

    def changes(self) -> list[Change]:
        return [self._change(trial) for trial in self._sides if trial.has_begun]

    def report_lost_variants(self) -> None:
        plugin, old = self._request.plugin, self.revision.variants.result()
        kept = {variant.name for variant in plugin.description.variants}
        if self._request.named or isinstance(old, Failure) or not (lost := old.keys() - kept):
            return
        message = f"only {self.revision.name} has the variant(s) {', '.join(sorted(lost))}"
        if plugin.broken:
            causes = "".join(f"; {name} is broken: {why}" for name, why in plugin.broken.items())
            raise HetbenchError(message + causes)
        warnings.warn(message, InputWarning, stacklevel=1)

    def _change(self, trial: Trial) -> Change:
        (candidate, base), name = self._sides[trial], self.revision.name
        new = candidate.to_row(metric=self._request.metric)
        if not base:
            return self._judge.change(None, new, f"not compared, as {name} lacks it", is_new=True)
        count = len(base.trial.evidence.results)
        if not base.trial.failure and (not count or count != new.process_count):
            return self._judge.change(None, new)  # the run stopped, or the reference failed
        change = self._judged(trial, base.to_row(metric=self._request.metric), new)
        if change.times and trial not in self._borrowed:
            self._borrowed[trial] = self.revision.borrowed_code(base.trial.files)
        if change.times and (shared := self._borrowed[trial]):
            note = f"not compared, as {name} used the working tree's {shared}"
            return Change(change.old, new, "inconclusive", note=note)
        return _with_note(change, APART) if change.times and trial.runs_apart else change

    def _judged(self, trial: Trial, old: Row, new: Row) -> Change:
        change = self._judge.change(old, new)
        if not change.is_undecided or self._may_go_on(trial):
            return change
        last = replace(self._judge, last_look=LAST_LOOK).change(old, new)
        for before, after in zip(change.times, last.times, strict=True):
            if before.verdict != after.verdict:
                last = _with_note(last, f"{after.metric} is the same only by 95% intervals")
        return last

    def _may_go_on(self, trial: Trial) -> bool:
        return self._limits.allows_more(trial.evidence.seconds, is_gpu=trial.opening.device.is_gpu)


def _with_note(change: Change, note: str) -> Change:
    return replace(change, note=f"{change.note}; {note}" if change.note else note)
