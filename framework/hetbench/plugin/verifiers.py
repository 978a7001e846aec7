"""Comparisons for the `verify` hook. Each describes the first difference, and counts them all."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from hetbench.devices.base import Array
from hetbench.plugin.problem import Answer
from hetbench.support.dtypes import DType, finfo, is_added, is_floating

PIECE_SIZE = 1 << 14  # elements compared at a time, so that the temporary arrays stay in the cache
NEIGHBOURS = 64
# The two wide types have room for a long sum in another order, and float32 none for TF32 or a cast
# to half precision. The 16-bit types get about four units in the last place, and 8-bit ones one.
DEFAULT_RTOL = {"float64": 1e-10, "float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}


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
    _check_tolerances(rtol, atol)
    return _first_difference(expected, actual, partial(_close_difference, rtol=rtol, atol=atol))


def verify_by_type(
    expected: Answer,
    actual: Answer,
    inputs: Iterable[DType],
    rtol: float | None = None,
    atol: float | None = None,
) -> str | None:
    """`verify_close`, with the tolerances that suit each array's type unless they are given.

    An array may be less precise than the reference's only if the `inputs` are too, so a reference
    can compute in double precision, and a variant cannot earn a looser tolerance by a cast.
    """
    _check_tolerances(rtol or 0, atol or 0)
    coarsest = min(
        (_epsilon(one) for one in inputs if is_floating(one) and one.itemsize > 1), default=0
    )

    def compare(name: str, right: Array, given: Array) -> str | None:
        if not _are_comparable(right, given):
            return _exact_difference(name, right, given)
        if _epsilon(given.dtype) > max(_epsilon(right.dtype), coarsest):
            return _exact_difference(name, right, given)
        lower = finfo(max(right.dtype, given.dtype, key=_epsilon))
        own_rtol = DEFAULT_RTOL.get(lower.dtype.name, float(lower.eps)) if rtol is None else rtol
        if atol is not None:
            return _close_difference(name, right, given, own_rtol, atol)
        least = float(lower.smallest_subnormal)
        # Without signs, a region of small values is not one where large terms cancelled. So there
        # the tolerance shrinks, or the start of a long prefix sum could hold anything.
        has_signs = right.dtype.kind == "c" or bool((right < 0).any())
        own_atol = max(own_rtol * _typical_magnitude(right), least)
        return _close_difference(
            name, right, given, own_rtol, own_atol, None if has_signs else least
        )

    return _first_difference(expected, actual, compare)


def _check_tolerances(rtol: float, atol: float) -> None:
    if not (0 <= rtol < np.inf and 0 <= atol < np.inf):
        raise ValueError(f"rtol and atol must be finite and not negative: {rtol}, {atol}")


def _epsilon(dtype: DType) -> float:
    return float(finfo(dtype).eps)


def _typical_magnitude(array: Array) -> float:
    """The median of the distinct magnitudes, which no outlier or common sentinel can inflate."""
    flat = array.ravel()
    if len(flat) > PIECE_SIZE:
        flat = flat[np.random.default_rng(0).integers(len(flat), size=PIECE_SIZE)]
    magnitudes = np.unique(np.abs(flat.astype(complex)))
    usable = magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)]
    return float(usable[(len(usable) - 1) // 2]) if usable.size else 0.0


def _nearby_maxima(values: Array) -> Array:
    """For each element, the largest of its block of `NEIGHBOURS`. A short last block is merged."""
    starts = np.arange(0, max(len(values) - NEIGHBOURS + 1, 1), NEIGHBOURS)
    return np.repeat(np.fmax.reduceat(values, starts), np.diff(starts, append=len(values)))


def _are_comparable(right: Array, given: Array) -> bool:
    is_complex = {array.dtype.kind == "c" for array in (right, given)}
    return is_floating(right.dtype) and is_floating(given.dtype) and len(is_complex) == 1


def _close_difference(
    name: str, right: Array, given: Array, rtol: float, atol: float, least: float | None = None
) -> str | None:
    """With `least`, `atol` shrinks as far as that, to `rtol` times the nearby values."""
    if not _are_comparable(right, given):
        return _exact_difference(name, right, given)
    own_types = (array.dtype for array in (right, given) if not is_added(array.dtype))
    precise = np.result_type(np.float64, *own_types)  # so that no difference overflows
    is_close, flat_right, flat_given = np.empty(right.size, bool), right.ravel(), given.ravel()
    with np.errstate(all="ignore"):
        for piece in (slice(n, n + PIECE_SIZE) for n in range(0, right.size, PIECE_SIZE)):
            pair = flat_given[piece].astype(precise), flat_right[piece].astype(precise)
            own = atol if least is None else np.clip(rtol * _nearby_maxima(pair[1]), least, atol)
            is_close[piece] = np.isclose(*pair, rtol, own)
    differs = ~is_close.reshape(right.shape)
    how = f" by more than {rtol=:g}, {atol=:.3g}" + " or less" * bool(least)
    found = _describe(name, right, given, differs, how)
    if right.any() and not given.any():
        return f"{name} is all zeros; {found or _describe(name, right, given, right != 0)}"
    return found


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
    if is_floating(right.dtype):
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
