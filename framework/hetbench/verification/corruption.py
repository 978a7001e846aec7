"""Wrong answers made from a right one, which `verify` must reject."""

from collections.abc import Iterator

import numpy as np

from hetbench.devices.base import Array
from hetbench.support.dtypes import is_floating
from hetbench.verification.comparisons import Answer


def corruptions(answer: Answer) -> Iterator[tuple[str, Answer]]:
    """Yield a description and an answer for each way of corrupting one of the arrays."""
    for name, array in answer.items():
        for what, corrupted in _corrupted(array) if array.size else ():
            yield f"{name!r} {what}", {**answer, name: corrupted}


def _corrupted(array: Array) -> Iterator[tuple[str, Array]]:
    places = {0: "first", array.size // 2: "middle", array.size - 1: "last"}
    for place, word in places.items():
        yield f"with its {word} element changed", _changed(array, place)
    if is_floating(array.dtype) and (numbers := np.flatnonzero(~np.isnan(array))).size:
        with_nan = array.copy()
        with_nan.flat[numbers[len(numbers) // 2]] = np.nan
        yield "with a NaN in it", with_nan
    if (array != np.zeros_like(array)).any():
        yield "filled with zeros", np.zeros_like(array)
    if array.ndim:
        yield "without its last row", array[:-1].copy()


def _changed(array: Array, place: int) -> Array:
    """A copy with one element changed: an integer by one, and a float by far more than rounding."""
    changed = array.copy()
    element = changed.reshape(-1)[place : place + 1]
    if not is_floating(array.dtype):
        element.view(np.uint8)[0] ^= 1
    elif np.isfinite(element[0]):
        largest = np.abs(array[np.isfinite(array)]).max() or 1
        element += -largest if element[0].real > 0 else largest  # towards zero, so no overflow
    else:
        element[0] = 0
    return changed
