"""The `cuda_paper` variant. `kernels/paper.cu` says how it maps to threads.

Extension and all after it, which the paper leaves on the CPU, run in the kernels of `cuda`.
"""

import functools

import numpy as np

from align_bwamem.gpu.batch import DeviceBatch
from align_bwamem.gpu.chaining import ChainBuffers
from align_bwamem.gpu.output import Buffers
from align_bwamem.gpu.program import GROUP_BASES, group_count
from align_bwamem.gpu.resident import make_resident
from align_bwamem.gpu.seeding import Seeded, find_smems
from align_bwamem.gpu.variant import align_in_batches, run_later_stages
from align_bwamem.problem import Aligner, require_same_index
from hetbench import Accelerator, Problem, UnsupportedError

SHARED_BYTES = 48 << 10  # per block
GROUP_BYTES = 16


def defines(block: int) -> dict[str, int]:
    # The count is odd, so that the threads' copies of their reads start in different banks.
    groups = (SHARED_BYTES // GROUP_BYTES // block - 1) | 1
    return {
        "SEEDING_BLOCK": block,
        "SEEDING_BLOCKS_PER_UNIT": 1,
        "SHARED_GROUPS_PER_THREAD": groups,
    }


def setup(problem: Problem, device: Accelerator, blocks: int, block: int) -> Aligner:
    max_length = GROUP_BASES * (defines(block)["SHARED_GROUPS_PER_THREAD"] - group_count(0))

    def align_batch(batch: DeviceBatch) -> Buffers:
        if batch.max_length > max_length:
            raise UnsupportedError(
                f"cuda_paper keeps reads in shared memory, which has room for {max_length:,} "
                f"bases each, and one read has {batch.max_length:,}"
            )
        collect_intervals = functools.partial(
            batch.launch,
            "collect_intervals",
            blocks * block,
            block,
            suffix_array=batch.index.suffix_array,
            text=batch.index.text,
        )
        seeded = find_smems(batch, collect_intervals)
        return run_later_stages(batch, seeded, functools.partial(_generate_chains, blocks, block))

    resident = make_resident(problem, device, "paper.cu", defines(block))
    return require_same_index(problem, functools.partial(align_in_batches, resident, align_batch))


def _generate_chains(
    blocks: int, block: int, batch: DeviceBatch, seeded: Seeded, buffers: ChainBuffers
) -> None:
    batch.launch(
        "generate_chains",
        blocks * block,
        block,
        header=batch.index.header,
        rank_blocks=batch.index.rank_blocks,
        superblocks=batch.index.superblocks,
        suffix_array=batch.index.suffix_array,
        segment_bounds=batch.index.segment_bounds,
        smems=seeded.smems,
        read_states=seeded.read_states,
        seed_bounds=seeded.seed_bounds,
        read_count=np.uint32(batch.read_count),
        max_occurrences=np.uint32(batch.options.max_occurrences),
        limits=batch.options_as("ChainLimits"),
        options=batch.options_as("ChainFilterOptions"),
        alt_segments=batch.alt_segments,
        **buffers._asdict(),
    )
