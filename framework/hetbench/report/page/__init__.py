"""Runs as one self-contained HTML page."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib as mpl
from msgspec import structs

from hetbench.plugin.declarations import Metric
from hetbench.report import units
from hetbench.report.error_map import error_map_html
from hetbench.report.labels import Labels
from hetbench.report.page import bars, charts
from hetbench.report.page.figures import figure_html
from hetbench.report.page.roofline import roofline_chart
from hetbench.report.page.series import Hardware, named_rows
from hetbench.report.page.tuning_charts import charts_of
from hetbench.report.sections import Grid, sections_of
from hetbench.report.summary import Named, standings, summary_sentences, summary_table
from hetbench.report.templates import template
from hetbench.report.tuning.section import section_of
from hetbench.results.grouping import grouped
from hetbench.results.row import Row
from hetbench.results.run import Results
from hetbench.results.tuning import searches_in
from hetbench.support.files import write_whole

# Where a table has too little room, the page's style shows each of its rows as a block. These
# widths are in characters.
LONG_CELL = 24  # a longer cell wraps
CELL_PADDING = 1
TABLE_WIDTHS = range(30, 161, 10)  # the style has a rule for each; the page is never the widest


def write_page(runs: Mapping[str, Results], path: str | Path) -> None:
    runs = _with_one_metric_per_plugin(_encodable(dict(runs)))
    rows = [row for run in runs.values() for row in run.results]
    labels, hardware = Labels(rows), Hardware(runs)
    named = named_rows(runs, hardware)
    by_plugin = grouped(named, lambda pair: pair[1].plugin)
    with mpl.rc_context(charts.STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        html = template("page.html").render(
            runs=runs,
            tally=Counter(row.status for row in rows),
            plugins=[_plugin(name, group) for name, group in by_plugin.items()],
            faults=_faults(named, labels),
            workloads=_workloads(runs, named, labels),
            tunings=[
                (section_of(search), list(map(figure_html, charts_of(search))))
                for run in runs.values()
                for search in searches_in(run.environment)
            ],
            gpus=_side_by_side(runs, labels, hardware),
            long_cell=LONG_CELL,
            table_width=_table_width,
            table_widths=TABLE_WIDTHS,
            spread_ticks={text: bars.spread_position(at) for text, at in bars.SPREAD_TICKS.items()},
            memory=units.memory,
            error_map_html=error_map_html,
        )
    with write_whole(path) as stream:
        stream.write(html.encode(errors="backslashreplace"))


def _table_width(grid: Grid) -> int:
    """The room that the grid needs as a table, rounded up to one of `TABLE_WIDTHS`."""
    needed = 0
    for heading, *cells in grid.columns():
        unbroken = [heading] if len(heading) > LONG_CELL else heading.split()
        needed += min(max(map(len, [*unbroken, *cells]), default=0), LONG_CELL) + CELL_PADDING
    rounded = math.ceil(needed / TABLE_WIDTHS.step) * TABLE_WIDTHS.step
    return min(rounded, TABLE_WIDTHS[-1])


def _encodable(value: Any) -> Any:
    """A copy whose text is valid Unicode, as matplotlib needs. A file's name need not be."""
    match value:
        case str():
            return value.encode(errors="backslashreplace").decode()
        case dict():
            return {_encodable(key): _encodable(inner) for key, inner in value.items()}
        case list() | tuple():
            return list(map(_encodable, value))
        case Row():
            fields = {**structs.asdict(value), "samples": None, "progress": None}
            return Row(**{**_encodable(fields), "samples": value.samples})
        case Results():
            return Results(
                _encodable(value.results), _encodable(value.environment), value.interrupted
            )
    return value


def _with_one_metric_per_plugin(runs: Mapping[str, Results]) -> dict[str, Results]:
    """The runs, with each plugin's rows in the metric of its first row, to be comparable."""
    metrics: dict[str, Metric] = {}
    return {
        label: replace(
            run,
            results=[
                structs.replace(row, metric=metrics.setdefault(row.plugin, row.metric))
                for row in run.results
            ],
        )
        for label, run in runs.items()
    }


def _plugin(name: str, rows: Named) -> dict[str, Any]:
    """What the page shows of a plugin as a whole."""
    table, verified = summary_table(rows), [(name, row) for name, row in rows if row.total]
    return {
        "name": name,
        "metric": rows[0][1].metric,
        "models": list(dict.fromkeys(row.device_name for _, row in rows if row.device_name)),
        "sentences": summary_sentences(rows),
        "ranking": bars.ranking(standings(rows), len(table.rows)),
        "table": table,
        "times": list(map(figure_html, charts.time_charts(verified))),
        "roofline": (figure := roofline_chart(verified)) and figure_html(figure),
        "start_up": bars.start_up(verified),
    }


def _faults(named: Named, labels: Labels) -> dict[tuple[str, str], list[tuple[str, Row]]]:
    """The wrong and failed rows with their workloads' titles, by series and verdict."""
    faulty = [(name, row) for name, row in named if row.status in ("wrong", "failed")]
    return {
        key: [(_title(row, labels), row) for _, row in group]
        for key, group in grouped(faulty, lambda pair: (pair[0], pair[1].status)).items()
    }


def _workloads(runs: Mapping[str, Results], named: Named, labels: Labels) -> list[dict[str, Any]]:
    """The tables, notes and bar charts of each workload in each run."""
    names = {id(row): name for name, row in named}
    workloads = []
    for label, run in runs.items():
        places = Labels(run.results)
        for section in sections_of(run):
            timed = [(names.get(id(row), row.variant), row) for row in section.rows if row.total]
            workload = {
                "title": _title(section.rows[0], labels),
                "run": label,
                "section": section,
                "warnings": _warnings(section.rows, places),
                "phases": bars.phases(timed),
                "kernels": [(name, bars.kernels(row)) for name, row in timed if row.kernels],
                "spread": bars.spread(timed),
            }
            workloads.append(workload)
    return workloads


def _warnings(rows: Sequence[Row], labels: Labels) -> list[str]:
    return [
        f"Warning for {row.variant_label} on {labels.place(row)}: {warning}"
        for row in rows
        for warning in row.warnings
    ]


def _title(row: Row, labels: Labels) -> str:
    return f"{row.plugin} {labels.workload(row)}"


def _side_by_side(runs: Mapping[str, Results], labels: Labels, hardware: Hardware) -> Grid | None:
    """A table of times with a column per GPU. Of two runs on one GPU, the later is shown."""
    gpus: dict[str, dict[tuple[str, str], str]] = {}
    hosts = {_host(row, run) for run in runs.values() for row in run.results}
    for run in runs.values():
        for row in (row for row in run.results if row.device_kind == "gpu"):
            place = f" in {_host(row, run)}" if len(hosts) > 1 else ""
            gpu = hardware.name(row).removesuffix(place) + place
            time = f"{units.duration(row.time)} {row.metric}" if row.time else units.UNKNOWN
            cell = time if row.total else row.status
            gpus.setdefault(gpu, {})[_title(row, labels), row.variant_label] = cell
    cases = dict.fromkeys(case for cells in gpus.values() for case in cells)
    lines = [
        [*case, *(cells.get(case, units.NOTHING) for cells in gpus.values())] for case in cases
    ]
    return Grid(["workload", "variant"], list(gpus), lines) if len(gpus) > 1 else None


def _host(row: Row, run: Results) -> str:
    return row.host or str(run.environment.get("host"))
