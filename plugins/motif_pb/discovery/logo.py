"""Sequence logos, drawn by logomaker."""

import io
from pathlib import Path
from types import ModuleType

import numpy as np

from hetbench import Array, InputError
from hetbench.sequences import BASES
from motif_pb.discovery.extras import require_extra
from motif_pb.discovery.findings import Findings

SUFFIXES = (".png", ".svg")
MAX_LOGOS = 10
INCHES_PER_BASE = 0.36
INCHES_PER_LOGO = 1.7
MIN_WIDTH = 14  # in bases, to leave room for the title
DPI = 130


def require_logomaker(path: Path) -> ModuleType:
    """The logomaker module. Raises `InputError` if it is missing, or the path's suffix is wrong."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a logo's name must end in {' or '.join(SUFFIXES)}")
    return require_extra("logomaker", "logo", "a logo")


def draw(findings: Findings, path: Path) -> bytes:
    """An image of the best motifs' logos, one above another, in the format of the path's suffix."""
    logomaker = require_logomaker(path)
    import pandas as pd
    from matplotlib.figure import Figure

    motifs = findings.motifs[:MAX_LOGOS]
    width = max(MIN_WIDTH, *(len(motif.consensus) for motif in motifs))
    size = (INCHES_PER_BASE * width + 1, INCHES_PER_LOGO * len(motifs))
    figure = Figure(figsize=size, layout="constrained")
    for rank, motif in enumerate(motifs, 1):
        axes = figure.add_subplot(len(motifs), 1, rank)
        positions = range(1, len(motif.consensus) + 1)
        heights = pd.DataFrame(letter_heights(motif.counts), positions, list(BASES))
        logomaker.Logo(heights, ax=axes, color_scheme="classic")
        caveat = "; does not stand out" if motif.stands_out is False else ""
        name = motif.consensus + (f" ({motif.known[0].name})" if motif.known else "")
        title = f"{rank}. {name}, from {len(motif.aligned_sites):,} sites{caveat}"
        axes.set_title(title, loc="left", fontsize=10, parse_math=False)
        axes.set(xlim=(0.5, width + 0.5), xticks=positions, ylim=(0, 2), yticks=(0, 1, 2))
        axes.set_ylabel("information (bits)")
        axes.spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    figure.savefig(image, format=path.suffix[1:].lower(), dpi=DPI)
    return image.getvalue()


def letter_heights(counts: Array) -> Array:
    """Each letter's height in bits: its frequency times its position's information content."""
    frequencies = counts / counts.sum(axis=1, keepdims=True)
    logarithms = np.log2(np.where(frequencies > 0, frequencies, 1))
    entropy = -(frequencies * logarithms).sum(axis=1, keepdims=True)
    heights: Array = frequencies * (2 - entropy)
    return heights
