"""What a plugin's tolerance lets through: how much of it an answer uses, and what else passes."""

from collections.abc import Callable, Iterator

import numpy as np

from hetbench.devices.base import Array
from hetbench.support.dtypes import is_floating
from hetbench.verification.comparisons import Accuracy, Answer, errors_of

Accepts = Callable[[Answer], bool]  # whether `verify` passes this in place of the right answer

# The errors are magnified up to 2^32 times. Eight bisections find the factor to about 5%.
MAX_EXPONENT, BISECTIONS = 32.0, 8
LOOSE = "the tolerance is too loose: {}, so a wrong kernel can pass; tighten atol and rtol"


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


def looseness(expected: Answer, other: Answer | None, accepts: Accepts) -> str | None:
    """A warning if the answer to another input, `other`, or a constant passes for the right one."""
    if other and all(_are_equal(array, other.get(name)) for name, array in expected.items()):
        return "another input has exactly the same answer, so a kernel could ignore its input"
    for what, answer in _wrong_answers(expected, other or {}):
        if accepts(answer):
            return LOOSE.format(what)
    return None


def _wrong_answers(expected: Answer, other: Answer) -> Iterator[tuple[str, Answer]]:
    cannot_tell = "it cannot tell one input's answer from another's"
    if other:
        yield cannot_tell, other
    for name, array in expected.items():
        if not (is_floating(array.dtype) and array.size):
            continue
        if len(other) > 1 and name in other and not _are_equal(array, other[name]):
            yield f"in {name!r}, {cannot_tell}", {**expected, name: other[name]}
        sample = array.ravel()[:: 1 + array.size // 10_000].astype(complex)
        mean = sample[np.isfinite(sample)].sum() / max(np.isfinite(sample).sum(), 1)
        constant = np.full_like(array, mean if array.dtype.kind == "c" else mean.real)
        if (array != array.flat[0]).any():
            what = f"it accepts the constant {constant.flat[0]!s} for all of {name!r}"
            yield what, {**expected, name: constant}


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
