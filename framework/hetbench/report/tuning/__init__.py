"""`Tuning`: a tuning run, and the text of its tables, which the terminal and the page both show."""

import io
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hetbench.report import units
from hetbench.report.run import Run
from hetbench.report.sections import Grid, Section
from hetbench.results.grouping import grouped
from hetbench.results.tuning import Outcome, Search, searches_in
from hetbench.support.errors import InputError

MAX_LISTED = 10  # wrong configurations; the result file has them all
REASON_LENGTH = 300
MAX_LEVELS = 8  # an option with more values has neighbouring ones pooled
FITTING_ROUNDS = 20


class Tuning(Run):
    """What `tune` returns. Its rows are each search's default and winner, measured afresh."""

    @cached_property
    def searches(self) -> list[Search]:
        return searches_in(self.environment)

    @property
    def options(self) -> dict[str, Any]:
        """The winner's options, if there was one search and it has a winner."""
        if len(self.searches) != 1 or not (winner := self.searches[0].winner):
            raise InputError("this run has no single winner; see the `winner` of its `searches`")
        return dict(winner.options)

    @property
    def ok(self) -> bool:
        """Whether every search has a winner, and found no wrong configuration."""
        is_right = all(search.winner and not search.wrong for search in self.searches)
        return self.is_finished and bool(self.searches) and is_right

    def __str__(self) -> str:
        """What `bench tune` prints."""
        from hetbench.report.terminal import open_console, print_sections  # rich is slow to load

        print_sections(open_console(text := io.StringIO()), list(map(section_of, self.searches)))
        return text.getvalue().rstrip()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": str(self)}


def section_of(search: Search) -> Section:
    verified, wrong = len(search.ranked), sum(trial.is_bug for trial in search.trials)
    count = len(search.trials)
    extent = f" of {search.combinations:,}" if search.combinations else ""
    lines = [
        " ".join(f"{key}={value}" for key, value in search.params.items()),
        f"{search.variant} on {search.device}: tried {count:,}{extent} configurations in "
        f"{units.duration(search.search_seconds)}; {verified:,} verified, {wrong:,} wrong, "
        f"{count - verified - wrong:,} failed or declined",
    ]
    grids = [grid for grid in [_leaders(search)] if grid.rows]
    notes = [*_wrong(search), *_failures(search), *_mattered(search), conclusion(search)]
    return Section(f"{search.plugin} {search.workload}", lines, grids, notes, [])


def conclusion(search: Search) -> str:
    winner, default = search.winner, search.default
    if not search.finished:
        return "The search is unfinished, so it has no winner yet."
    if not winner:
        return "No configuration was verified, so there is no winner."
    if winner == default:
        return (
            f"The default stays: {search.label(winner)}. No configuration was found to be faster."
        )
    if not search.gain:
        return (
            f"The winner is {search.label(winner)}. The default has no time, so there is no gain."
        )
    low, high = search.gain_interval or (0, 0)
    interval = f" (95% interval {low:.3g} to {high:.3g})" if high else ""
    doubt = " That may be noise." if low <= 1 <= high else ""
    return (
        f"The winner is {search.label(winner)}: {units.factor(search.gain)} as fast as the default "
        f"in {search.metric}{interval}.{doubt}"
    )


def effects(search: Search) -> dict[str, float]:
    """For each option, the factor between its slowest and its fastest value; the largest first.

    The logarithms of the times are fitted as a sum with a term for each option, so that an option
    gets no credit for the others' values that the search happened to try it with.
    """
    trials = search.ranked
    if len(trials) < 2:
        return {}
    residuals = np.log([trial.time or 1 for trial in trials])
    residuals -= residuals.mean()
    levels = {name: _levels([t.options.get(name) for t in trials]) for name in search.searched}
    terms = {name: np.zeros(own.max() + 1) for name, own in levels.items()}
    for _ in range(FITTING_ROUNDS):
        for name, own in levels.items():
            residuals += terms[name][own]
            terms[name] = np.bincount(own, residuals) / np.bincount(own)
            residuals -= terms[name][own]
    factors = {name: float(np.exp(np.ptp(term))) for name, term in terms.items()}
    return dict(sorted(factors.items(), key=lambda pair: -pair[1]))


def _levels(values: Sequence[Any]) -> Any:
    """A number from 0 up for each value."""
    is_numeric = all(type(value) in (int, float) for value in values)
    keys = np.array(values, float) if is_numeric else np.array(list(map(str, values)))
    distinct, levels = np.unique(keys, return_inverse=True)
    if is_numeric and len(distinct) > MAX_LEVELS:
        return levels * MAX_LEVELS // len(distinct)
    return levels


def _leaders(search: Search) -> Grid:
    winner, default = search.winner, search.default
    named = [("winner", winner)] if winner else [("best so far", t) for t in search.ranked[:1]]
    shown = [outcome.options for outcome in (winner, default) if outcome]
    named += [("finalist", one) for one in search.finalists if one.options not in shown]
    named += [("default", default)] if default and default != winner else []
    rows = [
        [role, search.label(one), units.duration(one.time) if one.time else str(one.failure)]
        for role, one in named
    ]
    return Grid(["", "options"], [search.metric], rows)


def _wrong(search: Search) -> Iterator[str]:
    if wrong := search.wrong:
        yield "These configurations are wrong. Mend the kernel, or exclude them with `valid`:"
        yield from (f"  {search.label(one)}: {_reason(one)}" for one in wrong[:MAX_LISTED])
        if len(wrong) > MAX_LISTED:
            yield f"  and {len(wrong) - MAX_LISTED:,} more, which --json saves"
        yield ""


def _failures(search: Search) -> Iterator[str]:
    failed = (trial for trial in search.trials if trial.failure and not trial.is_bug)
    for kind, own in grouped(failed, lambda trial: trial.failure).items():
        yield f"{kind} ({len(own):,}), as with {search.label(own[0])}: {_reason(own[0])}"


def _mattered(search: Search) -> Iterator[str]:
    if len(factors := effects(search)) > 1:
        listed = ", ".join(f"{name} {units.factor(factor)}" for name, factor in factors.items())
        yield f"From its fastest value to its slowest, each option cost: {listed}."


def _reason(outcome: Outcome) -> str:
    text = " ".join((outcome.reason or "").split())
    return text if len(text) <= REASON_LENGTH else f"{text[:REASON_LENGTH]}..."
