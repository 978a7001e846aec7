"""Estimates from a search's trials how much each option mattered."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hetbench.results.tuning import Search

MAX_LEVELS = 8  # an option with more values has neighbouring ones pooled
FITTING_ROUNDS = 20


def effects(search: Search) -> dict[str, float]:
    """For each option, the factor between its slowest and its fastest value; the largest first.

    The logarithms of the times are fitted as a sum with a term for each option, so that an option
    gets no credit for the others' values that the search happened to try it with.
    """
    trials = search.ranked
    if len(trials) < 2:
        return {}
    residuals = np.log([trial.time or 1 for trial in trials])
    residuals -= residuals.mean()
    levels = {
        name: _levels([trial.options.get(name) for trial in trials]) for name in search.searched
    }
    terms = {name: np.zeros(level_by_trial.max() + 1) for name, level_by_trial in levels.items()}
    for _ in range(FITTING_ROUNDS):
        for name, level_by_trial in levels.items():
            residuals += terms[name][level_by_trial]
            terms[name] = np.bincount(level_by_trial, residuals) / np.bincount(level_by_trial)
            residuals -= terms[name][level_by_trial]
    factors = {name: float(np.exp(np.ptp(term))) for name, term in terms.items()}
    return dict(sorted(factors.items(), key=lambda pair: -pair[1]))


def _levels(values: Sequence[Any]) -> Any:
    """Numbers the distinct values from 0, and gives the number of each of these."""
    is_numeric = all(type(value) in (int, float) for value in values)
    keys = np.array(values, float) if is_numeric else np.array(list(map(str, values)))
    distinct, levels = np.unique(keys, return_inverse=True)
    if is_numeric and len(distinct) > MAX_LEVELS:
        return levels * MAX_LEVELS // len(distinct)
    return levels
