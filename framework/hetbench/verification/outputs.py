"""`verify_rounding`, which judges each output by itself, and what a plugin can declare of one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt

from hetbench.devices.base import Array
from hetbench.support.dtypes import dtype_named, finfo, is_floating
from hetbench.support.errors import PluginError
from hetbench.verification.arrays import (
    Derived,
    cast,
    count_of,
    differ,
    dtype_of,
    is_nan,
    namespace,
    placed_like,
    size_of,
    unit_of,
)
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
    unmasked,
)
from hetbench.verification.indexes import Indexes as Indexes
from hetbench.verification.indexes import fits, index_difference, repeats
from hetbench.verification.rounding import (
    UNITS,
    Precision,
    current_setting,
    judging,
)
from hetbench.verification.rounding.rule import is_changed
from hetbench.verification.rounding.verdict import rounding_difference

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

    `inputs` is `problem.arrays`, and `outputs` declares more about any output, by its name. An
    output with an input's name and shape counts as that input, written in place: what the
    reference leaves alone must then be exact.

    Called outside a comparison, it has no reference to calibrate with, and is stricter.
    """
    declared = outputs or {}
    if unknown := sorted(declared.keys() - expected.keys()):
        raise PluginError(f"outputs declares {unknown[0]!r}, but the outputs are {list(expected)}")

    def compare(name: str, right: Array, given: Array) -> str | None:
        match own := declared.get(name, Output()):
            case Indexes():
                return index_difference(name, right, given, own, inputs)
            case Quantised():
                return _step_difference(name, right, given, inputs)
        by_rule = partial(_difference, own=own, inputs=inputs, equal_nan=equal_nan)
        return by_field(by_rule, name, right, given)

    return first_difference(expected, actual, compare)


def _difference(
    name: str, right: Array, given: Array, own: Output, inputs: Answer, equal_nan: bool
) -> str | None:
    dtype = dtype_of(given)
    if own.dtype is not None and dtype != own.dtype and not current_setting().is_reference:
        return f"{name} has the type {dtype}, and is declared as {own.dtype}"
    if not are_comparable(right, given):
        if own.dtype is not None and dtype == own.dtype:
            right = cast(right, dtype=dtype)
        found = exact_difference(name, right, given)
        is_index = found and dtype == dtype_of(right) and dtype.kind in "iu"
        return f"{found}{_advice_on_ties(name, right, given, inputs)}" if is_index else found
    if own.dtype is None and unit_of(dtype) > max(unit_of(dtype_of(right)), _coarsest(inputs)):
        advice = f'if that is intended, declare outputs={{"{name}": hetbench.Output("{dtype}")}}'
        return f"{exact_difference(name, right, given)}; {advice}"
    if own.rtol is not None or own.atol is not None:
        return difference_within(name, right, given, own.rtol, own.atol, equal_nan)
    setting = current_setting()
    if own.dtype is None and not setting.precision:
        setting = setting._replace(precision=_narrow_precision(inputs))
    with judging(setting):
        return rounding_difference(name, right, unmasked(given), equal_nan, inputs)


def _narrow_precision(inputs: Answer) -> Precision | None:
    """That of the inputs, if all their floats have 16 bits.

    A variant could return that type. So it may work in it too, as for a float32 loss of bfloat16
    logits, unless the output's type is declared.
    """
    names = {dtype.name for dtype in map(dtype_of, inputs.values()) if is_floating(dtype)}
    if not names or not names <= {"float16", "bfloat16"}:
        return None
    return "float16" if "float16" in names else "bfloat16"


def _coarsest(inputs: Answer) -> float:
    """The unit roundoff of the coarsest type that an answer to these inputs may have, undeclared.

    That is the most precise input's, so that no variant earns a looser tolerance by a cast. But
    8-bit data has float32 scales, and gives 16-bit results.
    """
    largest = dtype_of(max(inputs.values(), key=size_of, default=np.empty(0)))
    if largest.itemsize == 1 and (is_floating(largest) or largest.kind == "i"):
        return UNITS["bfloat16"]
    types = (dtype for dtype in map(dtype_of, inputs.values()) if dtype.itemsize > 1)
    return min(map(unit_of, filter(is_floating, types)), default=0)


def _advice_on_ties(name: str, right: Array, given: Array, inputs: Answer) -> str:
    """The words to add if integers differ only where either is right."""
    if is_brief():
        return ""
    cure = (
        '. They differ only at ties; to accept any of those, declare outputs={{"{}": hetbench.{}}}'
    )
    for source, scores in inputs.items():
        if dtype_of(scores).kind == "c" or dtype_of(scores).names:  # which have no order
            continue
        for axis in (*range(-1, -scores.ndim - 1, -1), None):
            own = Indexes(source, axis)
            if fits(scores, right, axis) and not index_difference(name, right, given, own, inputs):
                return cure.format(name, f'Indexes("{source}", axis={axis})')
    has_twice = right.ndim > 1 and repeats(given, -1) and not repeats(right, -1)
    has_floats = any(is_floating(dtype_of(array)) for array in inputs.values())
    if has_floats and not has_twice and (calibration := current_setting().calibration()):
        moved = count_of(Derived(_differs_if_moved, right, given, calibration[name].narrow))
        if moved >= LEAST_MOVED * count_of(Derived(differ, right, given)):
            is_step = not _step_difference(name, right, given, inputs)
            return cure.format(name, "Quantised()" if is_step else "Indexes(scores)")
    return ""


def _differs_if_moved(right: Any, given: Any, is_moved: Any) -> Any:
    return differ(right, given) & is_moved


def _step_difference(name: str, right: Array, given: Array, inputs: Answer) -> str | None:
    dtype = dtype_of(right)
    if dtype_of(given) != dtype:
        return exact_difference(name, right, given)
    if not (dtype.kind in "iu" or (is_floating(dtype) and dtype.itemsize == 1)):
        raise PluginError(f"{name} is declared as Quantised, but has the type {dtype}")
    if not (stepped := count_of(marked := Derived(_is_steps_away, right, given, 1))):
        return None
    further = Derived(_is_steps_away, right, given, 2)
    if found := describe(name, right, given, further, " by more than one step"):
        return found
    size, before = size_of(right), inputs.get(name)
    if before is not None and (dtype_of(before), before.shape) == (dtype, right.shape):
        # Most of a cache that is written in place is left alone, and would dilute the share.
        size = count_of(Derived(is_changed, right, given, placed_like(before, right)))
    if stepped > MOST_STEPPED * size + 2 * math.sqrt(size) and not current_setting().varied:
        found = describe(name, right, given, marked, " by one step")
        return f"{found}. That is too many for ties; look for truncation in place of rounding"
    return None


def _is_steps_away(right: Any, given: Any, steps: int) -> Any:
    is_away = abs(_rank(right) - _rank(given)) >= steps
    if not is_floating(dtype_of(right)):
        return is_away
    # A NaN's code lies next to the largest number's.
    return (is_nan(right) != is_nan(given)) | (is_away & ~is_nan(right))


def _rank(values: Any) -> Any:
    """Each value's place in the order of its type's values."""
    if (dtype := dtype_of(values)).kind in "iu":
        return cast(values, dtype=np.dtype(np.int64))
    codes = cast(values.view(namespace(values).uint8), dtype=np.dtype(np.int16))
    if finfo(dtype).min > 0:  # a type of scales, which has no sign
        return codes
    sign = 1 << (finfo(dtype).bits - 1)
    return namespace(values).where(codes >= sign, sign - codes, codes)
