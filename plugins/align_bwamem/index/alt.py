"""The .alt file beside an index, which lists the ALT contigs."""

import codecs
import os
import re
import warnings
from pathlib import Path

import numpy as np

from align_bwamem.index.genome import Genome
from hetbench import Array, InputError, InputWarning


def find_alt(reference: Path, prefix: Path, genome: Genome) -> Array:
    """`Index.is_alt` for the index at `prefix`, which is `reference` with or without .64."""
    path = Path(f"{prefix}.alt")
    if os.path.lexists(path):
        return _read_alt(path, genome)
    other = Path(f"{reference}.64.alt" if prefix == reference else f"{reference}.alt")
    if other.exists():
        _warn(f"{other}: is ignored, as in bwa, since only {path.name} goes with this index")
    return np.empty(0, np.uint8)


def _read_alt(path: Path, genome: Genome) -> Array:
    """For each contig, 1 if a line of the file starts with its name."""
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if text.startswith((b"\x1f\x8b", b"BZh")) or b"\0" in text:
        raise InputError(
            f"{path}: is compressed or not UTF-8, and bwa would ignore what it lists; convert it"
        )
    names = set(re.findall(rb"^(?!@)([^\t\r\n]*)[\t\r\n]", text, re.MULTILINE))
    is_alt = np.array([contig.name in names for contig in genome.contigs], np.uint8)
    meant = set(re.findall(rb"(?:^|[\r\n])(?!@)[> ]*(\S+)", text))
    if missed := (meant - names) & {contig.name for contig in genome.contigs}:
        _warn(
            f"{path}: as in bwa, {min(missed).decode(errors='replace')!r} is not taken as ALT; its "
            "line must start with that name, and a tab or a line break must follow"
        )
    elif meant and not is_alt.any():
        _warn(f"{path}: lists no contig of this index")
    return is_alt


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, 3)
