"""Runs as one self-contained HTML page."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
from markupsafe import Markup
from matplotlib.figure import Figure
from msgspec import structs

from hetbench.plugin.declarations import Metric
from hetbench.report import charts, units
from hetbench.report.labels import Labels
from hetbench.report.roofline import roofline
from hetbench.report.sections import Grid, sections_of
from hetbench.report.summary import Named, size_sweeps, summary_sentences, summary_table
from hetbench.results.grouping import grouped
from hetbench.results.row import Row
from hetbench.results.run import Results
from hetbench.support.files import write_whole


class _Hardware:
    """Names the hardware of a row, with as much as tells it from the rest in these runs."""

    def __init__(self, runs: Mapping[str, Results]) -> None:
        rows = [row for run in runs.values() for row in run.results]
        self._has_several_runs = len(runs) > 1
        self._has_several_hosts = len({row.host for row in rows}) > 1
        self._repeated_models = {
            model
            for model, own in grouped(rows, lambda row: row.device_name).items()
            if len({row.device_id for row in own}) > 1
        }

    def name(self, row: Row) -> str:
        # A cluster's rows name their host, since several hosts may have the same model of device.
        host = f" in {row.host}" if row.device_class and self._has_several_hosts else ""
        if row.device_kind == "cpu":
            return f"CPU {row.device_name}{host}" if self._has_several_runs else f"CPU{host}"
        identity = f" {row.device_id}" if row.device_name in self._repeated_models else ""
        return f"{row.device_name}{identity}{host}"


def write_page(runs: Mapping[str, Results], path: str | Path) -> None:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    runs = _with_one_metric_per_plugin(_encodable(dict(runs)))
    rows = [row for run in runs.values() for row in run.results]
    labels, hardware = Labels(rows), _Hardware(runs)
    named = _named(runs, hardware)
    verified = [(name, row) for name, row in named if row.total]
    with mpl.rc_context(charts.STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        html = templates.get_template("page.html").render(
            runs=runs,
            sections={label: list(sections_of(run)) for label, run in runs.items()},
            labels={label: Labels(run.results) for label, run in runs.items()},
            verified=sum(row.status == "verified" for _, row in named),
            bad=sum(row.status in ("wrong", "failed") for row in rows),
            skipped=sum(row.status == "skipped" for row in rows),
            summaries=[
                (plugin, summary_table(own), summary_sentences(own))
                for plugin, own in _grouped(named, "plugin")
            ],
            plugins=[_plugin_charts(*group) for group in _grouped(verified, "plugin")],
            workloads=[
                (_title(own[0][1], labels), _svg(charts.phases(own)), _spread(own))
                for _, own in _grouped(verified, "input_digest")
            ],
            gpus=_side_by_side(runs, labels, hardware),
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
                structs.replace(r, metric=metrics.setdefault(r.plugin, r.metric))
                for r in run.results
            ],
        )
        for label, run in runs.items()
    }


def _named(runs: Mapping[str, Results], hardware: _Hardware) -> Named:
    """The rows with their series' names, which name the run only if they must."""
    labelled = [(label, row) for label, run in runs.items() for row in run.results if row.device]
    names = [f"{row.variant_label} on {hardware.name(row)}" for _, row in labelled]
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


def _grouped(named: Named, field: str) -> Iterable[tuple[str, Named]]:
    return grouped(named, lambda pair: getattr(pair[1], field)).items()


def _title(row: Row, labels: Labels) -> str:
    return f"{row.plugin} {labels.workload(row)}"


def _side_by_side(runs: Mapping[str, Results], labels: Labels, hardware: _Hardware) -> Grid | None:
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
    lines = [[*case, *(own.get(case, units.NOTHING) for own in gpus.values())] for case in cases]
    return Grid(["workload", "variant"], list(gpus), lines) if len(gpus) > 1 else None


def _host(row: Row, run: Results) -> str:
    return row.host or str(run.environment.get("host"))


def _svg(figure: Figure) -> Markup:
    return Markup(charts.to_svg(figure))  # matplotlib has escaped the text in it
