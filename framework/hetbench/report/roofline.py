"""The roofline chart: each row's floating-point rate against its arithmetic intensity."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from hetbench.report.charts import MARKERS, new_figure
from hetbench.report.summary import Named
from hetbench.results.grouping import grouped
from hetbench.results.row import PRECISIONS, Row

AXIS_LIMIT = 1e40  # only an edited result file goes past it, and matplotlib would overflow


def roofline(rows: Named) -> Figure | None:
    """None unless a row has both kinds of work. A device has a roof if its ceilings are known."""
    points = [
        (name, row, row.flops_per_second / row.bytes_per_second, row.flops_per_second / 1e9)
        for name, row in rows
        if row.flops_per_second and row.bytes_per_second
    ]
    points = [point for point in points if _fit_axes(*point[2:])]
    if not points:
        return None
    figure, axes = new_figure(4.2)
    series = grouped(points, lambda point: point[0])
    lines, names = [], list(series)
    for number, own in enumerate(series.values()):
        x, y = zip(*(point[2:] for point in own), strict=True)
        lines += axes.plot(x, y, MARKERS[number % len(MARKERS)], ms=5, zorder=3)
    roofs = dict(filter(None, (_roof(point[1]) for point in points)))
    corners = [*(point[2] for point in points), *(peak / width for peak, width in roofs.values())]
    low, high = min(corners) / 4, max(corners) * 4
    for number, (label, (peak, bandwidth)) in enumerate(roofs.items()):
        intensities = np.array([low, peak / bandwidth, high])
        rates = np.minimum(peak, bandwidth * intensities) / 1e9
        style = ("-", "--", ":", "-.")[number % 4]
        lines += axes.plot(intensities, rates, style, color="grey", lw=1)
        names.append(label)
    axes.set(xscale="log", yscale="log", xlim=(low, high))
    axes.set(xlabel="floating-point operations per byte", ylabel="GFLOP/s of kernel")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
    figure.legend(lines, names, loc="outside right upper")
    return figure


def _fit_axes(*values: float) -> bool:
    return all(1 / AXIS_LIMIT < value < AXIS_LIMIT for value in values)


def _roof(row: Row) -> tuple[str, tuple[float, float]] | None:
    """The label of the row's roof, its peak rate for the row's mix of precisions, and its slope."""
    amounts, rates = row.work_amounts or {}, row.ceiling_rates or {}
    used = [name for name in PRECISIONS if amounts.get(name)]
    if not all(rates.get(name) for name in (*used, "copy")):
        return None
    peak = sum(amounts[name] for name in used) / sum(amounts[name] / rates[name] for name in used)
    if not _fit_axes(peak, rates["copy"]):
        return None
    return f"roof of {row.device_label}, {' and '.join(used)}", (peak, rates["copy"])
