"""Launches the kernel of `kernels/mate_search.h`."""

import numpy as np

from align_bwamem import options
from align_bwamem.gpu.program import WARP
from align_bwamem.gpu.resident import Resident
from align_bwamem.gpu.structs import make_struct
from hetbench import Accelerator, Array, Problem

MAX_EDGE_BYTES = 1 << 29  # for all threads
EDGE_BYTES = 16


def search_mates(
    resident: Resident, device: Accelerator, problem: Problem, searches: Array
) -> Array:
    """A match for each search. Both have the fields of the kernel's structs, in their order."""
    dtypes, bwa_options = resident.kernels.dtypes, options.from_params(problem.params)
    rows = int(searches["rows"].max())
    # A CPU runs its threads one after another, so a few suffice, and their rows stay in its cache.
    wanted = len(searches) if device.info.is_gpu else min(len(searches), WARP * device.threads)
    threads = min(wanted, max(min(MAX_EDGE_BYTES, resident.batch_bytes) // (rows * EDGE_BYTES), 1))
    matches = device.empty(len(searches), dtypes["MateMatch"])
    resident.kernels.launch(
        "search_mates",
        threads,
        WARP,
        text=resident.index.text,
        bases=device.upload(problem.arrays["bases"]),
        scoring=make_struct(dtypes["Scoring"], **bwa_options.scoring._asdict()),
        min_score=np.int32(bwa_options.scoring.match * bwa_options.min_seed_length),
        searches=device.upload(searches.astype(dtypes["MateSearch"])),
        search_count=np.uint32(len(searches)),
        thread_count=np.uint32(threads),
        edges=device.empty((rows, threads, 4), np.uint32),
        matches=matches,
    )
    return device.download(matches)
