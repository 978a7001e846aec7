"""`--format html`: one page, with no script and nothing to fetch. `page.html` is its template."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hetbench.sequences import BASES
from motif_pb.discovery import formats, summary
from motif_pb.discovery.findings import Findings, Motif
from motif_pb.discovery.logo import letter_heights

MAX_BINS = 21  # an odd number, so that one bin is centred on the summit
MIN_LETTER_BITS = 0.01


class Letter(NamedTuple):
    """A letter of a logo. `top` and `height` are in bits."""

    base: str
    position: int
    top: float
    height: float


class Histogram(NamedTuple):
    """The sites by their distance from the peaks' centres, from `-reach` to `reach` bases."""

    reach: int
    counts: list[int]
    edges: list[int]


def html(findings: Findings) -> str:
    import jinja2  # here, because the other formats do without it

    loader = jinja2.PackageLoader(__package__, ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    reach = max(abs(offset) for motif in findings.motifs for offset in (1, *motif.offsets))
    page = templates.get_template("page.html").render(
        findings=findings,
        sentences=[summary.significance(findings), *summary.notes(findings)],
        letters=_letters,
        histogram=lambda motif: _histogram(motif, reach),
    )
    return formats.to_bytes(page).decode(errors="replace") + "\n"


def _letters(motif: Motif, is_reversed: bool) -> Iterator[Letter]:
    heights = letter_heights(motif.counts[::-1, ::-1] if is_reversed else motif.counts)
    for position, column in enumerate(heights):
        order = np.argsort(column, kind="stable")
        for base, top in zip(order, column[order].cumsum(), strict=True):
            if column[base] >= MIN_LETTER_BITS:
                yield Letter(BASES[base], position, top, column[base])


def _histogram(motif: Motif, reach: int) -> Histogram:
    # Every bin has the same whole number of bases, or some would be higher for that alone.
    half_width = round(reach / MAX_BINS)
    width = 2 * half_width + 1
    side = (reach + half_width) // width
    edges = width * np.arange(-side, side + 2) - half_width
    counts = np.histogram(motif.offsets, edges)[0]
    return Histogram(side * width + half_width, counts.tolist(), edges.tolist())
