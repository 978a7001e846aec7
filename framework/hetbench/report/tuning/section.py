"""The text of a search's table and notes, which the terminal and the HTML page both show."""

from collections.abc import Iterator

from hetbench.report import units
from hetbench.report.labels import settings_text
from hetbench.report.sections import Grid, Section
from hetbench.report.tuning.effects import effects
from hetbench.results.grouping import grouped
from hetbench.results.tuning import Outcome, Search

MAX_LISTED = 10  # wrong configurations; the result file has them all
REASON_LENGTH = 300


def section_of(search: Search) -> Section:
    verified, wrong = len(search.ranked), sum(trial.is_bug for trial in search.trials)
    count = len(search.trials)
    extent = f" of {search.combinations:,}" if search.combinations else ""
    lines = [
        settings_text(search.params),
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


def _leaders(search: Search) -> Grid:
    winner, default = search.winner, search.default
    if winner:
        named = [("winner", winner)]
    else:
        named = [("best so far", best) for best in search.ranked[:1]]
    shown = [outcome.options for outcome in (winner, default) if outcome]
    named += [("finalist", outcome) for outcome in search.finalists if outcome.options not in shown]
    named += [("default", default)] if default and default != winner else []
    rows = []
    for role, outcome in named:
        time = units.duration(outcome.time) if outcome.time else str(outcome.failure)
        rows.append([role, search.label(outcome), time])
    return Grid(["", "options"], [search.metric], rows)


def _wrong(search: Search) -> Iterator[str]:
    if wrong := search.wrong:
        yield "These configurations are wrong. Mend the kernel, or exclude them with `valid`:"
        for outcome in wrong[:MAX_LISTED]:
            yield f"  {search.label(outcome)}: {_reason(outcome)}"
        if len(wrong) > MAX_LISTED:
            yield f"  and {len(wrong) - MAX_LISTED:,} more, which --json saves"
        yield ""


def _failures(search: Search) -> Iterator[str]:
    failed = (trial for trial in search.trials if trial.failure and not trial.is_bug)
    for kind, trials in grouped(failed, lambda trial: trial.failure).items():
        yield f"{kind} ({len(trials):,}), as with {search.label(trials[0])}: {_reason(trials[0])}"


def _mattered(search: Search) -> Iterator[str]:
    if len(factors := effects(search)) > 1:
        listed = ", ".join(f"{name} {units.factor(factor)}" for name, factor in factors.items())
        yield f"From its fastest value to its slowest, each option cost: {listed}."


def _reason(outcome: Outcome) -> str:
    text = " ".join((outcome.reason or "").split())
    return text if len(text) <= REASON_LENGTH else f"{text[:REASON_LENGTH]}..."
