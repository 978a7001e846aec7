"""The answer that a report opens with: which variant is fastest, and from what size a GPU is."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hetbench.report import units
from hetbench.report.labels import Labels, differing_settings, settings_of
from hetbench.report.sections import Grid
from hetbench.results.grouping import grouped
from hetbench.results.row import Row
from hetbench.results.run import Results
from hetbench.results.statistics import ratio_interval

Named = Sequence[tuple[str, Row]]  # one plugin's rows, each with the name of its column or series

MAX_VARIANT_COLUMNS = 8  # with more variants, the summary shows each workload's fastest two
MAX_NAMED_WINNERS = 3  # the summary's sentence only counts the rest


class SizeSweep(NamedTuple):
    """Rows whose workloads differ only in one numeric parameter."""

    parameter: str
    label: str  # the other parameters that tell this sweep from the plugin's other sweeps
    rows: Named


class Standing(NamedTuple):
    """How one variant did over a plugin's workloads."""

    name: str
    rows: Sequence[Row]  # those with a time
    wins: int
    slowdown: float  # the geometric mean of its time over the fastest variant's


def summary_table(rows: Named) -> Grid:
    """A line per workload, with its fastest variant and the time of each variant that ran."""
    names = list(dict.fromkeys(name for name, row in rows if row.status != "skipped"))
    workloads, caption = _by_workload(rows), f"median {rows[0][1].metric}"
    if len(names) > MAX_VARIANT_COLUMNS:
        lines = [[label, *_fastest_two(_ranked(peers))] for label, peers in workloads.items()]
        return Grid(["workload", "fastest", "next"], ["time", "lead"], lines, caption)
    lines = []
    for label, peers in workloads.items():
        times = {name: _time_or_verdict(row) for name, row in peers}
        fastest = next((name for name, _ in _ranked(peers)), units.NOTHING)
        lines.append([label, fastest, *(times.get(name, units.NOTHING) for name in names)])
    if len(names) == 1:
        return Grid(["workload"], names, [[label, time] for label, _, time in lines], caption)
    return Grid(["workload", "fastest"], names, lines, caption)


def _time_or_verdict(row: Row) -> str:
    if not row.seconds:
        return row.status
    return units.duration(row.time) if row.time else units.UNKNOWN


def _fastest_two(ranked: Named) -> list[str]:
    """The two names, the winner's time, and how many times as fast it is as the runner-up."""
    if not ranked:
        return [units.NOTHING] * 4
    name, best = ranked[0]
    next_name, runner_up = ranked[1] if ranked[1:] else (units.NOTHING, None)
    lead = Results.speedup(best, runner_up)
    return [name, next_name, units.duration(best.time), units.factor(lead)]


def standings(rows: Named) -> list[Standing]:
    """The variants that have a time. Those with one on the most workloads lead, fastest first."""
    slowdowns, wins = defaultdict(list), Counter[str]()
    for ranked in filter(None, map(_ranked, _by_workload(rows).values())):
        winner, best = ranked[0]
        wins[winner] += 1
        for name, row in ranked:
            slowdowns[name].append(Results.speedup(best, row) or 1)
    found = [
        Standing(name, timed, wins[name], statistics.geometric_mean(slowdowns[name]))
        for name, timed in by_name(_ranked(rows)).items()
    ]
    return sorted(found, key=lambda standing: (-len(standing.rows), standing.slowdown))


def by_name(rows: Named) -> dict[str, list[Row]]:
    groups = grouped(rows, lambda named: named[0])
    return {name: [row for _, row in group] for name, group in groups.items()}


def _ranked(rows: Named) -> Named:
    """The rows that have a time, fastest first."""
    return sorted((named for named in rows if named[1].time), key=lambda named: named[1].time or 0)


def summary_sentences(rows: Named) -> list[str]:
    timed = [(name, row) for name, row in rows if row.time]
    if not timed:
        return [f"No variant has a verified {rows[0][1].metric}."]
    crossovers = (_crossover(sweep) for sweep in size_sweeps(timed))
    return [_fastest_sentence(timed), *filter(None, crossovers)]


def size_sweeps(rows: Named) -> list[SizeSweep]:
    """The rows as sweeps of the numeric parameter with the most values; none if they are not."""
    varying = differing_settings(row for _, row in rows) if rows else []
    numeric = [key for key in varying if all(_is_number(row.params.get(key)) for _, row in rows)]
    if not numeric:
        return []
    parameter = max(numeric, key=lambda key: len({row.params[key] for _, row in rows}))
    others = [key for key in varying if key != parameter]
    groups = grouped(
        rows, lambda pair: " ".join(f"{key}={settings_of(pair[1]).get(key)}" for key in others)
    )
    if any(len({row.params[parameter] for _, row in group}) < 2 for group in groups.values()):
        return []
    return [SizeSweep(parameter, label, group) for label, group in groups.items()]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _by_workload(rows: Named) -> Mapping[str, Named]:
    """The rows by their workload's label. Runs may have had different inputs under one label."""
    labels = Labels(row for _, row in rows)
    groups = grouped(rows, lambda pair: (labels.workload(pair[1]), pair[1].input_digest))
    uses = Counter(label for label, _ in groups)
    return {
        f"{label} (input {digest[-6:]})" if uses[label] > 1 else label: group
        for (label, digest), group in groups.items()
    }


def _fastest_sentence(rows: Named) -> str:
    head = f"By {rows[0][1].metric},"
    rankings = [_ranked(peers) for peers in _by_workload(rows).values()]
    unclear = sum(_is_within_noise(*ranked[:2]) for ranked in rankings if len(ranked) > 1)
    if len(rankings) == 1:
        name, next_name, time, lead = _fastest_two(rankings[0])
        if len(rankings[0]) == 1:
            return f"{head} {name} is the only variant with a time: {time}."
        noise = ", which is within the noise" if unclear else ""
        return f"{head} {name} is the fastest: {lead} as fast as the next, {next_name}{noise}."
    (name, wins), *others = Counter(ranked[0][0] for ranked in rankings).most_common()
    every = "both" if wins == 2 else f"all {wins}"
    share = f"{wins} of the {len(rankings)}" if others else every
    if len(others) > MAX_NAMED_WINNERS:
        rest = others[MAX_NAMED_WINNERS - 1 :]
        others[MAX_NAMED_WINNERS - 1 :] = [(f"{len(rest)} others", sum(dict(rest).values()))]
    others_text = "".join(f"; {other} on {count}" for other, count in others)
    noise = f" On {unclear}, the lead is within the noise." if unclear else ""
    return f"{head} {name} is the fastest on {share} workloads{others_text}.{noise}"


def _is_within_noise(best: tuple[str, Row], runner_up: tuple[str, Row]) -> bool:
    (_, fast), (_, slow) = best, runner_up
    if interval := ratio_interval(slow.time_samples, fast.time_samples):
        return interval[0] <= 1
    # One process gives the ratio no interval, but the two times' own intervals may overlap.
    if fast.time_interval and slow.time_interval:
        return slow.time_interval[0] <= fast.time_interval[1]
    return False


def _crossover(sweep: SizeSweep) -> str | None:
    """Where a GPU passes the best CPU variant for good, among the sizes that both ran."""
    leads = dict(_gpu_leads(sweep))
    if len(leads) < 2:
        return None
    head = f"With {sweep.label}, the GPU" if sweep.label else "The GPU"
    sizes = [f"{sweep.parameter}={size:,}" for size in leads]
    behind = [index for index, is_ahead in enumerate(leads.values()) if not is_ahead]
    if not behind:
        return f"{head} is ahead of the best CPU variant at every size, from {sizes[0]}."
    if behind[-1] == len(sizes) - 1:
        return f"{head} is behind the best CPU variant at the largest size, {sizes[-1]}."
    before, after = sizes[behind[-1]], sizes[behind[-1] + 1]
    return f"{head} overtakes the best CPU variant between {before} and {after}."


def _gpu_leads(sweep: SizeSweep) -> Iterator[tuple[float, bool]]:
    best: dict[float, dict[str | None, float]] = defaultdict(dict)
    for _, row in _ranked(sweep.rows):
        best[row.params[sweep.parameter]].setdefault(row.device_kind, row.time or 0)
    for size, times in sorted(best.items()):
        if {"cpu", "gpu"} <= times.keys():
            yield size, times["gpu"] < times["cpu"]
