"""The stage SAM of the tuned variants: from a problem's regions, by passes, to its text."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from align_bwamem import options
from align_bwamem.io.text import Contigs
from align_bwamem.postprocess.hits import (
    HIT,
    SECONDARY,
    SUPPLEMENTARY,
    PackedGenome,
    Rules,
    make_scratch,
)
from align_bwamem.postprocess.paired_passes import count_distances, pair_reads, plan_rescue
from align_bwamem.postprocess.passes import (
    Regions,
    choose_listed,
    compute_cigars,
    dedup_reads,
    mark_reads,
    write_records,
)
from align_bwamem.postprocess.sam_records import SamContext
from align_bwamem.postprocess.slices import Batch, Slice, new_bounds
from align_bwamem.problem import (
    MATE_SEARCH,
    MIN_SLICE_BASES,
    alt_contigs,
    reads_of,
    slices,
)
from align_bwamem.sam_problem import (
    SECOND_END,
    at_stage,
    layout_of,
    part_of,
    regions_stage,
    settings_of,
)
from align_bwamem.sam_settings import SamSettings, read_group_tag
from align_bwamem.workers import Workers
from hetbench import Accelerator, Answer, Array, Device, Problem

Run = Callable[[Problem], Answer]  # the variant, for a problem of an earlier stage
Cut = tuple[int, int]  # a slice's range of reads
# A thread that has yielded the GIL waits for about 0.5 ms to get it back, and NumPy yields it for
# any operation on a large array. So a slice takes compiled passes only, and each thread gets one
# slice, up to this size.
MAX_SLICE_BASES = 4_000_000


class Records(NamedTuple):
    """The SAM records of a slice."""

    text: Array
    counts: Array  # of each read's bytes


def align_to_sam(problem: Problem, device: Device, run: Run) -> Answer:
    workers = Workers(device.threads, device.map)
    parts = to_records(problem, workers, run, lambda: isinstance(device, Accelerator))
    return {
        "byte_count": np.concatenate([np.empty(0, np.uint32), *(part.counts for part in parts)]),
        "sam": np.concatenate([np.empty(0, np.uint8), *(part.text for part in parts)]),
    }


def to_records(
    problem: Problem,
    workers: Workers,
    run: Run,
    runs_searches: Callable[[], bool],
    run_bases: float = math.inf,
) -> Sequence[Records]:
    """The records of each slice. Unless `runs_searches()`, the CPU makes those of mate rescue.

    The variant is given about `run_bases` bases at a time. If that is not all, `run` must return
    answers that its next call does not overwrite.
    """
    settings, layout, batch = settings_of(problem), layout_of(problem), make_batch(problem)
    write = functools.partial(_to_text, batch, make_context(problem))
    has_pairs, counted = layout.ends.any(), np.zeros(len(layout.ends), np.int64)

    def first_passes(regions: Regions, cut: Cut) -> Slice | Records:
        part = _collect_hits(batch, regions, *cut)
        if not has_pairs:
            return write(part)
        count_distances(batch, part, counted)
        return part

    def search(searches: Array) -> Array:
        return run(at_stage(problem, MATE_SEARCH, searches=searches))["matches"]

    pending, stage = [], regions_stage(problem)
    for cuts in _runs(problem, _cuts(problem, workers.threads), run_bases):
        first, last = cuts[0][0], cuts[-1][1]
        regions = regions_of(problem, first, run(at_stage(part_of(problem, first, last), stage)))
        pending.append(workers.map(functools.partial(first_passes, regions), cuts))
    parts = list(itertools.chain(*pending))
    if not has_pairs:
        return parts
    searcher = search if runs_searches() else None
    rescues = plan_rescue(batch, parts, counted, layout.batch_bounds, settings, workers, searcher)
    return workers.run(lambda rescue: write(*rescue()), rescues)


def make_batch(problem: Problem) -> Batch:
    layout = layout_of(problem)
    return Batch(
        PackedGenome(problem.arrays["packed"], problem.arrays["contig_bounds"]),
        options.from_params(problem.params),
        rules_of(settings_of(problem)),
        reads_of(problem)._replace(qualities=problem.arrays["qualities"]),
        layout.ends,
        layout.ordinals,
    )


def regions_of(problem: Problem, first_read: int, found: Answer) -> Regions:
    arrays = {name: found[name] for name in Regions._fields[4:] if name in found}
    return Regions(
        first_read,
        bounds=np.append(0, found["region_count"].cumsum(dtype=np.int64)),
        is_alt=alt_contigs(problem),
        max_count=int(found["region_count"].max(initial=0)),
        **{"seed_coverage": arrays["score"], **arrays},  # which is not read unless it was asked for
    )


def rules_of(settings: SamSettings) -> Rules:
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
        # bwa's float is slightly above the default of 0.8, so exactly 80% does not qualify.
        alternative_share=float(np.float32(settings.alternative_share)),
        lists_scores=settings.lists_scores,
        unpaired_penalty=settings.unpaired_penalty,
        max_anchors=settings.max_anchors,
        skips_pairing=settings.skips_pairing,
    )


def make_context(problem: Problem) -> SamContext:
    arrays, settings = problem.arrays, settings_of(problem)
    genome = PackedGenome(arrays["packed"], arrays["contig_bounds"])
    names, comments = (
        Contigs(genome.bounds, arrays[f"contig_{noun}s"], arrays[f"contig_{noun}_bounds"])
        for noun in ("name", "comment")
    )
    longest = sum(int(np.diff(texts.name_bounds).max()) for texts in (names, names, comments))
    return SamContext(
        genome,
        names,
        comments,
        np.frombuffer(read_group_tag(settings), np.uint8),
        settings.soft_clip_supplementary,
        settings.is_modern,
        settings.lists_scores,
        longest,
    )


def _cuts(problem: Problem, threads: int) -> list[Cut]:
    """The slices' ranges of reads. None parts a pair, or spans two of bwa's batches."""
    bounds, layout = problem.arrays["bounds"], layout_of(problem)
    size = min((int(bounds[-1]) + problem.items) // threads + MIN_SLICE_BASES, MAX_SLICE_BASES)
    sizes = (len(part) - 1 for part in slices(bounds, size))
    cuts = np.cumsum([0, *sizes])[:-1]
    cuts += layout.ends[cuts] == SECOND_END
    return list(itertools.pairwise(np.union1d(cuts, layout.batch_bounds).tolist()))


def _runs(problem: Problem, cuts: Sequence[Cut], run_bases: float) -> list[list[Cut]]:
    """The slices in groups of one size, which is at most 1.5 × `run_bases` if slices allow."""
    bounds = problem.arrays["bounds"]
    total = int(bounds[-1]) + 1
    count = max(round(total / run_bases), 1)
    groups = itertools.groupby(cuts, lambda cut: bounds[cut[0]] * count // total)
    return [list(group) for _, group in groups]


def _collect_hits(batch: Batch, regions: Regions, first: int, last: int) -> Slice:
    bounds = regions.bounds[first - regions.first_read : last - regions.first_read + 1]
    part = Slice(
        first,
        new_bounds(last - first),
        np.empty(bounds[-1] - bounds[0], HIT),
        np.empty(batch.reads.bounds[last] - batch.reads.bounds[first], np.uint8),
        regions.max_count,
    )
    dedup_reads(batch, regions, part, make_scratch(part.max_hits))
    return part


def _to_text(
    batch: Batch, context: SamContext, part: Slice, insert_sizes: Array | None = None
) -> Records:
    scratch = make_scratch(2 * part.max_hits + 1)  # for both ends of a pair
    mark_reads(batch, part, scratch)
    if insert_sizes is not None and not batch.rules.skips_pairing:
        pair_reads(batch, insert_sizes, part, scratch)
    operations = np.empty(choose_listed(batch, part), np.int32)
    out = np.empty(compute_cigars(batch, context, part, operations), np.uint8)
    counts = np.empty(len(part.hit_bounds) - 1, np.uint32)
    return Records(out[: write_records(batch, context, part, operations, out, counts)], counts)
