"""Comparisons for the `verify` hook. Each describes the first difference, and counts them all."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple

import numpy as np

from hetbench.devices.base import Array
from hetbench.support.dtypes import finfo, is_added, is_floating
from hetbench.verification.arrays import unit_of

Answer = Mapping[str, Array]
Compare = Callable[[str, Array, Array], str | None]  # takes a name, the right array and another

PIECE_SIZE = 1 << 14  # elements compared at a time, so that the temporary arrays stay in the cache
NEIGHBOURS = 64
LEAST_LOCATED = 64  # in a smaller array, the first difference says enough about where they lie
# For a plugin that gives only `atol`. The wide types have room for a long sum in another order.
# The 16-bit types get about four units in the last place, and 8-bit ones one.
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
is_brief = _is_brief.get


def record(accuracy: Accuracy) -> None:
    _recorded.get([]).append(accuracy)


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
    return first_difference(expected, actual, exact_difference)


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
    return first_difference(expected, actual, partial(by_field, compare))


def difference_within(
    name: str, right: Array, given: Array, rtol: float | None, atol: float | None, equal_nan: bool
) -> str | None:
    """Compare floats for a plugin that gives `rtol` or `atol`. The other suits the arrays."""
    lower = finfo(max(right.dtype, given.dtype, key=unit_of))
    rtol = DEFAULT_RTOL.get(lower.dtype.name, float(lower.eps)) if rtol is None else rtol
    if atol is not None:
        return _close_difference(name, right, given, Tolerance(rtol, atol, equal_nan))
    least = float(lower.smallest_subnormal)
    # Without signs, a region of small values is not one where large terms cancelled. So there the
    # tolerance shrinks, or the start of a long prefix sum could hold anything.
    has_signs = right.dtype.kind == "c" or bool((right < 0).any())
    atol = max(rtol * _typical_magnitude(right), least)
    tolerance = Tolerance(rtol, atol, equal_nan, None if has_signs else least)
    return _close_difference(name, right, given, tolerance)


def check_tolerances(rtol: float, atol: float) -> None:
    if not (0 <= rtol < np.inf and 0 <= atol < np.inf):
        raise ValueError(f"rtol and atol must be finite and not negative: {rtol}, {atol}")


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


def are_comparable(right: Array, given: Array) -> bool:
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
    if not are_comparable(right, given):
        return exact_difference(name, right, given)
    # Equal arrays need no errors computed. `array_equal` would ignore a masked array's mask.
    are_plain = type(right) is type(given) is np.ndarray
    if are_plain and right.dtype == given.dtype and np.array_equal(right, given):
        record(Accuracy(0.0, 0.0))
        return None
    (rtol, atol, equal_nan, least), error, share = tolerance, 0.0, 0.0
    closeness = [np.empty(0, bool)]
    with np.errstate(all="ignore"):
        for magnitudes, errors in errors_of(right, given):
            own = atol if least is None else np.clip(rtol * _nearby_maxima(magnitudes), least, atol)
            allowed = own + rtol * magnitudes
            closeness.append((errors == 0) | (errors <= allowed) & (errors < np.inf))
            if is_brief() and (errors > allowed).any():
                return f"{name} differs by more than {rtol=:g}, {atol=:.3g}"
            error = np.fmax.reduce(errors, initial=error)
            share = np.fmax.reduce(errors / allowed, initial=share)
    differs = ~np.concatenate(closeness).reshape(right.shape)
    if equal_nan:
        differs &= ~(np.isnan(right) & np.isnan(given))
    how = f" by more than {rtol=:g}, {atol=:.3g}" + (" or less" if least else "")
    found = describe(name, right, given, differs, how)
    if right.any() and not given.any():
        return f"{name} is all zeros; {found or describe(name, right, given, right != 0)}"
    if found and (differs & np.isnan(right) & np.isnan(given)).any():
        return f"{found}; if a NaN belongs there, give equal_nan=True"
    if not found:
        record(Accuracy(float(error), float(share)))
    return found


def by_field(compare: Compare, name: str, right: Array, given: Array) -> str | None:
    fields = right.dtype.names
    if not fields or fields != given.dtype.names:
        return compare(name, right, given)
    pairs = ({f"{name}.{field}": one[field] for field in fields} for one in (right, given))
    return first_difference(next(pairs), next(pairs), partial(by_field, compare))


def first_difference(expected: Answer, actual: Answer, compare: Compare) -> str | None:
    if expected.keys() != actual.keys():
        return f"has the arrays {sorted(actual)}, expected {sorted(expected)}"
    for name, right in expected.items():
        if actual[name].shape != right.shape:
            return f"{name} has the shape {actual[name].shape}, expected {right.shape}"
        if found := compare(name, right, actual[name]):
            return found
    return None


def exact_difference(name: str, right: Array, given: Array) -> str | None:
    if given.dtype != right.dtype:
        return f"{name} has the type {given.dtype}, expected {right.dtype}"
    if right.dtype.names:
        return by_field(exact_difference, name, right, given)
    differs = right != given
    if is_floating(right.dtype):
        differs &= ~(np.isnan(right) & np.isnan(given))
    return describe(name, right, given, differs)


def describe(name: str, right: Array, given: Array, differs: Array, how: str = "") -> str | None:
    if not (count := np.count_nonzero(differs)):
        return None
    first = np.unravel_index(np.argmax(differs), right.shape)
    return (
        f"{count:,} of {right.size:,} elements of {name} differ{how}, first at "
        f"[{', '.join(map(str, first))}]: expected {right[first]!s}, got {given[first]!s}"
    ) + (f"; they lie {_place(differs)}" if count > 1 and right.size >= LEAST_LOCATED else "")


def _place(differs: Array) -> str:
    """Where the differences lie: in a row, a last tile or every nth column, say."""
    spans, words = [], []
    for axis, length in enumerate(differs.shape):
        wrong = np.flatnonzero(differs.any(tuple(n for n in range(differs.ndim) if n != axis)))
        first, last, gaps = wrong[0], wrong[-1], np.unique(np.diff(wrong))
        noun = {1: ("element",), 2: ("row", "column")}.get(differs.ndim, ("slice",) * 64)[axis]
        where = f" of axis {axis}" if differs.ndim > 2 else ""
        is_regular = len(wrong) > 3 and len(gaps) == 1 and gaps[0] > 1
        is_dense = 2 * len(wrong) > last - first
        if length == 1 or not (is_regular or (is_dense and last + 1 - first <= 0.8 * length)):
            spans.append(":")
        elif first == last:
            spans.append(str(first))
            words.append(f"the last {noun}{where}" if last == length - 1 else f"one {noun}{where}")
        elif is_regular:
            spans.append(f"{first}:{last + 1}:{gaps[0]}")
            words.append(f"one {noun} in {gaps[0]}{where}")
        else:
            spans.append(f"{first}:{last + 1}")
            end = "the last " if last == length - 1 else "the first " if first == 0 else ""
            words.append(f"{end}{last + 1 - first:,} {noun}s{where}")
    if words:
        return f"only in [{', '.join(spans)}], {' and '.join(words)}"
    return "everywhere" if differs.mean() > 0.05 else "scattered"
