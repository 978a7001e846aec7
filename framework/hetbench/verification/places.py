"""Says where an array's wrong elements lie, in words or as a map, from a mask read in pieces."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from hetbench.verification.arrays import (
    counting,
    namespace,
    on_host,
    piece_of,
    piece_size,
    read,
    size_of,
    spans,
    summaries,
)
from hetbench.verification.layout import applied

EVERYWHERE = 0.05  # a smaller share of wrong elements, with no pattern, is called scattered
MAP_ROWS, MAP_COLUMNS = 16, 32  # the most cells that a map has

_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Length = Annotated[int, msgspec.Meta(ge=1)]


class ErrorMap(msgspec.Struct, frozen=True):
    """The share of wrong elements in each cell of a coarse grid over one or two of an array's axes.

    The last of `axes` runs along each row of `shares`. A cell spans `cell` indexes of those axes,
    or fewer at their ends, and the whole of any other axis.
    """

    output: str
    shape: tuple[_Length, ...]
    axes: tuple[int, ...]
    cell: tuple[_Length, ...]
    shares: tuple[tuple[_Share, ...], ...]

    def __post_init__(self) -> None:
        if len(self.axes) not in (1, 2) or not set(self.axes) <= set(range(len(self.shape))):
            raise ValueError("`axes` must be one or two of the axes of `shape`")
        lengths = (self.shape[axis] for axis in self.axes)
        counts = [_divided_up(*pair) for pair in zip(lengths, self.cell, strict=True)]
        rows, columns = counts if len(counts) == 2 else (1, *counts)
        if len(self.shares) != rows or any(len(row) != columns for row in self.shares):
            raise ValueError("`shares` must have a number for each cell")


class _Marked(NamedTuple):
    """The indexes along one axis at which any element is marked."""

    number: int
    first: int
    last: int
    gap: int  # between each and the next, or 0 if that varies or there is only one

    def followed_by(self, later: "_Marked") -> "_Marked":
        gaps = {later.first - self.last} | {part.gap for part in (self, later) if part.number > 1}
        gap = gaps.pop() if len(gaps) == 1 else 0
        return _Marked(self.number + later.number, self.first, later.last, gap)


def first_marked(mask: Any) -> int:
    """The flat index of the first true element, of which there is one."""
    found = zip(spans(mask), summaries(_first, mask), strict=True)
    return next(start + int(index) for (start, _), (is_found, index) in found if is_found)


def _first(mask: Any) -> tuple[Any, Any]:
    return mask.any(), mask.view(namespace(mask).uint8).argmax()


def marked_by_axis(mask: Any) -> list[_Marked]:
    """What `place_of` and `map_of` both need to know. It takes a pass for each axis."""
    return [_marked_along(mask, axis) for axis in range(len(mask.shape))]


def place_of(mask: Any, marked: Sequence[_Marked], count: int) -> str:
    """Where the `count` true elements lie: in a row, a last tile or every nth column, say."""
    slices, words, rank = [], [], len(mask.shape)
    for axis, length in enumerate(mask.shape):
        number, first, last, gap = marked[axis]
        noun = {1: ("element",), 2: ("row", "column")}.get(rank, ("slice",) * rank)[axis]
        where = f" of axis {axis}" if rank > 2 else ""
        is_regular = number > 3 and gap > 1
        is_dense = 2 * number > last - first
        if length == 1 or not (is_regular or (is_dense and last + 1 - first <= 0.8 * length)):
            slices.append(":")
        elif first == last:
            slices.append(str(first))
            words.append(f"the last {noun}{where}" if last == length - 1 else f"one {noun}{where}")
        elif is_regular:
            slices.append(f"{first}:{last + 1}:{gap}")
            words.append(f"one {noun} in {gap}{where}")
        else:
            slices.append(f"{first}:{last + 1}")
            end = "the last " if last == length - 1 else "the first " if first == 0 else ""
            words.append(f"{end}{last + 1 - first:,} {noun}s{where}")
    if words:
        return f"only in [{', '.join(slices)}], {' and '.join(words)}"
    return "everywhere" if count > EVERYWHERE * size_of(mask) else "scattered"


def _marked_along(mask: Any, axis: int) -> _Marked:
    found = _Marked(0, 0, 0, 0)
    for low, flags in _flags_along(mask, axis):
        number, first, last, gap = map(int, next(read([applied(_extent, flags)], flags)))
        if number:
            part = _Marked(number, low + first, low + last, gap)
            found = found.followed_by(part) if found.number else part
    return found


def _flags_along(mask: Any, axis: int) -> Iterator[tuple[int, Any]]:
    """For each window of the axis, its start, and at which of its indexes anything is marked."""
    outer, length = math.prod(mask.shape[:axis]), mask.shape[axis]
    inner, step = math.prod(mask.shape[axis + 1 :]), piece_size(mask)
    window, rows = max(step // inner, 1), max(step // (length * inner), 1)
    for low in range(0, length, window):
        width, flags = min(window, length - low), None
        for row in range(0, outer, rows):
            last_row = min(row + rows, outer) - 1
            stop = (last_row * length + low + width) * inner
            for start in range((row * length + low) * inner, stop, step):
                piece = piece_of(mask, start, min(start + step, stop))
                more = applied(_flags, piece, width=width, inner=min(inner, len(piece)))
                flags = more if flags is None else flags | more
        yield low, flags


def _flags(piece: Any, *, width: int, inner: int) -> Any:
    # CuPy is very slow to reduce an axis of one element.
    table = (piece.reshape(-1, inner).any(1) if inner > 1 else piece).reshape(-1, width)
    return table.any(0) if len(table) > 1 else table[0]


def _extent(flags: Any) -> tuple[Any, ...]:
    """The fields of `_Marked`."""
    xp, indexes, number = namespace(flags), counting(len(flags), flags), flags.sum()
    first, last = xp.where(flags, indexes, len(flags)).min(), xp.where(flags, indexes, 0).max()
    gap = xp.clip((last - first) // xp.clip(number - 1, 1, None), 1, None)
    is_off_beat = (flags & ((indexes - first) % gap != 0)).any()
    return number, first, last, xp.where(is_off_beat | (gap * (number - 1) != last - first), 0, gap)


def map_of(output: str, mask: Any, marked: Sequence[_Marked]) -> ErrorMap:
    """The map of a mask of at least two elements. Its pieces are counted on the host."""
    shape = tuple(map(int, mask.shape))
    axes = _telling_axes(shape, marked)
    most_cells = (MAP_ROWS, MAP_COLUMNS)[-len(axes) :]
    extents = list(shape)  # of a cell, along every axis
    for axis, most in zip(axes, most_cells, strict=True):
        extents[axis] = _divided_up(shape[axis], most)
    counts = np.zeros(list(map(_divided_up, shape, extents)), np.int64)
    sizes = np.zeros_like(counts)
    for start, stop in spans(mask):
        for corner, box in _boxes(on_host(piece_of(mask, start, stop)), start, shape):
            for cuts in itertools.product(*map(_cuts, corner, box.shape, extents)):
                cell, slices = zip(*cuts, strict=True)
                counts[cell] += np.count_nonzero(box[slices])
                sizes[cell] += box[slices].size
    table = (counts / sizes).reshape(-1, counts.shape[axes[-1]])
    shares = tuple(tuple(float(f"{share:.3g}") for share in row) for row in table)
    return ErrorMap(output, shape, axes, tuple(extents[axis] for axis in axes), shares)


def _telling_axes(shape: tuple[int, ...], marked: Sequence[_Marked]) -> tuple[int, ...]:
    """The two axes on which the least share of the indexes has a mark. Later ones win a tie."""
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    axes.sort(key=lambda axis: (marked[axis].number / shape[axis], -axis))
    return tuple(sorted(axes[:2]))


def _boxes(flat: Any, start: int, shape: tuple[int, ...]) -> Iterator[tuple[list[int], Any]]:
    """Cut a flat piece of an array into views with all its axes, each with its first index."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    while len(flat):
        corner = list(map(int, np.unravel_index(start, shape)))
        axis, stride = next(
            (axis, stride)
            for axis, stride in enumerate(strides)
            if start % stride == 0 and stride <= len(flat)
        )
        size = stride * min(len(flat) // stride, shape[axis] - corner[axis])
        yield corner, flat[:size].reshape(*[1] * axis, -1, *shape[axis + 1 :])
        flat, start = flat[size:], start + size


def _cuts(first: int, length: int, extent: int) -> list[tuple[int, slice]]:
    """The cells that a box meets along one axis, each with its slice of the box."""
    return [
        (cell, slice(max(cell * extent - first, 0), (cell + 1) * extent - first))
        for cell in range(first // extent, _divided_up(first + length, extent))
    ]


def _divided_up(number: int, divisor: int) -> int:
    return (number + divisor - 1) // divisor
