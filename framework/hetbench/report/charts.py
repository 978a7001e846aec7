"""The report's charts. A series is a variant on one model of device."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from hetbench.report import units
from hetbench.report.labels import Labels
from hetbench.report.summary import Named, SizeSweep
from hetbench.results.grouping import grouped
from hetbench.results.row import Row

# A dollar sign in a name does not start a formula. Text stays text in the SVG, so that the
# browser's fonts draw any script.
STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
WIDTH_INCHES, INCHES_PER_BAR = 9.5, 0.3
MAX_SIZE_TICKS = 8  # up to this many sizes, each has a tick
MARKERS = "osD^vP*X"
_AS_DURATION = FuncFormatter(lambda seconds, _: units.duration(seconds) if seconds else "0")


def times_by_workload(rows: Named) -> Figure:
    peers = list({row.input_digest: row for _, row in rows}.values())
    places = {row.input_digest: place for place, row in enumerate(peers)}
    labels = list(map(Labels(peers).workload, peers))
    figure, axes = _time_lines(rows, lambda row: places[row.input_digest])
    axes.set_xticks(range(len(labels)), labels)
    if sum(map(len, labels)) > 70:
        axes.tick_params("x", labelrotation=90)
    axes.set(xlabel="workload", xlim=(-0.5, len(labels) - 0.5))
    return figure


def times_by_size(sweep: SizeSweep) -> Figure:
    """On a numeric axis, which is logarithmic if the sizes span a factor of ten."""
    figure, axes = _time_lines(sweep.rows, lambda row: row.params[sweep.parameter])
    sizes = sorted({row.params[sweep.parameter] for _, row in sweep.rows})
    if sizes[0] > 0 and not _is_narrow((sizes[0], sizes[-1])):
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter(NullFormatter())
    if len(sizes) <= MAX_SIZE_TICKS:
        axes.set_xticks(sizes)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda size, _: f"{size:,.12g}"))
    axes.set(xlabel=f"{sweep.parameter}, with {sweep.label}" if sweep.label else sweep.parameter)
    return figure


def _time_lines(rows: Named, position: Callable[[Row], float]) -> tuple[Figure, Axes]:
    """A line for each series, of its rows' times in their metric, with their intervals."""
    figure, axes = new_figure(3.8)
    series = _series(rows)
    lines: list[Any] = []
    for number, unsorted in enumerate(series.values()):
        own = sorted(unsorted, key=position)
        x, y = list(map(position, own)), np.array([row.time for row in own])
        bounds = np.array([row.time_interval or (row.time, row.time) for row in own]).T
        marker = MARKERS[number % len(MARKERS)]
        lines.append(axes.errorbar(x, y, np.abs(bounds - y), marker=marker, ms=4, lw=1, capsize=2))
    axes.set(yscale="log", ylabel=rows[0][1].metric)
    axes.yaxis.set_major_formatter(_AS_DURATION)
    axes.yaxis.set_minor_formatter(_AS_DURATION if _is_narrow(axes.get_ylim()) else NullFormatter())
    axes.grid(axis="y", alpha=0.3)
    figure.legend(lines, list(series), loc="outside right upper")
    return figure, axes


def start_up(rows: Named) -> Figure:
    """Each series' `init` and `compile` times, as the median over its workloads."""
    series = _series(rows)
    parts = {
        phase: {
            place: float(np.median([(row.seconds or {})[phase] or 0 for row in own]))
            for place, own in enumerate(series.values())
        }
        for phase in ("init", "compile")
    }
    unknown = {name for name, row in rows if (row.seconds or {})["compile"] is None}
    labels = [f"{name}, compile {units.UNKNOWN}" if name in unknown else name for name in series]
    figure, axes = _stacked(labels, parts)
    axes.xaxis.set_major_formatter(_AS_DURATION)
    return figure


def phases(rows: Named) -> Figure:
    """Each row's phases as shares of its total, since totals differ by orders of magnitude."""
    parts: dict[str, dict[int, float]] = {}
    for place, (_, row) in enumerate(rows):
        split = _split(row)
        for part, seconds in split.items():
            shares = parts.setdefault(part, {})
            if seconds:
                shares[place] = 100 * seconds / sum(split.values())
    last = ("download", "host", units.UNKNOWN)
    order = [*(part for part in parts if part not in last), *last]
    names = [f"{name}, {units.duration(row.total)}" for name, row in rows]
    figure, axes = _stacked(names, {part: parts[part] for part in order if parts.get(part)})
    axes.set(xlim=(0, 100), xlabel="% of total")
    return figure


def spread(rows: Named) -> Figure:
    """The samples of each row, with a line of dots for each process."""
    figure, axes = new_figure(0.8 + 1.4 * INCHES_PER_BAR * len(rows))
    for place, (_, row) in enumerate(rows):
        processes = row.time_samples
        for number, samples in enumerate(processes):
            # Quantiles keep the page small, and keep the extremes.
            shown = np.quantile(samples, np.linspace(0, 1, min(len(samples), 25)), method="nearest")
            height = place + 0.7 * ((number + 0.5) / len(processes) - 0.5)
            relative = 100 * (shown / (row.time or 1) - 1)
            axes.plot(relative, np.full(len(shown), height), ".", ms=4, color=f"C{place % 10}")
    axes.axvline(0, color="grey", lw=0.5)
    axes.set_xscale("symlog", linthresh=10)
    axes.set_xlim(min(axes.get_xlim()[0], -11), max(axes.get_xlim()[1], 11))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{share:+g}%"))
    axes.set_yticks(range(len(rows)), [name for name, _ in rows])
    axes.set(
        ylim=(len(rows) - 0.5, -0.5), xlabel=f"samples of {rows[0][1].metric}, against their median"
    )
    return figure


def to_svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    return text.getvalue()[text.getvalue().index("<svg") :]


def _series(rows: Named) -> dict[str, list[Row]]:
    groups = grouped(rows, lambda pair: pair[0])
    return {name: [row for _, row in pairs] for name, pairs in groups.items()}


def _split(row: Row) -> dict[str, float]:
    seconds = {phase: value or 0 for phase, value in (row.seconds or {}).items()}
    named = {f"kernel {name}": value for name, value in (row.kernels or {}).items()}
    parts = {"upload": seconds["upload"], **(named or {"compute": seconds["kernel"]})}
    rest = units.UNKNOWN if row.has_unknown_phases else "host"
    parts["download"] = seconds["download"]
    return {**parts, rest: max(seconds["total"] - sum(parts.values()), 0)}


def _stacked(names: Sequence[str], parts: dict[str, dict[int, float]]) -> tuple[Figure, Axes]:
    """A bar for each name. Each part gives its widths by the index of the name."""
    figure, axes = new_figure(0.7 + max(INCHES_PER_BAR * len(names), 0.19 * len(parts)))
    left, palette = np.zeros(len(names)), mpl.colormaps["tab20" if len(parts) > 10 else "tab10"]
    for number, (part, by_place) in enumerate(parts.items()):
        places, widths = list(by_place), list(by_place.values())
        axes.barh(places, widths, left=left[places], label=part, color=palette(number % 20))
        left[places] += widths
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    figure.legend(loc="outside right upper")
    return figure, axes


def new_figure(height: float) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH_INCHES, height), layout="constrained")
    return figure, figure.subplots()


def _is_narrow(limits: tuple[float, float]) -> bool:
    return limits[1] < 10 * limits[0]
