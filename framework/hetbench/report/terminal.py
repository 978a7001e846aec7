"""A run as tables: for each workload the verdicts and speed-ups, then where the time went."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hetbench.report import units
from hetbench.report.layout import plain_table
from hetbench.results.row import Row
from hetbench.results.run import Run

VERDICT_STYLES = {"verified": "green", "wrong": "bold red", "failed": "bold red", "skipped": "dim"}
SPLIT = ("upload", "kernel", "download", "init", "compile")


def print_run(console: Console, run: Run) -> None:
    for rows in _by_input(run.results):
        first = rows[0]
        params = " ".join(f"{key}={value}" for key, value in first.params.items())
        console.print(f"{first.plugin} {first.workload}", style="bold", end="  ")
        console.print(params, soft_wrap=True)
        prepared = units.duration(first.prepare_seconds)
        console.print(f"{first.items:,} {first.unit}, seed {first.seed}, prepared in {prepared}")
        if first.summary:
            console.print(first.summary, soft_wrap=True)
        console.print()
        console.print(_verdicts(run, rows), "")
        if verified := [row for row in rows if row.seconds]:
            console.print(_phases(verified), "")
        if notes := list(_notes(rows)):
            console.print(*notes, "", sep="\n")
    for device, model in {_device(row): row.device_name for row in run.results}.items():
        if model:
            console.print(f"{device}: {model}")


def _by_input(rows: Sequence[Row]) -> Iterator[list[Row]]:
    while rows:
        yield [row for row in rows if row.has_same_input(rows[0])]
        rows = [row for row in rows if not row.has_same_input(rows[0])]


def _verdicts(run: Run, rows: Sequence[Row]) -> Table:
    table = plain_table(
        ["variant", "device", "verdict"],
        ["total", "95% interval", f"{rows[0].unit}/s", "vs ref", "vs best CPU"],
    )
    for row in rows:
        cells = [
            units.duration(row.total),
            _interval(row),
            units.count(row.throughput),
            units.factor(run.speedup_over_reference(row)),
            units.factor(run.speedup_over_cpu(row)),
        ]
        verdict = Text(row.status, VERDICT_STYLES[row.status])
        table.add_row(row.variant, _device(row), verdict, *(cells if row.seconds else ()))
    return table


def _phases(rows: Sequence[Row]) -> Table:
    table = plain_table(["variant", "device"], [*SPLIT, "samples", "threads"])
    for row in rows:
        times = [units.duration((row.seconds or {})[phase]) for phase in SPLIT]
        table.add_row(row.variant, _device(row), *times, f"{row.sample_count:,}", str(row.threads))
    return table


def _notes(rows: Sequence[Row]) -> Iterator[str]:
    """Why rows have no time, each reason once."""
    variants = defaultdict(list)
    for row in rows:
        if row.reason:
            variants[row.status, row.reason].append(row.variant)
    for (status, reason), names in variants.items():
        yield f"{', '.join(dict.fromkeys(names))} {status}: {reason}"


def _device(row: Row) -> str:
    is_disguised = row.device_kind == "cpu" and row.device != "cpu"
    return f"{row.device} (CPU)" if is_disguised else row.device or units.NOTHING


def _interval(row: Row) -> str:
    if not row.interval or not row.total:
        return "too few samples"
    low, high = (bound / row.total - 1 for bound in row.interval)
    return f"-{abs(low):.1%} +{high:.1%}"
