"""What a plugin's tolerance lets through: how much of it an answer uses, and what else passes."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hetbench.devices.base import Array
from hetbench.support.dtypes import is_floating
from hetbench.verification.arrays import (
    GPU_PIECE,
    Derived,
    are_equal,
    built,
    cast,
    differ,
    dtype_of,
    finite,
    holds_anywhere,
    is_constant,
    namespace,
    on_host,
    piece_of,
    placed_like,
    repeated,
    root_mean_square,
    sampled,
    size_of,
    summaries,
    unit_of,
    widened,
)
from hetbench.verification.comparisons import Accuracy, Answer, errors_of
from hetbench.verification.probes.equal_terms import LEAST_TERMS
from hetbench.verification.rounding import UNITS, Precision
from hetbench.verification.rounding.rule import SINGLE_BOUNDS

Accepts = Callable[[Answer], bool]  # whether `verify` passes this in place of the right answer

# The errors are magnified up to 2^32 times. Eight bisections find the factor to about 5%.
MAX_EXPONENT, BISECTIONS = 32.0, 8
SAMPLE_SIZE = 10_000  # elements whose mean is tried as a constant
UNWRITTEN = "the values from before the call"
LOOSE = "the tolerance is too loose: {}, so a wrong kernel can pass; tighten atol and rtol"


class Shortcut(NamedTuple):
    """An answer that takes no work. `warning` is for a plugin whose every input lets it pass."""

    output: str | None  # the one that is replaced, or None for all
    source: str  # what stands in its place
    warning: str | None


def largest_error(expected: Answer, actual: Answer) -> float | None:
    """The largest finite difference between numbers, or None if no two arrays can be compared."""
    pairs = [(right, actual[name]) for name, right in expected.items() if name in actual]
    found = [
        _largest_error(right, given)
        for right, given in pairs
        if right.shape == given.shape and _is_numeric(right) and _is_numeric(given)
        if size_of(right)
    ]
    return max(found, default=None)


@np.errstate(all="ignore")
def _largest_error(right: Array, given: Array) -> float:
    if are_equal(right, given, equal_nan=False):
        return 0.0
    return max(error for (error,) in summaries(_largest_finite_error, right, given))


def _largest_finite_error(right: Any, given: Any) -> tuple[Any]:
    errors = errors_of(right, given)[1]
    if namespace(errors) is np and np.isfinite(largest := errors.max()):  # which saves a pass
        return (largest,)
    return (finite(errors).max(),)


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
        del grown  # before the next is made
    return Accuracy(error, 2 ** -((low + high) / 2))


def precision_shown(
    expected: Answer, actual: Answer, inputs: Answer | None = None
) -> Precision | None:
    """The lower precision that an accepted answer's errors suggest, if any.

    Errors on constant `inputs` suggest nothing, since a sum of equal terms makes as large ones.
    """
    if _constant_input(inputs or {}) is not None:
        return None
    unit = 0.0
    for name, right in expected.items():
        if not (_are_floats(right, given := actual[name]) and size_of(right)):
            continue
        if (error := _largest_error(right, given)) and (size := root_mean_square(right)):
            error /= size
            if error > SINGLE_BOUNDS.largest / 8 * unit_of(dtype_of(given)):
                unit = max(unit, error / 8)
    lower: tuple[Precision, ...] = ("float32", "tf32")
    return next((name for name in lower if unit <= UNITS[name]), "bfloat16") if unit else None


def passing_shortcuts(
    expected: Answer, inputs: Answer, other: Answer | None, accepts: Accepts
) -> list[Shortcut]:
    """Which of a constant, an input and another input's answer, `other`, pass as the answer.

    An output with an input's name is written in place, and that input stands for not writing it.
    """
    passing = []
    for shortcut, answer in _shortcuts(expected, inputs, other or {}):
        if accepts(answer):
            passing.append(shortcut)
        del answer  # before the next is made
    return passing


def _shortcuts(
    expected: Answer, inputs: Answer, other: Answer
) -> Iterator[tuple[Shortcut, Answer]]:
    cannot_tell = "it cannot tell one input's answer from another's"
    if other:
        warning = LOOSE.format(cannot_tell)
        if all(_are_equal(array, other.get(name)) for name, array in expected.items()):
            warning = (
                "another input has exactly the same answer, so a kernel could ignore its input"
            )
        yield Shortcut(None, "another answer", warning), other
    constant = _constant_input(inputs)
    for name, array in expected.items():
        if not (size_of(array) and _is_numeric(array)):
            continue
        dtype = dtype_of(array)
        for source, own in _replacements(name, expected, inputs, other):
            if (dtype_of(own).kind == "c") == (dtype.kind == "c"):
                with np.errstate(all="ignore"):
                    own = cast(placed_like(own, array), dtype=dtype)
                yield (
                    Shortcut(name, source, _warning(name, source, array, own)),
                    {**expected, name: own},
                )
            del own
        # Equal terms loosen the tolerance of a long sum, so a term that is left out could pass.
        if constant is not None and is_floating(dtype) and size_of(array) <= GPU_PIECE:
            unit = unit_of(dtype if dtype.itemsize <= 4 else dtype_of(constant))  # the variant's
            rough = built(Derived(_times, array, 1 + SINGLE_BOUNDS.largest * unit))
            if unit <= UNITS["float32"] and not are_equal(array, rough):
                yield Shortcut(name, "a rough answer", None), {**expected, name: rough}


def _constant_input(inputs: Answer) -> Array | None:
    """The largest floating-point input, if it is constant and long enough for a sum to drift."""
    floats = (array for array in inputs.values() if is_floating(dtype_of(array)))
    largest = max(floats, key=size_of, default=np.empty(0))
    return largest if size_of(largest) >= LEAST_TERMS and is_constant(largest) else None


def _replacements(
    name: str, expected: Answer, inputs: Answer, other: Answer
) -> Iterator[tuple[str, Array]]:
    array = expected[name]
    is_float = is_floating(dtype_of(array))
    for source, own in inputs.items():
        if source == name and own.shape == array.shape and _is_numeric(own):
            yield UNWRITTEN, own
        elif _are_floats(array, own):
            yield f"the input {source!r}", own
    if is_float and len(other) > 1 and name in other:
        yield "another answer", other[name]
    if size_of(array) > 1 and (is_float or len(expected) == 1):
        yield "a constant", _constant_like(array)


def _warning(name: str, source: str, array: Array, replacement: Array) -> str | None:
    if not _are_equal(array, replacement):
        return LOOSE.format(f"it accepts {source} for all of {name!r}")
    if source == UNWRITTEN:
        return f"the reference leaves {name!r} as it was, so a kernel that never writes it passes"
    return None  # an output may truly be a constant or a copy, and no tolerance is to blame


def _constant_like(array: Array) -> Array:
    dtype, size = dtype_of(array), size_of(array)
    value = on_host(piece_of(array, 0, 1))
    if is_floating(dtype) and not is_constant(array):
        sample = sampled(array, np.arange(0, size, 1 + size // SAMPLE_SIZE)).astype(complex)
        mean = sample[np.isfinite(sample)].sum() / max(np.isfinite(sample).sum(), 1)
        value = np.full(1, mean if dtype.kind == "c" else mean.real, dtype)
    constant: Array = repeated(value, array)
    return constant


def _are_equal(array: Array, other: Array | None) -> bool:
    if other is None or array.shape != other.shape:
        return False
    return not holds_anywhere(differ, array, other)


def _is_numeric(array: Array) -> bool:
    return is_floating(dtype_of(array)) or dtype_of(array).kind in "biu"


def _are_floats(right: Array, given: Array) -> bool:
    are_floating = is_floating(dtype_of(right)) and is_floating(dtype_of(given))
    return right.shape == given.shape and are_floating


@np.errstate(all="ignore")
def _times(values: Any, factor: float) -> Any:
    return cast(widened(values) * factor, dtype=dtype_of(values))


@np.errstate(all="ignore")
def _magnified(right: Array, given: Array, factor: float) -> Array:
    magnified: Array = built(Derived(_magnified_piece, right, given, factor))
    return magnified


def _magnified_piece(right: Any, given: Any, factor: float) -> Any:
    errors = finite(widened(given) - widened(right))
    return cast(widened(right) + factor * errors, dtype=dtype_of(given))
