"""Recognises a float32 answer that was reached by adding one term again and again.

Such a sum rounds in the same direction at every step, and so drifts far beyond the usual bounds.
`probes.equal_terms` gives it room if an input holds the terms. Here none does: the term is a time
step, say, or a function of a row of zeros. Nothing then shows that there is a sum, and room for
every answer would let real faults pass. So the drift itself is computed, for each number of terms
that the problem suggests, and only an answer with that very drift is excused.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from hetbench.verification.arrays import (
    Derived,
    counting,
    dtype_of,
    finite,
    namespace,
    sampled,
    size_of,
    spans,
    summaries,
    widened,
)
from hetbench.verification.probes.equal_terms import LEAST_TERMS, MOST_TERMS, SINGLE_UNIT
from hetbench.verification.probes.scales import SINGLE_RMS

TERM_UNITS = 4  # by which a kernel's own term may differ from the true one
MOST_BINADES = 52  # that a sum passes through, down to zero and up again


class _Sum(NamedTuple):
    """`count` terms are added to `start`, and the result is divided by `divisor`."""

    count: Any
    start: Any = 0.0
    divisor: int = 1


class _Ramp(Derived):
    """Each element's index along an axis, plus `first`."""

    def __init__(self, like: Any, axis: int, first: int) -> None:
        super().__init__(np.asarray, like)
        self._stride, self._length = math.prod(self.shape[axis + 1 :]), self.shape[axis]
        self._first = first

    def piece(self, start: int, stop: int) -> Any:
        return self.at(counting(stop - start, self.source) + start)

    def at(self, places: Any) -> Any:
        return places // self._stride % self._length + self._first


def drifted_truths(
    truth: Any, given: Any, scaled_errors: Any, inputs: Mapping[str, Any], numbers: Iterable[int]
) -> Iterator[Derived]:
    """The truth as each serial sum that explains the worst element would give it.

    An element that lies nearer to the truth itself keeps that. `numbers` are the whole numbers
    among the problem's parameters, any of which may count the terms.
    """
    places = np.array([_place_of_largest(scaled_errors)])
    right, found = (sampled(array, places).astype(float) for array in (truth, given))
    for count, start, divisor in _possible_sums(truth, inputs, numbers):
        own_count = count.at(places) if isinstance(count, _Ramp) else count
        own_start = sampled(start, places) if hasattr(start, "shape") else start
        if abs(found - right) > own_count * SINGLE_UNIT * (abs(right) + abs(own_start)):
            continue  # no sum of so few terms drifts so far
        nearest = _nearest(right, found, own_count, own_start, divisor)
        if abs(nearest - found) <= SINGLE_RMS * SINGLE_UNIT * abs(found):
            yield Derived(_nearest, truth, given, count, start, divisor)


def _place_of_largest(array: Any) -> int:
    rows = zip(summaries(_largest, array), spans(array), strict=True)
    (_, place), (start, _) = max(rows)
    return start + int(place)


def _largest(values: Any) -> tuple[Any, Any]:
    """Both are float64, since `summaries` stacks them."""
    return widened(values).max(), widened(values.argmax())


def _possible_sums(truth: Any, inputs: Mapping[str, Any], numbers: Iterable[int]) -> Iterator[_Sum]:
    shape, counts = tuple(truth.shape), set(numbers)
    starts = [0.0]
    for array in inputs.values():
        counts |= {*array.shape, size_of(array) // size_of(truth)}
        if dtype_of(array).kind in "iu" and size_of(array) == 1:
            counts.add(int(sampled(array, np.array([0]))[0]))
        if dtype_of(array) == np.float32 and tuple(array.shape) == shape:
            starts.append(array)
    for count in sorted(count for count in counts if LEAST_TERMS <= count <= MOST_TERMS):
        yield from (_Sum(count, start) for start in starts)
        yield _Sum(count, divisor=count)
    for axis in (axis for axis, length in enumerate(shape) if LEAST_TERMS <= length <= MOST_TERMS):
        yield from (_Sum(_Ramp(truth, axis, first)) for first in (0, 1))


def _nearest(truth: Any, given: Any, count: Any, start: Any, divisor: int) -> Any:
    """For a piece: the truth, or the sum's result if that is nearer to what was given."""
    xp, truth, given = namespace(given), widened(truth), widened(given)
    zeros = xp.zeros_like(truth)
    term = finite((truth * divisor - start) / (zeros + count))
    margin = TERM_UNITS * SINGLE_UNIT * abs(term)
    # A larger term never gives a smaller sum.
    low, high = (
        _serial_sum(zeros + start, own, zeros + count) / divisor
        for own in (term - margin, term + margin)
    )
    drifted = xp.minimum(xp.maximum(given, low), high)
    return xp.where(abs(drifted - given) < abs(truth - given), drifted, truth)


def _serial_sum(total: Any, term: Any, left: Any) -> Any:
    """What `left` additions in float32 give. Between two powers of two, each adds the same."""
    xp = namespace(total)
    for _ in range(MOST_BINADES):
        for _ in range(3):  # across the power of two, and on to a last bit that ties keep even
            after = xp.where(left > 0, _rounded_to_single(total + term), total)
            total, left = after, xp.clip(left - 1, 0, None)
        step = _rounded_to_single(total + term) - total
        power = abs(total / xp.frexp(total)[0]) / 2  # the largest that is not above the total
        room = xp.where(step * total > 0, 2 * power - abs(total), abs(total) - power)
        steps = xp.minimum(xp.clip(finite(xp.floor(room / abs(step))) - 1, 0, None), left)
        total, left = total + steps * step, left - steps
    return total


def _rounded_to_single(values: Any) -> Any:
    """By arithmetic, since JAX's compiler drops a cast to float32 and back on a GPU."""
    xp = namespace(values)
    fractions = xp.frexp(values)[0]
    return finite(values / fractions) * (xp.round(fractions / SINGLE_UNIT) * SINGLE_UNIT)
