"""The charts of a tuning run."""

import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hetbench.report import units
from hetbench.report.page.charts import new_figure, set_time_axis
from hetbench.report.tuning.effects import effects
from hetbench.results.tuning import Search

MAX_DOTS = 2000  # each is an element of the page
INCHES_PER_BAR = 0.3


def charts_of(search: Search) -> list[Figure]:
    if not search.ranked:
        return []
    factors = effects(search)
    return [best_by_trial(search), *([option_effects(factors)] if factors else [])]


def best_by_trial(search: Search) -> Figure:
    figure, axes = new_figure(3.6)
    times = np.array([trial.time or np.nan for trial in search.trials])
    numbers, step = np.arange(1, len(times) + 1), math.ceil(len(times) / MAX_DOTS)
    axes.plot(numbers[::step], times[::step], ".", color="grey", ms=3, label="a verified trial")
    axes.step(numbers, np.fmin.accumulate(times), where="post", label="the best so far")
    if search.default and search.default.time:
        axes.axhline(search.default.time, color="black", lw=1, ls="--", label="the default")
    wrong = [number for number, trial in enumerate(search.trials, 1) if trial.is_bug][:MAX_DOTS]
    if wrong:  # along the top edge, since they have no time
        edge = axes.get_xaxis_transform()
        axes.plot(wrong, [0.98] * len(wrong), "x", color="#c21325", transform=edge, label="wrong")
    set_time_axis(axes, search.metric)
    axes.set_xlabel("trial")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    figure.legend()
    figure.set_label("The best time against trials.")
    return figure


def option_effects(factors: dict[str, float]) -> Figure:
    figure, axes = new_figure(1 + INCHES_PER_BAR * len(factors))
    bars = axes.barh(range(len(factors)), [factor - 1 for factor in factors.values()], left=1)
    axes.bar_label(bars, list(map(units.factor, factors.values())), padding=3)
    axes.set_yticks(range(len(factors)), list(factors))
    axes.invert_yaxis()
    axes.margins(x=0.15)
    figure.set_label("Which options mattered: the time at the slowest value over the fastest.")
    return figure
