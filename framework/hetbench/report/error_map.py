"""Draws where a wrong row's errors lie."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hetbench.verification.places import ErrorMap


class Shade(NamedTuple):
    least_share: float
    colour: str
    label: str


# Even one wrong element among millions gives its cell a colour that stands out.
SHADES = (
    Shade(0, "#f6b26b", "under 1%"),
    Shade(0.01, "#ee7b4d", "1% to 10%"),
    Shade(0.1, "#d23c32", "10% to 90%"),
    Shade(0.9, "#7d0a1e", "90% or more"),
)


def error_map_html(error_map: ErrorMap) -> str:
    """A row's `error_map` as a small picture with a caption, in HTML that needs no style sheet."""
    from hetbench.report.templates import template  # jinja2 is slow to load

    return template("error_map.html").render(
        map=error_map, caption=_caption(error_map), paths=_paths(error_map)
    )


def _caption(error_map: ErrorMap) -> str:
    shape, cell = _sizes(error_map.shape), _sizes(error_map.cell)
    caption = f"Wrong elements of {error_map.output} ({shape}), in cells of {cell}"
    if len(error_map.axes) == len(error_map.shape):
        return f"{caption}."
    directions = zip(error_map.axes, ("down", "across")[-len(error_map.axes) :], strict=True)
    return f"{caption}, with {' and '.join(f'axis {axis} {way}' for axis, way in directions)}."


def _sizes(lengths: Sequence[int]) -> str:
    return "×".join(f"{length:,}" for length in lengths)


def _paths(error_map: ErrorMap) -> list[tuple[Shade, str]]:
    """An SVG path for each shade in use. Cells are unit squares, so a short last one shows too."""
    paths: dict[Shade, str] = defaultdict(str)
    for y, shares in enumerate(error_map.shares):
        x = 0
        for shade, cells in itertools.groupby(shares, _shade_of):
            width = len(list(cells))
            if shade:
                paths[shade] += f"M{x} {y}h{width}v1H{x}z"
            x += width
    return sorted(paths.items())


def _shade_of(share: float) -> Shade | None:
    if not share:
        return None
    return SHADES[bisect.bisect(SHADES, share, key=lambda shade: shade.least_share) - 1]
