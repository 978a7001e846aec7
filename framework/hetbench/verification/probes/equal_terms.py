"""Finds whether an output holds a long sum of equal terms, and how much room that needs.

Rounding errors usually have random signs, so those of n terms add up to sqrt(n) of them. But a
serial sum rounds equal terms in the same direction every time, and gathers all n. That happens
when each input that is summed over is constant, or has only a few values.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from hetbench.verification.arrays import (
    Derived,
    count_of,
    differ,
    holds_anywhere,
    sampled,
    size_of,
    widened,
    with_element,
)

Arrays = Mapping[str, Any]

LEAST_TERMS = 256  # the usual bounds cover a shorter sum, however its errors add up
MOST_TERMS = 1 << 23  # a longer one stops growing in float32, which is a fault
ERROR_PER_TERM = 3 / 8  # the most that a serial sum can gather, in unit roundoffs of its result
SAMPLE_SIZE = 1024
LEAST_CHANCE = 1 / 64  # the errors of more distinct values than this average out
NEARLY_EQUAL = 1 / 64  # a standard deviation, as a share of the mean
SINGLE_UNIT = 2.0**-24


class _Values(NamedTuple):
    """What a sample says of one input."""

    chance: float  # that two of its values round alike
    steps: float  # its largest value, over the largest power of two that divides them all
    place: int  # of an element near the middle, which is not zero if any is not


def drifts(
    floats: Arrays, truth: Arrays, answer_with: Callable[[Arrays], Arrays]
) -> dict[str, float]:
    """For each output with such a sum, the error that it may gather, in unit roundoffs.

    `floats` are the floating-point inputs, and `answer_with` replaces some of them.
    """
    values = {name: _sample(a) for name, a in floats.items() if size_of(a) >= LEAST_TERMS}
    summed: dict[str, list[tuple[_Values, float]]] = {name: [] for name in truth}
    is_rounded = dict.fromkeys(truth, False)
    for source, own in sorted(values.items(), key=lambda item: -item[1].chance):
        is_varied = own.chance < LEAST_CHANCE
        if is_varied and not any(summed.values()):  # as is usual, and then no call was made
            return {}
        array = floats[source]
        value = sampled(array, np.array([own.place]))
        halved = (value / 2 if value[0] else np.ones(1)).astype(value.dtype)
        answer = answer_with({source: with_element(array, own.place, halved)})
        for name, right in truth.items():
            # The outputs that one element reaches tell how many elements reach one output.
            reached = count_of(Derived(differ, answer[name], right))
            terms = reached * size_of(array) / max(size_of(right), 1)
            is_weight = 0 < terms < 2  # or a bias, which is applied outside the sum
            is_summed = not is_weight if is_varied else terms >= LEAST_TERMS
            if is_summed:
                summed[name].append((own, terms))
                is_rounded[name] |= holds_anywhere(_exceeds_float32, answer[name])
    found = {}
    for name, sources in summed.items():
        chance = math.prod(own.chance for own, _ in sources)
        terms = max((terms for _, terms in sources), default=0)
        # A sum of ones or of other short numbers needs no rounding, and gets no room.
        is_short = terms * math.prod(own.steps for own, _ in sources) * SINGLE_UNIT <= 1
        if chance >= LEAST_CHANCE and (is_rounded[name] or not is_short):
            found[name] = ERROR_PER_TERM * min(terms, MOST_TERMS) * math.sqrt(chance)
    return found


def _sample(array: Any) -> _Values:
    size = size_of(array)
    places = np.unique(np.random.default_rng(0).integers(size, size=SAMPLE_SIZE))
    values = abs(sampled(array, places).astype(complex))
    is_term = np.isfinite(values) & (values > 0)  # adding zero rounds nothing
    values, places = values[is_term], places[is_term]
    if len(values) < 2:
        return _Values(1.0, 1.0, size // 2)
    counts = np.unique(values, return_counts=True)[1]
    chance = float((counts * (counts - 1)).sum()) / (len(values) * (len(values) - 1))
    # Terms round alike, too, if they differ by less than the running sum's last place.
    if values.std() <= values.mean() * min(NEARLY_EQUAL, max(array.shape) * SINGLE_UNIT):
        chance = 1.0
    fractions, exponents = np.frexp(values)
    whole = np.ldexp(fractions, 53).astype(np.int64)
    step = np.ldexp((whole & -whole).astype(float), exponents - 53).min()
    return _Values(chance, float(values.max() / step), int(places[len(places) // 2]))


def _exceeds_float32(values: Any) -> Any:
    return differ(widened(widened(values, 32)), widened(values))
