"""Reads a genome for the sequences of peaks, and for the tiles that a background is made of.

The genome is streamed, a chromosome at a time, so it may be compressed and needs no index. The
first pass cuts out the peaks and measures the GC content of every tile. The second fetches the
tiles that were chosen.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hetbench import Array, InputError
from hetbench.sequences import AMBIGUOUS, read_fasta, reverse_complement
from motif_pb.discovery.intervals import Peak
from motif_pb.fasta import Fasta, encode_masked

MAX_NAMES_IN_ERROR = 3


class PeakFile(NamedTuple):
    path: Path
    peaks: list[Peak]


class Tiles(NamedTuple):
    """The genome's tiles that may serve as background: mostly unambiguous, and in no peak."""

    size: int
    indexes: Array  # among all tiles, in the genome's order
    gc: Array  # the share of G and C among the unambiguous bases


class Genome:
    def __init__(self, path: Path, mask_lower_case: bool) -> None:
        if str(path) == "-" or path.is_fifo():
            raise InputError(f"{path}: a genome is read twice, so it cannot be a pipe")
        self.path, self._mask_lower_case = path, mask_lower_case

    def survey(self, files: Sequence[PeakFile], tile_size: int | None) -> tuple[list[Fasta], Tiles]:
        """The sequences of each file's peaks and, if a size is given, the usable tiles."""
        wanted = defaultdict(list)
        for file, (_, peaks) in enumerate(files):
            for index, peak in enumerate(peaks):
                wanted[peak.locus.chromosome].append((file, index))
        found: dict[tuple[int, int], Array] = {}
        names: dict[str, None] = {}
        shares = [np.empty(0, np.float32)]
        for name, bases in self._chromosomes():
            if name in names and name in wanted:
                raise InputError(f"{self.path}: has two sequences named {name!r}")
            names[name] = None
            peaks_here = [files[file].peaks[index] for file, index in wanted.get(name, [])]
            for key, peak in zip(wanted.get(name, []), peaks_here, strict=True):
                found[key] = self._cut(files[key[0]].path, peak, bases)
            if tile_size:
                shares.append(_tile_gc(bases, tile_size, peaks_here))
        fastas = []
        for file, (path, peaks) in enumerate(files):
            self._check_chromosomes(path, peaks, names)
            sequences = [found[file, index] for index in range(len(peaks))]
            lines = [peak.line for peak in peaks]
            fastas.append(Fasta(path, [peak.name for peak in peaks], lines, sequences, False))
        gc = np.concatenate(shares)
        indexes = np.flatnonzero(~np.isnan(gc))
        return fastas, Tiles(tile_size or 0, indexes, gc[indexes])

    def fetch(self, indexes: Array, tile_size: int) -> Array:
        """A row of bases for each of these tiles, whose indexes rise."""
        rows, first = [], 0
        for _, bases in self._chromosomes():
            tiles = _as_tiles(bases, tile_size)
            begin, end = np.searchsorted(indexes, [first, first + len(tiles)])
            rows.append(tiles[indexes[begin:end] - first])
            first += len(tiles)
        return np.concatenate(rows)

    def _chromosomes(self) -> Iterator[tuple[str, Array]]:
        for record in read_fasta(self.path):
            yield record.name, encode_masked(record.letters, self._mask_lower_case)

    def _cut(self, path: Path, peak: Peak, bases: Array) -> Array:
        """The peak's sequence. What lies past the chromosome's ends is ambiguous."""
        chromosome, start, end, is_reverse = peak.locus
        if peak.given_end > len(bases):
            raise InputError(
                f"{path}, line {peak.line}: ends at {peak.given_end:,}, but {chromosome} has "
                f"{len(bases):,} bases in {self.path}; are the peaks of another assembly?"
            )
        cut, inside = np.full(end - start, AMBIGUOUS, np.uint8), bases[max(start, 0) : end]
        cut[max(-start, 0) :][: len(inside)] = inside
        return reverse_complement(cut) if is_reverse else cut

    def _check_chromosomes(self, path: Path, peaks: list[Peak], names: dict[str, None]) -> None:
        if peak := next((peak for peak in peaks if peak.locus.chromosome not in names), None):
            examples = ", ".join(map(repr, list(names)[:MAX_NAMES_IN_ERROR]))
            raise InputError(
                f"{path}, line {peak.line}: {self.path} has no sequence named "
                f"{peak.locus.chromosome!r}; its names begin with {examples}"
            )


def is_c_or_g(bases: Array) -> Array:
    """A mask of the codes 1 and 2. One comparison finds both, since A's 0 - 1 wraps to 255."""
    return bases - 1 < 2


def _as_tiles(bases: Array, size: int) -> Array:
    return bases[: len(bases) // size * size].reshape(-1, size)


def _tile_gc(bases: Array, size: int, peaks: Sequence[Peak]) -> Array:
    """Each tile's GC content, or NaN if it overlaps a peak or is mostly ambiguous."""
    tiles = _as_tiles(bases, size)
    known = (tiles != AMBIGUOUS).sum(axis=1, dtype=np.uint16)
    strong = is_c_or_g(tiles).sum(axis=1, dtype=np.uint16)
    gc: Array = np.where(2 * known >= size, strong / known.clip(1), np.nan).astype(np.float32)
    for peak in peaks:
        gc[max(peak.locus.start, 0) // size : -(-peak.locus.end // size)] = np.nan
    return gc
