"""Finds what rounding alone can do to each element of an answer, with the reference as a black box.

The *truth* is the reference's answer to inputs that are widened to float64. Each *probe* calls it
again with the inputs moved a little. An element's *scale* is its error per unit roundoff.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from hetbench.support.dtypes import is_floating
from hetbench.verification.arrays import (
    cast_like,
    dtype_of,
    finite,
    namespace,
    root_mean_square,
    size_of,
    sorted_along,
    unit_of,
    wide_pieces,
    widened,
)

Arrays = Mapping[str, Any]
Reference = Callable[[Arrays], Arrays]

WIDTHS = (64, 32, None)  # the bits that the inputs get, in the order tried; None leaves their types
# A probe moves the inputs by this many units of their type, within limits that keep the change far
# above float64's own rounding, and yet linear.
STEP_UNITS, LEAST_STEP, LARGEST_STEP = 8, 2.0**-40, 2.0**-7
VISIBLE_UNITS = 4  # and by at least this many of the types in which the reference takes and answers
NEIGHBOURS = 64
SMALL_ANSWER, SMALL_ANSWER_ROUNDS = 256, 2  # few neighbours need more probes for a steady estimate
LEAST_LIVE_SHARE = 0.01  # if fewer elements follow the inputs smoothly, the probes tell nothing
ORDINARY_TERMS = 4096  # the bounds for float32 and float64 cover a serial sum of this length
NOISE_WEIGHT = 1 / 8  # with those bounds, a kernel may have about eight times the formula's noise
# Rounding what is computed from smaller whole numbers, such as labels, is within the bounds.
LEAST_POSITION, POSITION_STEP = 64, 2.0**-20
NARROW_SHARE = 2.0**-12  # of a float32 computation's scale, that counts in a 16-bit kernel's
USUAL_CONDITION = 1000  # few answers move more than this many times as far as their inputs
VANISHING_SCALE = 64  # times the inputs' size, for the terms of a formula that cancels exactly
CANCELLED_WEIGHT = 6  # the same room in 16 bits, whose bounds are tighter
MOSTLY_CANCELLED = 0.25  # if this share of the elements cancel, the rest may have escaped by chance
LEAST_CANCELLATION = 4  # less noise than this many scales is that of the probe itself


class Calibrated(NamedTuple):
    """One output's truth and scales. For integers, the scales say whether a probe moved them."""

    truth: Any
    narrow: Any  # for a kernel of 16 bits or fewer, which takes its sums in float32
    wide: Any  # for one that takes its sums in its own precision


Calibration = Mapping[str, Calibrated]


def calibrate(
    reference: Reference, inputs: Arrays, expected: Arrays, widths: tuple[int | None, ...] = WIDTHS
) -> Calibration:
    """`expected` is the reference's answer to `inputs`. It may refuse any others, by raising."""
    expected = split_fields(expected)
    with np.errstate(all="ignore"):
        for bits in widths:
            probes = _Probes(reference, inputs, expected, bits)
            if probes.truth:
                return probes.calibration(probes.through_whole_numbers() if widths[1:] else {})
        return _Probes(reference, {}, expected, None).calibration({})


def split_fields(answer: Arrays) -> dict[str, Any]:
    """The answer with an array for each field of a structured one."""
    flat: dict[str, Any] = {}
    for name, array in answer.items():
        fields = dtype_of(array).names
        flat |= split_fields({f"{name}.{f}": array[f] for f in fields}) if fields else {name: array}
    return flat


class _Probes:
    """The probes with inputs of one width. `truth` is None if the reference cannot take those."""

    def __init__(self, reference: Reference, inputs: Arrays, expected: Arrays, bits: int | None):
        self._reference, self._expected = reference, expected
        self._random = np.random.default_rng(0)
        floats = _floats(inputs)
        wider = {name: widened(array, bits) for name, array in floats.items() if bits}
        self._inputs = {**inputs, **{k: v for k, v in wider.items() if _unit(v) < _unit(inputs[k])}}
        is_wider = any(self._inputs[name] is not inputs[name] for name in inputs)
        # Whole numbers may be labels or a mask, which a probe would change wholly.
        self._movable = [name for name, array in floats.items() if not _is_whole(array)]
        self._largest_input = max(map(size_of, inputs.values()), default=1)
        self.truth = self._answer(self._inputs) if is_wider else None if bits else expected
        if not self.truth:
            return
        seen = [*(self._inputs[name] for name in self._movable), *_floats(self.truth).values()]
        self._least_step = VISIBLE_UNITS * max(map(_unit, seen), default=0)
        step = STEP_UNITS * max((_unit(inputs[name]) for name in self._movable), default=0)
        self._step = max(min(step, LARGEST_STEP), LEAST_STEP, self._least_step)
        self._jitter = self._changes(self._least_step, self._draw())
        if is_wider and any(map(self._is_garbage, _floats(self.truth))):
            self.truth = None

    def calibration(self, added: Arrays) -> Calibration:
        """Three probes give the size of a change, and one's mirror image shows if it is a jump."""
        assert self.truth
        is_small = min(map(size_of, self.truth.values())) < SMALL_ANSWER
        rounds = SMALL_ANSWER_ROUNDS if is_small else 1
        first = self._changes(self._step, seed := self._draw())
        mirrored = self._changes(-self._step, seed)
        is_smooth = {k: abs(first[k] - mirrored[k]) < abs(first[k] + mirrored[k]) for k in first}
        squares = {k: (abs(first[k]) ** 2 + abs(mirrored[k]) ** 2) / 2 for k in first}
        del first, mirrored
        for _ in range(3 * rounds - 1):
            for name, change in self._changes(self._step, self._draw()).items():
                squares[name] = squares[name] + abs(change) ** 2
        noise = {name: abs(change) for name, change in self._jitter.items()}
        for _ in range(2 * rounds - 2):
            for name, change in self._changes(self._least_step, self._draw()).items():
                noise[name] = noise[name] + abs(change)
        upward = self._changes(self._step, None)
        found = {}
        for name, truth in self.truth.items():
            if name in _floats(self.truth):
                carried = (squares[name] / (3 * rounds)) ** 0.5
                own_noise = noise[name] * VISIBLE_UNITS / (2 * rounds - 1)
                narrow, wide = self._scales(
                    truth, carried, is_smooth[name], own_noise, upward[name]
                )
                more = added.get(name, 0)
                if not (wide > 0).any():  # it is zero for any input, so only they can give a scale
                    sizes = (root_mean_square(self._inputs[source]) for source in self._movable)
                    more = more + VANISHING_SCALE * max(sizes, default=0)
                found[name] = Calibrated(truth, narrow + NARROW_SHARE * more, wide + more)
            else:
                found[name] = Calibrated(truth, squares[name] > 0, squares[name] > 0)
        return found

    def through_whole_numbers(self) -> Arrays:
        """The scales that inputs such as positions add, where the answer follows them smoothly.

        They are exact, but an angle that is computed from them is not.
        """
        assert self.truth
        added: dict[str, Any] = {}
        for source, array in self._inputs.items() if _floats(self.truth) else ():
            is_number = dtype_of(array).kind in "iu" or source in _floats(self._inputs)
            if source in self._movable or not (is_number and size_of(array)):
                continue
            numbers, step = widened(array), max(POSITION_STEP, self._least_step)
            if float(abs(finite(numbers)).max()) <= LEAST_POSITION:
                continue
            up, down = (self._change({source: numbers * (1 + s)}, s) for s in (step, -step))
            for name in _floats(self.truth):
                is_linear = abs(up[name] - down[name]) < abs(up[name] + down[name]) / 4
                added[name] = added.get(name, 0) + abs(up[name]) * is_linear
        return added

    def _scales(
        self, truth: Any, carried: Any, is_smooth: Any, noise: Any, upward: Any
    ) -> tuple[Any, Any]:
        """`carried` is what rounding the inputs does, and `noise` what the formula's steps add."""
        xp, magnitude = namespace(truth), abs(finite(widened(truth)))
        # A few probes estimate one element poorly, and give zero behind a ReLU or a mask.
        is_live = float(is_smooth.sum()) > LEAST_LIVE_SHARE * size_of(truth)
        nearby = _nearby_medians(xp.where(is_smooth, carried, 0) if is_live else magnitude)
        carried = xp.maximum(carried, nearby)
        scale = carried + magnitude
        # In a sum of n terms, steps that all go upward add up n times, and random ones sqrt(n).
        terms = finite(abs(upward) / carried) ** 2 / 3
        fan_in = self._largest_input / max(size_of(truth), 1)
        terms = xp.clip(terms, min(fan_in, self._largest_input), self._largest_input)
        growth = xp.clip(terms / ORDINARY_TERMS, 1, None) ** 0.5
        noise = xp.where(is_smooth, noise, 0) if size_of(truth) >= SMALL_ANSWER else noise
        noise = xp.maximum(noise, _nearby_medians(noise)) if is_live else noise
        # No sum is so long as to explain this much noise, so the formula itself cancels there.
        cancels = noise > max(math.sqrt(self._largest_input), LEAST_CANCELLATION) * scale
        cancelled = xp.where(cancels, noise, 0)
        if float(cancels.sum()) > MOSTLY_CANCELLED * size_of(truth):
            cancelled = noise
        return scale + CANCELLED_WEIGHT * cancelled, growth * scale + NOISE_WEIGHT * noise

    def _draw(self) -> int:
        return int(self._random.integers(1 << 62))

    def _changes(self, step: float, seed: int | None) -> dict[str, Any]:
        """Each output's change per step, if inputs move at random or, with no seed, all upward."""
        random, moved = np.random.default_rng(seed), {}
        for name in self._movable:
            xp, parts = namespace(array := self._inputs[name]), []
            for (piece,) in wide_pieces(array):
                shares = cast_like(random.uniform(-1, 1, len(piece)), piece) if seed else None
                shift = abs(piece) if shares is None else shares * piece
                parts.append(cast_like(piece + step * finite(shift), array))
            moved[name] = xp.concatenate(parts).reshape(array.shape)
        return self._change(moved, step)

    def _change(self, moved: Arrays, step: float) -> dict[str, Any]:
        assert self.truth
        answer = (moved and self._answer({**self._inputs, **moved})) or self.truth
        return {
            name: finite((widened(answer[name]) - widened(truth)) / (step or 1))
            if is_floating(dtype_of(truth))
            else widened(answer[name] != truth)
            for name, truth in self.truth.items()
        }

    def _answer(self, inputs: Arrays) -> Arrays | None:
        try:
            answer = split_fields(self._reference(inputs))
        except Exception:
            return None
        return answer if _outline(answer) == _outline(self._expected) else None

    def _is_garbage(self, name: str) -> bool:
        """Whether the reference read the wider inputs' bytes as its own type, as C code may.

        Its answer is then far from the first one, and the inputs' last bits change it greatly.
        """
        assert self.truth
        truth, expected = widened(self.truth[name]), widened(self._expected[name])
        xp, size = namespace(truth), root_mean_square(expected)
        is_lost = bool((xp.isfinite(expected) & ~xp.isfinite(truth)).any())
        is_far = not root_mean_square(truth - expected) <= size / 2
        usual = size / 100 / self._least_step + USUAL_CONDITION * root_mean_square(truth)
        is_unstable = not root_mean_square(self._jitter[name]) <= usual
        return is_lost or (is_far and is_unstable)


def _nearby_medians(values: Any) -> Any:
    """For each element, the median of the positive values in its block, or else in all blocks."""
    if not size_of(values):
        return values
    xp = namespace(values)
    medians = xp.concatenate([_positive_medians(table) for table in _blocks(values)])
    medians = xp.where(medians > 0, medians, _positive_medians(medians.reshape(1, -1)))
    spread = xp.broadcast_to(medians.reshape(-1, 1), (len(medians), NEIGHBOURS))
    return spread.reshape(-1)[: size_of(values)].reshape(values.shape)


def _blocks(values: Any) -> Iterator[Any]:
    """Tables with a block in each row. A short last block reaches back into the one before it."""
    for (piece,) in wide_pieces(values):
        yield piece[: len(piece) - len(piece) % NEIGHBOURS].reshape(-1, NEIGHBOURS)
    if size_of(values) % NEIGHBOURS:
        yield values.reshape(1, -1)[:, -NEIGHBOURS:]


def _positive_medians(table: Any) -> Any:
    xp, width = namespace(table), table.shape[1]
    middle = width - ((table > 0).sum(1) + 1) // 2
    is_middle = cast_like(np.arange(width), middle) == middle.reshape(-1, 1)
    return xp.where(is_middle, sorted_along(table, 1), 0).sum(1)


def _floats(arrays: Arrays) -> dict[str, Any]:
    return {name: array for name, array in arrays.items() if is_floating(dtype_of(array))}


def _unit(array: Any) -> float:
    return unit_of(dtype_of(array))


def _is_whole(array: Any) -> bool:
    return all(bool((abs(finite(piece)) % 1 == 0).all()) for (piece,) in wide_pieces(array))


def _outline(answer: Arrays) -> dict[str, Any]:
    return {k: (tuple(array.shape), is_floating(dtype_of(array))) for k, array in answer.items()}
