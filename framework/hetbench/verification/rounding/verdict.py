"""Judges a floating-point array by the rule, and calibrates only if the array needs that."""

import math
from typing import Any

import numpy as np

from hetbench.support.dtypes import is_floating
from hetbench.support.errors import UnsupportedError
from hetbench.verification.arrays import (
    Derived,
    are_equal,
    count_of,
    differ,
    dtype_of,
    holds_anywhere,
    is_nan,
    is_nonzero,
    root_mean_square,
    size_of,
    unit_of,
    widened,
)
from hetbench.verification.calibration import Calibrated, has_lost_finite, written_input
from hetbench.verification.comparisons import Accuracy, Answer, describe, is_brief, record
from hetbench.verification.probes.scales import NARROW_SHARE
from hetbench.verification.rounding import UNITS, current_setting
from hetbench.verification.rounding.reasons import description, resemblance
from hetbench.verification.rounding.rule import Figures, Rule, is_changed
from hetbench.verification.rounding.serial_sums import drifted_truths

SATURATED = 16  # an exponential's far tail has a scale of at least this many times its value
# A kernel may err twice as much as the reference does in its own types, unless that is over this
# many times the bounds: such a reference has overflowed, or has summed in 16 bits.
SOUND_REFERENCE = 4


@np.errstate(all="ignore")
def rounding_difference(
    name: str, expected: Any, given: Any, equal_nan: bool, inputs: Answer | None = None
) -> str | None:
    """Compare two floating-point arrays of one library, at the precision of the coarser.

    If one of the `inputs` has their name, they are that input, updated in place.
    """
    if not size_of(given) or are_equal(expected, given, equal_nan=False):
        record(Accuracy(0.0, 0.0))
        return None
    setting, dtype = current_setting(), max(map(dtype_of, (given, expected)), key=unit_of)
    size, is_disturbed = size_of(given), False
    if (before := written_input(name, expected, inputs or {})) is not None:
        size = count_of(Derived(is_changed, expected, given, before))
        is_disturbed = holds_anywhere(_is_disturbed, expected, given, before)
    rule = Rule(dtype, setting.precision, size, equal_nan, before)
    # No scale is below its element's magnitude, so what passes here needs no calibration.
    # On other values, none is below the answer's RMS either, as `_least_scale` has it.
    if setting.varied and before is None:
        rule.least_scale = root_mean_square(expected)
    elif before is None:
        least_narrow, least_wide = setting.least_scales(name)
        rule.least_scale = least_narrow if rule.is_narrow else least_wide
    if not is_disturbed and rule.accepts(expected, given, expected):
        return None
    has_stray_nan = holds_anywhere(_is_stray_nan, expected, given, before, equal_nan=equal_nan)
    if not (calibration := None if has_stray_nan else setting.calibration()):
        if is_disturbed and rule.accepts(expected, given, expected):
            return None
        return description(name, rule, expected, given, expected)
    if is_disturbed:
        strays = Derived(_is_disturbed, expected, given, before, calibration[name].wide)
        if found := describe(name, expected, given, strays, " where the reference writes nothing"):
            return found
    return _calibrated_difference(name, rule, expected, given, calibration[name], inputs or {})


def _calibrated_difference(
    name: str, rule: Rule, expected: Any, given: Any, calibrated: Calibrated, inputs: Answer
) -> str | None:
    setting, (truth, narrow, wide) = current_setting(), calibrated
    scales = narrow if rule.is_narrow else wide
    if setting.varied:
        rule.least_scale = _least_scale(rule, truth, scales, inputs)
    if rule.accepts(truth, given, scales):
        return None
    own = rule.measure(truth, expected, scales).figures
    is_sound = own.share_of(rule.bounds) <= SOUND_REFERENCE
    if is_sound:
        rule.bounds = Figures(*(max(a, 2 * b) for a, b in zip(rule.bounds, own, strict=True)))
    if rule.accepts(truth, given, scales) or rule.accepts(expected, given, scales):
        return None
    if rule.unit == UNITS["float32"] and rule.dtype.kind == "f" and not is_brief():
        errors = rule.scaled_errors(truth, given, scales)
        drifted = drifted_truths(truth, given, errors, inputs, setting.numbers())
        if any(rule.accepts(own, given, scales) for own in drifted):
            return None
    if setting.varied and not is_sound:
        raise UnsupportedError("the reference loses its own precision on these values")
    found = description(name, rule, truth, given, scales)
    if is_brief() or setting.varied:
        return found
    return found + resemblance(rule, given, calibrated)


def _least_scale(rule: Rule, truth: Any, scales: Any, inputs: Answer) -> float:
    """A floor for other values, which saturate functions, so that whole regions cancel."""
    size = size_of(scales)
    live = size if rule.before is None else count_of(Derived(is_nonzero, scales))
    typical = root_mean_square(scales) * math.sqrt(size / (live or 1))
    if 2 * count_of(Derived(_is_saturated, truth, scales)) < size:
        return typical
    # No region is left to show how large the terms were, as in the gradient of a softmax whose
    # every row has one winner. Only the inputs can tell that.
    sizes = (root_mean_square(a) for a in inputs.values() if is_floating(dtype_of(a)))
    terms = min(filter(None, sizes), default=0.0)
    return max(typical, NARROW_SHARE * terms if rule.is_narrow else terms)


def _is_saturated(truth: Any, scales: Any) -> Any:
    return SATURATED * abs(widened(truth)) <= scales


def _is_stray_nan(expected: Any, given: Any, before: Any, *, equal_nan: bool) -> Any:
    """Where an answer has a NaN or an infinity that no tolerance excuses."""
    is_lost = has_lost_finite(expected, given)
    if equal_nan:
        return is_lost
    return is_lost | (is_nan(given) if before is None else is_nan(given) & ~is_nan(before))


def _is_disturbed(expected: Any, given: Any, before: Any, scales: Any = None) -> Any:
    """Where an answer changes an element that the reference leaves as it was, or must leave so."""
    is_disturbed = differ(given, before) & ~differ(expected, before)
    return is_disturbed if scales is None else is_disturbed & (scales == 0)
