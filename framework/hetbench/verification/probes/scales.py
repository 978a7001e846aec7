"""Turns the changes that probes make to one output into a scale for each of its elements.

An element's *scale* is its error per unit roundoff. What is gathered here is kept as lists of
pieces, so that it is updated in place in every library.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hetbench.verification.arrays import (
    Derived,
    differ,
    dtype_of,
    finite,
    in_blocks,
    joined,
    namespace,
    pieces,
    read,
    size_of,
    sorted_along,
    spread_over_blocks,
    taken_along,
    widened,
)
from hetbench.verification.layout import applied

Pieces = list[Any]

SMALL_ANSWER = 256  # an output with fewer elements has too few neighbours for a steady estimate
FEW_ELEMENTS = 3  # the RMS of n elements may exceed its bound by this share, over sqrt(n)
VISIBLE_UNITS = 4  # the least step of a probe, in units of the types that the reference works in
LEAST_LIVE_SHARE = 0.01  # if fewer elements follow the inputs smoothly, the probes tell nothing
ORDINARY_TERMS = 4096  # the bounds for float32 and float64 cover a serial sum of this length
SINGLE_RMS, NARROW_RMS = 64, 1.5  # the bounds on the RMS of the scaled errors
SINGLE_IN_HALF = 2.0**-13  # float32's unit roundoff, over float16's
NOISE_WEIGHT = 1 / 8  # with float32's bounds, a kernel may have eight times the formula's noise
NARROW_SHARE = 2.0**-12  # of a float32 computation's scale, that counts in a 16-bit kernel's
CANCELLED_WEIGHT = 6  # the same room in 16 bits, whose bounds are tighter
MOSTLY_CANCELLED = 0.25  # if this share of the elements cancel, the rest may have escaped by chance
SOME_CANCELLED = 0.05  # a share that is worth more probes
# An element whose scale is over this many times its size may hide a cancellation behind it. In a
# tiny problem no other rows would reveal that, so the element counts as cancelling.
ILL_CONDITIONED = 32
LEAST_CANCELLATION = 4  # less noise than this many scales is that of the probe itself


class Calibrated(NamedTuple):
    """One output's truth and scales. For integers, the scales say whether a probe moved them.

    An element of an input that is written in place has the scale zero if it must be left alone.
    """

    truth: Any
    narrow: Any  # for a kernel of 16 bits or fewer, which takes its sums in float32
    wide: Any  # for one that takes its sums in its own precision


class Tally:
    """Gathers the changes of one floating-point output, in floats of `bits` bits."""

    def __init__(self, truth: Any, bits: int) -> None:
        self._truth, self._bits = truth, bits
        self._carried: Pieces = []  # what rounding the inputs does, as a root of a sum of squares
        self._noise: Pieces = []  # what the formula's own steps add, as a sum
        self._added: Pieces = []  # what rounding does to values computed from whole numbers
        self._is_smooth: Pieces = []
        self._probes = self._noise_probes = 0

    def _changes(self, answer: Any, step: float) -> Iterator[Any]:
        return pieces(Derived(_change, answer, self._truth, step or 1.0, bits=self._bits))

    def add_noise(self, answer: Any, step: float) -> None:
        gather(self._noise, _add_magnitude, self._changes(answer, step))
        self._noise_probes += 1

    def noise_level(self) -> float:
        """The RMS of the noise so far."""
        squares = read((applied(_squares, part) for part in self._noise), self._truth)
        return math.sqrt(sum(total for (total,) in squares) / max(size_of(self._truth), 1))

    def add_first(self, answer: Any, step: float) -> None:
        self._carried = list(self._changes(answer, step))

    def add_mirrored(self, answer: Any, step: float) -> None:
        """The mirror image of the first probe shows whether each change is a jump."""
        for number, change in enumerate(self._changes(answer, step)):
            self._carried[number], is_smooth = applied(_mirror, self._carried[number], change)
            self._is_smooth.append(is_smooth)
        self._probes = 1

    def add_probe(self, answer: Any, step: float) -> None:
        gather(self._carried, _add_square, self._changes(answer, step))
        self._probes += 1

    def add_whole_numbers(self, up: Any, down: Any, step: float) -> None:
        changes = zip(self._changes(up, step), self._changes(down, -step), strict=True)
        gather(self._added, _add_magnitude, (applied(_linear_change, *pair) for pair in changes))

    def cancels(self, largest_input: int) -> bool:
        """Whether the formula cancels in a good share of the elements, by the probes so far."""
        # A probe's noise is often zero, so far fewer elements show it than have it.
        limit = _most_noise(largest_input) * self._noise_probes / VISIBLE_UNITS
        count = self._count_cancelling(limit, self._probes**-0.5)
        return count > SOME_CANCELLED * size_of(self._truth)

    def _count_cancelling(self, limit: float, weight: float = 1.0, is_tiny: bool = False) -> int:
        columns = zip(pieces(self._truth), self._carried, self._noise, strict=True)
        masks = (applied(_cancels, *parts, limit, weight, is_tiny=is_tiny) for parts in columns)
        return self.count(masks)

    def calibrated(
        self,
        upward: Any,
        step: float,
        largest_input: int,
        room: float,
        written: Pieces | None,
        vanishing_scale: Callable[[], float],
    ) -> Calibrated:
        """The scales, which use up what was gathered.

        `upward` is the answer to inputs that all moved up by `step`, `room` is a float32 error that
        any element may have, in units, and `written` marks those that may change in place.
        `vanishing_scale` is for an output that is zero for any input.
        """
        truth, carried, noise = self._truth, self._carried, self._noise
        size = size_of(truth)
        if not size:
            return Calibrated(truth, truth, truth)
        live_size = self.count(written) if written else size
        self._share_with_neighbours(live_size)
        limit = _most_noise(largest_input)
        is_tiny = largest_input < SMALL_ANSWER
        if self._count_cancelling(limit, is_tiny=is_tiny) > MOSTLY_CANCELLED * live_size:
            limit = 0.0
        lengths = largest_input / size, float(largest_input)
        room /= 1 + FEW_ELEMENTS / math.sqrt(size)  # which the bounds of a few elements have
        changes = zip(pieces(truth), self._changes(upward, step), strict=True)
        for number, (values, change) in enumerate(changes):
            parts = values, carried[number], noise[number], change
            carried[number], noise[number] = applied(_scales, *parts, limit, lengths, room)
        narrow, wide = carried, noise
        is_vanishing = not self.count(applied(_is_positive, part) for part in wide)
        least = vanishing_scale() if is_vanishing else 0.0
        for number in range(len(wide)) if least or self._added or written else ():
            more = (own[number] if own else None for own in (self._added, written))
            narrow[number], wide[number] = applied(
                _finished, narrow[number], wide[number], *more, least
            )
        return Calibrated(truth, *(whole(parts, truth) for parts in (narrow, wide)))

    def _share_with_neighbours(self, live_size: int) -> None:
        """A few probes estimate one element poorly, and give zero behind a ReLU or a mask."""
        carried, noise, is_smooth = self._carried, self._noise, self._is_smooth
        is_live = self.count(is_smooth) > LEAST_LIVE_SHARE * live_size
        is_large = live_size >= SMALL_ANSWER
        for number, mask in enumerate(is_smooth):
            carried[number] = applied(_weighted, carried[number], self._probes**-0.5, None)
            weight = VISIBLE_UNITS / self._noise_probes
            noise[number] = applied(_weighted, noise[number], weight, mask if is_large else None)
        if is_live:
            pairs = zip(carried, is_smooth, strict=True)
            _raise_to_medians(carried, (applied(_weighted, part, 1, mask) for part, mask in pairs))
            _raise_to_medians(noise, noise)
        else:
            _raise_to_medians(carried, pieces(Derived(_magnitude, self._truth, bits=self._bits)))
        is_smooth.clear()

    def count(self, masks: Iterable[Any]) -> int:
        rows = read((applied(_sum, mask) for mask in masks), self._truth)
        return sum(int(count) for (count,) in rows)


def _most_noise(largest_input: int) -> float:
    """No sum is so long as to explain more scales of noise, so beyond this the formula cancels."""
    return max(math.sqrt(largest_input), LEAST_CANCELLATION)


def gather(totals: Pieces, add: Callable[[Any, Any], Any], parts: Iterable[Any]) -> None:
    """Add each piece to its total, which at first is zero."""
    for number, part in enumerate(parts):
        if number < len(totals):
            totals[number] = applied(add, part, totals[number])
        else:
            totals.append(applied(add, part, False))


def gather_differences(totals: Pieces, one: Any, other: Any) -> None:
    gather(totals, _either, pieces(Derived(differ, one, other)))


def whole(parts: Pieces, like: Any) -> Any:
    """The array of these pieces, each of which is let go once it has been copied."""
    parts.reverse()
    return joined((parts.pop() for _ in range(len(parts))), tuple(like.shape))


def _change(answer: Any, truth: Any, step: float, *, bits: int) -> Any:
    types = [dtype_of(values) for values in (answer, truth)]
    own = max(bits, *(8 * dtype.itemsize // (2 if dtype.kind == "c" else 1) for dtype in types))
    change = (widened(answer, min(own, 64)) - widened(truth, min(own, 64))) / step
    return finite(widened(change, bits))


def _mirror(first: Any, mirrored: Any) -> tuple[Any, Any]:
    return _add_square(first, abs(mirrored)) * 0.5**0.5, _is_near(first, mirrored, 1)


def _linear_change(up: Any, down: Any) -> Any:
    return abs(up) * _is_near(up, down, 1 / 4)


def _is_near(one: Any, other: Any, share: float) -> Any:
    return abs(one - other) < share * abs(one + other)


def _add_square(change: Any, total: Any) -> Any:
    xp, size = namespace(change), abs(change)
    # A square may not fit in float32. NumPy's are float64, and its `hypot` is slow.
    return np.sqrt(size * size + total * total) if xp is np else xp.hypot(size, total)


def _add_magnitude(change: Any, total: Any) -> Any:
    return abs(change) + total


def _either(mask: Any, other: Any) -> Any:
    return mask | other


def _weighted(values: Any, weight: float, mask: Any) -> Any:
    return values * weight if mask is None else namespace(values).where(mask, values * weight, 0)


def _magnitude(truth: Any, *, bits: int) -> Any:
    return abs(finite(widened(truth, bits)))


def _is_positive(values: Any) -> Any:
    return values > 0


def _sum(values: Any) -> tuple[Any]:
    return (values.sum(),)


def _squares(values: Any) -> tuple[Any]:
    return ((widened(values) ** 2).sum(),)


def _cancels(
    truth: Any, carried: Any, noise: Any, limit: float, weight: float, *, is_tiny: bool
) -> Any:
    xp, magnitude = namespace(truth), _magnitude(truth, bits=8 * carried.dtype.itemsize)
    scale = weight * carried + magnitude
    if is_tiny:
        scale = xp.where(magnitude > 0, xp.minimum(scale, ILL_CONDITIONED * magnitude), scale)
    return noise > limit * scale


def _scales(
    truth: Any,
    carried: Any,
    noise: Any,
    upward: Any,
    limit: float,
    lengths: tuple[float, float],
    room: float,
) -> tuple[Any, Any]:
    """A piece's narrow and wide scales. A sum's length lies between the two `lengths`."""
    xp = namespace(truth)
    scale = carried + _magnitude(truth, bits=8 * carried.dtype.itemsize)
    # In a sum of n terms, steps that all go upward add up n times, and random ones sqrt(n).
    terms = xp.clip(finite(abs(upward) / carried) ** 2 / 3, *lengths)
    growth = xp.clip(xp.clip(terms / ORDINARY_TERMS, 1, None) ** 0.5, room / SINGLE_RMS, None)
    cancelled = xp.where(noise > limit * scale, noise, 0)
    narrow = scale * (1 + room * SINGLE_IN_HALF / NARROW_RMS) + CANCELLED_WEIGHT * cancelled
    return narrow, growth * scale + NOISE_WEIGHT * noise


def _finished(narrow: Any, wide: Any, added: Any, written: Any, least: float) -> tuple[Any, Any]:
    more = least if added is None else added + least
    return _weighted(narrow + NARROW_SHARE * more, 1, written), _weighted(wide + more, 1, written)


def _raise_to_medians(totals: Pieces, values: Iterable[Any]) -> None:
    """Raise each element to the median of the positive values in its block, or else in all."""
    medians = [applied(_block_medians, part) for part in values]
    overall = applied(_overall_median, *medians)
    for number, own in enumerate(medians):
        totals[number] = applied(_raised, totals[number], own, overall)


def _block_medians(values: Any) -> Any:
    return namespace(values).concatenate([_positive_medians(rows) for rows in in_blocks(values)])


def _overall_median(*medians: Any) -> Any:
    return _positive_medians(namespace(medians[0]).concatenate(medians).reshape(1, -1))


def _raised(totals: Any, medians: Any, overall: Any) -> Any:
    xp = namespace(totals)
    nearby = spread_over_blocks(xp.where(medians > 0, medians, overall), len(totals))
    return xp.maximum(totals, nearby)


def _positive_medians(table: Any) -> Any:
    """For each row of values that are not negative; zero if none is positive."""
    xp, width = namespace(table), table.shape[1]
    middle = xp.clip(width - ((table > 0).sum(1) + 1) // 2, 0, width - 1)
    return taken_along(sorted_along(table, 1), middle.reshape(-1, 1), 1).reshape(-1)
