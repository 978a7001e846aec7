"""Launches the kernels for paired reads: `kernels/insert_size.h`, `mate_rescue.h`, `pairing.h`."""

from typing import NamedTuple

import numpy as np

from align_bwamem.gpu.hits import Hits, Marked, SamBatch, Scratch
from align_bwamem.gpu.mate_search import MateSearcher
from hetbench import Array, Buffer


class InsertSizes(NamedTuple):
    """The four insert sizes of each of bwa's batches, as the kernels' parameters name them."""

    insert_sizes: Buffer
    batch_bounds: Buffer
    batch_count: np.uint32


def count_distances(sam: SamBatch, found: Hits) -> Array:
    """For each read, its value for `insert_size.estimate`."""
    batch = sam.batch
    counted = batch.device.empty(batch.read_count, np.int64)
    sam.kernels.launch(
        "count_distances",
        batch.read_count,
        scoring=sam.scoring,
        rules=sam.rules,
        ends=sam.ends,
        read_count=np.uint32(batch.read_count),
        counted=counted,
        **found._asdict(),
    )
    return batch.device.download(counted)


def upload_sizes(sam: SamBatch, sizes: Array) -> InsertSizes:
    """`sizes` has a row for each of bwa's batches in the whole problem."""
    bounds = np.maximum(sam.problem.arrays["batch_bounds"] - sam.reads.start, 0)
    return InsertSizes(
        sam.batch.device.upload(sizes.astype(sam.kernels.dtypes["InsertSize"])),
        sam.batch.device.upload(bounds.astype(np.uint64)),
        np.uint32(len(sizes)),
    )


def rescue_mates(
    sam: SamBatch, found: Hits, sizes: InsertSizes, max_window: int
) -> tuple[Hits, Scratch]:
    """Take turns at rescue and at the searches that it requests, until it requests none."""
    batch, device = sam.batch, sam.batch.device
    counts = device.empty(batch.read_count, np.uint64)
    sam.kernels.launch(
        "count_slots",
        batch.read_count,
        rules=sam.rules,
        ends=sam.ends,
        read_count=np.uint32(batch.read_count),
        counts=counts,
        **sizes._asdict(),
        **found._asdict(),
    )
    slot_bounds, slot_count = batch.prefix_sum(counts)
    capacity = found.hits.shape[0] + slot_count
    scratch = sam.make_scratch(capacity)
    rescued = Hits(sam.empty(batch.read_count, "HitList"), sam.empty(capacity, "Hit"))
    searches, matches = (batch.empty(slot_count, name) for name in ("MateSearch", "MateMatch"))
    slots, search_count = device.zeros(slot_count, np.uint32), device.zeros(1, np.uint32)
    searcher = MateSearcher(batch.resident, device, batch.options, batch.codes, max_window)
    searched = 0
    while True:
        sam.schedule.launch(
            sam.kernels,
            "rescue_mates",
            scoring=sam.scoring,
            rules=sam.rules,
            contig_bounds=sam.contig_bounds,
            read_bounds=batch.read_bounds,
            ends=sam.ends,
            slot_bounds=slot_bounds,
            slots=slots,
            is_first_round=np.uint32(not searched),
            searches=searches,
            search_count=search_count,
            matches=matches,
            rescued_hits=rescued.hits,
            rescued_lists=rescued.lists,
            **sizes._asdict(),
            **found._asdict(),
            **scratch._asdict(),
        )
        requested = int(device.download(search_count)[0])
        if requested == searched:
            return rescued, scratch
        searcher.search(searches, range(searched, requested), matches)
        searched = requested


def pair_hits(
    sam: SamBatch, marked: Marked, first_printed: Buffer, sizes: InsertSizes, scratch: Scratch
) -> None:
    sam.schedule.launch(
        sam.kernels,
        "pair_hits",
        scoring=sam.scoring,
        rules=sam.rules,
        contig_bounds=sam.contig_bounds,
        ends=sam.ends,
        ordinals=sam.ordinals,
        first_printed=first_printed,
        entries=scratch.entries,
        **sizes._asdict(),
        **marked._asdict(),
    )
