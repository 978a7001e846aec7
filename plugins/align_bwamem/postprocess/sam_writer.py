"""Turns a batch's regions into SAM text. Each thread takes one slice of the reads at a time.

A slice takes three passes, as compiled code here allocates nothing: each pass returns the size of
the array that the next one fills.
"""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from align_bwamem import options
from align_bwamem.cpu.introsort import make_stack
from align_bwamem.index.genome import Genome
from align_bwamem.io.text import contigs_of, name_range
from align_bwamem.options import BwaOptions
from align_bwamem.postprocess import sam_records
from align_bwamem.postprocess.cigar import compute_cigar, max_cigar_length
from align_bwamem.postprocess.dedup_patch import dedup_and_patch
from align_bwamem.postprocess.hits import HIT, PackedGenome, SortScratch, Strands
from align_bwamem.postprocess.mark_primary import choose_printed, mark_primary, rank_hits
from align_bwamem.postprocess.sam_records import AlignedRead, SamContext
from align_bwamem.postprocess.sam_settings import SamSettings, read_group_id
from align_bwamem.problem import Reads, slice_bases, slices
from hetbench import Answer, Array, Device
from hetbench.jit import bare, inline
from hetbench.sequences import AMBIGUOUS


class _Regions(NamedTuple):
    """The arrays of an EXTEND answer."""

    bounds: Array  # of each read's regions
    repeat_bases: Array
    begin: Array
    end: Array
    text_begin: Array
    text_end: Array
    score: Array
    path_score: Array
    band: Array


class _Batch(NamedTuple):
    """The input that all slices of a batch share."""

    options: BwaOptions
    min_score: int
    print_secondaries: bool
    context: SamContext
    reads: Reads
    regions: _Regions
    reads_before: int  # how many reads all earlier batches had


class _Slice(NamedTuple):
    """The hits of consecutive reads."""

    first: int  # the index of the first read in its batch
    hit_bounds: Array
    hits: Array
    reverse: Array  # each read's reverse complement


class SamWriter:
    """Writes the SAM records of one input file.

    Batches must be given in order, because a read's index in the file breaks ties between its hits.
    """

    def __init__(self, genome: Genome, params: Mapping[str, Any], settings: SamSettings) -> None:
        packed = np.asarray(genome.packed).view()
        packed.flags.writeable = False  # mapped or not, so that numba compiles only once
        contigs, group = contigs_of(genome), read_group_id(settings.read_group)
        tag = f"\tRG:Z:{group}".encode(errors="surrogateescape") if group else b""
        context = SamContext(
            PackedGenome(packed, contigs.bounds),
            contigs,
            np.frombuffer(tag, np.uint8),
            sam_records.SECONDARY
            if settings.supplementary_as_secondary
            else sam_records.SUPPLEMENTARY,
            settings.soft_clip_supplementary,
        )
        choice = (settings.min_score, settings.print_secondaries)
        self._fixed = (options.from_params(params), *choice, context)
        self._reads_before = 0

    def records(self, reads: Reads, answer: Answer, device: Device) -> list[Array]:
        """The SAM records for a batch and its EXTEND answer, as one byte array per slice."""
        bounds = np.append(0, answer["region_count"].cumsum(dtype=np.int64))
        arrays = (np.ascontiguousarray(answer[name]) for name in _Regions._fields[1:])
        batch = _Batch(*self._fixed, reads, _Regions(bounds, *arrays), self._reads_before)
        self._reads_before += reads.size
        size = slice_bases(len(reads.bases), device.threads)
        cuts = np.cumsum([0, *(len(part) - 1 for part in slices(reads.bounds, size))])
        return list(device.map(lambda cut: _slice_to_sam(batch, *cut), [*itertools.pairwise(cuts)]))


def _slice_to_sam(batch: _Batch, first: int, last: int) -> Array:
    bounds = batch.regions.bounds
    max_regions = np.diff(bounds[first : last + 1]).max()
    part = _Slice(
        first,
        np.empty(last - first + 1, np.int64),
        np.empty(bounds[last] - bounds[first], HIT),
        np.empty(batch.reads.bounds[last] - batch.reads.bounds[first], np.uint8),
    )
    order, keys = np.empty(max_regions, np.int64), np.empty((max_regions, 2), np.int64)
    scratch = SortScratch(order, keys, make_stack())
    size = _select_hits(batch, part, np.empty(max_regions, HIT), scratch, np.empty(0, np.int32))
    operations = np.empty(size, np.int32)
    out = np.empty(_compute_cigars(batch, part, operations), np.uint8)
    return out[: _write_records(batch, part, operations, out)]


@bare
def _select_hits(
    batch: _Batch, part: _Slice, unranked: Array, scratch: SortScratch, no_cigar: Array
) -> int:
    """Dedup and patch, then mark primary. Return a bound on the number of CIGAR operations."""
    regions, size = batch.regions, 0
    part.hit_bounds[0] = 0
    for number in range(len(part.hit_bounds) - 1):
        read, strands = part.first + number, _strands(batch, part, number)
        for offset in range(len(strands.forward)):
            base = strands.forward[np.uint64(len(strands.forward) - 1 - offset)]
            strands.reverse[offset] = base if base == AMBIGUOUS else 3 - base
        read_regions = unranked[: regions.bounds[read + 1] - regions.bounds[read]]
        for offset in range(len(read_regions)):
            _copy_region(regions, regions.bounds[read] + offset, read_regions[offset])
        count = dedup_and_patch(
            batch.context.genome, batch.options, strands, read_regions, scratch, no_cigar
        )
        part.hit_bounds[number + 1] = part.hit_bounds[number] + count
        hits = part.hits[part.hit_bounds[number] : part.hit_bounds[number + 1]]
        rank_hits(batch.reads_before + read, read_regions, scratch, hits)
        repeat_fraction = np.float32(regions.repeat_bases[read]) / np.float32(len(strands.forward))
        mark_primary(batch.options, repeat_fraction, hits, scratch.order)
        choose_printed(batch.options, batch.min_score, batch.print_secondaries, hits)
        for hit in hits:
            size += max_cigar_length(hit) * (hit["is_printed"] or hit["is_alternative"])
    return size


@bare
def _compute_cigars(batch: _Batch, part: _Slice, operations: Array) -> int:
    """Compute the CIGAR of each printed or listed hit. Return a bound on the bytes of SAM."""
    used = size = part.hit_bounds[0]  # a literal 0 would make numba compile the callees twice
    for number in range(len(part.hit_bounds) - 1):
        read = _aligned_read(batch, part, number, operations)
        for hit in read.hits:
            if hit["is_printed"] or hit["is_alternative"]:
                used = compute_cigar(
                    batch.context.genome, batch.options, read.strands, hit, operations, used
                )
        size += sam_records.max_record_bytes(batch.context, read)
    return int(size)


@bare
def _write_records(batch: _Batch, part: _Slice, operations: Array, out: Array) -> int:
    """Write the slice's SAM records, and return their length in bytes."""
    at = part.hit_bounds[0]
    for number in range(len(part.hit_bounds) - 1):
        at = sam_records.put_records(
            out, at, batch.context, _aligned_read(batch, part, number, operations)
        )
    return int(at)


@inline
def _copy_region(regions: _Regions, number: int, hit: Any) -> None:
    hit["begin"], hit["end"] = regions.begin[number], regions.end[number]
    hit["text_begin"], hit["text_end"] = regions.text_begin[number], regions.text_end[number]
    hit["score"], hit["path_score"] = regions.score[number], regions.path_score[number]
    hit["band"] = regions.band[number]


@inline
def _strands(batch: _Batch, part: _Slice, number: int) -> Strands:
    bounds = batch.reads.bounds[part.first :]
    begin, end = bounds[number], bounds[number + 1]
    return Strands(batch.reads.bases[begin:end], part.reverse[begin - bounds[0] : end - bounds[0]])


@inline
def _aligned_read(batch: _Batch, part: _Slice, number: int, operations: Array) -> AlignedRead:
    reads, read = batch.reads, part.first + number
    qualities = reads.qualities[reads.bounds[read] : reads.bounds[read + 1]]
    hits = part.hits[part.hit_bounds[number] : part.hit_bounds[number + 1]]
    strands = _strands(batch, part, number)
    name_begin, name_end = name_range(reads, read)
    return AlignedRead(reads.names[name_begin:name_end], strands, qualities, hits, operations)
