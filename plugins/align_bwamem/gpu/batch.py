"""A batch of reads on the device, and what all stages do with it: allocate, and take prefix sums.

`kernels/batch.h` explains the arrays.
"""

import numpy as np

from align_bwamem import options
from align_bwamem.gpu.program import PREFIX_SUM_CHUNK, group_count
from align_bwamem.gpu.resident import Resident
from align_bwamem.gpu.structs import make_struct
from align_bwamem.problem import alt_segments
from hetbench import Accelerator, Buffer, DeviceMemoryError, Problem

MAX_ELEMENTS = 2**31 - 1  # of any array, which the kernels index with 32 bits


class TooLargeError(DeviceMemoryError):
    """A batch needs `excess` times the memory that it may have."""

    def __init__(self, message: str, excess: float = 1.0) -> None:
        super().__init__(message)
        self.excess = excess


class DeviceBatch:
    """Uploads and packs some of the problem's reads: all of them, if they fit."""

    def __init__(
        self, resident: Resident, device: Accelerator, problem: Problem, reads: slice
    ) -> None:
        self.resident, bounds = resident, problem.arrays["bounds"][reads.start : reads.stop + 1]
        self.device, self.index, self.max_bytes = device, resident.index, resident.batch_bytes
        self.launch, self.dtypes = resident.kernels.launch, resident.kernels.dtypes
        self.stage = problem.params["stage"]
        self.options = options.from_params(problem.params)
        self.alt_segments = device.upload(alt_segments(problem))
        self.host_bounds, self.read_count = bounds, len(bounds) - 1
        codes = problem.arrays["bases"][bounds[0] : bounds[-1]]
        self.base_count, self.max_length = len(codes), int(np.diff(bounds).max())
        self.check_room(self.base_count, 2)  # the codes, the packed copy, and some to spare
        groups = group_count(self.base_count)
        self.codes = device.upload(codes)
        self.packed_reads = device.empty((groups, 4), np.uint32)
        self.launch(
            "pack_reads",
            groups,
            codes=self.codes,
            base_count=np.uint32(self.base_count),
            group_count=np.uint32(groups),
            packed_reads=self.packed_reads,
        )
        self.read_bounds = device.upload((bounds - bounds[0]).astype(np.uint32))

    def empty(self, count: int, struct: str) -> Buffer:
        """An uninitialised array of one of the kernels' structs."""
        return self.device.empty(count, self.dtypes[struct])

    def options_as(self, struct: str) -> np.void:
        """The options that one of the kernels' structs has fields for, such as `Scoring`."""
        fields = self.options._asdict() | self.options.scoring._asdict()
        return make_struct(self.dtypes[struct], **fields)

    def size_of(self, *structs: str) -> int:
        return sum(self.dtypes[struct].itemsize for struct in structs)

    def check_room(self, count: int, item_bytes: int) -> None:
        """Raise `TooLargeError` unless the batch may have this many items.

        The caller then splits the batch, so the user sees the message only for a single read.
        """
        excess = max(count / MAX_ELEMENTS, count * item_bytes / self.max_bytes)
        if excess > 1:
            raise TooLargeError(
                f"one read needs {count * item_bytes:,} bytes on {self.device.info.name}, where a "
                f"batch may have {self.max_bytes:,}; lower -c, or use --variant cpu",
                excess,
            )

    def prefix_sum(self, counts: Buffer) -> tuple[Buffer, int]:
        """The bounds of consecutive ranges that have these sizes, and the total size."""
        total = self.device.empty(1, np.uint64)
        return self._scan(counts, total), int(self.device.download(total)[0])

    def _scan(self, counts: Buffer, total: Buffer) -> Buffer:
        length = counts.shape[0]
        chunks = -(-length // PREFIX_SUM_CHUNK)
        chunk_bounds = counts  # a placeholder, which a single chunk does not read
        if chunks > 1:
            sums = self.device.empty(chunks, np.uint64)
            self.launch(
                "sum_chunks", chunks, counts=counts, length=np.uint32(length), chunk_sums=sums
            )
            chunk_bounds = self._scan(sums, total)
        bounds = self.device.empty(length + 1, np.uint64)
        self.launch(
            "scan_chunks",
            chunks,
            counts=counts,
            length=np.uint32(length),
            chunk_bounds=chunk_bounds,
            bounds=bounds,
            total=total,
        )
        return bounds
