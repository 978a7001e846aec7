"""The report's bar charts. The browser lays them out, so that names of any length wrap."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hetbench.report import units
from hetbench.report.sections import time_with_margin
from hetbench.report.summary import Named, Standing, by_name
from hetbench.results.row import Row

DOTS_PER_PROCESS = 11  # quantiles keep the page small, and keep the extremes
# The axis of the samples' spread is linear within this share of the median, and then logarithmic.
LINEAR_SPREAD = 0.05
WIDEST_SPREAD = 4  # a sample that is further from the median than this factor is drawn at the edge
SPREAD_TICKS = {"half": 0.5, "-10%": 0.9, "median": 1, "+10%": 1.1, "twice": 2}


class Bar(NamedTuple):
    """A line of a chart: a bar of coloured `parts`, each a share of the full width, or `dots`."""

    label: str
    text: str
    parts: Mapping[str, float] = {}
    dots: str = ""  # an SVG path in a square of side 100


def ranking(standings: Sequence[Standing], workload_count: int) -> list[Bar]:
    """Each variant's speed as a share of the fastest's."""
    bars = []
    for name, rows, wins, slowdown in standings:
        if workload_count == 1:
            time = time_with_margin(rows[0].time, rows[0].time_interval)
            words = [time, "the fastest" if wins else f"{units.factor(slowdown)} as long"]
        else:
            words = [f"{units.factor(slowdown)} as long"]
            if wins:
                words.append(f"fastest on {wins}")
            if len(rows) < workload_count:
                words.append(f"timed on only {len(rows)}")
        bars.append(Bar(name, ", ".join(words), {rows[0].device_kind or "cpu": 1 / slowdown}))
    return bars


def phases(rows: Named) -> list[Bar]:
    """Each row's phases as shares of its total, since totals differ by orders of magnitude."""
    return [Bar(name, units.duration(row.total), _phase_shares(row)) for name, row in rows]


def _phase_shares(row: Row) -> dict[str, float]:
    seconds = {phase: (row.seconds or {})[phase] or 0 for phase in ("upload", "kernel", "download")}
    rest = units.UNKNOWN if row.has_unknown_phases else "host"
    seconds[rest] = max((row.total or 0) - sum(seconds.values()), 0)
    return _shares(seconds, sum(seconds.values()))


def kernels(row: Row) -> list[Bar]:
    """A row's kernels, longest first, as shares of their sum."""
    times = row.kernels or {}
    whole = sum(times.values())
    return [
        Bar(name, units.duration(seconds), _shares({"kernel": seconds}, whole))
        for name, seconds in sorted(times.items(), key=lambda kernel: -kernel[1])
    ]


def start_up(rows: Named) -> list[Bar]:
    """Each series' `init` and `compile` times, as the median over its workloads."""
    series = by_name(rows)
    medians = {
        name: {
            phase: statistics.median((row.seconds or {})[phase] or 0 for row in group)
            for phase in ("init", "compile")
        }
        for name, group in series.items()
    }
    longest = max((sum(times.values()) for times in medians.values()), default=0)
    bars = []
    for name, times in medians.items():
        text = units.duration(sum(times.values()))
        if any((row.seconds or {})["compile"] is None for row in series[name]):
            text += f", compile {units.UNKNOWN}"
        bars.append(Bar(name, text, _shares(times, longest)))
    return bars


def _shares(seconds: Mapping[str, float], whole: float) -> dict[str, float]:
    return {part: time / whole for part, time in seconds.items() if time}


def spread(rows: Named) -> list[Bar]:
    """Each row's samples around their median, with a line of dots for each process."""
    return [
        Bar(name, time_with_margin(row.time, row.time_interval), dots=_dots(row))
        for name, row in rows
        if row.time
    ]


def _dots(row: Row) -> str:
    dots = []
    for process, samples in enumerate(row.time_samples):
        height = 100 * (process + 1) / (len(row.time_samples) + 1)
        ordered = sorted(samples)
        places = np.linspace(0, len(ordered) - 1, min(len(ordered), DOTS_PER_PROCESS), dtype=int)
        ratios = (ordered[place] / (row.time or 1) for place in places)
        dots += [f"M{spread_position(ratio):.1f} {height:.0f}h0" for ratio in ratios]
    return "".join(dots)


def spread_position(ratio: float) -> float:
    """Where a sample that is `ratio` times the median lies on the axis, from 2 to 98."""
    within = min(max(ratio, 1 / WIDEST_SPREAD), WIDEST_SPREAD)
    stretched, edge = (math.asinh(math.log(x) / LINEAR_SPREAD) for x in (within, WIDEST_SPREAD))
    return 50 + 48 * stretched / edge
