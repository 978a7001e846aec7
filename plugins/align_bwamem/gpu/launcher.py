"""What every stage of a batch does on the device: launch, allocate, sum and hand back."""

from collections.abc import Sequence

import numpy as np

from align_bwamem import answer
from align_bwamem.gpu.program import BLOCK, SCAN_CHUNK
from align_bwamem.gpu.resident import Argument, Resident
from hetbench import Accelerator, Answer, Buffer, DeviceError

MOST_ELEMENTS = 2**31 - 1  # of any array, which the kernels index with 32 bits


class TooLargeError(DeviceError):
    """A batch needs more memory than it may have."""


class Launcher:
    def __init__(self, resident: Resident, device: Accelerator) -> None:
        self.resident, self.device = resident, device

    def launch(
        self, name: str, threads: int | np.uint32, *arguments: Argument, block: int = BLOCK
    ) -> None:
        program = self.resident.program
        self.device.launch(program, name, *arguments, threads=int(threads), block=block)

    def records(self, count: int, size: int) -> Buffer:
        return self.device.empty((count, size), np.uint8)

    def check(self, count: int, size: int) -> None:
        if count > MOST_ELEMENTS or count * size > self.resident.batch_bytes:
            raise TooLargeError(
                f"one read needs {count * size:,} bytes on {self.device.info.name}, where a batch "
                f"may have {self.resident.batch_bytes:,}; lower -c, or use --variant cpu"
            )

    def place(self, counts: Buffer) -> tuple[Buffer, int]:
        """The prefix sums of some counts, and their total."""
        total = self.device.empty(1, np.uint64)
        return self.prefix_sums(counts, total), int(self.device.download(total)[0])

    def prefix_sums(self, numbers: Buffer, total: Buffer) -> Buffer:
        count = numbers.shape[0]
        chunks, before = -(-count // SCAN_CHUNK), numbers
        if chunks > 1:
            before = self.device.empty(chunks, np.uint64)
            self.launch("sum_chunks", chunks, numbers, np.uint32(count), before)
            before = self.prefix_sums(before, total)
        sums = self.device.empty(count + 1, np.uint64)
        self.launch("scan_chunks", chunks, numbers, np.uint32(count), before, sums, total)
        return sums

    def emit(
        self, kernel: str, threads: int, stage: str, sizes: Sequence[int], *sources: Argument
    ) -> Answer:
        """Run the kernel that fills a stage's arrays, whose levels have these sizes."""
        outputs = {
            name: self.device.empty(size, dtype)
            for level, size in zip(answer.LEVELS[stage], sizes, strict=True)
            for name, dtype in level.arrays.items()
        }
        self.launch(kernel, threads, *sources, *outputs.values())
        return {name: self.device.download(buffer) for name, buffer in outputs.items()}
