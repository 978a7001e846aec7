"""What `bench align` compiles on its first run, in parts that can be compiled at the same time.

Each part calls its compiled functions on no reads, with the types that real reads have.
"""

import numpy as np

from align_bwamem import answer, options
from align_bwamem.common import tables
from align_bwamem.index.genome import Contig, Genome
from align_bwamem.index.layout import Index
from align_bwamem.index.names import index_paths, index_prefix
from align_bwamem.io.batches import joined
from align_bwamem.pipeline.request import AlignRequest
from align_bwamem.postprocess import paired_passes, passes
from align_bwamem.postprocess.hits import HIT, make_scratch
from align_bwamem.postprocess.insert_size import INSERT_SIZE
from align_bwamem.postprocess.mate_rescue import Searches
from align_bwamem.postprocess.mate_search import MATCH, SEARCH, search_mates
from align_bwamem.postprocess.sam_stage import make_batch, make_context, regions_of
from align_bwamem.postprocess.slices import Slice
from align_bwamem.problem import CHAIN, EXTEND, alt_segments, reads_of
from align_bwamem.sam_problem import make_sam_problem, single_layout
from align_bwamem.sam_settings import SamSettings
from align_bwamem.traits import CPU_PARTS, compiled_parts, writes_sam
from hetbench import Answer, Array, Problem, Variant

SAM_PARTS = ("SAM records", "dedup", "CIGAR", "MAPQ")
PAIRED_PARTS = ("mate rescue", "pairing", "mate search")
_WIDE = " for 64-bit rows"


def parts_for(
    variant: Variant, request: AlignRequest, is_unaligned: bool = False, longest_read: int = 0
) -> dict[str, str]:
    """The `parts` of `compiling_ahead`."""
    packed = index_paths(index_prefix(request.reference))[".pac"]
    is_wide = packed.is_file() and 8 * packed.stat().st_size >= tables.WIDE_TEXT_LENGTH
    parts = {name + _WIDE if is_wide else name: name for name in compiled_parts(variant)}
    if request.output_format == "sam" and not writes_sam(variant, longest_read):
        parts |= {name: name for name in SAM_PARTS}
        if request.mates or request.is_interleaved or is_unaligned:
            parts |= {name: name for name in PAIRED_PARTS}
    return parts


def compile_part(key: str) -> None:
    """Other parts than those listed here are compiled by the command's own process."""
    name = key.removesuffix(_WIDE)
    if name in CPU_PARTS:
        _compile_cpu(name, _empty_problem(), np.int64 if key != name else np.uint32)
    elif name in SAM_PARTS + PAIRED_PARTS:
        _compile_postprocessing(name, _empty_problem())


def compile_mate_searches() -> None:
    """Mate rescue takes 8, 16 or 32 bits for a score, by the read's length and -A."""
    batch = make_batch(_empty_problem())
    for score in (1, 1 << 8, 1 << 16):
        wide = batch.options._replace(scoring=batch.options.scoring._replace(match=score))
        search_mates(batch._replace(options=wide), np.empty(0, SEARCH))


def _empty_problem() -> Problem:
    genome = Genome([Contig(b"", b"", 0, 1)], [], np.zeros(1, np.uint8))
    index = Index(genome, 1, np.arange(5), np.empty(0, np.uint32), np.empty(0, np.int64))
    return make_sam_problem(index, joined([]), single_layout(0, 0), options.DEFAULTS, SamSettings())


def _empty_answer(stage: str) -> Answer:
    return answer.concatenate(stage, [])


def _compile_cpu(name: str, problem: Problem, row_type: type) -> None:
    from align_bwamem.cpu import extension, fm_index, search, variant

    blocks, none = np.empty((0, 4), np.int64), np.zeros(1, np.int64)
    rows: Array = blocks.astype(row_type)
    packed, reads = problem.arrays["packed"], reads_of(problem)
    index = fm_index.FmIndex(blocks, blocks, rows.ravel(), rows, packed, none, 0, 0, 0, 0, 0)
    bwa_options, batch = options.from_params(problem.params), (reads.bases, reads.bounds)
    if name == "seeding":
        variant.seed_slice(index, bwa_options, *batch)
    elif name == "chaining":
        smems, scores = np.empty(0, search.SMEM), np.empty(0, np.uint32)
        seeded = variant.Seeded(*batch, smems, none, none, none, scores)
        variant.chain_slice(index, alt_segments(problem), bwa_options, seeded)
    else:
        extension.extend_chains(
            fm_index.Text(packed, none, 0), bwa_options, *batch, _empty_answer(CHAIN)
        )


def _compile_postprocessing(name: str, problem: Problem) -> None:
    batch, context, scratch = make_batch(problem), make_context(problem), make_scratch(0)
    part = Slice(0, np.zeros(1, np.int64), np.empty(0, HIT), np.empty(0, np.uint8), 0)
    bounds, sizes, operations = part.hit_bounds, np.empty(0, INSERT_SIZE), np.empty(0, np.int32)
    known = Searches(np.empty(0, SEARCH), np.empty(0, MATCH))
    match name:
        case "SAM records":
            passes.write_records(batch, context, part, operations, part.reverse, np.empty(0, "u4"))
        case "dedup":
            passes.dedup_reads(batch, regions_of(problem, 0, _empty_answer(EXTEND)), part, scratch)
        case "CIGAR":
            passes.compute_cigars(batch, context, part, operations)
        case "MAPQ":
            passes.mark_reads(batch, part, scratch)
            passes.choose_listed(batch, part)
        case "mate rescue":
            paired_passes.list_all_searches(batch, sizes, part, known.searches, bounds)
            arguments = part, bounds, known, known.searches, scratch, 0
            paired_passes.rescue_reads(batch, sizes, part, *arguments)
        case "pairing":
            paired_passes.count_distances(batch, part, bounds)
            paired_passes.pair_reads(batch, sizes, part, scratch)
        case "mate search":
            search_mates(batch, known.searches)
