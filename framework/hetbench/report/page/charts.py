"""The report's charts of time against workload. A figure's label is its caption."""

import math
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from hetbench.report import units
from hetbench.report.labels import Labels
from hetbench.report.summary import Named, SizeSweep, by_name, size_sweeps, standings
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
}
WIDTH_INCHES = 10.5
MARKERS = "osD^vP*X"
MAX_SERIES = 10  # there are as many distinct colours, and more lines cannot be followed
MAX_SWEEPS = 12  # with more sweeps than this, all the workloads share one chart
MAX_SIZE_TICKS = 8  # up to this many sizes, each has a tick
MAX_MARKED = 24  # with more points than this in a series, markers would run together
MAX_TICK_LENGTH = 16  # if a workload has a longer name, the axis numbers the workloads
_AS_DURATION = FuncFormatter(lambda seconds, _: units.duration(seconds) if seconds else "0")


def time_charts(rows: Named) -> list[Figure]:
    """A chart for each numeric sweep, or else one of all the workloads. None for one workload."""
    timed = [(name, row) for name, row in rows if row.time]
    if len({row.input_digest for _, row in timed}) < 2:
        return []
    sweeps = size_sweeps(timed)
    if 0 < len(sweeps) <= MAX_SWEEPS:
        return list(map(times_by_size, sweeps))
    return [times_by_workload(timed)]


def times_by_workload(rows: Named) -> Figure:
    """By name if the names fit an axis, and otherwise in the order of the fastest time."""
    workloads = grouped((row for _, row in rows), lambda row: row.input_digest)
    labels = Labels(row for _, row in rows)
    names = [labels.workload(peers[0]) for peers in workloads.values()]
    has_names = len(names) <= MAX_MARKED and max(map(len, names)) <= MAX_TICK_LENGTH
    order = list(workloads)
    if not has_names:
        order.sort(key=lambda digest: min(row.time or 0 for row in workloads[digest]))
    places = {digest: place for place, digest in enumerate(order, 1)}
    figure, axes = _time_lines(rows, lambda row: places[row.input_digest])
    if has_names:
        axes.set_xticks(list(places.values()), names)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("workload" if has_names else "workloads, from quickest to slowest")
    axes.set_xlim(0.5, len(names) + 0.5)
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
    axes.set_xlabel(sweep.parameter)
    if sweep.label:
        figure.set_label(f"With {sweep.label}. {figure.get_label()}")
    return figure


def _time_lines(rows: Named, position: Callable[[Row], float]) -> tuple[Figure, Axes]:
    """A line for each of the leading series, of its rows' times with their intervals."""
    figure, axes = new_figure(3.8)
    leaders = {standing.name for standing in standings(rows)[:MAX_SERIES]}
    all_series = by_name(rows)
    series = {name: group for name, group in all_series.items() if name in leaders}
    if len(series) < len(all_series):
        figure.set_label(f"The {len(series)} leading variants of {len(all_series)}.")
    lines = []
    for number, group in enumerate(series.values()):
        points = sorted(group, key=position)
        x, y = list(map(position, points)), np.array([row.time for row in points])
        bounds = np.array([row.time_interval or (row.time, row.time) for row in points]).T
        marker, step = MARKERS[number % len(MARKERS)], math.ceil(len(x) / MAX_MARKED)
        (line,) = axes.plot(x, y, marker=marker, markevery=step, ms=4, lw=1)
        axes.fill_between(x, *bounds, color=line.get_color(), alpha=0.2, lw=0)
        lines.append(line)
    set_time_axis(axes, rows[0][1].metric)
    axes.grid(axis="y", alpha=0.3)
    figure.legend(lines, list(series))
    return figure, axes


def new_figure(height: float) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH_INCHES, height), layout="constrained")
    return figure, figure.subplots()


def set_time_axis(axes: Axes, metric: str) -> None:
    """Make the vertical axis logarithmic, with durations as labels. Call this after plotting."""
    axes.set(yscale="log", ylabel=metric)
    axes.yaxis.set_major_formatter(_AS_DURATION)
    axes.yaxis.set_minor_formatter(_AS_DURATION if _is_narrow(axes.get_ylim()) else NullFormatter())


def _is_narrow(limits: tuple[float, float]) -> bool:
    return limits[1] < 10 * limits[0]
