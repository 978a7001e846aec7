"""A model of a space's times: a Gaussian process that learns which options matter, and how.

Two configurations are expected to be alike as far as their options are near. For a number there are
three kinds of nearness: in size, in the power of two that divides it, and plain equality. Each kind
of each option has a weight, which is fitted to the trials so far.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from hetbench.devices.base import Array
from hetbench.tools.tune.space import Point, Space

# Each fit takes this many steps up the likelihood, from the weights of the last fit.
LEARNING_STEPS, LEARNING_RATE = 4, 0.2
# Log-normal priors keep a few trials from switching an option off, or from explaining all by it.
PRIOR_WEIGHT, PRIOR_NOISE, PRIOR_DEVIATION = 0.1, 0.02, 1.5
MIN_NOISE = 1e-3
EXPLORATION = 1.5  # standard deviations, by which a configuration is given the benefit of doubt
MAX_ALIGNMENT = 6  # multiples of 64 all count as equally aligned


class _Axis(NamedTuple):
    column: int
    values: Sequence[Any]
    log_range: float | None  # of three or more numbers; None for other values


class Model:
    def __init__(self, space: Space) -> None:
        self._axes = [
            _Axis(column, values, _log_range(values))
            for column, values in enumerate(space.axes.values())
            if len(values) > 1
        ]
        first = np.zeros(1, int)
        kinds = sum(len(_distances(axis, first, first)) for axis in self._axes)
        self._prior = np.log([*[PRIOR_WEIGHT] * kinds, 1.0, PRIOR_NOISE])
        self._logs = self._prior.copy()  # of the weights, the variance and the noise

    def choose(
        self,
        tried: Sequence[Point],
        times: Sequence[float],
        pending: Sequence[Point],
        candidates: Sequence[Point],
        count: int,
    ) -> list[Point]:
        """The candidates that may be fastest, unlike each other and the `pending` ones.

        The time of a configuration that failed is infinite.
        """
        scores, known, others = _scores(times), np.array([*tried, *pending]), np.array(candidates)
        self._learn(known[: len(tried)], scores)
        variance, noise = np.exp(self._logs[-2:]) + np.array([0, MIN_NOISE])
        covariance = self._covariance(known, known) + noise * np.eye(len(known))
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        projected, timed = whitening @ self._covariance(known, others), slice(len(tried))
        means = whitening[timed, timed] @ scores @ projected[timed]
        variances = variance - np.einsum("ij,ij->j", projected, projected)
        chosen = []
        for _ in range(min(count, len(candidates))):
            best = int(np.argmin(means - EXPLORATION * np.sqrt(variances.clip(0))))
            chosen.append(candidates[best])
            # This trial will also show how fast its neighbours are, so their variance falls.
            shared = self._covariance(others[[best]], others)[0] - projected[:, best] @ projected
            shared /= np.sqrt(max(variances[best], 0) + noise)
            projected, variances = np.vstack([projected, shared]), variances - shared**2
            means[best] = np.inf
        return chosen

    def _covariance(self, rows: Array, columns: Array) -> Array:
        weights, total = iter(np.exp(self._logs)), np.zeros((len(columns), len(rows)))
        for axis in self._axes:
            indexes, places = np.unique(columns[:, axis.column], return_inverse=True)
            kinds = _distances(axis, indexes, rows[:, axis.column])
            total += np.sum([next(weights) * kind for kind in kinds], axis=0)[places]
        covariance: Array = next(weights) * np.exp(-total.T)
        return covariance

    def _learn(self, points: Array, scores: Array) -> None:
        """Move the parameters' logarithms up the gradient of the posterior's logarithm."""
        columns = [(axis, points[:, axis.column]) for axis in self._axes]
        kinds = np.array([kind for axis, at in columns for kind in _distances(axis, at, at)])
        kinds, identity = kinds.reshape(len(kinds), -1), np.eye(len(points))
        for _ in range(LEARNING_STEPS):
            weights, (variance, noise) = np.exp(self._logs[:-2]), np.exp(self._logs[-2:])
            covariance = variance * np.exp(-weights @ kinds).reshape(identity.shape)
            inverse = np.linalg.inv(covariance + (noise + MIN_NOISE) * identity)
            misfit = (np.outer(fitted := inverse @ scores, fitted) - inverse) / 2
            weighted = (misfit * covariance).ravel()
            slope = np.r_[-weights * (kinds @ weighted), weighted.sum(), noise * misfit.trace()]
            slope -= (self._logs - self._prior) / PRIOR_DEVIATION**2
            self._logs += LEARNING_RATE * np.tanh(slope / 2)


def _scores(times: Sequence[float]) -> Array:
    """Normal scores of the times' ranks, so that no very slow configuration hides the others."""
    ordered = np.sort(times)
    ranks = (np.searchsorted(ordered, times) + np.searchsorted(ordered, times, "right")) / 2
    return np.array([NormalDist().inv_cdf(rank / len(times)) for rank in ranks])


def _log_range(values: Sequence[Any]) -> float | None:
    ends = [values[0], values[-1]] if isinstance(values, range) else values
    if len(values) < 3 or not all(type(value) in (int, float) for value in ends):
        return None
    sizes = np.arcsinh(np.array(ends, float))
    return float(np.ptp(sizes))


def _distances(axis: _Axis, rows: Array, columns: Array) -> list[Array]:
    """Each kind of distance, from 0 to about 1, between the values with these indexes."""
    kinds = [(rows[:, None] != columns).astype(float)]
    if axis.log_range:
        left = np.array([axis.values[index] for index in rows], float)
        right = np.array([axis.values[index] for index in columns], float)
        kinds.append(2 * abs(np.arcsinh(left)[:, None] - np.arcsinh(right)) / axis.log_range)
        kinds.append((_alignment(left)[:, None] != _alignment(right)).astype(float))
    return kinds


def _alignment(numbers: Array) -> Array:
    """How many times two divides each number, up to `MAX_ALIGNMENT`."""
    powers: Array = (numbers[:, None] % 2.0 ** np.arange(1, MAX_ALIGNMENT + 1) == 0).sum(axis=1)
    return powers
