"""The answer that a report opens with: which variant is fastest, and from what size a GPU is."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hetbench.report import units
from hetbench.report.labels import Labels, differing_settings, settings_of
from hetbench.report.sections import Grid
from hetbench.results.grouping import grouped
from hetbench.results.row import Row
from hetbench.results.statistics import ratio_interval

Named = Sequence[tuple[str, Row]]  # one plugin's rows, each with the name of its column or series


class SizeSweep(NamedTuple):
    """Rows whose workloads differ only in one numeric parameter."""

    parameter: str
    label: str  # the other parameters that tell this sweep from the plugin's other sweeps
    rows: Named


def summary_table(rows: Named) -> Grid:
    """A line per workload and a column per variant. Variants that never ran are left out."""
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for label, own in _by_workload(rows).items():
        for name, row in own:
            time = units.duration(row.time) if row.time else units.UNKNOWN
            cells[label][name] = time if row.seconds else row.status
    names = list(dict.fromkeys(name for name, row in rows if row.status != "skipped"))
    lines = [[key, *(own.get(name, units.NOTHING) for name in names)] for key, own in cells.items()]
    return Grid(["workload"], names, lines, f"median {rows[0][1].metric}")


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
        rows, lambda pair: " ".join(f"{k}={settings_of(pair[1]).get(k)}" for k in others)
    )
    if any(len({row.params[parameter] for _, row in own}) < 2 for own in groups.values()):
        return []
    return [SizeSweep(parameter, label, own) for label, own in groups.items()]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _by_workload(rows: Named) -> Mapping[str, Named]:
    """The rows by their workload's label. Runs may have had different inputs under one label."""
    labels = Labels(row for _, row in rows)
    groups = grouped(rows, lambda pair: (labels.workload(pair[1]), pair[1].input_digest))
    uses = Counter(label for label, _ in groups)
    return {
        f"{label} (input {digest[-6:]})" if uses[label] > 1 else label: own
        for (label, digest), own in groups.items()
    }


def _fastest_sentence(rows: Named) -> str:
    workloads, head = _by_workload(rows), f"By {rows[0][1].metric},"
    ranked = [sorted(own, key=lambda named: named[1].time or 0) for own in workloads.values()]
    unclear = sum(len(own) > 1 and _is_within_noise(own[0][1], own[1][1]) for own in ranked)
    if len(ranked) == 1:
        (name, best), *others = ranked[0]
        if not others:
            return f"{head} {name} is the only variant with a time: {units.duration(best.time)}."
        noise = ", which is within the noise" if unclear else ""
        factor = units.factor((others[0][1].time or 0) / (best.time or 1))
        return f"{head} {name} is the fastest: {factor} as fast as the next, {others[0][0]}{noise}."
    (name, wins), *rest = Counter(own[0][0] for own in ranked).most_common()
    share = f"{wins} of the {len(ranked)}" if rest else f"all {wins}"
    noise = f" On {unclear}, the lead is within the noise." if unclear else ""
    others_text = "".join(f"; {other} on {count}" for other, count in rest)
    return f"{head} {name} is the fastest on {share} workloads{others_text}.{noise}"


def _is_within_noise(best: Row, runner_up: Row) -> bool:
    interval = ratio_interval(runner_up.time_samples, best.time_samples)
    return bool(interval and interval[0] <= 1)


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
    before, after = sizes[behind[-1] :][:2]
    return f"{head} overtakes the best CPU variant between {before} and {after}."


def _gpu_leads(sweep: SizeSweep) -> Iterator[tuple[float, bool]]:
    best: dict[float, dict[str | None, float]] = defaultdict(dict)
    for _, row in sorted(sweep.rows, key=lambda named: named[1].time or 0):
        best[row.params[sweep.parameter]].setdefault(row.device_kind, row.time or 0)
    for size, times in sorted(best.items()):
        if {"cpu", "gpu"} <= times.keys():
            yield size, times["gpu"] < times["cpu"]
