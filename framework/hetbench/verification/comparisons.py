"""Comparisons for the `verify` hook. Each describes the first difference, and counts them all."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hetbench.devices.base import Array
from hetbench.support.dtypes import finfo, is_added, is_floating
from hetbench.verification.arrays import (
    Derived,
    are_equal,
    built,
    computable,
    count_of,
    differ,
    dtype_of,
    finite,
    holds_anywhere,
    in_blocks,
    is_nan,
    is_nonzero,
    namespace,
    on_host,
    piece_of,
    sampled,
    size_of,
    spread_over_blocks,
    summaries,
    unit_of,
    widened,
    working_bits,
)
from hetbench.verification.fingerprints import are_identical
from hetbench.verification.places import ErrorMap, first_marked, map_of, marked_by_axis, place_of

Answer = Mapping[str, Array]
Compare = Callable[[str, Array, Array], str | None]  # takes a name, the right array and another

SAMPLE_SIZE = 1 << 14  # elements from which a typical magnitude is found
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
        known = list(filter(None, found))
        share = max((share for _, share in known if share is not None), default=None)
        return Accuracy(max(error for error, _ in known), share) if known else None


class Tolerance(NamedTuple):
    rtol: float
    atol: float
    equal_nan: bool = False
    least: float | None = None  # `atol` shrinks as far as this, to `rtol` times the nearby values


_recorded: ContextVar[list[Accuracy]] = ContextVar("recorded")
_described: ContextVar[dict[str, Callable[[], ErrorMap]]] = ContextVar("described")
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
def mapping_errors() -> Iterator[Callable[[str], ErrorMap | None]]:
    """Gives a function that maps the errors behind a difference that was found in this block.

    A `verify` may try several comparisons, and add its own words to the one that it returns. So
    the map is of the comparison whose description it quotes, if there is one.
    """
    described: dict[str, Callable[[], ErrorMap]] = {}  # each description, with what makes its map

    def map_behind(difference: str) -> ErrorMap | None:
        return next((make() for words, make in described.items() if words in difference), None)

    token = _described.set(described)
    try:
        yield map_behind
    finally:
        _described.reset(token)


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
    lower = finfo(max(dtype_of(right), dtype_of(given), key=unit_of))
    rtol = DEFAULT_RTOL.get(lower.dtype.name, float(lower.eps)) if rtol is None else rtol
    if atol is not None:
        return _close_difference(name, right, given, Tolerance(rtol, atol, equal_nan))
    least = float(lower.smallest_subnormal)
    # Without signs, a region of small values is not one where large terms cancelled. So there the
    # tolerance shrinks, or the start of a long prefix sum could hold anything.
    has_signs = dtype_of(right).kind == "c" or holds_anywhere(_is_negative, right)
    atol = max(rtol * _typical_magnitude(right), least)
    tolerance = Tolerance(rtol, atol, equal_nan, None if has_signs else least)
    return _close_difference(name, right, given, tolerance)


def _is_negative(values: Any) -> Any:
    return computable(values) < 0


def check_tolerances(rtol: float, atol: float) -> None:
    if not (0 <= rtol < np.inf and 0 <= atol < np.inf):
        raise ValueError(f"rtol and atol must be finite and not negative: {rtol}, {atol}")


def _typical_magnitude(array: Array) -> float:
    """The median of the distinct magnitudes, which no outlier or common sentinel can inflate."""
    if (size := size_of(array)) > SAMPLE_SIZE:
        flat = sampled(array, np.random.default_rng(0).integers(size, size=SAMPLE_SIZE))
    else:
        flat = on_host(piece_of(array, 0, size))
    magnitudes = np.unique(np.abs(flat.astype(complex)))
    usable = magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)]
    return float(usable[(len(usable) - 1) // 2]) if usable.size else 0.0


def are_comparable(right: Array, given: Array) -> bool:
    types = dtype_of(right), dtype_of(given)
    return all(map(is_floating, types)) and (types[0].kind == "c") == (types[1].kind == "c")


def unmasked(array: Array) -> Array:
    """A floating-point array with a NaN in place of each masked element."""
    is_special = isinstance(array, np.ndarray) and type(array) is not np.ndarray
    return np.asarray(np.ma.filled(array, np.nan)) if is_special else array


def errors_of(right: Any, given: Any) -> tuple[Any, Any]:
    """The reference's magnitudes and the absolute errors, of two pieces."""
    types = dtype_of(right), dtype_of(given)
    if (xp := namespace(right)) is not np:
        bits = max(working_bits(right, dtype) for dtype in types)
        right, given = widened(right, bits), widened(given, bits)
        return abs(right), xp.where(right == given, 0, abs(right - given))
    precise = np.result_type(np.float64, *(dtype for dtype in types if not is_added(dtype)))
    right, given = right.astype(precise), given.astype(precise)
    errors = abs(right - given)
    errors[right == given] = 0
    return abs(right), errors


def _closeness(
    right: Any, given: Any, rtol: float, atol: float, least: float | None, *, equal_nan: bool
) -> tuple[Any, Any, Any]:
    """Which elements of two pieces differ too much, their errors, and the errors allowed."""
    xp, (magnitudes, errors) = namespace(right), errors_of(right, given)
    if least is not None:
        tables = in_blocks(xp.fmax(magnitudes, xp.zeros_like(magnitudes[:1])))  # with no NaN
        maxima = xp.concatenate([xp.amax(table, 1) for table in tables])
        atol = spread_over_blocks(xp.clip(rtol * maxima, least, atol), len(right))
    allowed = atol + rtol * magnitudes
    is_close = (errors == 0) | (errors <= allowed) & (errors < np.inf)
    if equal_nan:
        is_close = is_close | are_both_nan(right, given)
    return ~is_close, errors, allowed


def _are_far(*operands: Any, equal_nan: bool) -> Any:
    return _closeness(*operands, equal_nan=equal_nan)[0]


def _close_summary(*operands: Any, equal_nan: bool) -> tuple[Any, Any, Any]:
    differs, errors, allowed = _closeness(*operands, equal_nan=equal_nan)
    if namespace(errors) is np:  # which can skip a NaN with no further pass
        largest = partial(np.fmax.reduce, initial=0)
        return differs.any(), largest(errors), largest(errors / allowed)
    return differs.any(), finite(errors).max(), finite(errors / allowed).max()


def are_both_nan(right: Any, given: Any) -> Any:
    return is_nan(right) & is_nan(given)


@np.errstate(all="ignore")
def _close_difference(name: str, right: Array, given: Array, tolerance: Tolerance) -> str | None:
    if not are_comparable(right, given):
        return exact_difference(name, right, given)
    (rtol, atol, equal_nan, least), given = tolerance, unmasked(given)
    if are_equal(right, given, equal_nan=False):
        record(Accuracy(0.0, 0.0))
        return None
    operands = right, given, float(rtol), float(atol), least
    found, error, share = None, 0.0, 0.0
    for is_far, own_error, own_share in summaries(_close_summary, *operands, equal_nan=equal_nan):
        if is_far and is_brief():
            return f"{name} differs by more than {rtol=:g}, {atol=:.3g}"
        if is_far:
            how = f" by more than {rtol=:g}, {atol=:.3g}" + (" or less" if least else "")
            differs = Derived(_are_far, *operands, equal_nan=equal_nan)
            found = describe(name, right, given, differs, how)
            break
        error, share = max(error, own_error), max(share, own_share)
    if is_all_zeros(right, given):
        found = found or describe(name, right, given, Derived(is_nonzero, right))
        return f"{name} is all zeros; {found}"
    if found and not equal_nan and holds_anywhere(are_both_nan, right, given):
        return f"{found}; if a NaN belongs there, give equal_nan=True"
    if not found:
        record(Accuracy(error, share))
    return found


def is_all_zeros(right: Array, given: Array) -> bool:
    """Whether an answer holds only zeros, and should not."""
    return not holds_anywhere(is_nonzero, given) and holds_anywhere(is_nonzero, right)


def by_field(compare: Compare, name: str, right: Array, given: Array) -> str | None:
    fields = dtype_of(right).names
    if not fields or fields != dtype_of(given).names:
        return compare(name, right, given)
    pairs = ({f"{name}.{field}": one[field] for field in fields} for one in (right, given))
    return first_difference(next(pairs), next(pairs), partial(by_field, compare))


def first_difference(expected: Answer, actual: Answer, compare: Compare) -> str | None:
    if expected.keys() != actual.keys():
        return f"has the arrays {sorted(actual)}, expected {sorted(expected)}"
    for name, right in expected.items():
        if (shape := tuple(actual[name].shape)) != tuple(right.shape):
            return f"{name} has the shape {shape}, expected {tuple(right.shape)}"
        if found := compare(name, right, actual[name]):
            return found
    return None


def exact_difference(name: str, right: Array, given: Array) -> str | None:
    dtype = dtype_of(right)
    if dtype_of(given) != dtype:
        return f"{name} has the type {dtype_of(given)}, expected {dtype}"
    if dtype.names:
        return by_field(exact_difference, name, right, given)
    if (not dtype.hasobject and are_identical(right, given)) or are_equal(right, given):
        return None
    return describe(name, right, given, Derived(differ, right, given))


def describe(name: str, right: Array, given: Array, differs: Any, how: str = "") -> str | None:
    """Words for the elements that `differs` marks, which is a mask or a `Derived` one."""
    size, shape = size_of(right), tuple(right.shape)
    if isinstance(differs, Derived) and namespace(right) is np:  # quicker than deriving it again
        differs = built(differs)
    if not (count := count_of(differs)):
        return None
    first = first_marked(differs)
    expected, got = (on_host(piece_of(array, first, first + 1))[0] for array in (right, given))
    found = (
        f"{count:,} of {size:,} elements of {name} differ{how}, first at "
        f"[{', '.join(map(str, np.unravel_index(first, shape)))}]: "
        f"expected {expected!s}, got {got!s}"
    )
    if size < LEAST_LOCATED:
        return found
    marked = marked_by_axis(differs)
    _described.get({})[found] = partial(map_of, name, differs, marked)
    return found if count == 1 else f"{found}; they lie {place_of(differs, marked, count)}"
