"""The compiled passes that every slice takes, from its regions to its text.

They allocate nothing, so each pass returns the size of what the next one fills.
"""

from typing import Any, NamedTuple

import numpy as np

from align_bwamem.index.genome import interval_of
from align_bwamem.io.convert import COMPLEMENT, REVERSED, convert
from align_bwamem.postprocess import sam_records
from align_bwamem.postprocess.cigar import compute_cigar, max_cigar_length
from align_bwamem.postprocess.dedup_patch import dedup_and_patch
from align_bwamem.postprocess.hits import PackedGenome, Scratch
from align_bwamem.postprocess.mark_primary import choose_alternatives, choose_printed, mark_primary
from align_bwamem.postprocess.sam_records import AlignedRead, SamContext, first_printed
from align_bwamem.postprocess.slices import Batch, Slice, mate_of, span, strands_of
from hetbench import Array
from hetbench.jit import bare, inline


class Regions(NamedTuple):
    """The arrays of a COVER answer."""

    first_read: int  # of the answer, in the batch
    bounds: Array  # of each read's regions
    is_alt: Array  # by contig
    max_count: int  # of one read's regions
    repeat_bases: Array
    begin: Array
    end: Array
    text_begin: Array
    text_end: Array
    score: Array
    path_score: Array
    band: Array
    seed_coverage: Array


@bare
def dedup_reads(batch: Batch, regions: Regions, part: Slice, scratch: Scratch) -> None:
    for number in range(len(part.hit_bounds) - 1):
        read, strands = part.first + number - regions.first_read, strands_of(batch, part, number)
        convert(strands.forward, strands.reverse, 0, COMPLEMENT | REVERSED)
        hits = part.hits[part.hit_bounds[number] :][
            : regions.bounds[read + 1] - regions.bounds[read]
        ]
        repeat_fraction = np.float32(regions.repeat_bases[read]) / np.float32(len(strands.forward))
        for offset in range(len(hits)):
            _copy_region(batch.genome, regions, regions.bounds[read] + offset, hits[offset])
            hits[offset]["repeat_fraction"] = repeat_fraction
        count = dedup_and_patch(batch.genome, batch.options, strands, hits, scratch, True)
        part.hit_bounds[number + 1] = part.hit_bounds[number] + count


@inline
def _copy_region(genome: PackedGenome, regions: Regions, number: int, hit: Any) -> None:
    hit["begin"], hit["end"] = regions.begin[number], regions.end[number]
    hit["text_begin"], hit["text_end"] = regions.text_begin[number], regions.text_end[number]
    hit["score"], hit["path_score"] = regions.score[number], regions.path_score[number]
    hit["band"], hit["seed_coverage"] = regions.band[number], regions.seed_coverage[number]
    on_other_strand = 2 * genome.bounds[-1] - 1 - hit["text_begin"]
    hit["contig"] = interval_of(genome.bounds, min(hit["text_begin"], on_other_strand))
    hit["is_alt"], hit["tandem_score"] = regions.is_alt[hit["contig"]], 0


@bare
def mark_reads(batch: Batch, part: Slice, scratch: Scratch) -> None:
    for number in range(len(part.hit_bounds) - 1):
        hits, ordinal = part.hits[span(part, number)], batch.ordinals[part.first + number]
        mark_primary(batch.options, batch.rules, ordinal, hits, scratch)
        choose_printed(batch.options, batch.rules, hits)


@bare
def choose_listed(batch: Batch, part: Slice) -> int:
    """Return a bound on the number of CIGAR operations."""
    size = 0
    for number in range(len(part.hit_bounds) - 1):
        choose_alternatives(batch.options, batch.rules, part.hits[span(part, number)])
        for hit in part.hits[span(part, number)]:
            if hit["is_printed"] or hit["is_alternative"]:
                size += max_cigar_length(hit)
    return size


@bare
def compute_cigars(batch: Batch, context: SamContext, part: Slice, operations: Array) -> int:
    """Compute the CIGAR of each printed or listed hit. Return a bound on the bytes of SAM."""
    used = size = part.hit_bounds[0]  # a literal 0 would make numba compile the callees twice
    for number in range(len(part.hit_bounds) - 1):
        strands = strands_of(batch, part, number)
        for hit in part.hits[span(part, number)]:
            if hit["is_printed"] or hit["is_alternative"]:
                used = compute_cigar(batch.genome, batch.options, strands, hit, operations, used)
    for number in range(len(part.hit_bounds) - 1):
        mate_hits = part.hits[span(part, mate_of(batch, part, number))]
        size += sam_records.max_record_bytes(
            context, _aligned_read(batch, part, number, operations), mate_hits
        )
    return int(size)


@bare
def write_records(
    batch: Batch,
    context: SamContext,
    part: Slice,
    operations: Array,
    out: Array,
    byte_counts: Array,
) -> int:
    """Write the slice's SAM records, and return their length in bytes."""
    at = part.hit_bounds[0]
    for number in range(len(part.hit_bounds) - 1):
        read = _aligned_read(batch, part, number, operations)
        mate = _aligned_read(batch, part, mate_of(batch, part, number), operations)
        start, at = at, sam_records.put_records(out, at, context, read, mate)
        byte_counts[number] = at - start
    return int(at)


@inline
def _aligned_read(batch: Batch, part: Slice, number: int, operations: Array) -> AlignedRead:
    reads, read, hits = batch.reads, part.first + number, part.hits[span(part, number)]
    return AlignedRead(
        reads.names[reads.name_bounds[read] : reads.name_bounds[read + 1]],
        strands_of(batch, part, number),
        reads.qualities[reads.bounds[read] : reads.bounds[read + 1]],
        int(batch.ends[read]),
        hits,
        first_printed(hits),
        operations,
    )
