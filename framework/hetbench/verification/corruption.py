"""Wrong answers made from a right one, which `verify` must reject."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hetbench.devices.base import Array
from hetbench.support.dtypes import is_floating
from hetbench.verification.arrays import (
    Derived,
    differ_from,
    dtype_of,
    holds_anywhere,
    is_nan,
    largest_magnitude,
    on_host,
    placed_like,
    repeated,
    size_of,
    with_element,
)
from hetbench.verification.comparisons import Answer
from hetbench.verification.layout import package_of, stretch
from hetbench.verification.places import first_marked


def corruptions(answer: Answer) -> Iterator[tuple[str, Answer]]:
    """Yield a description and an answer for each way of corrupting one of the arrays."""
    for name, array in answer.items():
        for what, corrupted in _corrupted(array) if size_of(array) else ():
            yield f"{name!r} {what}", {**answer, name: corrupted}
            del corrupted  # before the next is made


def _corrupted(array: Array) -> Iterator[tuple[str, Array]]:
    size, dtype = size_of(array), dtype_of(array)
    places = {0: "first", size // 2: "middle", size - 1: "last"}
    for place, word in places.items():
        yield f"with its {word} element changed", with_element(array, place, _changed(array, place))
    if is_floating(dtype) and holds_anywhere(_is_number, array):
        place = size // 2
        if np.isnan(_element(array, place)[0]):
            place = first_marked(Derived(_is_number, array))
        yield "with a NaN in it", with_element(array, place, np.full(1, np.nan, dtype))
    zero = np.zeros(1, dtype)
    if holds_anywhere(differ_from, array, [placed_like(zero, array)]):
        yield "filled with zeros", repeated(zero, array)
    if array.ndim:
        yield (
            "without its last row",
            array[:-1].copy() if package_of(array) == "numpy" else array[:-1],
        )


def _is_number(values: Any) -> Any:
    return ~is_nan(values)


def _element(array: Array, place: int) -> Array:
    return np.array(on_host(stretch(array, place, place + 1)))


def _changed(array: Array, place: int) -> Array:
    """One element changed: an integer by one, and a float by far more than rounding."""
    element = _element(array, place)
    if not is_floating(element.dtype):
        element.view(np.uint8)[0] ^= 1
    elif np.isfinite(element[0]):
        largest = largest_magnitude(array) or 1
        element[0] += -largest if element[0].real > 0 else largest  # towards zero, so no overflow
    else:
        element[0] = 0
    return element
