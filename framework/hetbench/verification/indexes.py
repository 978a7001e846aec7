"""Judges an output of indexes, such as a top-k or an argmax, where any of several ties is right."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hetbench.devices.base import Array
from hetbench.support.dtypes import is_floating
from hetbench.support.errors import PluginError
from hetbench.verification.arrays import (
    GPU_PIECE,
    Derived,
    are_equal,
    cast,
    computable,
    differ,
    dtype_of,
    elements_at,
    holds_anywhere,
    namespace,
    placed_like,
    root_mean_square,
    size_of,
    sorted_along,
    taken_along,
    widened,
)
from hetbench.verification.comparisons import Answer, describe, exact_difference
from hetbench.verification.layout import applied, package_of
from hetbench.verification.rounding import current_setting
from hetbench.verification.rounding.rule import Rule

INDEX_TYPE = np.dtype(np.int64)


@dataclass(frozen=True)
class Indexes:
    """An output of indexes along `axis` of `scores`, where any of several that tie is right.

    `scores` is an input's name, or a function of the inputs, which get to it as float64. Computed
    scores tie if they are within rounding. Unless `ordered`, the indexes may come in any order.

    `axis=None` is for flat indexes. The indexes must be distinct.
    """

    scores: str | Callable[..., Any]
    axis: int | None = -1
    ordered: bool = True


def index_difference(
    name: str, right: Array, given: Array, own: Indexes, inputs: Answer
) -> str | None:
    if dtype_of(given) != dtype_of(right) or are_equal(right, given):
        return exact_difference(name, right, given)
    scores, slack = _scores(own, inputs, right)
    if dtype_of(right).kind not in "iu" or not fits(scores, right, own.axis):
        shape = tuple(scores.shape)
        raise PluginError(f"{name} cannot index axis {own.axis} of scores of shape {shape}")
    length = size_of(scores) if own.axis is None else scores.shape[own.axis]
    if found := describe(name, right, given, Derived(_is_outside, given, length)):
        return f"{found}. Those indexes are out of range"
    axis = 0 if own.axis is None else own.axis % scores.ndim
    shape = tuple(right.shape)
    if right.ndim < (1 if own.axis is None else scores.ndim):  # one index for each place
        shape = (*shape[:axis], 1, *shape[axis:])
    wanted, chosen = right.reshape(shape), given.reshape(shape)
    if repeats(chosen, axis):
        return f"{exact_difference(name, right, given)}. An index is repeated"

    def picked(indexes: Any, slab: tuple[slice, ...]) -> Any:
        source = scores if own.axis is None else scores[slab]
        return applied(_picked, source, indexes[slab], axis=own.axis, is_sorted=not own.ordered)

    across, slabs = _slabs(shape, axis)
    squares = (root_mean_square(picked(wanted, s)) ** 2 * size_of(wanted[s]) for s in slabs)
    typical = (sum(squares) / size_of(right)) ** 0.5 if slack else 0.0
    masks = [
        applied(_are_apart, picked(wanted, s), picked(chosen, s), typical, slack=slack)
        for s in slabs
    ]
    differs = namespace(right).concatenate(masks, across).reshape(tuple(right.shape))
    return describe(name, right, given, differs, ", and not at ties")


def fits(scores: Array, indexes: Array, axis: int | None) -> bool:
    """Whether these can be indexes along that axis: one or more for each place on the others."""
    if axis is not None and not -scores.ndim <= axis < scores.ndim:
        return False
    shape, others, length = list(indexes.shape), [], size_of(scores)
    if axis is not None:
        others = list(scores.shape)
        length = others.pop(axis)
        if indexes.ndim == scores.ndim:
            shape.insert(0, shape.pop(axis))
    return others in (shape, shape[1:]) and not holds_anywhere(_is_outside, indexes, length)


def repeats(indexes: Array, axis: int) -> bool:
    """Whether an index occurs twice along the axis."""
    axis %= indexes.ndim
    _, slabs = _slabs(tuple(indexes.shape), axis)
    return any(bool(applied(_has_twins, indexes[slab], axis=axis)) for slab in slabs)


def _slabs(shape: tuple[int, ...], axis: int) -> tuple[int, list[tuple[slice, ...]]]:
    """The longest other axis, and cuts across it into parts of about a piece."""
    others = [other for other in range(len(shape)) if other != axis]
    if not others or not all(shape):
        return axis, [(slice(None),)]
    across = max(others, key=shape.__getitem__)
    step = max(GPU_PIECE * shape[across] // int(np.prod(shape)), 1)
    starts = range(0, shape[across], step)
    return across, [(*[slice(None)] * across, slice(start, start + step)) for start in starts]


def _is_outside(indexes: Any, length: int) -> Any:
    indexes = cast(indexes, dtype=INDEX_TYPE)
    return (indexes < 0) | (indexes >= length)


def _has_twins(indexes: Any, *, axis: int) -> Any:
    in_order = sorted_along(cast(indexes, dtype=INDEX_TYPE), axis).swapaxes(axis, 0)
    return (in_order[1:] == in_order[:-1]).any()


def _picked(scores: Any, indexes: Any, *, axis: int | None, is_sorted: bool) -> Any:
    indexes = cast(indexes, dtype=INDEX_TYPE)
    if axis is None:
        found = elements_at(scores, *namespace(scores).unravel_index(indexes, tuple(scores.shape)))
    else:
        found = taken_along(scores, indexes, axis)
    found = widened(found) if is_floating(dtype_of(found)) else computable(found)
    return sorted_along(found, axis or 0) if is_sorted else found


def _are_apart(best: Any, got: Any, typical: float, *, slack: float) -> Any:
    differs = differ(best, got)  # a NaN ties with a NaN
    return differs & ~(abs(best - got) <= slack * (abs(best) + typical)) if slack else differs


def _scores(own: Indexes, inputs: Answer, like: Array) -> tuple[Array, float]:
    """The scores, where `like` lies, and the relative difference within which two of them tie."""
    if isinstance(own.scores, str):
        if own.scores not in inputs:
            raise PluginError(f"Indexes names {own.scores!r}, but the inputs are {list(inputs)}")
        return placed_like(inputs[own.scores], like), 0.0
    names = list(inspect.signature(own.scores).parameters)
    arrays = [inputs[name] for name in (names if inputs.keys() >= {*names} else inputs)]
    scores = own.scores(*(widened(a) if is_floating(dtype_of(a)) else a for a in arrays))
    scores = np.asarray(scores) if "numpy" in map(package_of, (scores, like)) else scores
    types = filter(is_floating, map(dtype_of, inputs.values()))
    rules = [Rule(dtype, current_setting().precision, 1, False) for dtype in types]
    slack = max((rule.unit * rule.bounds.rms for rule in rules), default=0.0)
    return placed_like(scores, like), slack
