"""The `cuda_paper` variant. `kernels/paper.cu` has the mapping."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from align_bwamem.gpu.batch import Batch, align
from align_bwamem.gpu.resident import Argument, make_resident
from align_bwamem.problem import Aligner, require_same_index
from hetbench import Accelerator, Answer, Buffer, Problem, UnsupportedError

SHARED_BYTES, ENTRY_BYTES, ENTRY_BASES = 48 << 10, 16, 32
MARGIN_ENTRIES = 3


def defines(block: int) -> dict[str, int]:
    # The count is odd, so that threads' copies start in different banks.
    entries = (SHARED_BYTES // ENTRY_BYTES // block - 1) | 1
    return {"SEED_BLOCK": block, "SEED_BLOCKS_A_UNIT": 1, "SHARED_ENTRIES": entries}


class PaperBatch(Batch):
    """Extension, which the paper leaves on the CPU, runs in the tuned kernels."""

    def __init__(self, blocks: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._blocks = blocks

    def run(self) -> Answer:
        room = ENTRY_BASES * (defines(self.block)["SHARED_ENTRIES"] - MARGIN_ENTRIES)
        if (longest := np.diff(self.host_bounds).max()) > room:
            raise UnsupportedError(
                f"cuda_paper keeps reads in shared memory, which has room for {room:,} "
                f"bases each, and one read has {longest:,}"
            )
        return super().run()

    def launch_seeding(self, *arguments: Argument) -> None:
        self._launch_fixed_grid("collect_intervals", *arguments)

    def launch_chaining(self, nodes: Buffer, filtering: Sequence[Argument]) -> None:
        band = np.uint32(self.options.band)
        self._launch_fixed_grid("generate_chains", *self.locating, band, *filtering, nodes)

    def _launch_fixed_grid(self, name: str, *arguments: Argument) -> None:
        self.launch(name, self._blocks * self.block, *arguments, block=self.block)


def setup(problem: Problem, device: Accelerator, blocks: int, block: int) -> Aligner:
    resident = make_resident(problem, device, "paper.cu", defines(block))
    return require_same_index(
        problem, functools.partial(align, functools.partial(PaperBatch, blocks, resident, block))
    )
