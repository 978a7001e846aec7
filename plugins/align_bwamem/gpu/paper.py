"""The `cuda_paper` variant. `kernels/paper.cu` has the mapping."""

import functools
from collections.abc import Sequence

import numpy as np

from align_bwamem.gpu.batch import Batch, align
from align_bwamem.gpu.resident import Argument, make_resident
from align_bwamem.problem import Aligner
from hetbench import Accelerator, Answer, Buffer, Problem, UnsupportedError

BLOCKS = BLOCK = 64
SHARED_ENTRIES = 47  # of 32 bases each, for a thread: a block has 48 KiB
LONGEST_READ = 32 * (SHARED_ENTRIES - 3)  # three are for the margins
DEFINES = {"PAPER_BLOCK": BLOCK, "SHARED_ENTRIES": SHARED_ENTRIES}


class PaperBatch(Batch):
    def run(self) -> Answer:
        if (longest := np.diff(self.host_bounds).max()) > LONGEST_READ:
            raise UnsupportedError(
                f"cuda_paper keeps reads in shared memory, which has room for {LONGEST_READ:,} "
                f"bases each, and one read has {longest:,}"
            )
        return super().run()

    def launch_seeding(self, *arguments: Argument) -> None:
        self._launch_fixed_grid("collect_intervals", *arguments)

    def launch_chaining(self, nodes: Buffer, filtering: Sequence[Argument]) -> None:
        band = np.uint32(self.options.band)
        self._launch_fixed_grid("generate_chains", *self.locating, band, *filtering, nodes)

    def _launch_fixed_grid(self, name: str, *arguments: Argument) -> None:
        program = self.resident.program
        self.device.launch(program, name, *arguments, threads=BLOCKS * BLOCK, block=BLOCK)


def setup(problem: Problem, device: Accelerator) -> Aligner:
    return functools.partial(align, PaperBatch, make_resident(problem, device, "paper.cu", DEFINES))
