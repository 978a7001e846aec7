"""The problem of the stage SAM: what it has besides the index and the bases."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from align_bwamem.index.genome import Genome
from align_bwamem.index.layout import Index
from align_bwamem.problem import COVER, EXTEND, SAM, Reads, make_problem, reads_of
from align_bwamem.sam_settings import SamSettings
from hetbench import Array, Problem

SINGLE, FIRST_END, SECOND_END = 0, 1, 2
MAX_COMMENT_BYTES = 8190  # of a contig's comment, in the XR tag


class Layout(NamedTuple):
    """Which of a problem's reads are paired, and their places in the input.

    The two ends of a pair are neighbours.
    """

    ends: Array  # for each read: SINGLE, FIRST_END or SECOND_END
    ordinals: Array  # for each read, the number that breaks ties between its hits
    batch_bounds: Array  # of the groups of reads that share an estimate of the insert size


def single_layout(reads_before: int, count: int) -> Layout:
    ordinals = np.arange(reads_before, reads_before + count)
    return Layout(np.zeros(count, np.uint8), ordinals, np.array([0, count]))


@functools.lru_cache(1)  # each batch asks, and a genome may have a million contigs
def contig_arrays(genome: Genome, with_comments: bool) -> dict[str, Array]:
    """The contigs' names, and their comments if those are printed."""
    contigs = genome.contigs
    limit = MAX_COMMENT_BYTES if with_comments else 0
    comments = [contig.comment[:limit].replace(b"\t", b" ") for contig in contigs]
    arrays = {}
    for noun, texts in {"name": [contig.name for contig in contigs], "comment": comments}.items():
        arrays[f"contig_{noun}s"] = np.frombuffer(b"".join(texts), np.uint8)
        arrays[f"contig_{noun}_bounds"] = np.cumsum([0, *map(len, texts)])
    return arrays


def make_sam_problem(
    index: Index, reads: Reads, layout: Layout, params: Mapping[str, Any], settings: SamSettings
) -> Problem:
    problem = make_problem(index, reads, params, SAM)
    arrays = {"qualities": reads.qualities, **layout._asdict()}
    arrays |= contig_arrays(index.genome, settings.contig_comments)
    stated = settings._asdict()
    if not settings.is_modern:  # a saved run is recognised by the digest of these parameters
        del stated["bwa_version"], stated["lists_scores"], stated["alternative_share"]
    params = {**problem.params, "sam": stated}
    return replace(problem, arrays={**problem.arrays, **arrays}, params=params)


def layout_of(problem: Problem) -> Layout:
    return Layout(*(problem.arrays[name] for name in Layout._fields))


def settings_of(problem: Problem) -> SamSettings:
    return SamSettings(**problem.params["sam"])


def regions_stage(problem: Problem) -> str:
    """The stage whose answer has all that the problem's SAM needs."""
    return EXTEND if settings_of(problem).mapq_length > 0 else COVER


def part_of(problem: Problem, first: int, last: int) -> Problem:
    """The problem for the reads from `first` up to `last`, for a stage that needs no layout."""
    reads = reads_of(problem).part(first, last)
    arrays = {
        "bases": reads.bases[reads.bounds[0] : reads.bounds[-1]],
        "bounds": reads.bounds - reads.bounds[0],
        "name_bounds": reads.name_bounds,
    }
    return replace(problem, arrays={**problem.arrays, **arrays}, items=last - first)


def at_stage(problem: Problem, stage: str, **arrays: Array) -> Problem:
    """The same reads, for one of the stages that SAM is made from."""
    params = {**problem.params, "stage": stage}
    return replace(problem, arrays={**problem.arrays, **arrays}, params=params)
