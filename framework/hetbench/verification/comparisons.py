"""Comparisons for the `verify` hook. Each describes the first difference, and counts them all."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple

import numpy as np

from hetbench.devices.base import Array
from hetbench.support.dtypes import DType, finfo, is_added, is_floating

Answer = Mapping[str, Array]
Compare = Callable[[str, Array, Array], str | None]  # takes a name, the right array and another

PIECE_SIZE = 1 << 14  # elements compared at a time, so that the temporary arrays stay in the cache
NEIGHBOURS = 64
# The two wide types have room for a long sum in another order, and float32 none for TF32 or a cast
# to half precision. The 16-bit types get about four units in the last place, and 8-bit ones one.
DEFAULT_RTOL = {"float64": 1e-10, "float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}


class Accuracy(NamedTuple):
    """The largest absolute error of an accepted answer, and the largest share of a tolerance."""

    error: float
    share: float | None

    @staticmethod
    def worst(found: Iterable["Accuracy | None"]) -> "Accuracy | None":
        known = [one for one in found if one]
        share = max((one.share for one in known if one.share is not None), default=None)
        return Accuracy(max(one.error for one in known), share) if known else None


class Tolerance(NamedTuple):
    rtol: float
    atol: float
    equal_nan: bool = False
    least: float | None = None  # `atol` shrinks as far as this, to `rtol` times the nearby values


_recorded: ContextVar[list[Accuracy]] = ContextVar("recorded")
_is_brief = ContextVar("is_brief", default=False)


@contextmanager
def recording_accuracy() -> Iterator[list[Accuracy]]:
    """Collect the accuracy of each array that a verifier accepts within a tolerance."""
    token = _recorded.set(found := list[Accuracy]())
    try:
        yield found
    finally:
        _recorded.reset(token)


@contextmanager
def stopping_early() -> Iterator[None]:
    """In this block, a verifier may stop at the first difference, and not count them all."""
    token = _is_brief.set(True)
    try:
        yield
    finally:
        _is_brief.reset(token)


def verify_exact(expected: Answer, actual: Answer) -> str | None:
    """Every array must have the reference's type, shape and values."""
    return _first_difference(expected, actual, _exact_difference)


def verify_close(
    expected: Answer,
    actual: Answer,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    equal_nan: bool = False,
) -> str | None:
    """Floating-point arrays must be within `atol + rtol * abs(expected)`, and others exact.

    The precisions may differ, and a structured array is compared field by field. Whatever the
    tolerance, an array of zeros fails where the reference's has anything else, and so does a NaN,
    unless `equal_nan` is set and the reference has one there too.
    """
    check_tolerances(rtol, atol)
    compare = partial(_close_difference, tolerance=Tolerance(rtol, atol, equal_nan))
    return _first_difference(expected, actual, partial(_by_field, compare))


def verify_by_type(
    expected: Answer,
    actual: Answer,
    inputs: Iterable[DType],
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
) -> str | None:
    """`verify_close`, with the tolerances that suit each array's type unless they are given.

    An array may be less precise than the reference's only if the `inputs` are too, so a reference
    can compute in double precision, and a variant cannot earn a looser tolerance by a cast.
    """
    check_tolerances(rtol or 0, atol or 0)
    coarsest = min(
        (_epsilon(one) for one in inputs if is_floating(one) and one.itemsize > 1), default=0
    )

    def compare(name: str, right: Array, given: Array) -> str | None:
        is_float = _are_comparable(right, given)
        if not is_float or _epsilon(given.dtype) > max(_epsilon(right.dtype), coarsest):
            found = _exact_difference(name, right, given)
            advice = "if that type is intended, have the reference return it"
            return found if right.dtype == given.dtype else f"{found}; {advice}"
        lower = finfo(max(right.dtype, given.dtype, key=_epsilon))
        own_rtol = DEFAULT_RTOL.get(lower.dtype.name, float(lower.eps)) if rtol is None else rtol
        if atol is not None:
            return _close_difference(name, right, given, Tolerance(own_rtol, atol, equal_nan))
        least = float(lower.smallest_subnormal)
        # Without signs, a region of small values is not one where large terms cancelled. So there
        # the tolerance shrinks, or the start of a long prefix sum could hold anything.
        has_signs = right.dtype.kind == "c" or bool((right < 0).any())
        own_atol = max(own_rtol * _typical_magnitude(right), least)
        tolerance = Tolerance(own_rtol, own_atol, equal_nan, None if has_signs else least)
        found = _close_difference(name, right, given, tolerance)
        # A NaN or a value near the type's limit is poison, and no rounding.
        if found and rtol is None and (np.abs(given) < finfo(given.dtype).max / 2).all():
            return f"{found}. If that is only rounding, give the Benchmark rtol= or atol="
        return found

    return _first_difference(expected, actual, partial(_by_field, compare))


def check_tolerances(rtol: float, atol: float) -> None:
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


def errors_of(right: Array, given: Array) -> Iterator[tuple[Array, Array]]:
    """The reference's magnitudes and the absolute errors, in flat pieces."""
    own_types = (array.dtype for array in (right, given) if not is_added(array.dtype))
    precise = np.result_type(np.float64, *own_types)  # so that no difference overflows
    flat_right, flat_given = right.ravel(), given.ravel()
    for piece in (slice(n, n + PIECE_SIZE) for n in range(0, right.size, PIECE_SIZE)):
        pair = flat_right[piece].astype(precise), flat_given[piece].astype(precise)
        with np.errstate(all="ignore"):
            errors = np.abs(pair[0] - pair[1])
        errors[pair[0] == pair[1]] = 0
        yield np.abs(pair[0]), errors


def _close_difference(name: str, right: Array, given: Array, tolerance: Tolerance) -> str | None:
    if not _are_comparable(right, given):
        return _exact_difference(name, right, given)
    # Equal arrays need no errors computed. `array_equal` would ignore a masked array's mask.
    are_plain = type(right) is type(given) is np.ndarray
    if are_plain and right.dtype == given.dtype and np.array_equal(right, given):
        _recorded.get([]).append(Accuracy(0.0, 0.0))
        return None
    (rtol, atol, equal_nan, least), error, share = tolerance, 0.0, 0.0
    closeness = [np.empty(0, bool)]
    with np.errstate(all="ignore"):
        for magnitudes, errors in errors_of(right, given):
            own = atol if least is None else np.clip(rtol * _nearby_maxima(magnitudes), least, atol)
            allowed = own + rtol * magnitudes
            closeness.append((errors == 0) | (errors <= allowed) & (errors < np.inf))
            if _is_brief.get() and (errors > allowed).any():
                return f"{name} differs by more than {rtol=:g}, {atol=:.3g}"
            error = np.fmax.reduce(errors, initial=error)
            share = np.fmax.reduce(errors / allowed, initial=share)
    differs = ~np.concatenate(closeness).reshape(right.shape)
    if equal_nan:
        differs &= ~(np.isnan(right) & np.isnan(given))
    how = f" by more than {rtol=:g}, {atol=:.3g}" + " or less" * bool(least)
    found = _describe(name, right, given, differs, how)
    if right.any() and not given.any():
        return f"{name} is all zeros; {found or _describe(name, right, given, right != 0)}"
    if found and (differs & np.isnan(right) & np.isnan(given)).any():
        return f"{found}; if a NaN belongs there, give equal_nan=True"
    if not found:
        _recorded.get([]).append(Accuracy(float(error), float(share)))
    return found


def _by_field(compare: Compare, name: str, right: Array, given: Array) -> str | None:
    fields = right.dtype.names
    if not fields or fields != given.dtype.names:
        return compare(name, right, given)
    pairs = ({f"{name}.{field}": one[field] for field in fields} for one in (right, given))
    return _first_difference(next(pairs), next(pairs), partial(_by_field, compare))


def _first_difference(expected: Answer, actual: Answer, compare: Compare) -> str | None:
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
    if right.dtype.names:
        return _by_field(_exact_difference, name, right, given)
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
