"""Comparisons for the `verify` hook. Each describes the first difference, and counts them all."""

from collections.abc import Callable

import numpy as np

from hetbench.devices.base import Array
from hetbench.plugin.problem import Answer

PIECE_SIZE = 1 << 14  # elements compared at a time, so that the temporary arrays stay in the cache


def verify_exact(expected: Answer, actual: Answer) -> str | None:
    """Every array must have the reference's type, shape and values."""
    return _first_difference(expected, actual, _exact_difference)


def verify_close(
    expected: Answer, actual: Answer, *, rtol: float = 1e-5, atol: float = 0.0
) -> str | None:
    """Floating-point arrays must be within `atol + rtol * abs(expected)`, and others exact.

    The precisions may differ. Whatever the tolerance, a NaN fails, and so does an array of zeros
    where the reference's has anything else.
    """
    if not (0 <= rtol < np.inf and 0 <= atol < np.inf):
        raise ValueError(f"rtol and atol must be finite and not negative: {rtol}, {atol}")

    def compare(name: str, right: Array, given: Array) -> str | None:
        if right.dtype.kind not in "fc" or given.dtype.kind != right.dtype.kind:
            return _exact_difference(name, right, given)
        precise = np.result_type(right, given, np.float64)  # so that no difference overflows
        is_close, flat_right, flat_given = np.empty(right.size, bool), right.ravel(), given.ravel()
        with np.errstate(all="ignore"):
            for piece in (slice(n, n + PIECE_SIZE) for n in range(0, right.size, PIECE_SIZE)):
                pair = flat_given[piece].astype(precise), flat_right[piece].astype(precise)
                is_close[piece] = np.isclose(*pair, rtol, atol)
        differs = ~is_close.reshape(right.shape)
        found = _describe(name, right, given, differs, f" by more than {rtol=:g}, {atol=:g}")
        if right.any() and not given.any():
            return f"{name} is all zeros; {found or _describe(name, right, given, right != 0)}"
        return found

    return _first_difference(expected, actual, compare)


def _first_difference(
    expected: Answer, actual: Answer, compare: Callable[[str, Array, Array], str | None]
) -> str | None:
    if expected.keys() != actual.keys():
        return f"has the arrays {sorted(actual)}, expected {sorted(expected)}"
    for name, right in expected.items():
        if actual[name].shape != right.shape:
            return f"{name} has the shape {actual[name].shape}, expected {right.shape}"
        if found := compare(name, right, actual[name]):
            return found
    return None


def _exact_difference(name: str, right: Array, given: Array) -> str | None:
    if given.dtype != right.dtype:
        return f"{name} has the type {given.dtype}, expected {right.dtype}"
    differs = right != given
    if right.dtype.kind in "fc":
        differs &= ~(np.isnan(right) & np.isnan(given))
    return _describe(name, right, given, differs)


def _describe(name: str, right: Array, given: Array, differs: Array, how: str = "") -> str | None:
    if not (count := np.count_nonzero(differs)):
        return None
    first = np.unravel_index(np.argmax(differs), right.shape)
    return (
        f"{count:,} of {right.size:,} elements of {name} differ{how}, first at "
        f"[{', '.join(map(str, first))}]: expected {right[first]!s}, got {given[first]!s}"
    )
