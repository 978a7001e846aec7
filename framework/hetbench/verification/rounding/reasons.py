"""Words for an array that the rule refuses: how far off it is, where, and what that resembles."""

import math
from typing import Any

import numpy as np

from hetbench.verification.arrays import Derived, count_of, holds_anywhere, namespace, summaries
from hetbench.verification.calibration import Calibrated
from hetbench.verification.comparisons import are_both_nan, describe, is_all_zeros, is_brief
from hetbench.verification.rounding import Precision
from hetbench.verification.rounding.rule import Rule

RESEMBLED: dict[Precision, str] = {
    "float32": "float32",
    "tf32": "TF32 or float16",
    "bfloat16": "bfloat16",
    "float8": "an 8-bit float",
}
LEAST_RESEMBLANCE = 0.15  # rounding to a narrow type leaves scaled errors of at least this RMS
WIDESPREAD = 0.2  # and it spoils at least this share of the elements


def description(name: str, rule: Rule, right: Any, given: Any, scales: Any) -> str:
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


def resemblance(rule: Rule, given: Any, calibrated: Calibrated) -> str:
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
