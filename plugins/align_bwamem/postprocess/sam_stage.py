"""The stage SAM of the tuned variants: takes a problem's regions through the passes to its text.

Compiled code here allocates nothing, so each pass returns the size of what the next one fills.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from align_bwamem import options
from align_bwamem.index.genome import interval_of
from align_bwamem.io.text import Contigs
from align_bwamem.postprocess import sam_records
from align_bwamem.postprocess.cigar import compute_cigar, max_cigar_length
from align_bwamem.postprocess.dedup_patch import dedup_and_patch
from align_bwamem.postprocess.hits import (
    HIT,
    SECONDARY,
    SUPPLEMENTARY,
    PackedGenome,
    Rules,
    Scratch,
    make_scratch,
)
from align_bwamem.postprocess.mark_primary import choose_alternatives, choose_printed, mark_primary
from align_bwamem.postprocess.paired_passes import pair_reads, rescue_steps
from align_bwamem.postprocess.sam_records import AlignedRead, SamContext, first_printed
from align_bwamem.postprocess.sam_settings import SamSettings, read_group_id
from align_bwamem.postprocess.slices import Batch, Slice, Workers, mate_of, span, strands_of
from align_bwamem.problem import (
    COVER,
    EXTEND,
    MATE_SEARCH,
    MIN_SLICE_BASES,
    alt_contigs,
    reads_of,
    slices,
)
from align_bwamem.sam_problem import SECOND_END, at_stage, layout_of, settings_of
from hetbench import Accelerator, Answer, Array, Device, Problem
from hetbench.jit import bare, inline
from hetbench.sequences import AMBIGUOUS

Run = Callable[[Problem], Answer]  # the variant, for a problem of an earlier stage
# Each slice costs Python time under the GIL, so there is only one per thread, up to this size.
MAX_SLICE_BASES = 1_500_000


class Records(NamedTuple):
    """The SAM records of a slice."""

    text: Array
    counts: Array  # of each read's bytes


class _Regions(NamedTuple):
    """The arrays of a COVER answer."""

    bounds: Array  # of each read's regions
    is_alt: Array  # by contig
    repeat_bases: Array
    begin: Array
    end: Array
    text_begin: Array
    text_end: Array
    score: Array
    path_score: Array
    band: Array
    seed_coverage: Array


def align_to_sam(problem: Problem, device: Device, run: Run) -> Answer:
    steps = sam_steps(
        problem, Workers(device.threads, device.map), run, isinstance(device, Accelerator)
    )
    parts = next(parts for parts in steps if parts is not None)
    return {
        "byte_count": np.concatenate([np.empty(0, np.uint32), *(part.counts for part in parts)]),
        "sam": np.concatenate([np.empty(0, np.uint8), *(part.text for part in parts)]),
    }


def sam_steps(
    problem: Problem, workers: Workers, run: Run, runs_searches: bool
) -> Iterator[Sequence[Records] | None]:
    """Yield None whenever the workers have been given work, and at last the records.

    Between two steps, the caller may give the device another problem. Unless `runs_searches`, the
    CPU makes the searches of mate rescue.
    """
    settings, layout, arrays = settings_of(problem), layout_of(problem), problem.arrays
    regions = _regions(
        problem, run(at_stage(problem, EXTEND if settings.mapq_length > 0 else COVER))
    )
    batch = Batch(
        PackedGenome(arrays["packed"], arrays["contig_bounds"]),
        options.from_params(problem.params),
        _rules(settings),
        reads_of(problem)._replace(qualities=arrays["qualities"]),
        layout.ends,
        layout.ordinals,
    )
    write = functools.partial(_to_text, batch, _context(problem, batch.genome, settings))
    collectors = [
        functools.partial(_collect_hits, batch, regions, *cut)
        for cut in _cuts(problem, workers.threads)
    ]

    def search(searches: Array) -> Array:
        return run(at_stage(problem, MATE_SEARCH, searches=searches))["matches"]

    if layout.ends.any():
        rescues = yield from rescue_steps(
            batch,
            collectors,
            layout.batch_bounds,
            settings,
            workers,
            search if runs_searches else None,
        )
        records = workers.map(lambda rescue: write(*rescue()), rescues)
    else:
        records = workers.map(lambda collect: write(collect()), collectors)
    yield None
    yield list(records)


def _regions(problem: Problem, found: Answer) -> _Regions:
    """A copy, as the device's next run overwrites its answer."""
    own = {name: np.array(found[name]) for name in _Regions._fields[2:] if name in found}
    return _Regions(
        bounds=np.append(0, found["region_count"].cumsum(dtype=np.int64)),
        is_alt=alt_contigs(problem),
        **{"seed_coverage": own["score"], **own},  # which is not read unless it was asked for
    )


def _rules(settings: SamSettings) -> Rules:
    limit, alt_limit = settings.max_alternatives
    return Rules(
        min_score=settings.min_score,
        print_secondaries=settings.print_secondaries,
        supplementary_flag=SECONDARY if settings.supplementary_as_secondary else SUPPLEMENTARY,
        keeps_mapq=settings.keeps_mapq or settings.primary_is_leftmost,
        primary_is_leftmost=settings.primary_is_leftmost,
        mapq_length=settings.mapq_length,
        mapq_length_log=int(math.log(max(settings.mapq_length, 1))),
        max_alternatives=min(limit, alt_limit),
        max_alt_alternatives=alt_limit,
        unpaired_penalty=settings.unpaired_penalty,
        max_anchors=settings.max_anchors,
        skips_pairing=settings.skips_pairing,
    )


def _context(problem: Problem, genome: PackedGenome, settings: SamSettings) -> SamContext:
    arrays, group = problem.arrays, read_group_id(settings.read_group)
    names, comments = (
        Contigs(genome.bounds, arrays[f"contig_{noun}s"], arrays[f"contig_{noun}_bounds"])
        for noun in ("name", "comment")
    )
    tag = f"\tRG:Z:{group}".encode(errors="surrogateescape") if group else b""
    longest = sum(int(np.diff(one.name_bounds).max()) for one in (names, names, comments))
    return SamContext(
        genome,
        names,
        comments,
        np.frombuffer(tag, np.uint8),
        settings.soft_clip_supplementary,
        longest,
    )


def _cuts(problem: Problem, threads: int) -> list[tuple[int, int]]:
    """The slices' ranges of reads. None parts a pair, or spans two of bwa's batches."""
    bounds, layout = problem.arrays["bounds"], layout_of(problem)
    size = min((int(bounds[-1]) + problem.items) // threads + MIN_SLICE_BASES, MAX_SLICE_BASES)
    sizes = (len(part) - 1 for part in slices(bounds, size))
    cuts = np.cumsum([0, *sizes])[:-1]
    cuts += layout.ends[cuts] == SECOND_END
    return list(itertools.pairwise(np.union1d(cuts, layout.batch_bounds).tolist()))


def _collect_hits(batch: Batch, regions: _Regions, first: int, last: int) -> Slice:
    part = Slice(
        first,
        np.zeros(last - first + 1, np.int64),
        np.empty(regions.bounds[last] - regions.bounds[first], HIT),
        np.empty(batch.reads.bounds[last] - batch.reads.bounds[first], np.uint8),
    )
    _dedup_reads(
        batch, regions, part, make_scratch(np.diff(regions.bounds[first : last + 1]).max())
    )
    return part


def _to_text(
    batch: Batch, context: SamContext, part: Slice, insert_sizes: Array | None = None
) -> Records:
    scratch = make_scratch(2 * np.diff(part.hit_bounds).max() + 1)  # for both ends of a pair
    _mark_reads(batch, part, scratch)
    if insert_sizes is not None and not batch.rules.skips_pairing:
        pair_reads(batch, insert_sizes, part, scratch)
    operations = np.empty(_choose_alternatives(batch.rules, part), np.int32)
    out = np.empty(_compute_cigars(batch, context, part, operations), np.uint8)
    counts = np.empty(len(part.hit_bounds) - 1, np.uint32)
    return Records(out[: _write_records(batch, context, part, operations, out, counts)], counts)


@bare
def _dedup_reads(batch: Batch, regions: _Regions, part: Slice, scratch: Scratch) -> None:
    for number in range(len(part.hit_bounds) - 1):
        read, strands = part.first + number, strands_of(batch, part, number)
        for offset in range(len(strands.forward)):
            base = strands.forward[np.uint64(len(strands.forward) - 1 - offset)]
            strands.reverse[offset] = base if base == AMBIGUOUS else 3 - base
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
def _copy_region(genome: PackedGenome, regions: _Regions, number: int, hit: Any) -> None:
    hit["begin"], hit["end"] = regions.begin[number], regions.end[number]
    hit["text_begin"], hit["text_end"] = regions.text_begin[number], regions.text_end[number]
    hit["score"], hit["path_score"] = regions.score[number], regions.path_score[number]
    hit["band"], hit["seed_coverage"] = regions.band[number], regions.seed_coverage[number]
    on_other_strand = 2 * genome.bounds[-1] - 1 - hit["text_begin"]
    hit["contig"] = interval_of(genome.bounds, min(hit["text_begin"], on_other_strand))
    hit["is_alt"], hit["tandem_score"] = regions.is_alt[hit["contig"]], 0


@bare
def _mark_reads(batch: Batch, part: Slice, scratch: Scratch) -> None:
    for number in range(len(part.hit_bounds) - 1):
        hits, ordinal = part.hits[span(part, number)], batch.ordinals[part.first + number]
        mark_primary(batch.options, batch.rules, ordinal, hits, scratch)
        choose_printed(batch.options, batch.rules, hits)


@bare
def _choose_alternatives(rules: Rules, part: Slice) -> int:
    """Return a bound on the number of CIGAR operations."""
    size = 0
    for number in range(len(part.hit_bounds) - 1):
        choose_alternatives(rules, part.hits[span(part, number)])
        for hit in part.hits[span(part, number)]:
            size += max_cigar_length(hit) * (hit["is_printed"] or hit["is_alternative"])
    return size


@bare
def _compute_cigars(batch: Batch, context: SamContext, part: Slice, operations: Array) -> int:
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
def _write_records(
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
