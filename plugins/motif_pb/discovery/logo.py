"""Sequence logos, drawn by logomaker."""

import importlib
import io
from pathlib import Path
from types import ModuleType

import numpy as np

from hetbench import Array, InputError
from hetbench.sequences import BASES
from motif_pb.discovery.findings import Findings

SUFFIXES = (".png", ".svg")
MOST_LOGOS = 10
INCHES_A_BASE = 0.36
INCHES_A_LOGO = 1.7
NARROWEST = 14  # bases: room for a title
DOTS_AN_INCH = 130


def check_logo(path: Path) -> ModuleType:
    """logomaker, or the reason why no logo can be drawn to this path."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a logo's name must end in {' or '.join(SUFFIXES)}")
    try:
        return importlib.import_module("logomaker")
    except ImportError as error:
        raise InputError(
            f"a logo needs logomaker ({error}); run `pip install logomaker`, "
            "or install hetbench with its extra `logo`"
        ) from None


def draw(findings: Findings, path: Path) -> bytes:
    """An image, in the format that the path names, of the first motifs one above another."""
    logomaker = check_logo(path)
    import pandas as pd
    from matplotlib.figure import Figure

    motifs = findings.motifs[:MOST_LOGOS]
    width = max(NARROWEST, *(len(motif.consensus) for motif in motifs))
    size = (INCHES_A_BASE * width + 1, INCHES_A_LOGO * len(motifs))
    figure = Figure(figsize=size, layout="constrained")
    for rank, motif in enumerate(motifs, 1):
        axes = figure.add_subplot(len(motifs), 1, rank)
        positions = range(1, len(motif.consensus) + 1)
        heights = pd.DataFrame(letter_heights(motif.counts), positions, list(BASES))
        logomaker.Logo(heights, ax=axes, color_scheme="classic")
        doubt = "; does not stand out" if motif.stands_out is False else ""
        title = f"{rank}. {motif.consensus}, from {len(motif.aligned_sites):,} sites{doubt}"
        axes.set_title(title, loc="left", fontsize=10)
        axes.set(xlim=(0.5, width + 0.5), xticks=positions, ylim=(0, 2), yticks=(0, 1, 2))
        axes.set_ylabel("information (bits)")
        axes.spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    figure.savefig(image, format=path.suffix[1:].lower(), dpi=DOTS_AN_INCH)
    return image.getvalue()


def letter_heights(counts: Array) -> Array:
    """Each base's share of its position's information, in bits."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    entropy = -(shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=1, keepdims=True)
    heights: Array = shares * (2 - entropy)
    return heights
