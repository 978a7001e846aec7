"""Finds what rounding alone can do to each element of an answer, with the reference as a black box.

The *truth* is the reference's answer to inputs that are widened. Each *probe* calls it again with
the inputs moved a little, and `probes.scales` turns the changes into each element's scale.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hetbench.support.dtypes import DType, finfo, is_floating
from hetbench.verification.arrays import (
    Derived,
    built,
    cast,
    computable,
    dtype_of,
    finite,
    holds_anywhere,
    is_out_of_memory,
    joined,
    largest_magnitude,
    namespace,
    piece_of,
    pieces,
    placed_like,
    root_mean_square,
    size_of,
    summaries,
    uniform_draws,
    unit_of,
    widened,
    working_bits,
)
from hetbench.verification.layout import applied, package_of
from hetbench.verification.probes.equal_terms import drifts
from hetbench.verification.probes.large_means import magnified_errors
from hetbench.verification.probes.scales import (
    SMALL_ANSWER,
    VISIBLE_UNITS,
    Pieces,
    Tally,
    gather_differences,
    whole,
)
from hetbench.verification.probes.scales import Calibrated as Calibrated

Arrays = Mapping[str, Any]
Reference = Callable[[Arrays], Arrays]
Calibration = Mapping[str, Calibrated]

WIDTHS = (64, 32, None)  # the bits that the inputs get, in the order tried; None leaves their types
# A probe moves the inputs by this many units of their type, within limits that keep the change far
# above float64's own rounding, and yet linear.
STEP_UNITS, LEAST_STEP, LARGEST_STEP = 8, 2.0**-40, 2.0**-7
SMALL_ANSWER_ROUNDS = 2  # few neighbours need more probes for a steady estimate
# Where large terms cancel, what is left is a few of their last places, and as often as not a probe
# changes none. This many more probes then find the size of those terms.
CANCELLED_PROBES = 15
# Rounding what is computed from smaller whole numbers, such as labels, is within the bounds.
LEAST_POSITION, POSITION_STEP = 64, 2.0**-20
USUAL_CONDITION = 1000  # few answers move more than this many times as far as their inputs
VANISHING_SCALE = 64  # times the inputs' size, for the terms of a formula that cancels exactly
# What an input that is written in place is filled with, to see which elements are left alone.
# Tiny values show a step that rounding would lose, and large ones show a clamp.
TINY_FILLING, LARGE_FILLING = 2.0**-20, 2.0**10


def calibrate(
    reference: Reference, inputs: Arrays, expected: Arrays, widths: tuple[int | None, ...] = WIDTHS
) -> Calibration:
    """`expected` is the reference's answer to `inputs`. It may refuse any others, by raising.

    It must leave its inputs as they are, and not reuse the memory of an answer. A lack of memory
    is no refusal, and is raised here.
    """
    expected = split_fields(expected)
    order = sorted(widths, key=lambda bits: bits != 32) if _is_narrow(inputs, expected) else widths
    with np.errstate(all="ignore"):
        for bits in order:
            if (probes := _Probes(reference, inputs, expected, bits)).truth:
                if widths[1:]:
                    probes.move_whole_numbers()
                return probes.calibration()
            del probes  # and its wide inputs, before others are made
        return _Probes(reference, {}, expected, None).calibration()


def _is_narrow(inputs: Arrays, expected: Arrays) -> bool:
    """Whether to try float32 first. It is wide enough for 16 bits, and far cheaper on a GPU."""
    if any(package_of(array) == "numpy" for array in expected.values()):
        return False
    sizes = ([dtype_of(a).itemsize for a in _floats(own).values()] for own in (inputs, expected))
    return any(0 < max(own, default=0) <= 2 for own in sizes)


def split_fields(answer: Arrays) -> dict[str, Any]:
    """The answer with an array for each field of a structured one."""
    flat: dict[str, Any] = {}
    for name, array in answer.items():
        fields = dtype_of(array).names
        flat |= split_fields({f"{name}.{f}": array[f] for f in fields}) if fields else {name: array}
    return flat


def written_input(name: str, output: Any, inputs: Arrays) -> Any:
    """The input that a floating-point output updates in place, which has its name; or None."""
    before = inputs.get(name)
    if before is None or tuple(before.shape) != tuple(output.shape):
        return None
    types = dtype_of(before), dtype_of(output)
    is_alike = all(map(is_floating, types)) and (types[0].kind == "c") == (types[1].kind == "c")
    return placed_like(before, output) if is_alike else None


class _Probes:
    """The probes with inputs of one width. `truth` is None if the reference cannot take those."""

    def __init__(self, reference: Reference, inputs: Arrays, expected: Arrays, bits: int | None):
        self._reference, self._given, self._expected, self._bits = reference, inputs, expected, bits
        self._random = np.random.default_rng(0)
        floats = _floats(inputs)
        wider = {
            name: widened(array, bits)
            for name, array in floats.items()
            if bits and unit_of(_wide_type(array, bits)) < _unit(array)
        }
        self._inputs = {**inputs, **wider}
        self.truth = self._answer(self._inputs) if wider else None if bits else expected
        if not self.truth:
            return
        # Whole numbers may be labels or a mask, which a probe would change wholly.
        self._movable = [name for name, array in floats.items() if _has_fractions(array)]
        seen = [*(self._inputs[name] for name in self._movable), *_floats(self.truth).values()]
        self._least_step = VISIBLE_UNITS * max(map(_unit, seen), default=0)
        step = STEP_UNITS * max((_unit(inputs[name]) for name in self._movable), default=0)
        self._step = max(min(step, LARGEST_STEP), LEAST_STEP, self._least_step)
        # Scales need float64's range only where the kernel itself has it.
        is_double = min(map(_unit, (floats or _floats(expected)).values()), default=1) < 2.0**-24
        self._tallies = {
            name: Tally(truth, 64 if is_double or package_of(truth) == "numpy" else 32)
            for name, truth in _floats(self.truth).items()
        }
        self._is_moved: dict[str, Pieces] = {k: [] for k in self.truth if k not in self._tallies}
        self._probe(Tally.add_noise, self._least_step, self._draw())
        if wider and any(map(self._is_garbage, self._tallies)):
            self.truth = None

    def calibration(self) -> Calibration:
        """Three probes give the size of a change, and one's mirror image shows if it is a jump."""
        assert self.truth
        written = {name: self._written(name) for name in self._tallies}
        sizes = [
            self._tallies[name].count(mask) if (mask := written.get(name)) else size_of(truth)
            for name, truth in self.truth.items()
        ]
        rounds = SMALL_ANSWER_ROUNDS if min(sizes) < SMALL_ANSWER else 1
        self._probe(Tally.add_first, self._step, seed := self._draw())
        self._probe(Tally.add_mirrored, -self._step, seed)
        for _ in range(3 * rounds - 1):
            self._probe(Tally.add_probe, self._step, self._draw())
        for _ in range(2 * rounds - 2):
            self._probe(Tally.add_noise, self._least_step, self._draw())
        largest_input = max(map(size_of, self._inputs.values()), default=1)
        is_tiny = largest_input < SMALL_ANSWER  # so a call is quick, and may show no noise by luck
        if is_tiny or any(tally.cancels(largest_input) for tally in self._tallies.values()):
            for _ in range(CANCELLED_PROBES):
                self._probe(Tally.add_noise, self._least_step, self._draw())
        room = self._room()
        upward = self._answer_with(self._moved(self._step, None))
        found = {}
        for name, truth in self.truth.items():
            if tally := self._tallies.get(name):
                found[name] = tally.calibrated(
                    upward[name],
                    self._step,
                    largest_input,
                    room[name],
                    written[name],
                    self._vanishing_scale,
                )
            else:
                is_moved = whole(self._is_moved[name], truth) if size_of(truth) else truth
                found[name] = Calibrated(truth, is_moved, is_moved)
        return found

    def _room(self) -> dict[str, float]:
        """The error that equal terms or a large mean allow each output, in unit roundoffs."""
        assert self.truth

        def answer_moving(names: Sequence[str], step: float) -> Arrays:
            return self._answer_with(self._moved(step, self._draw(), names))

        truth, movable = _floats(self.truth), {name: self._inputs[name] for name in self._movable}
        found = (
            drifts(_floats(self._inputs), truth, self._answer_with),
            magnified_errors(movable, truth, self._least_step, answer_moving),
        )
        return {name: max(errors.get(name, 0.0) for errors in found) for name in truth}

    def move_whole_numbers(self) -> None:
        """Add the scales of inputs such as positions, where the answer follows them smoothly.

        They are exact, but an angle that is computed from them is not.
        """
        step = max(POSITION_STEP, self._least_step)
        for source, array in self._inputs.items() if self._tallies else ():
            is_number = dtype_of(array).kind in "iu" or source in _floats(self._inputs)
            if source in self._movable or not (is_number and size_of(array)):
                continue
            if largest_magnitude(array) <= LEAST_POSITION:
                continue
            is_single = self._bits == 32 and package_of(array) != "numpy"
            dtype = _wide_type(array, 32 if is_single else 64)
            up, down = (
                self._answer_with({source: built(Derived(_times, array, factor, dtype=dtype))})
                for factor in (1 + step, 1 - step)
            )
            for name, tally in self._tallies.items():
                tally.add_whole_numbers(up[name], down[name], step)

    def _written(self, name: str) -> Pieces | None:
        """Where the reference writes an input in place, if it leaves the rest alone by design.

        An element is left alone if it comes back unchanged whatever it held, and not just because
        a step was lost in rounding. If other floating-point values change which elements those are,
        as behind a threshold, then a right kernel may disagree on a few, and none counts.
        """
        assert self.truth
        truth, tally = self.truth[name], self._tallies[name]
        if (before := written_input(name, truth, self._inputs)) is None:
            return None
        written: Pieces = []
        gather_differences(written, truth, before)
        limits = finfo(dtype_of(self._given[name]))
        tiny = max(TINY_FILLING, 2 * float(limits.tiny))
        large = min(LARGE_FILLING, float(limits.max) / 2)
        sources = [source for source in self._movable if source != name]
        for size, is_redrawn in ((tiny, False), (-large, False), (tiny, True)):
            if (count := tally.count(written)) == size_of(truth):
                return None
            others = self._moved(1 / 2, self._draw(), sources) if is_redrawn else {}
            filling = self._filling(name, size)
            if not (answer := self._answer({**self._inputs, **others, name: filling})):
                return None
            gather_differences(written, answer[name], placed_like(filling, truth))
            del others, filling, answer
        return written if tally.count(written) == count else None

    def _filling(self, name: str, size: float) -> Any:
        """Random values of about this size, which the input's own type holds exactly."""
        array, own = self._inputs[name], dtype_of(self._given[name])
        draw = uniform_draws(self._draw(), array)
        parts = (applied(_around, draw(len(part)), size, dtype=own) for part in pieces(array))
        wider = (applied(cast, part, dtype=dtype_of(array)) for part in parts)
        return joined(wider, tuple(array.shape))

    def _vanishing_scale(self) -> float:
        sizes = (root_mean_square(self._inputs[source]) for source in self._movable)
        return VANISHING_SCALE * max(sizes, default=0)

    def _draw(self) -> int:
        return int(self._random.integers(1 << 62))

    def _probe(self, add: Callable[[Tally, Any, float], None], step: float, seed: int) -> None:
        assert self.truth
        answer = self._answer_with(self._moved(step, seed))
        for name, tally in self._tallies.items():
            add(tally, answer[name], step)
        for name, masks in self._is_moved.items() if add is not Tally.add_noise else ():
            gather_differences(masks, answer[name], self.truth[name])

    def _moved(self, step: float, seed: int | None, names: Sequence[str] | None = None) -> Arrays:
        """The inputs, or some of them, moved by up to a step at random or, with no seed, upward."""
        draws: dict[str, Callable[[int], Any]] = {}  # one stream for each library

        def moved_pieces(array: Any) -> Iterator[Any]:
            if seed and package_of(array) not in draws:
                draws[package_of(array)] = uniform_draws(seed, array)
            for part in pieces(array):
                shares = draws[package_of(array)](len(part)) if seed else None
                yield applied(_shifted, part, shares, step)

        arrays = {name: self._inputs[name] for name in (self._movable if names is None else names)}
        return {name: joined(moved_pieces(a), tuple(a.shape)) for name, a in arrays.items()}

    def _answer_with(self, moved: Arrays) -> Arrays:
        """The answer with these inputs in place, or the truth if the reference refuses them."""
        assert self.truth
        return (moved and self._answer({**self._inputs, **moved})) or self.truth

    def _answer(self, inputs: Arrays) -> Arrays | None:
        try:
            answer = split_fields(self._reference(inputs))
        except Exception as error:
            if is_out_of_memory(error):
                raise
            return None
        return answer if _outline(answer) == _outline(self._expected) else None

    def _is_garbage(self, name: str) -> bool:
        """Whether the reference read the wider inputs' bytes as its own type, as C code may.

        Its answer is then far from the first one, and the inputs' last bits change it greatly.
        """
        assert self.truth
        truth, expected = self.truth[name], self._expected[name]
        if holds_anywhere(has_lost_finite, expected, truth):
            return True
        size = root_mean_square(expected)
        if root_mean_square(Derived(_minus, truth, expected)) <= size / 2:
            return False
        true_size = root_mean_square(truth)  # the first answer may have cancelled to zero
        usual = (size or true_size) / 100 / self._least_step + USUAL_CONDITION * true_size
        return not self._tallies[name].noise_level() <= usual


def has_lost_finite(expected: Any, given: Any) -> Any:
    """Where a piece is not finite, and the expected one is."""
    xp = namespace(given)
    return xp.isfinite(computable(expected)) & ~xp.isfinite(computable(given))


def _shifted(values: Any, shares: Any, step: float) -> Any:
    dtype = dtype_of(values)
    is_single = package_of(values) != "numpy" and unit_of(dtype) >= 2.0**-24
    values = widened(values, 32 if is_single else 64)
    shift = abs(values) if shares is None else shares * values
    return cast(values + step * finite(shift), dtype=dtype)


def _around(shares: Any, size: float, *, dtype: DType) -> Any:
    return cast(size * (1 + shares / 2), dtype=dtype)


def _times(values: Any, factor: float, *, dtype: DType) -> Any:
    return cast(widened(values) * factor, dtype=dtype)


def _minus(one: Any, other: Any) -> Any:
    return widened(one) - widened(other)


def _has_fractions(array: Any) -> bool:
    return any(found for (found,) in summaries(_any_fraction, array))


def _any_fraction(values: Any) -> tuple[Any]:
    sizes = abs(finite(widened(values, working_bits(values, dtype_of(values)))))
    return ((namespace(sizes).floor(sizes) != sizes).any(),)


def _wide_type(array: Any, bits: int) -> DType:
    """The type that `widened` gives, which in JAX may be narrower than was asked."""
    return dtype_of(widened(piece_of(array, 0, 0), bits))


def _floats(arrays: Arrays) -> dict[str, Any]:
    return {name: array for name, array in arrays.items() if is_floating(dtype_of(array))}


def _unit(array: Any) -> float:
    return unit_of(dtype_of(array))


def _outline(answer: Arrays) -> dict[str, Any]:
    return {k: (tuple(array.shape), is_floating(dtype_of(array))) for k, array in answer.items()}
