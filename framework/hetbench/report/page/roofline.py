"""The roofline chart: each row's floating-point rate against its arithmetic intensity."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from hetbench.report.page.charts import MARKERS, new_figure
from hetbench.report.summary import Named
from hetbench.results.grouping import grouped
from hetbench.results.row import PRECISIONS, Row

AXIS_LIMIT = 1e40  # only an edited result file goes past it, and matplotlib would overflow
MARKER_ROOM = 0.04  # the share of each axis that a marker covers in the narrow drawing
ROOF_STYLES = ("-", "--", ":", "-.")

Limits = tuple[float, float]


class Point(NamedTuple):
    series: str
    row: Row
    intensity: float  # operations per byte
    gigaflops: float


class Roof(NamedTuple):
    """A device's peak rates per second, for one mix of precisions."""

    operations: float
    bandwidth: float

    @property
    def ridge(self) -> float:
        """The intensity from which arithmetic is the limit."""
        return self.operations / self.bandwidth

    def gigaflops_at(self, intensity: float) -> float:
        return min(self.operations, self.bandwidth * intensity) / 1e9


def roofline_chart(rows: Named) -> Figure | None:
    """None unless a row has both kinds of work. A device has a roof if its ceilings are known."""
    points = [
        Point(name, row, row.flops_per_second / row.bytes_per_second, row.flops_per_second / 1e9)
        for name, row in rows
        if row.flops_per_second and row.bytes_per_second
    ]
    points = [point for point in points if _fit_axes(point.intensity, point.gigaflops)]
    if not points:
        return None
    roofs = dict(filter(None, (_roof(point.row) for point in points)))
    corners = [*(point.intensity for point in points), *(roof.ridge for roof in roofs.values())]
    x_limits = min(corners) / 4, max(corners) * 4
    rates = [point.gigaflops for point in points]
    rates += [roof.gigaflops_at(x) for roof in roofs.values() for x in x_limits]
    y_limits = min(rates) / 1.5, max(rates) * 1.5
    shown = _apart(points, x_limits, y_limits)

    figure, axes = new_figure(4.2)
    series, lines = grouped(shown, lambda point: point.series), []
    for number, group in enumerate(series.values()):
        x, y = [point.intensity for point in group], [point.gigaflops for point in group]
        lines += axes.plot(x, y, MARKERS[number % len(MARKERS)], ms=5, zorder=3)
    for number, roof in enumerate(roofs.values()):
        x, style = [x_limits[0], roof.ridge, x_limits[1]], ROOF_STYLES[number % len(ROOF_STYLES)]
        lines += axes.plot(x, list(map(roof.gigaflops_at, x)), style, color="grey", lw=1)
    axes.set(xscale="log", yscale="log", xlim=x_limits, ylim=y_limits)
    axes.set(xlabel="floating-point operations per byte", ylabel="GFLOP/s of kernel")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axis.set_minor_formatter(NullFormatter())
    if y_limits[1] < 10 * y_limits[0]:  # there may be no major tick
        axes.yaxis.set_minor_formatter(axes.yaxis.get_major_formatter())
    axes.grid(alpha=0.3)
    figure.legend(lines, [*series, *roofs])
    if len(shown) < len(points):
        figure.set_label(
            f"Where points would overlap, only the fastest is drawn: {len(shown):,} of "
            f"{len(points):,}. The workloads' tables have every rate."
        )
    return figure


def _apart(points: Sequence[Point], x_limits: Limits, y_limits: Limits) -> list[Point]:
    """The points that no faster one covers on logarithmic axes, fastest first.

    The variants of a workload have one intensity, so those of like speed fall on one spot.
    """
    room = MARKER_ROOM * np.log([high / low for low, high in (x_limits, y_limits)])
    kept, places = [], np.empty((0, 2))
    for point in sorted(points, key=lambda point: -point.gigaflops):
        place = np.log([point.intensity, point.gigaflops])
        if not (abs(places - place) < room).all(axis=1).any():
            kept.append(point)
            places = np.vstack([places, place])
    return kept


def _fit_axes(*values: float) -> bool:
    return all(1 / AXIS_LIMIT < value < AXIS_LIMIT for value in values)


def _roof(row: Row) -> tuple[str, Roof] | None:
    """The roof over a row, with its label."""
    amounts, rates = row.work_amounts or {}, row.ceiling_rates or {}
    used = [name for name in PRECISIONS if amounts.get(name)]
    if not all(rates.get(name) for name in (*used, "copy")):
        return None
    peak = sum(amounts[name] for name in used) / sum(amounts[name] / rates[name] for name in used)
    if not _fit_axes(peak, rates["copy"]):
        return None
    return f"roof of {row.device_label}, {' and '.join(used)}", Roof(peak, rates["copy"])
