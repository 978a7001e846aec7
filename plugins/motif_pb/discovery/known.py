"""Reads known motifs: from a MEME or JASPAR file, or from the JASPAR database."""

import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hetbench import Array, InputError
from hetbench.sequences import open_unpacked
from motif_pb.discovery.extras import require_extra

TAXA = ("vertebrates", "plants", "insects", "nematodes", "fungi", "urochordates", "diatoms", "all")
MAX_WIDTH = 100  # the comparison's memory grows with the cube of this
_NUMBERS = re.compile(r"[-+.\d][-+.\deE\s]*")
_JASPAR_ROW = re.compile(r"(?:([ACGTU])\s*[:|]?)?\s*\[?([-+.\deE\s]+)\]?", re.IGNORECASE)


class KnownMotif(NamedTuple):
    identifier: str
    name: str
    frequencies: Array  # by position and base


class _Entry(NamedTuple):
    """A motif's lines in a file."""

    line: int
    words: list[str]  # its identifier and its name
    is_meme: bool
    body: list[str]


def is_database(source: str | Path) -> bool:
    return isinstance(source, str) and source.lower().partition(":")[0] == "jaspar"


def full_name(source: str | Path) -> str:
    """The file's name, or "jaspar:TAXON", where the default taxon is the first."""
    if is_database(source):
        return f"jaspar:{str(source).lower().partition(':')[2] or TAXA[0]}"
    return str(source)


def read_known(source: str | Path) -> list[KnownMotif]:
    """The motifs of a file, or of JASPAR's CORE collection for "jaspar" or "jaspar:TAXON"."""
    if is_database(source):
        return _from_database(full_name(source).partition(":")[2])
    with open_unpacked(source) as stream:
        lines = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
        motifs = [_to_motif(source, entry) for entry in _entries(lines)]
    if not motifs:
        raise InputError(f"{source}: holds no motif, in MEME's text format or in JASPAR's")
    return motifs


def _from_database(taxon: str) -> list[KnownMotif]:
    if taxon not in TAXA:
        raise InputError(f"JASPAR has no group {taxon!r}; choose from: {', '.join(TAXA)}")
    database = require_extra("pyjaspar", "jaspar", "JASPAR").jaspardb()
    motifs = []
    for motif in database.fetch_motifs("CORE", tax_group=None if taxon == "all" else taxon):
        counts = np.array([motif.counts[base] for base in "ACGT"]).T
        frequencies = counts / counts.sum(axis=1, keepdims=True)
        motifs.append(KnownMotif(motif.matrix_id, motif.name, frequencies))
    return motifs


def _entries(lines: io.TextIOWrapper) -> Iterator[_Entry]:
    entry = None
    for number, line in enumerate(map(str.strip, lines), 1):
        if match := re.match(r"MOTIF\s|>", line):
            if entry:
                yield entry
            entry = _Entry(number, line[match.end() :].split(), match[0] != ">", [])
        elif entry and line and not line.startswith("#"):
            entry.body.append(line)
    if entry:
        yield entry


def _to_motif(source: str | Path, entry: _Entry) -> KnownMotif:
    # A name goes to terminals and tables, so it keeps only what can be printed.
    words = ["".join(filter(str.isprintable, word)) for word in entry.words] or ["unnamed"]
    try:
        matrix = (_meme_matrix if entry.is_meme else _jaspar_matrix)(entry.body)
        if not np.isfinite(matrix).all() or matrix.min() < 0 or not matrix.sum(axis=1).all():
            raise ValueError("a position has a negative or infinite number, or only zeros")
        if len(matrix) > MAX_WIDTH:
            raise ValueError(f"it is past the limit of {MAX_WIDTH} positions")
    except ValueError as error:
        raise InputError(f"{source}, line {entry.line}: motif {words[0]!r}: {error}") from None
    # The full output of MEME and STREME has figures after the name, such as "width = 12".
    name = words[1] if len(words) > 1 and words[2:3] != ["="] else words[0]
    return KnownMotif(words[0], name, matrix / matrix.sum(axis=1, keepdims=True))


def _meme_matrix(body: list[str]) -> Array:
    lines = iter(body)
    heading = next((line for line in lines if line.startswith("letter-probability")), "")
    rows = [line.split() for line in itertools.takewhile(_NUMBERS.fullmatch, lines)]
    if not rows or any(len(row) != 4 for row in rows):
        raise ValueError("it needs a letter-probability matrix of four columns, for DNA or RNA")
    if (width := re.search(r"\bw\s*=\s*(\d+)", heading)) and int(width[1]) != len(rows):
        raise ValueError(f"it has {len(rows)} rows, but w= {width[1]}")
    return np.array(rows, float)


def _jaspar_matrix(body: list[str]) -> Array:
    matches = [match for line in body if (match := _JASPAR_ROW.fullmatch(line))]
    rows = {
        (match[1] or base).upper().replace("U", "T"): match[2].split()
        for base, match in zip("ACGT", matches, strict=False)
    }
    if len(body) != 4 or len(rows) != 4 or len(set(map(len, rows.values()))) > 1 or not rows["A"]:
        raise ValueError("it needs four equally long rows of counts, for A, C, G and T")
    return np.array([rows[base] for base in "ACGT"], float).T
