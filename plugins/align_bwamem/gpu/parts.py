"""Takes a batch that is too large for the device in parts."""

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from align_bwamem.gpu.batch import TooLargeError
from align_bwamem.sam_problem import SECOND_END
from hetbench import Accelerator, Array, Buffer

# A batch is cut into more parts than it needs on average, as parts differ. But the excess may be a
# single read's, so it is cut into only so many at a time.
PART_MARGIN, MAX_PARTS = 1.2, 16
_Result = TypeVar("_Result")


class _PartDevice:
    """The device, except that its buffers are freed with this object, and not with the batch.

    A whole part within `temporary` would also pin new host memory for each transfer, which takes
    longer than the part's kernels.
    """

    def __init__(self, device: Accelerator) -> None:
        self._device = device
        self._buffers: list[Buffer] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._device, name)

    def empty(self, shape: Any, dtype: Any) -> Buffer:
        return self._make(self._device.empty, shape, dtype)

    def zeros(self, shape: Any, dtype: Any) -> Buffer:
        return self._make(self._device.zeros, shape, dtype)

    def upload(self, array: Array) -> Buffer:
        return self._device.upload(array, into=self.empty(array.shape, array.dtype))

    def _make(self, make: Callable[[Any, Any], Buffer], shape: Any, dtype: Any) -> Buffer:
        with self._device.temporary():
            self._buffers.append(make(shape, dtype))
        return self._buffers[-1]


def in_parts(
    device: Accelerator,
    function: Callable[[Accelerator, slice], _Result],
    reads: slice,
    excess: float,
    ends: Array | None = None,
) -> list[_Result]:
    """The results for consecutive parts of reads that are too many, by the factor `excess`.

    `function` must use the device that it is given. A part that is still too large is cut again.
    If `ends` is given, as in `Layout`, no pair is.
    """
    results, pending = [], _cut(reads, excess, ends)
    while pending:
        part, part_device = pending.pop(0), cast(Accelerator, _PartDevice(device))
        try:
            results.append(function(part_device, part))
        except TooLargeError as error:
            smaller = _cut(part, error.excess, ends)
            if len(smaller) == 1:
                raise
            pending = smaller + pending
        finally:
            device.synchronize()  # before its buffers go
    return results


def _cut(reads: slice, excess: float, ends: Array | None) -> list[slice]:
    """Ranges of equal size. There are at least two, unless there is only one read or pair."""
    count = min(math.ceil(excess * PART_MARGIN), MAX_PARTS)
    cuts = reads.start + (reads.stop - reads.start) * np.arange(1, count) // count
    if ends is not None:
        cuts += ends[cuts] == SECOND_END
    bounds = sorted({reads.start, *cuts.tolist(), reads.stop})
    return [slice(*pair) for pair in itertools.pairwise(bounds)]
