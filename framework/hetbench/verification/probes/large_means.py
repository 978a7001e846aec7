"""Finds whether a formula multiplies a cancelling sum by an input's large mean.

Attention's gradient does that with the keys. The reference survives it, since it rounds each score
once and the errors cancel with the terms. A fused kernel computes the scores again, and the mean
then magnifies its errors twice over. A layer norm only subtracts the mean, and gets no such room,
so a variance that is taken in one pass still fails.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hetbench.verification.arrays import finite, sampled, size_of, summaries, widened
from hetbench.verification.probes.scales import SINGLE_RMS, VISIBLE_UNITS

Arrays = Mapping[str, Any]

SAMPLE_SIZE, LEAST_SIZE = 256, 16  # fewer values may lie close together by chance
LARGE_MEAN = 100  # in standard deviations
CLEAR_STEP = 2.0**-7  # a probe whose change is far above any noise
LEAST_MAGNIFICATION = 32  # a long sum alone can make this much noise


def magnified_errors(
    floats: Arrays,
    truth: Arrays,
    least_step: float,
    answer_moving: Callable[[Sequence[str], float], Arrays],
) -> dict[str, float]:
    """For each output of such a formula, the error that it may have, in unit roundoffs.

    `answer_moving` moves some of the inputs, `floats`, at random by up to a step. If the last bits
    of the other inputs stir up far more than their share, the formula magnifies its own errors.
    """
    others = [name for name, array in floats.items() if not _has_large_mean(array)]
    if len(others) in (0, len(floats)):
        return {}

    def changes(step: float) -> dict[str, float]:
        answer = answer_moving(others, step)
        return {name: _distance(answer[name], right) / step for name, right in truth.items()}

    noise, signal, found = changes(least_step), changes(CLEAR_STEP), {}
    for name, right in truth.items():
        scale = signal[name] + _distance(right, None)
        if VISIBLE_UNITS * noise[name] > LEAST_MAGNIFICATION * scale > 0:
            found[name] = SINGLE_RMS / 2 * VISIBLE_UNITS * noise[name] / scale
    return found


def _has_large_mean(array: Any) -> bool:
    if size_of(array) < LEAST_SIZE:
        return False
    places = np.random.default_rng(0).integers(size_of(array), size=SAMPLE_SIZE)
    values = sampled(array, places).astype(complex)
    return bool((values != values[0]).any() and abs(values.mean()) > LARGE_MEAN * values.std())


def _distance(one: Any, other: Any) -> float:
    """The sum of the absolute differences, from zero if `other` is None."""
    return sum(total for (total,) in summaries(_piece_distance, one, other))


def _piece_distance(one: Any, other: Any) -> tuple[Any]:
    return (abs(finite(widened(one) if other is None else widened(one) - widened(other))).sum(),)
