"""Says where an array's wrong elements lie, from a mask that is read in pieces."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from hetbench.verification.arrays import (
    counting,
    namespace,
    piece_of,
    piece_size,
    read,
    size_of,
    spans,
    summaries,
)
from hetbench.verification.layout import applied

EVERYWHERE = 0.05  # a smaller share of wrong elements, with no pattern, is called scattered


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


def place_of(mask: Any, count: int) -> str:
    """Where the `count` true elements lie: in a row, a last tile or every nth column, say."""
    slices, words, rank = [], [], len(mask.shape)
    for axis, length in enumerate(mask.shape):
        number, first, last, gap = _marked_along(mask, axis)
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
