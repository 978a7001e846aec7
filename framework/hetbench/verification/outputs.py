"""`verify_rounding`, which judges each output by itself, and what a plugin can declare of one."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt

from hetbench.devices.base import Array
from hetbench.support.dtypes import DType, dtype_named, is_floating
from hetbench.support.errors import PluginError
from hetbench.verification.arrays import root_mean_square, unit_of, widened
from hetbench.verification.comparisons import (
    Answer,
    are_comparable,
    by_field,
    check_tolerances,
    describe,
    difference_within,
    exact_difference,
    first_difference,
    is_brief,
)
from hetbench.verification.rounding import UNITS, Rule, current_setting, rounding_difference

# Rounding in another order moves few values by a step, and truncating moves half of them.
MOST_STEPPED = 1 / 3
LEAST_MOVED = 0.9  # if probes moved this share of the wrong integers, those lie at ties


@dataclass(frozen=True)
class Output:
    """An output's type, which every variant must return, and its tolerance."""

    dtype: npt.DTypeLike | None = None
    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        check_tolerances(self.rtol or 0, self.atol or 0)
        if self.dtype is not None:
            is_named = isinstance(self.dtype, str) or type(self.dtype).__module__ == "torch"
            name = str(self.dtype).removeprefix("torch.")
            dtype = dtype_named(name) if is_named else np.dtype(self.dtype)
            object.__setattr__(self, "dtype", dtype)


@dataclass(frozen=True)
class Indexes:
    """An output of indexes along `axis` of `scores`, where any of several that tie is right.

    `scores` is an input's name, or a function of the inputs, which get to it as float64. Computed
    scores tie if they are within rounding. Unless `ordered`, the indexes may come in any order.

    `axis=None` is for flat indexes. The indexes must be distinct.
    """

    scores: str | Callable[..., Any]
    axis: int | None = -1
    ordered: bool = True


@dataclass(frozen=True)
class Quantised:
    """An output of integers or 8-bit floats, of which some may be one step from the reference's.

    At most about a third may differ, so truncating in place of rounding fails.
    """


Declared = Output | Indexes | Quantised


def verify_rounding(
    expected: Answer,
    actual: Answer,
    inputs: Mapping[str, Array],
    *,
    outputs: Mapping[str, Declared] | None = None,
    equal_nan: bool = False,
) -> str | None:
    """Floating-point arrays must be within what rounding could do to them, and others exact.

    `inputs` is `problem.arrays`, and `outputs` declares more about any output, by its name.

    Called outside a comparison, it has no reference to calibrate with, and is stricter.
    """
    declared = outputs or {}
    if unknown := sorted(declared.keys() - expected.keys()):
        raise PluginError(f"outputs declares {unknown[0]!r}, but the outputs are {list(expected)}")

    def compare(name: str, right: Array, given: Array) -> str | None:
        match own := declared.get(name, Output()):
            case Indexes():
                return _index_difference(name, right, given, own, inputs)
            case Quantised():
                return _step_difference(name, right, given)
        by_rule = partial(_difference, own=own, inputs=inputs, equal_nan=equal_nan)
        return by_field(by_rule, name, right, given)

    return first_difference(expected, actual, compare)


def _difference(
    name: str, right: Array, given: Array, own: Output, inputs: Answer, equal_nan: bool
) -> str | None:
    if own.dtype is not None and given.dtype != own.dtype and not current_setting().is_reference:
        return f"{name} has the type {given.dtype}, and is declared as {own.dtype}"
    if not are_comparable(right, given):
        right = (
            right.astype(own.dtype) if own.dtype is not None and given.dtype == own.dtype else right
        )
        found = exact_difference(name, right, given)
        is_index = found and given.dtype == right.dtype and given.dtype.kind in "iu"
        return f"{found}{_advice_on_ties(name, right, given, inputs)}" if is_index else found
    if own.dtype is None and unit_of(given.dtype) > max(unit_of(right.dtype), _coarsest(inputs)):
        advice = (
            f'if that is intended, declare outputs={{"{name}": hetbench.Output("{given.dtype}")}}'
        )
        return f"{exact_difference(name, right, given)}; {advice}"
    if own.rtol is not None or own.atol is not None:
        return difference_within(name, right, given, own.rtol, own.atol, equal_nan)
    if type(given) is not np.ndarray:
        given = np.asarray(np.ma.filled(given, np.nan))
    return rounding_difference(name, right, given, equal_nan)


def _coarsest(inputs: Answer) -> float:
    """The unit roundoff of the coarsest type that an answer to these inputs may have, undeclared.

    That is the most precise input's, so that no variant earns a looser tolerance by a cast. But
    8-bit data has float32 scales, and gives 16-bit results.
    """
    largest = max(inputs.values(), key=np.size, default=np.empty(0)).dtype
    if largest.itemsize == 1 and (is_floating(largest) or largest.kind == "i"):
        return UNITS["bfloat16"]
    types = (array.dtype for array in inputs.values() if array.itemsize > 1)
    return min(map(unit_of, filter(is_floating, types)), default=0)


def _advice_on_ties(name: str, right: Array, given: Array, inputs: Answer) -> str:
    """The words to add if integers differ only where either is right."""
    if is_brief():
        return ""
    cure = (
        '. They differ only at ties; to accept any of those, declare outputs={{"{}": hetbench.{}}}'
    )
    for source, scores in inputs.items():
        for axis in (*range(-1, -scores.ndim - 1, -1), None):
            own = Indexes(source, axis)
            if _fits(scores, right, axis) and not _index_difference(
                name, right, given, own, inputs
            ):
                return cure.format(name, f'Indexes("{source}", axis={axis})')
    has_twice = right.ndim > 1 and _repeats(given, -1) and not _repeats(right, -1)
    if not has_twice and any(is_floating(array.dtype) for array in inputs.values()):
        calibration = current_setting().calibration()
        if calibration and calibration[name].narrow[right != given].mean() >= LEAST_MOVED:
            is_step = not _step_difference(name, right, given)
            return cure.format(name, "Quantised()" if is_step else "Indexes(scores)")
    return ""


def _repeats(indexes: Array, axis: int) -> bool:
    return bool((np.diff(np.sort(indexes, axis), axis=axis) == 0).any())


def _fits(scores: Array, indexes: Array, axis: int | None) -> bool:
    """Whether these can be indexes along that axis: one or more for each place on the others."""
    if axis is not None and not -scores.ndim <= axis < scores.ndim:
        return False
    if axis is not None and indexes.ndim == scores.ndim:
        indexes = np.moveaxis(indexes, axis, 0)
    others = () if axis is None else np.moveaxis(scores, axis, 0).shape[1:]
    length = scores.size if axis is None else scores.shape[axis]
    is_inside = bool(((indexes >= 0) & (indexes < length)).all())
    return others in (indexes.shape, indexes.shape[1:]) and is_inside


def _index_difference(
    name: str, right: Array, given: Array, own: Indexes, inputs: Answer
) -> str | None:
    if given.dtype != right.dtype or np.array_equal(right, given):
        return exact_difference(name, right, given)
    scores, slack = _scores(own, inputs)
    if right.dtype.kind not in "iu" or not _fits(scores, right, own.axis):
        raise PluginError(f"{name} cannot index axis {own.axis} of scores of shape {scores.shape}")
    scores, axis = (scores.ravel(), 0) if own.axis is None else (scores, own.axis)
    if found := describe(name, right, given, (given < 0) | (given >= scores.shape[axis])):
        return f"{found}. Those indexes are out of range"
    wanted, chosen = (
        a if a.ndim == scores.ndim else np.expand_dims(a, axis) for a in (right, given)
    )
    if _repeats(chosen, axis):
        return f"{exact_difference(name, right, given)}. An index is repeated"
    best, got = (np.take_along_axis(scores, a.astype(np.intp), axis) for a in (wanted, chosen))
    if not own.ordered:
        best, got = np.sort(best, axis), np.sort(got, axis)
    differs = (best != got) & ((best == best) | (got == got))  # a NaN ties with a NaN
    if slack:
        differs &= ~(abs(best - got) <= slack * (abs(best) + root_mean_square(best)))
    return describe(name, right, given, differs.reshape(right.shape), ", and not at ties")


def _scores(own: Indexes, inputs: Answer) -> tuple[Array, float]:
    """The scores, and the relative difference within which two of them tie."""
    wide = {k: widened(array) if is_floating(array.dtype) else array for k, array in inputs.items()}
    if isinstance(own.scores, str):
        if own.scores not in inputs:
            raise PluginError(f"Indexes names {own.scores!r}, but the inputs are {list(inputs)}")
        return wide[own.scores], 0.0
    names = inspect.signature(own.scores).parameters
    scores = own.scores(*(map(wide.get, names) if wide.keys() >= {*names} else wide.values()))
    types: list[DType] = [a.dtype for a in inputs.values() if is_floating(a.dtype)]
    rules = [Rule(dtype, current_setting().precision, 1, False) for dtype in types]
    return np.asarray(scores), max((rule.unit * rule.bounds.rms for rule in rules), default=0.0)


def _step_difference(name: str, right: Array, given: Array) -> str | None:
    if given.dtype != right.dtype:
        return exact_difference(name, right, given)
    steps = abs(_rank(name, right) - _rank(name, given))
    if is_floating(given.dtype):  # a NaN's code lies next to the largest number's
        steps = np.where(np.isnan(right) != np.isnan(given), 2, steps * ~np.isnan(right))
    if found := describe(name, right, given, steps > 1, " by more than one step"):
        return found
    most = MOST_STEPPED * steps.size + 2 * math.sqrt(steps.size)
    if np.count_nonzero(steps) > most and not current_setting().varied:
        found = describe(name, right, given, steps > 0, " by one step")
        return f"{found}. That is too many for ties; look for truncation in place of rounding"
    return None


def _rank(name: str, array: Array) -> Array:
    """Each value's place in the order of its type's values."""
    if array.dtype.kind in "iu":
        return array.astype(np.int64)
    if not (is_floating(array.dtype) and array.itemsize == 1):
        raise PluginError(f"{name} is declared as Quantised, but has the type {array.dtype}")
    values = np.unique(np.arange(256, dtype=np.uint8).view(array.dtype).astype(float))
    return np.asarray(np.searchsorted(values, array.astype(float)))
