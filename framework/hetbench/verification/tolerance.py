"""What a plugin's tolerance lets through: how much of it an answer uses, and what else passes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hetbench.devices.base import Array
from hetbench.support.dtypes import is_floating
from hetbench.verification.arrays import root_mean_square, unit_of
from hetbench.verification.comparisons import Accuracy, Answer, errors_of
from hetbench.verification.rounding import SINGLE_BOUNDS, UNITS, Precision

Accepts = Callable[[Answer], bool]  # whether `verify` passes this in place of the right answer

# The errors are magnified up to 2^32 times. Eight bisections find the factor to about 5%.
MAX_EXPONENT, BISECTIONS = 32.0, 8
LOOSE = "the tolerance is too loose: {}, so a wrong kernel can pass; tighten atol and rtol"


class Shortcut(NamedTuple):
    """An answer that takes no work. `warning` is for a plugin whose every input lets it pass."""

    output: str | None  # the one that is replaced, or None for all
    source: str  # what stands in its place
    warning: str | None


def largest_error(expected: Answer, actual: Answer) -> float | None:
    """The largest finite difference between numbers, or None if no two arrays can be compared."""
    pairs = [(right, actual[name]) for name, right in expected.items() if name in actual]
    pieces = (
        errors
        for right, given in pairs
        if right.shape == given.shape and _is_numeric(right) and _is_numeric(given)
        for _, errors in errors_of(right, given)
    )
    return max((float(np.max(e, where=np.isfinite(e), initial=0)) for e in pieces), default=None)


def estimate_accuracy(expected: Answer, actual: Answer, accepts: Accepts | None) -> Accuracy | None:
    """For a `verify` that does its own arithmetic. With `accepts`, it is asked for the share.

    That is the inverse of the largest factor by which the errors can grow and still pass.
    """
    names = [name for name in expected if _are_floats(expected[name], actual[name])]
    if not names:
        return None
    error = largest_error({name: expected[name] for name in names}, actual) or 0.0
    if not (error and accepts):
        return Accuracy(error, None if error else 0.0)
    low, high = 0.0, MAX_EXPONENT
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        grown = {name: _magnified(expected[name], actual[name], 2**middle) for name in names}
        low, high = (middle, high) if accepts({**actual, **grown}) else (low, middle)
    return Accuracy(error, 2 ** -((low + high) / 2))


def precision_shown(expected: Answer, actual: Answer) -> Precision | None:
    """The lower precision that an accepted answer's errors suggest, if any."""
    unit = 0.0
    for name, right in expected.items():
        if _are_floats(right, given := actual[name]) and (size := root_mean_square(right)):
            error = (largest_error({name: right}, {name: given}) or 0) / size
            if error > SINGLE_BOUNDS.largest / 8 * unit_of(given.dtype):
                unit = max(unit, error / 8)
    lower: tuple[Precision, ...] = ("float32", "tf32")
    return next((name for name in lower if unit <= UNITS[name]), "bfloat16") if unit else None


def passing_shortcuts(
    expected: Answer, inputs: Answer, other: Answer | None, accepts: Accepts
) -> list[Shortcut]:
    """Which of a constant, an input and another input's answer, `other`, pass as the answer."""
    return [own for own, answer in _shortcuts(expected, inputs, other or {}) if accepts(answer)]


def _shortcuts(
    expected: Answer, inputs: Answer, other: Answer
) -> Iterator[tuple[Shortcut, Answer]]:
    cannot_tell = "it cannot tell one input's answer from another's"
    warning: str | None
    if other:
        warning = LOOSE.format(cannot_tell)
        if all(_are_equal(array, other.get(name)) for name, array in expected.items()):
            warning = (
                "another input has exactly the same answer, so a kernel could ignore its input"
            )
        yield Shortcut(None, "another answer", warning), other
    for name, array in expected.items():
        replacements = {
            f"the input {source!r}": own
            for source, own in inputs.items()
            if own.shape == array.shape and is_floating(own.dtype) and is_floating(array.dtype)
        }
        if is_floating(array.dtype) and len(other) > 1 and name in other:
            replacements["another answer"] = other[name]
        if array.size > 1 and (is_floating(array.dtype) or len(expected) == 1):
            replacements |= {"a constant": _constant_like(array)} if _is_numeric(array) else {}
        for source, own in replacements.items() if array.size else ():
            if (own.dtype.kind == "c") == (array.dtype.kind == "c"):
                with np.errstate(all="ignore"):
                    own = own.astype(array.dtype, copy=False)
                # An output may truly be a constant or a copy, and then no tolerance is to blame.
                what = f"it accepts {source} for all of {name!r}"
                warning = None if _are_equal(array, own) else LOOSE.format(what)
                yield Shortcut(name, source, warning), {**expected, name: own}


def _constant_like(array: Array) -> Array:
    if not is_floating(array.dtype) or (array == array.flat[0]).all():
        return np.full_like(array, array.flat[0])
    sample = array.ravel()[:: 1 + array.size // 10_000].astype(complex)
    mean = sample[np.isfinite(sample)].sum() / max(np.isfinite(sample).sum(), 1)
    return np.full_like(array, mean if array.dtype.kind == "c" else mean.real)


def _are_equal(array: Array, other: Array | None) -> bool:
    """`np.array_equal` with `equal_nan`, but without the copies that it makes of both arrays."""
    if other is None or array.shape != other.shape:
        return False
    both_nan = is_floating(array.dtype) and np.isnan(array) & np.isnan(other)
    return bool(np.all((array == other) | both_nan))


def _is_numeric(array: Array) -> bool:
    return is_floating(array.dtype) or array.dtype.kind in "biu"


def _are_floats(right: Array, given: Array) -> bool:
    return right.shape == given.shape and is_floating(right.dtype) and is_floating(given.dtype)


def _magnified(right: Array, given: Array, factor: float) -> Array:
    precise = complex if "c" in (right.dtype.kind, given.dtype.kind) else float
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(given.astype(precise) - right.astype(precise))
        return np.asarray(right.astype(precise) + factor * errors).astype(given.dtype)
