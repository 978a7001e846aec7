"""Reads the input and the control, as FASTA or as peaks in a genome, and prepares them."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

from hetbench import InputError
from hetbench.sequences import open_unpacked, parse_fasta
from motif_pb.discovery import intervals, peaks
from motif_pb.discovery.genome import Genome, PeakFile, Tiles
from motif_pb.discovery.loci import Locus, read_loci
from motif_pb.discovery.settings import Background, Settings
from motif_pb.fasta import Fasta
from motif_pb.problem import MAX_BASES

# A tile of the genome has the input's median length, within these limits.
MIN_TILE_SIZE, MAX_TILE_SIZE = 50, 1000


class Reading(NamedTuple):
    """The settings of `find_motifs` that concern its files."""

    centre: int | None
    mask_lower_case: bool
    genome_coordinates: bool


class Inputs(NamedTuple):
    fasta: Fasta
    control: Fasta | None
    loci: list[Locus] | None  # of the input's records, if sites are to be placed in the genome
    genome: tuple[Genome, Tiles] | None  # if it gives the background


def read_inputs(path: Path, reading: Reading, settings: Settings) -> Inputs:
    files = [_read(file, reading, settings.genome) for file in (path, settings.control) if file]
    first, genome, loci = files[0], None, None
    if isinstance(first, PeakFile):
        loci = [peak.locus for peak in first.peaks]
        sizes = [locus.end - locus.start for locus in loci]
    else:
        loci = read_loci(first) if reading.genome_coordinates else None
        sizes = list(map(len, peaks.trim_to_centre(first, reading.centre).sequences))
    peak_files = [file for file in files if isinstance(file, PeakFile)]
    needs_tiles = settings.background == Background.genome
    cut: Iterator[Fasta] = iter([])
    if settings.genome and (peak_files or needs_tiles):
        source = Genome(settings.genome, reading.mask_lower_case)
        tile_size = min(max(median_high(sizes), MIN_TILE_SIZE), MAX_TILE_SIZE)
        fastas, tiles = source.survey(peak_files, tile_size if needs_tiles else None)
        cut = iter(fastas)
        genome = (source, tiles) if needs_tiles else None
    prepared = []
    for file in files:
        whole = next(cut) if isinstance(file, PeakFile) else file
        trimmed = peaks.trim_to_centre(whole, reading.centre)
        prepared.append(
            peaks.without_repeats(whole, trimmed, settings.strands, settings.lengths[0])
        )
    return Inputs(prepared[0], prepared[1] if settings.control else None, loci, genome)


def _read(path: Path, reading: Reading, genome: Path | None) -> Fasta | PeakFile:
    with open_unpacked(path) as stream:
        if not intervals.is_bed(stream.peek(), is_expected=bool(genome)):
            records = parse_fasta(path, stream, max_bases=MAX_BASES)
            return Fasta.of(path, records, reading.mask_lower_case, remove_gaps=True)
        if not genome:
            raise InputError(f"{path}: holds intervals, not sequences; name their --genome")
        if not (found := intervals.read_peaks(path, stream, reading.centre)):
            raise InputError(f"{path}: holds no peak")
        return PeakFile(path, found)
