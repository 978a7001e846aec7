"""The text of a run's tables, which the terminal and the HTML page both show."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from hetbench.report import units
from hetbench.report.labels import Labels, settings_text
from hetbench.report.notes import notes_on
from hetbench.results.grouping import grouped, input_key
from hetbench.results.row import Row
from hetbench.results.run import Results

PHASE_COLUMNS = ("upload", "kernel", "download", "init", "compile")
OTHER_HOST = "*"  # marks a speed-up over a row of another host

Columns = dict[str, Callable[[Row], str]]  # each heading, with the function that gives a cell
BaselineOf = Callable[[Row], Row | None]


class Grid(NamedTuple):
    """A table's text. Each row has a cell for each text column, and then the numbers."""

    text_columns: Sequence[str]
    number_columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""  # says which time the figures are of

    def columns(self) -> list[tuple[str, ...]]:
        """Each column's heading and cells. A row with no figures has empty cells there."""
        headings = [*self.text_columns, *self.number_columns]
        return list(zip_longest(headings, *self.rows, fillvalue=""))


class Section(NamedTuple):
    """One workload's tables and notes. The first grid has the verdicts."""

    title: str
    lines: Sequence[str]
    grids: Sequence[Grid]
    notes: Sequence[str]
    rows: Sequence[Row]


def sections_of(run: Results) -> Iterator[Section]:
    labels = Labels(run.results)
    for rows in grouped(run.results, input_key).values():
        first = rows[0]
        prepared = units.duration(first.prepare_seconds)
        place = f" on {first.inputs_device}" if first.inputs_device else ""
        lines = [
            settings_text(first.params),
            f"{first.items:,} {first.unit}, seed {first.seed}, prepared in {prepared}{place}",
            *([first.summary] if first.summary else []),
        ]
        verified = [row for row in rows if row.seconds]
        grids = [
            _verdicts(run, labels, rows),
            _phases(labels, verified),
            _resources(labels, verified),
        ]
        grids = [grid for grid in grids if grid.rows]
        notes = [*_other_host_notes(run, labels, verified), *notes_on(rows, labels)]
        yield Section(f"{first.plugin} {first.workload}", lines, grids, notes, rows)


def _verdicts(run: Results, labels: Labels, rows: Sequence[Row]) -> Grid:
    """Each row's verdict and, if it is verified, its times, speed-ups and error."""
    timed, metric = [row for row in rows if row.seconds], rows[0].metric
    columns: Columns = {}
    caption = ""
    if timed:
        columns["total"] = lambda row: time_with_margin(row.total, row.interval)
        columns["kernel"] = lambda row: time_with_margin(row.kernel, row.kernel_interval)
        if all(row.device == "cpu" and row.kernel == row.total for row in timed):
            columns = {metric: columns[metric]}
        rate, baselines = f"{rows[0].unit}/s", _baselines(run, timed)
        columns[rate] = lambda row: units.count(row.throughput)
        for heading, baseline_of in baselines.items():
            columns[heading] = partial(_speedup, baseline_of)
        caption = f"{rate} and speed-ups are of {metric}" if baselines else f"{rate} is of {metric}"
        if any(row.interval for row in timed):
            caption += "; ± is the 95% interval"
    columns["precision"] = lambda row: row.precision or units.NOTHING
    columns["max error"] = lambda row: units.error(row.largest_error)
    columns["of tolerance"] = lambda row: units.small_share(row.tolerance_share)
    columns = _not_empty(columns, [row for row in rows if row.status == "verified"])
    lines = [[*labels.variant_and_place(row), row.status] for row in rows]
    for line, row in zip(lines, rows, strict=True):
        if row.status == "verified":
            line += [cell(row) for cell in columns.values()]
    return Grid(["variant", "device", "verdict"], list(columns), lines, caption)


def _baselines(run: Results, timed: Sequence[Row]) -> dict[str, BaselineOf]:
    """The speed-up columns that compare different rows, and do not repeat an earlier column."""
    candidates: dict[str, BaselineOf] = {
        f"vs {run.environment.get('baseline')}": run.baseline,
        "vs ref": run.reference,
        "vs best CPU": run.best_cpu,
    }
    shown, seen = {}, []
    for heading, baseline_of in candidates.items():
        identities = [id(baseline_of(row)) for row in timed]
        compares = any((baseline_of(row) or row) is not row for row in timed)
        if compares and identities not in seen:
            shown[heading] = baseline_of
            seen.append(identities)
    return shown


def _speedup(baseline_of: BaselineOf, row: Row) -> str:
    baseline = baseline_of(row)
    speedup = Results.speedup(row, baseline)
    text = units.factor(speedup) + _margin(speedup, Results.speedup_interval(row, baseline))
    return text + OTHER_HOST if baseline and baseline.host != row.host else text


def time_with_margin(seconds: float | None, interval: tuple[float, float] | None) -> str:
    if seconds is None:
        return units.UNKNOWN
    return units.duration(seconds) + _margin(seconds, interval)


def _not_empty(columns: Columns, rows: Sequence[Row]) -> Columns:
    """The columns in which at least one row has a value."""
    return {
        heading: cell
        for heading, cell in columns.items()
        if any(cell(row) != units.NOTHING for row in rows)
    }


def _figures(labels: Labels, rows: Sequence[Row], columns: Columns, caption: str = "") -> Grid:
    """A table of those columns, without the empty ones."""
    columns = _not_empty(columns, rows)
    lines = [
        [*labels.variant_and_place(row), *(cell(row) for cell in columns.values())] for row in rows
    ]
    return Grid(["variant", "device"], list(columns), lines, caption)


def _phases(labels: Labels, rows: Sequence[Row]) -> Grid:
    columns: Columns = {phase: partial(_phase, phase) for phase in PHASE_COLUMNS}
    for phase in ("upload", "download"):
        if all(row.inputs_device and not (row.seconds or {})[phase] for row in rows):
            del columns[phase]
    columns["samples"] = lambda row: f"{row.sample_count:,}"
    columns["processes"] = lambda row: str(row.process_count)
    return _figures(labels, rows, columns)


def _phase(phase: str, row: Row) -> str:
    seconds = (row.seconds or {})[phase]
    return units.UNKNOWN if seconds is None else units.duration(seconds)


def _resources(labels: Labels, rows: Sequence[Row]) -> Grid:
    """Each row's memory, energy, rates and share of a ceiling."""
    columns: Columns = {
        "peak memory": lambda row: units.memory(row.peak_device_bytes),
        "energy per item": lambda row: units.energy(row.joules_an_item),
        "GFLOP/s": lambda row: units.giga(row.flops_per_second),
        "GB/s": lambda row: units.giga(row.bytes_per_second),
    }
    limits = dict.fromkeys(_limit(row) for row in rows if row.ceiling_share)
    if len(limits) == 1 and all(len(row.work_amounts or ()) < 2 for row in rows):
        columns[f"of {next(iter(limits))} ceiling"] = lambda row: units.share(row.ceiling_share)
    else:
        columns["of nearer ceiling"] = lambda row: (
            f"{units.share(row.ceiling_share)} of {_limit(row)}"
            if row.ceiling_share
            else units.NOTHING
        )
    known = [
        row
        for row in rows
        if (row.device_kind == "gpu" and row.peak_device_bytes)
        or any((row.ceiling_share, row.flops_per_second, row.bytes_per_second))
    ]
    caption = "rates and shares are of kernel" if any(row.work for row in known) else ""
    return _figures(labels, known, columns, caption)


def _limit(row: Row) -> str | None:
    return "memory" if row.ceiling == "copy" else row.ceiling


def _other_host_notes(run: Results, labels: Labels, rows: Sequence[Row]) -> list[str]:
    notes = (
        f"{OTHER_HOST} {column} on {row.host} is over another host's row: "
        f"{baseline.variant_label} on {labels.place(baseline)}"
        for column, baseline_of in _baselines(run, rows).items()
        for row in rows
        if (baseline := baseline_of(row)) and baseline.host != row.host
    )
    return list(dict.fromkeys(notes))


def _margin(value: float | None, interval: tuple[float, float] | None) -> str:
    """The longer side of an interval, relative to its value."""
    if not value or not interval:
        return ""
    margin = max(interval[1] / value - 1, 1 - interval[0] / value, 1e-4)
    return f" ±{units.share(margin)}" if margin < 1 else " (noisy)"
