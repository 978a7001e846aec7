"""Launches the kernel of `kernels/mate_search.h`."""

import numpy as np

from align_bwamem import options
from align_bwamem.gpu.program import WARP
from align_bwamem.gpu.resident import Resident
from align_bwamem.gpu.structs import make_struct
from align_bwamem.options import BwaOptions
from hetbench import Accelerator, Array, Buffer, Problem

MAX_EDGE_BYTES = 1 << 29  # for all threads
EDGE_BYTES = 16


class MateSearcher:
    """Searches for reads whose codes are `bases`, in windows of up to `rows` bases."""

    def __init__(
        self,
        resident: Resident,
        device: Accelerator,
        bwa_options: BwaOptions,
        bases: Buffer,
        rows: int,
    ) -> None:
        self._resident, self._device, self._options = resident, device, bwa_options
        self._bases, self._edges = bases, device.empty((rows, 0, 4), np.uint32)

    def search(self, searches: Buffer, numbers: range, matches: Buffer) -> None:
        resident, device, scoring = self._resident, self._device, self._options.scoring
        rows = self._edges.shape[0]
        threads = max(min(MAX_EDGE_BYTES, resident.batch_bytes) // (rows * EDGE_BYTES), 1)
        # A CPU runs its threads one after another, so a few suffice, and their rows stay in cache.
        threads = min(threads, len(numbers) if device.info.is_gpu else WARP * device.threads)
        if threads > self._edges.shape[1]:
            self._edges = device.empty((rows, threads, 4), np.uint32)
        resident.kernels.launch(
            "search_mates",
            threads,
            WARP,
            text=resident.index.text,
            bases=self._bases,
            scoring=make_struct(resident.kernels.dtypes["Scoring"], **scoring._asdict()),
            min_score=np.int32(scoring.match * self._options.min_seed_length),
            searches=searches,
            first_search=np.uint32(numbers.start),
            search_count=np.uint32(numbers.stop),
            thread_count=np.uint32(threads),
            edges=self._edges,
            matches=matches,
        )


def search_mates(
    resident: Resident, device: Accelerator, problem: Problem, searches: Array
) -> Array:
    """The stage MATE_SEARCH. Searches and matches have the fields of the kernel's structs."""
    dtypes, bases = resident.kernels.dtypes, device.upload(problem.arrays["bases"])
    searcher = MateSearcher(
        resident, device, options.from_params(problem.params), bases, int(searches["rows"].max())
    )
    matches = device.empty(len(searches), dtypes["MateMatch"])
    searcher.search(
        device.upload(searches.astype(dtypes["MateSearch"])), range(len(searches)), matches
    )
    return device.download(matches)
