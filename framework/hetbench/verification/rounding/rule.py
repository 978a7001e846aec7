"""The bounds on an array's scaled errors, and how those errors are measured."""

import math
from typing import Any, NamedTuple

import numpy as np

from hetbench.support.dtypes import DType, finfo
from hetbench.verification.arrays import (
    Derived,
    cast,
    differ,
    dtype_of,
    is_nan,
    namespace,
    size_of,
    summaries,
    unit_of,
    widened,
    working_bits,
)
from hetbench.verification.comparisons import Accuracy, are_both_nan, is_brief, record
from hetbench.verification.probes.scales import FEW_ELEMENTS, NARROW_RMS, SINGLE_RMS
from hetbench.verification.rounding import UNITS, Precision

DOUBLE_UNIT = 2.0**-53  # errors are computed in float64, so a longer type counts as that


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
