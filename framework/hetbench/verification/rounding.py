"""The default tolerance: each error is measured in what rounding alone could do to its element."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

import numpy as np

from hetbench.devices.libraries.arrays import to_numpy
from hetbench.support.dtypes import DType, finfo
from hetbench.support.errors import UnsupportedError
from hetbench.verification.arrays import (
    cast_like,
    dtype_of,
    finite,
    namespace,
    root_mean_square,
    size_of,
    unit_of,
    wide_pieces,
)
from hetbench.verification.calibration import Calibration
from hetbench.verification.comparisons import Accuracy, describe, is_brief, record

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


class Figures(NamedTuple):
    """The RMS and the largest of an array's scaled errors, or the bounds on them."""

    rms: float
    largest: float

    def share_of(self, bounds: "Figures") -> float:
        return max(self.rms / bounds.rms, self.largest / bounds.largest)


# `benchmarks/peers/tolerances.py` tries these bounds on right and faulty kernels.
BYTE_BOUNDS = Figures(0.6, 3)  # most elements are rounded rightly, and the rest are one step off
NARROW_BOUNDS = Figures(1.5, 32)
SINGLE_BOUNDS = Figures(64, 2048)  # wider, since such sums are not taken in a wider type
DOUBLE_BOUNDS = Figures(256, 8192)  # wider again, since the truth is no more precise
FEW_ELEMENTS = 3  # the RMS of n elements may exceed its bound by this share, over sqrt(n)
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


_setting = ContextVar("setting", default=Setting())  # noqa: B039
current_setting = _setting.get


@contextmanager
def judging(setting: Setting) -> Iterator[None]:
    token = _setting.set(setting)
    try:
        yield
    finally:
        _setting.reset(token)


class Rule:
    """The rule for an answer of one type, from a kernel that may work in a lower `precision`."""

    def __init__(self, dtype: DType, precision: Precision | None, size: int, equal_nan: bool):
        self.is_byte, self._equal_nan = dtype.itemsize == 1, equal_nan
        self._own_unit = unit_of(dtype)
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

    def scaled_errors(self, right: Any, given: Any, scales: Any) -> Iterator[tuple[Any, Any]]:
        """The absolute and the scaled errors, in flat pieces. A wrong NaN is an infinite error."""
        xp = namespace(given)
        for truth, own, scale in wide_pieces(right, given, scales):
            allowed = self.unit * xp.clip(abs(scale), self.least_scale, None) + self._least
            if self.is_byte:
                truth = cast_like(cast_like(truth, given), truth)
                allowed = allowed + self._own_unit * abs(truth)
            is_same = truth == own
            if self._equal_nan:
                is_same = is_same | (xp.isnan(truth) & xp.isnan(own))
            errors = xp.where(is_same, 0, abs(truth - own))
            scaled = xp.where(is_same, 0, errors / allowed)
            yield errors, xp.where(xp.isnan(scaled), math.inf, scaled)

    def measure(self, right: Any, given: Any, scales: Any) -> tuple[Figures, float]:
        """The figures, and the largest absolute error."""
        squares = largest = error = 0.0
        for errors, scaled in self.scaled_errors(right, given, scales):
            squares += float((scaled * scaled).sum())
            largest = max(largest, float(scaled.max()))
            error = max(error, float(finite(errors).max()))
            if is_brief() and largest > self.bounds.largest:
                break
        return Figures(math.sqrt(squares / (size_of(given) or 1)), largest), error

    def accepts(self, right: Any, given: Any, scales: Any) -> bool:
        figures, error = self.measure(right, given, scales)
        if (share := figures.share_of(self.bounds)) <= 1:
            record(Accuracy(error, share))
        return share <= 1


@np.errstate(all="ignore")
def rounding_difference(name: str, expected: Any, given: Any, equal_nan: bool) -> str | None:
    """Compare two floating-point arrays of one library, at the precision of the coarser."""
    setting, dtype = current_setting(), max(map(dtype_of, (given, expected)), key=unit_of)
    rule = Rule(dtype, setting.precision, size_of(given), equal_nan)
    # No scale is below its element's magnitude, so what passes here needs no calibration.
    if rule.accepts(expected, given, expected):
        return None
    calibration = None if _has_stray_nan(expected, given) else setting.calibration()
    if not calibration:
        return _description(name, rule, expected, given, expected)
    truth, narrow, wide = calibration[name]
    scales = narrow if rule.is_narrow else wide
    if setting.varied:  # such values saturate functions, and whole regions then cancel
        rule.least_scale = root_mean_square(scales)
    own, _ = rule.measure(truth, expected, scales)
    is_sound = own.share_of(rule.bounds) <= SOUND_REFERENCE
    if is_sound:
        rule.bounds = Figures(*(max(a, 2 * b) for a, b in zip(rule.bounds, own, strict=True)))
    if rule.accepts(truth, given, scales) or rule.accepts(expected, given, scales):
        return None
    if setting.varied and not is_sound:
        raise UnsupportedError("the reference loses its own precision on these values")
    found = _description(name, rule, truth, given, scales)
    if is_brief() or setting.varied or not _is_widespread(rule, truth, given, scales):
        return found
    for precision, words in RESEMBLED.items():
        lower = Rule(dtype, precision, size_of(given), equal_nan)
        figures, _ = lower.measure(truth, given, narrow if lower.is_narrow else wide)
        if lower.unit > rule.unit and figures.share_of(lower.bounds) <= 1:
            if lower.is_narrow and figures.rms < LEAST_RESEMBLANCE / (
                2 if precision == "tf32" else 1
            ):
                break
            return (
                f"{found}. The errors are as large as rounding to {words} makes them; if the "
                f'variant does that on purpose, declare precision="{precision}"'
            )
    return found


def _is_widespread(rule: Rule, right: Any, given: Any, scales: Any) -> bool:
    parts = rule.scaled_errors(right, given, scales)
    count = sum(int((scaled > rule.bounds.rms).sum()) for _, scaled in parts)
    return count >= WIDESPREAD * size_of(given)


def _has_stray_nan(expected: Any, given: Any) -> bool:
    """Whether `given` is not finite where `expected` is, which no tolerance excuses."""
    xp = namespace(given)
    return any(
        bool((xp.isfinite(a) & ~xp.isfinite(b)).any()) for a, b in wide_pieces(expected, given)
    )


def _description(name: str, rule: Rule, right: Any, given: Any, scales: Any) -> str:
    if is_brief():
        return f"{name} differs by more than rounding explains"
    scaled = np.concatenate([to_numpy(own) for _, own in rule.scaled_errors(right, given, scales)])
    right, given, bounds = to_numpy(right), to_numpy(given), rule.bounds
    # Some right elements exceed the bound on the RMS, and would hide where the gross errors lie.
    differs = scaled > bounds.largest
    if np.isfinite(scaled).all() and root_mean_square(scaled[~differs]) > bounds.rms:
        differs = scaled > bounds.rms
    differs = differs if differs.any() else scaled >= scaled.max()
    share = Figures(root_mean_square(scaled), scaled.max()).share_of(bounds)
    how = " by more than rounding explains"
    if share < 1e6:
        how += f" ({share:,.{2 if share < 10 else 0}f} times the tolerance)"
    found = describe(name, right, given, differs.reshape(given.shape), how)
    if (differs & np.isnan(right).ravel() & np.isnan(given).ravel()).any():
        return f"{found}; if a NaN belongs there, give equal_nan=True"
    return f"{name} is all zeros; {found}" if right.any() and not given.any() else str(found)
