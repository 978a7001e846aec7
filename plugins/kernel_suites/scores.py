"""Turns a run's rows into each candidate's verdict, and the suite's scores."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import geometric_mean
from typing import NamedTuple

from hetbench import Row, Run
from kernel_suites.formats import PASSES
from kernel_suites.suite import REFERENCE, is_candidate

THRESHOLDS = (0, 0.5, 1, 1.5, 2)  # the values of p in fast_p
VERIFIED, FLAGGED, UNJUDGED = "verified", "flagged", "unjudged"
SAYS_NOTHING = "on every input, the answer to another passes too, so no verdict means anything"
LOWER_PRECISION = "The errors are as large as rounding to"  # in the gate's reason


class Speedup(NamedTuple):
    ratio: float
    interval: tuple[float, float] | None  # 95%

    def __str__(self) -> str:
        ends = " [{:.3g}, {:.3g}]".format(*self.interval) if self.interval else ""
        return f"{self.ratio:.3g}×{ends}"


class Verdict(NamedTuple):
    """One candidate on one workload. `verdict` is its row's status, `flagged` or `unjudged`."""

    row: Row
    problem: str
    verdict: str
    speedups: Mapping[str, Speedup]  # by the baseline's variant

    @property
    def candidate(self) -> str:
        return str(self.row.params[self.row.variant])

    @property
    def failure(self) -> str:
        is_rough = self.verdict == "wrong" and LOWER_PRECISION in (self.row.reason or "")
        return "lower precision" if is_rough else self.row.failure or ""

    @property
    def notes(self) -> list[str]:
        # The gate's advice is for a plugin's author, and a suite's user declares nothing.
        reason = (self.row.reason or "").partition("\n  if ")[0]
        reason = reason.partition("; if the variant does that on purpose")[0]
        flag = SAYS_NOTHING if self.verdict == FLAGGED else None
        return list(filter(None, (flag, reason, *(self.row.unchecked or ()), *self.row.warnings)))


@dataclass(frozen=True)
class Scores:
    """What `evaluate` returns. `run` is the ordinary result, with a workload for each problem.

    A problem is solved by a candidate that is verified on all its workloads. Its speed-up is the
    best such candidate's geometric mean over them. One that has no candidate is not solved, and one
    that is flagged, or whose reference fails, is left out.
    """

    run: Run
    problems: Mapping[str, str]  # by their workloads' names
    unanswered: Sequence[str] = ()  # the problems that have no candidate

    @cached_property
    def baselines(self) -> list[str]:
        timed = (row.variant for row in self.run.results if row.time)
        names = {variant for variant in timed if not is_candidate(variant)}
        return sorted(names, key=lambda name: (name != REFERENCE, name))

    @cached_property
    def verdicts(self) -> list[Verdict]:
        by_workload = defaultdict(list)
        for row in self.run.results:
            by_workload[row.workload].append(row)
        return [verdict for rows in by_workload.values() for verdict in self._judged(rows)]

    @cached_property
    def left_out(self) -> set[str]:
        """The problems of which no workload can be judged."""
        judged = {own.problem for own in self.verdicts if own.verdict not in (FLAGGED, UNJUDGED)}
        return {own.problem for own in self.verdicts} - judged

    @property
    def count(self) -> int:
        """The problems that are scored."""
        return len({*self.problems.values(), *self.unanswered} - self.left_out)

    def solved(self, baseline: str = REFERENCE) -> dict[str, float | None]:
        """Each solved problem's speed-up, which is None if it was not timed."""
        attempts = defaultdict(list)
        for own in self.verdicts:
            attempts[own.problem, own.row.variant, own.row.device].append(own)
        workloads, best = Counter(self.problems.values()), dict[str, float | None]()
        for (problem, *_), verdicts in attempts.items():
            judged = [own for own in verdicts if own.verdict not in (FLAGGED, UNJUDGED)]
            if len(verdicts) == workloads[problem] and {own.verdict for own in judged} == {
                VERIFIED
            }:
                ratios = [
                    own.speedups[baseline].ratio for own in judged if baseline in own.speedups
                ]
                mean = geometric_mean(ratios) if len(ratios) == len(judged) else 0
                best[problem] = max(best.get(problem) or 0, mean) or None
        return best

    def fast(self, p: float, baseline: str = REFERENCE) -> float:
        """The share of the problems that are solved with a speed-up above `p`; or at all, for 0."""
        ratios = self.solved(baseline).values()
        return sum(not p or (ratio or 0) > p for ratio in ratios) / (self.count or 1)

    def geometric_mean(self, baseline: str = REFERENCE) -> float | None:
        """Of the solved problems' speed-ups."""
        ratios = list(filter(None, self.solved(baseline).values()))
        return geometric_mean(ratios) if ratios else None

    @property
    def passed_by_suite_alone(self) -> int:
        rows = (own.row for own in self.verdicts if own.verdict in ("wrong", "failed"))
        return sum(row.second_opinion == PASSES for row in rows)

    def _judged(self, rows: Sequence[Row]) -> list[Verdict]:
        candidates = [row for row in rows if row.variant in row.params]
        references = [row for row in rows if row.variant == REFERENCE]
        # Only a candidate's tolerance shows that an answer is nothing but rounding noise.
        verified = [row for row in candidates if row.status == VERIFIED]
        is_noise = bool(verified) and all(row.says_nothing for row in verified)
        is_flagged = is_noise or any(row.says_nothing for row in references)
        is_broken = any(row.status in ("wrong", "failed") for row in references)
        verdicts = []
        for row in candidates:
            says_nothing = is_flagged or row.says_nothing
            verdict = UNJUDGED if is_broken else FLAGGED if says_nothing else row.status
            speedups = {
                other.variant: Speedup(ratio, Run.speedup_interval(row, other))
                for other in rows
                if verdict == VERIFIED and not is_candidate(other.variant)
                if other.device_name == row.device_name
                if (ratio := Run.speedup(row, other))
            }
            verdicts.append(Verdict(row, self.problems[row.workload], verdict, speedups))
        return verdicts
