"""The default tolerance: each error is measured in what rounding alone could do to its element."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

import numpy as np

from hetbench.support.dtypes import DType, finfo, is_floating
from hetbench.support.errors import UnsupportedError
from hetbench.verification.arrays import (
    Derived,
    are_equal,
    cast,
    count_of,
    differ,
    dtype_of,
    holds_anywhere,
    is_nan,
    is_nonzero,
    namespace,
    root_mean_square,
    size_of,
    summaries,
    unit_of,
    widened,
    working_bits,
)
from hetbench.verification.calibration import (
    Calibrated,
    Calibration,
    has_lost_finite,
    written_input,
)
from hetbench.verification.comparisons import (
    Accuracy,
    Answer,
    are_both_nan,
    describe,
    is_all_zeros,
    is_brief,
    record,
)
from hetbench.verification.probes.scales import FEW_ELEMENTS, NARROW_RMS, NARROW_SHARE, SINGLE_RMS
from hetbench.verification.serial_sums import drifted_truths

Precision = Literal["float32", "tf32", "float16", "bfloat16", "float8"]
# Unit roundoffs. TF32's is twice float16's, since tensor cores may truncate to it.
UNITS: dict[Precision, float] = {
    "float32": 2.0**-24,
    "tf32": 2.0**-10,
    "float16": 2.0**-11,
    "bfloat16": 2.0**-8,
    "float8": 2.0**-4,
}
DOUBLE_UNIT = 2.0**-53  # errors are computed in float64, so a longer type counts as that
RESEMBLED: dict[Precision, str] = {
    "float32": "float32",
    "tf32": "TF32 or float16",
    "bfloat16": "bfloat16",
    "float8": "an 8-bit float",
}
LEAST_RESEMBLANCE = 0.15  # rounding to a narrow type leaves scaled errors of at least this RMS
WIDESPREAD = 0.2  # and it spoils at least this share of the elements
SATURATED = 16  # an exponential's far tail has a scale of at least this many times its value


class Figures(NamedTuple):
    """The RMS and the largest of an array's scaled errors, or the bounds on them."""

    rms: float
    largest: float

    def share_of(self, bounds: "Figures") -> float:
        return max(self.rms / bounds.rms, self.largest / bounds.largest)


# `benchmarks/peers/tolerances.py` tries these bounds on right and faulty kernels.
BYTE_BOUNDS = Figures(0.6, 3)  # most elements are rounded rightly, and the rest are one step off
NARROW_BOUNDS = Figures(NARROW_RMS, 32)
SINGLE_BOUNDS = Figures(SINGLE_RMS, 2048)  # wider, since such sums are not taken in a wider type
DOUBLE_BOUNDS = Figures(256, 8192)  # wider again, since the truth is no more precise
# A kernel may err twice as much as the reference does in its own types, unless that is over this
# many times the bounds: such a reference has overflowed, or has summed in 16 bits.
SOUND_REFERENCE = 4


class Varied(NamedTuple):
    """Marks a problem with other values than the plugin made, which its tolerance may not suit."""

    precision: Precision | None  # that the variant's errors suggest on the plugin's own values


class Setting(NamedTuple):
    """What the gate tells `verify_rounding`. With no calibration, a scale is just a magnitude."""

    calibration: Callable[[], Calibration | None] = lambda: None
    precision: Precision | None = None  # that the variant declares
    varied: Varied | None = None
    is_reference: bool = False  # whose answer may be wider than an output is declared
    numbers: Callable[[], Iterable[int]] = tuple  # the whole ones among the problem's parameters


_setting = ContextVar("setting", default=Setting())  # noqa: B039
current_setting = _setting.get


@contextmanager
def judging(setting: Setting) -> Iterator[None]:
    token = _setting.set(setting)
    try:
        yield
    finally:
        _setting.reset(token)


class Measured(NamedTuple):
    figures: Figures
    error: float  # the largest absolute one
    size: int  # the elements that the RMS is taken over


class _Allowance(NamedTuple):
    """An element may err by `unit` times its scale, plus `own_unit` times itself, plus `least`."""

    unit: float
    least_scale: float
    own_unit: float | None
    least: float


class Rule:
    """The rule for an answer of one type, from a kernel that may work in a lower `precision`.

    `before` is the input that the answer updates in place, if any. Only the elements that were
    changed then count in the RMS, and `size` is their number.
    """

    def __init__(
        self,
        dtype: DType,
        precision: Precision | None,
        size: int,
        equal_nan: bool,
        before: Any = None,
    ) -> None:
        self.dtype, self.size, self.equal_nan, self.before = dtype, size, equal_nan, before
        self.is_byte, self._own_unit = dtype.itemsize == 1, unit_of(dtype)
        # An 8-bit answer is rounded once, from a result of at least 16 bits.
        least_unit = UNITS["bfloat16"] if self.is_byte else max(self._own_unit, DOUBLE_UNIT)
        self.unit = max(least_unit, UNITS[precision] if precision else 0)
        self.is_narrow = self.unit > UNITS["float32"]
        wide_bounds = SINGLE_BOUNDS if self.unit == UNITS["float32"] else DOUBLE_BOUNDS
        bounds = BYTE_BOUNDS if self.is_byte else NARROW_BOUNDS if self.is_narrow else wide_bounds
        self.bounds = bounds._replace(rms=bounds.rms * (1 + FEW_ELEMENTS / math.sqrt(size or 1)))
        # Subnormal numbers have a fixed spacing, and a GPU may flush those of float32 to zero.
        tiny = float(finfo(dtype).tiny)
        self._least = max(self._own_unit * tiny, min(tiny, float(np.finfo(np.float32).tiny)))
        self.least_scale = 0.0

    def _operands(self, right: Any, given: Any, scales: Any) -> tuple[Any, ...]:
        if self.is_byte:
            right = Derived(cast, right, dtype=dtype_of(given))
        own_unit = self._own_unit if self.is_byte else None
        allowance = _Allowance(self.unit, self.least_scale, own_unit, self._least)
        return right, given, scales, self.before, allowance

    def _constants(self, given: Any) -> dict[str, Any]:
        return {"bits": working_bits(given, self.dtype), "equal_nan": self.equal_nan}

    def scaled_errors(self, right: Any, given: Any, scales: Any) -> Derived:
        """A wrong NaN is an infinite error."""
        operands = self._operands(right, given, scales)
        return Derived(_scaled_errors, *operands, **self._constants(given))

    def measure(self, right: Any, given: Any, scales: Any, *, may_stop: bool = False) -> Measured:
        """With `may_stop`, the figures are incomplete if an element is beyond the bounds."""
        squares = largest = error = size = 0.0
        rows = summaries(_summary, *self._operands(right, given, scales), **self._constants(given))
        for own_squares, own_largest, own_error, *own_size in rows:
            if math.isnan(own_squares):
                own_squares = own_largest = math.inf
            squares, size = squares + own_squares, size + sum(own_size)
            largest, error = max(largest, own_largest), max(error, own_error)
            if (may_stop or is_brief()) and largest > self.bounds.largest:
                break
        size = size_of(given) if self.before is None else int(size)
        return Measured(Figures(math.sqrt(squares / (size or 1)), largest), error, size)

    def accepts(self, right: Any, given: Any, scales: Any) -> bool:
        figures, error, _ = self.measure(right, given, scales, may_stop=True)
        if (share := figures.share_of(self.bounds)) <= 1:
            record(Accuracy(error, share))
        return share <= 1


def _errors(
    right: Any,
    given: Any,
    scales: Any,
    before: Any,
    allowance: _Allowance,
    *,
    bits: int,
    equal_nan: bool,
) -> tuple[Any, Any]:
    """A piece's absolute and scaled errors."""
    xp, truth, own = namespace(given), widened(right, bits), widened(given, bits)
    sizes = abs(truth if scales is right else widened(scales, bits))
    sizes = xp.clip(sizes, allowance.least_scale, float(np.finfo(f"f{bits // 8}").max))
    allowed = allowance.unit * sizes + allowance.least
    if allowance.own_unit is not None:
        allowed = allowed + allowance.own_unit * abs(truth)
    is_same = truth == own
    if not equal_nan and before is None:
        errors = xp.where(is_same, 0, abs(truth - own))
        return errors, errors / allowed
    # Memory that is left alone may hold anything.
    is_same = is_same | are_both_nan(truth, own) & (equal_nan or is_nan(before))
    errors = xp.where(is_same, 0, abs(truth - own))
    return errors, xp.where(is_same, 0, errors / allowed)


def _scaled_errors(*operands: Any, **constants: Any) -> Any:
    _, scaled = _errors(*operands, **constants)
    return namespace(scaled).where(is_nan(scaled), math.inf, scaled)


def _summary(
    right: Any, given: Any, scales: Any, before: Any, allowance: _Allowance, **constants: Any
) -> tuple[Any, ...]:
    errors, scaled = _errors(right, given, scales, before, allowance, **constants)
    found = (scaled * scaled).sum(), scaled.max(), errors.max()
    return found if before is None else (*found, is_changed(right, given, before).sum())


def is_changed(right: Any, given: Any, before: Any) -> Any:
    return differ(right, before) | differ(given, before)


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
    if not is_disturbed and rule.accepts(expected, given, expected):
        return None
    has_stray_nan = holds_anywhere(_is_stray_nan, expected, given, before, equal_nan=equal_nan)
    if not (calibration := None if has_stray_nan else setting.calibration()):
        if is_disturbed and rule.accepts(expected, given, expected):
            return None
        return _description(name, rule, expected, given, expected)
    truth, narrow, wide = calibration[name]
    if is_disturbed:
        strays = Derived(_is_disturbed, expected, given, before, wide)
        if found := describe(name, expected, given, strays, " where the reference writes nothing"):
            return found
    scales = narrow if rule.is_narrow else wide
    if setting.varied:
        rule.least_scale = _least_scale(rule, truth, scales, inputs or {})
    if rule.accepts(truth, given, scales):
        return None
    own = rule.measure(truth, expected, scales).figures
    is_sound = own.share_of(rule.bounds) <= SOUND_REFERENCE
    if is_sound:
        rule.bounds = Figures(*(max(a, 2 * b) for a, b in zip(rule.bounds, own, strict=True)))
    if rule.accepts(truth, given, scales) or rule.accepts(expected, given, scales):
        return None
    if rule.unit == UNITS["float32"] and dtype.kind == "f" and not is_brief():
        errors = rule.scaled_errors(truth, given, scales)
        drifted = drifted_truths(truth, given, errors, inputs or {}, setting.numbers())
        if any(rule.accepts(own, given, scales) for own in drifted):
            return None
    if setting.varied and not is_sound:
        raise UnsupportedError("the reference loses its own precision on these values")
    found = _description(name, rule, truth, given, scales)
    if is_brief() or setting.varied:
        return found
    return found + _resemblance(rule, given, calibration[name])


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


def _resemblance(rule: Rule, given: Any, calibrated: Calibrated) -> str:
    """The words to add if a lower precision would explain the errors."""
    truth, narrow, wide = calibrated
    scaled = rule.scaled_errors(truth, given, narrow if rule.is_narrow else wide)
    if count_of(Derived(_exceeds, scaled, rule.bounds.rms)) < WIDESPREAD * rule.size:
        return ""
    for precision, words in RESEMBLED.items():
        lower = Rule(rule.dtype, precision, rule.size, rule.equal_nan, rule.before)
        if lower.unit <= rule.unit:
            continue
        figures = lower.measure(truth, given, narrow if lower.is_narrow else wide).figures
        if figures.share_of(lower.bounds) <= 1:
            least = LEAST_RESEMBLANCE / 2 if precision == "tf32" else LEAST_RESEMBLANCE
            if lower.is_narrow and figures.rms < least:
                return ""
            return (
                f". The errors are as large as rounding to {words} makes them; if the "
                f'variant does that on purpose, declare precision="{precision}"'
            )
    return ""


def _exceeds(values: Any, limit: float) -> Any:
    return values > limit


def _within(scaled: Any, limit: float) -> tuple[Any, Any]:
    """The sum of the squares of the errors up to a limit, and the number of the others."""
    small = namespace(scaled).where(scaled > limit, 0, scaled)
    return (small * small).sum(), (scaled > limit).sum()


def _description(name: str, rule: Rule, right: Any, given: Any, scales: Any) -> str:
    if is_brief():
        return f"{name} differs by more than rounding explains"
    figures, _, size = rule.measure(right, given, scales)
    scaled, bounds = rule.scaled_errors(right, given, scales), rule.bounds
    # Some right elements exceed the bound on the RMS, and would hide where the gross errors lie.
    limit = bounds.largest
    if figures.largest < math.inf:
        squares, gross = np.sum(list(summaries(_within, scaled, limit)), axis=0)
        if squares > bounds.rms**2 * (size - gross):
            limit = bounds.rms
    limit = min(limit, figures.largest * (1 - 1e-6))  # so that the worst one is always shown
    share, how = figures.share_of(bounds), " by more than rounding explains"
    if share < 1e6:
        how += f" ({share:,.{2 if share < 10 else 0}f} times the tolerance)"
    differs = Derived(_exceeds, scaled, limit)
    found = describe(name, right, given, differs, how)
    if holds_anywhere(are_both_nan, right, given) and count_of(
        Derived(_is_wrong_nan, differs, right, given)
    ):
        return f"{found}; if a NaN belongs there, give equal_nan=True"
    return f"{name} is all zeros; {found}" if is_all_zeros(right, given) else str(found)


def _is_wrong_nan(differs: Any, right: Any, given: Any) -> Any:
    return differs & are_both_nan(right, given)
