"""A batch in post-processing, and the kernels that take each read alone: dedup, and marking.

They are in `kernels/dedup_patch.h` and `mark_primary.h`.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from align_bwamem.gpu.batch import DeviceBatch
from align_bwamem.gpu.schedule import Thresholds, schedule_reads
from align_bwamem.gpu.structs import make_struct
from align_bwamem.postprocess.sam_stage import rules_of
from align_bwamem.sam_problem import settings_of
from hetbench import Buffer, Problem

HIT_THRESHOLDS = Thresholds(binned=4, team=8)  # of the regions of a read and its mate
READS_PER_PATCH_ROW = 16  # at first


class Hits(NamedTuple):
    """Each read's `HitList`, and the array that those are ranges of."""

    lists: Buffer
    hits: Buffer


class Scratch(NamedTuple):
    """As `Scratch` in kernels/hits.h, under the names of the kernels' parameters."""

    spare_hits: Buffer
    entries: Buffer
    weighted: Buffer


class Marked(NamedTuple):
    """A batch whose hits are ranked, under the names of the kernels' parameters."""

    lists: Buffer
    ranked_hits: Buffer
    marks: Buffer


class SamBatch:
    """The batch's reads with their regions, which are the arrays of an EXTEND or COVER answer.

    `problem` is of the stage SAM, and `reads` says which of its reads these are.
    """

    def __init__(
        self, batch: DeviceBatch, problem: Problem, reads: slice, regions: Mapping[str, Buffer]
    ) -> None:
        device, settings = batch.device, settings_of(problem)
        self.batch, self.problem, self.reads, self._regions = batch, problem, reads, regions
        self.kernels = batch.resident.sam_kernels()
        self.scoring = batch.options_as("Scoring")
        self.rules = make_struct(
            self.kernels.dtypes["Rules"],
            **batch.options._asdict(),
            **rules_of(settings)._asdict(),
            genome_length=problem.arrays["contig_bounds"][-1],
            soft_clip_supplementary=settings.soft_clip_supplementary,
            gives_mate_mapq=settings.is_modern,
        )
        self.contig_bounds = device.upload(problem.arrays["contig_bounds"].astype(np.uint64))
        self.ends = device.upload(problem.arrays["ends"][reads])
        self.ordinals = device.upload(problem.arrays["ordinals"][reads])
        counts, work = (device.empty(batch.read_count, np.uint64) for _ in range(2))
        self.kernels.launch(
            "weigh_reads",
            batch.read_count,
            region_counts=regions["region_count"],
            ends=self.ends,
            read_count=np.uint32(batch.read_count),
            counts=counts,
            work=work,
        )
        self._region_bounds, self._region_count = batch.prefix_sum(counts)
        self.schedule = schedule_reads(batch, work, HIT_THRESHOLDS)

    def empty(self, count: int, struct: str) -> Buffer:
        """An uninitialised array of one of the structs of post-processing."""
        return self.batch.device.empty(count, self.kernels.dtypes[struct])

    def make_scratch(self, hit_count: int) -> Scratch:
        """The scratch arrays, once it is certain that all else for so many hits will fit too."""
        structs = ("Hit", "Hit", "SortEntry", "SortEntry", "WeightedChain", "Mark")
        size = sum(self.kernels.dtypes[name].itemsize for name in structs)
        self.batch.check_room(hit_count, size)
        return Scratch(
            self.empty(hit_count, "Hit"),
            self.empty(2 * hit_count, "SortEntry"),
            self.empty(hit_count, "WeightedChain"),
        )

    def dedup(self) -> tuple[Hits, Scratch]:
        """Run `dedup_hits`, until its pool of matrix rows is large enough."""
        batch, device, regions = self.batch, self.batch.device, self._regions
        scratch = self.make_scratch(self._region_count)
        found = Hits(self.empty(batch.read_count, "HitList"), self.empty(self._region_count, "Hit"))
        row_words, pool_rows = 2 * batch.max_length, batch.read_count // READS_PER_PATCH_ROW
        while True:
            batch.check_room(pool_rows * row_words, np.dtype(np.int32).itemsize)
            rows_taken = device.zeros(1, np.uint32)
            self.schedule.launch(
                self.kernels,
                "dedup_hits",
                scoring=self.scoring,
                rules=self.rules,
                text=batch.index.text,
                contig_bounds=self.contig_bounds,
                contig_count=np.uint32(self.contig_bounds.shape[0] - 1),
                alt_segments=batch.alt_segments,
                packed_reads=batch.packed_reads,
                read_bounds=batch.read_bounds,
                region_bounds=self._region_bounds,
                repeat_bases=regions["repeat_bases"],
                begins=regions["begin"],
                ends=regions["end"],
                text_begins=regions["text_begin"],
                text_ends=regions["text_end"],
                scores=regions["score"],
                path_scores=regions["path_score"],
                bands=regions["band"],
                seed_coverages=regions.get("seed_coverage", regions["score"]),  # only for -Q 0
                row_pool=device.empty(pool_rows * row_words, np.int32),
                pool_rows=np.uint32(pool_rows),
                row_words=np.uint32(row_words),
                rows_taken=rows_taken,
                **scratch._asdict(),
                **found._asdict(),
            )
            needed = int(device.download(rows_taken)[0])
            if needed <= pool_rows:
                return found, scratch
            pool_rows = needed

    def mark(self, found: Hits, scratch: Scratch) -> tuple[Marked, Buffer]:
        """Rank the hits, into the spare ones. Also return each read's first printed hit."""
        marked = Marked(found.lists, scratch.spare_hits, self.empty(found.hits.shape[0], "Mark"))
        first_printed = self.batch.device.empty(self.batch.read_count, np.uint32)
        self.schedule.launch(
            self.kernels,
            "mark_hits",
            scoring=self.scoring,
            rules=self.rules,
            ordinals=self.ordinals,
            hits=found.hits,
            entries=scratch.entries,
            first_printed=first_printed,
            **marked._asdict(),
        )
        return marked, first_printed
