"""Runs as one self-contained HTML page."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
from markupsafe import Markup
from matplotlib.figure import Figure

from hetbench.plugin.declarations import Metric
from hetbench.report import charts, units
from hetbench.report.roofline import roofline
from hetbench.report.sections import Grid, sections_of
from hetbench.report.summary import Named, size_sweeps, summary_sentences, summary_table
from hetbench.results.row import Row
from hetbench.results.run import Run
from hetbench.support.files import write_whole


def write_page(runs: Mapping[str, Run], path: str | Path) -> None:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    runs = _with_one_metric_per_plugin(_encodable(dict(runs)))
    rows = [row for run in runs.values() for row in run.results]
    named = _named(runs)
    verified = [(name, row) for name, row in named if row.total]
    with mpl.rc_context(charts.STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        html = templates.get_template("page.html").render(
            runs=runs,
            sections={label: list(sections_of(run)) for label, run in runs.items()},
            verified=len(verified),
            bad=sum(row.status in ("wrong", "failed") for row in rows),
            skipped=sum(row.status == "skipped" for row in rows),
            summaries=[
                (plugin, summary_table(own), summary_sentences(own))
                for plugin, own in _grouped(named, "plugin")
            ],
            plugins=[_plugin_charts(*group) for group in _grouped(verified, "plugin")],
            workloads=[
                (_title(own[0][1], rows), _svg(charts.phases(own)), _spread(own))
                for _, own in _grouped(verified, "input_digest")
            ],
            gpus=_side_by_side(runs),
            memory=units.memory,
        )
    with write_whole(path) as stream:
        stream.write(html.encode(errors="backslashreplace"))


def _encodable(value: Any) -> Any:
    """A copy whose text is valid Unicode, as matplotlib needs. A file's name need not be."""
    match value:
        case str():
            return value.encode(errors="backslashreplace").decode()
        case dict():
            return {_encodable(key): _encodable(one) for key, one in value.items()}
        case list() | tuple():
            return list(map(_encodable, value))
        case Run() | Row():
            fields = vars(value).keys() - {"samples", "changes"}
            return replace(value, **{name: _encodable(getattr(value, name)) for name in fields})
    return value


def _with_one_metric_per_plugin(runs: Mapping[str, Run]) -> dict[str, Run]:
    """The runs, with each plugin's rows in the metric of its first row, to be comparable."""
    metrics: dict[str, Metric] = {}
    return {
        label: replace(
            run,
            results=[
                replace(r, metric=metrics.setdefault(r.plugin, r.metric)) for r in run.results
            ],
        )
        for label, run in runs.items()
    }


def _named(runs: Mapping[str, Run]) -> Named:
    """The rows with their series' names, which name the run only if they must."""
    labelled = [(label, row) for label, run in runs.items() for row in run.results if row.device]
    names = [f"{row.variant_label} on {_hardware(row, runs)}" for _, row in labelled]
    points = Counter((n, row.input_digest) for n, (_, row) in zip(names, labelled, strict=True))
    repeated = {name for (name, _), count in points.items() if count > 1}
    return [
        (f"{name}, {label}" if name in repeated else name, row)
        for name, (label, row) in zip(names, labelled, strict=True)
    ]


def _plugin_charts(plugin: str, rows: Named) -> dict[str, Any]:
    timed = [(name, row) for name, row in rows if row.time]
    times = [charts.times_by_size(sweep) for sweep in size_sweeps(timed)]
    if timed and not times:
        times = [charts.times_by_workload(timed)]
    return {
        "name": plugin,
        "times": list(map(_svg, times)),
        "roofline": (figure := roofline(rows)) and _svg(figure),
        "start_up": _svg(charts.start_up(rows)),
    }


def _spread(rows: Named) -> Markup:
    timed = [(name, row) for name, row in rows if row.time]
    return _svg(charts.spread(timed)) if timed else Markup()


def _hardware(row: Row, runs: Mapping[str, Run]) -> str:
    rows = [other for run in runs.values() for other in run.results]
    # A cluster's rows name their host, since several hosts may have the same model of device.
    hosts = {other.host for other in rows}
    host = f" in {row.host}" if row.device_class and len(hosts) > 1 else ""
    if row.device_kind == "cpu":
        return ("CPU" if len(runs) == 1 else f"CPU {row.device_name}") + host
    same_model = {other.device_id for other in rows if other.device_name == row.device_name}
    return (
        f"{row.device_name} {row.device_id}" if len(same_model) > 1 else f"{row.device_name}"
    ) + host


def _grouped(named: Named, key: str) -> Iterator[tuple[str, Named]]:
    for value in dict.fromkeys(getattr(row, key) for _, row in named):
        yield value, [(name, row) for name, row in named if getattr(row, key) == value]


def _title(row: Row, rows: list[Row]) -> str:
    return f"{row.plugin} {row.workload_label(rows)}"


def _side_by_side(runs: Mapping[str, Run]) -> Grid | None:
    """A table of times with a column per GPU. Of two runs on one GPU, the later is shown."""
    gpus: dict[str, dict[tuple[str, str], str]] = {}
    rows = [row for run in runs.values() for row in run.results]
    hosts = {_host(row, run) for run in runs.values() for row in run.results}
    for run in runs.values():
        for row in (row for row in run.results if row.device_kind == "gpu"):
            place = f" in {_host(row, run)}" * (len(hosts) > 1)
            gpu = _hardware(row, runs).removesuffix(place) + place
            time = f"{units.duration(row.time)} {row.metric}" if row.time else units.UNKNOWN
            cell = time if row.total else row.status
            gpus.setdefault(gpu, {})[_title(row, rows), row.variant_label] = cell
    cases = dict.fromkeys(case for cells in gpus.values() for case in cells)
    lines = [[*case, *(own.get(case, units.NOTHING) for own in gpus.values())] for case in cases]
    return Grid(["workload", "variant"], list(gpus), lines) if len(gpus) > 1 else None


def _host(row: Row, run: Run) -> str:
    return row.host or str(run.environment.get("host"))


def _svg(figure: Figure) -> Markup:
    return Markup(charts.to_svg(figure))  # matplotlib has escaped the text in it
