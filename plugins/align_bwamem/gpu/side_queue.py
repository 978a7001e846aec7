"""Transfers that overlap with kernels. With those of `Accelerator`, the kernels would wait."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hetbench import Accelerator, Array, Buffer, DeviceMemoryError

PIECE_BYTES = 4 << 20  # that one thread copies


class SideQueue:
    """A second stream or command queue, whose copies run beside the device's own work."""

    def __init__(self, device: Accelerator) -> None:
        self._is_cuda, self._name = device.info.backend == "cuda", device.info.name
        self._events: list[Any] = []  # PyOpenCL waits for a copy when its event is dropped
        if self._is_cuda:
            from pycuda import driver

            self._queue: Any = driver.Stream()
        else:
            import pyopencl

            self._queue = pyopencl.CommandQueue(device.context)

    def upload(self, source: Array, target: Buffer) -> None:
        """Start a copy from pinned memory."""
        if not source.size:
            return
        if self._is_cuda:
            from pycuda import driver

            driver.memcpy_htod_async(target.native, source, self._queue)
        else:
            self._enqueue_copy(target.native, source, source.nbytes)

    def download(self, source: Buffer, target: Array) -> None:
        """Start a copy to pinned memory. The kernels that write `source` must have ended."""
        if not target.size:
            return
        if self._is_cuda:
            from pycuda import driver

            driver.memcpy_dtoh_async(target, source.native, self._queue)
        else:
            self._enqueue_copy(target, source.native, target.nbytes)

    def wait(self) -> None:
        if self._is_cuda:
            self._queue.synchronize()
        else:
            self._queue.finish()
            self._events.clear()

    def _enqueue_copy(self, target: Any, source: Any, size: int) -> None:
        import pyopencl

        try:
            event = pyopencl.enqueue_copy(self._queue, target, source, is_blocking=False)
        except pyopencl.MemoryError:  # a GPU's driver allocates a buffer at its first use
            raise DeviceMemoryError(
                f"{self._name} has no room for a buffer of {size:,} bytes"
            ) from None
        self._events.append(event)
        self._queue.flush()


class SideUpload:
    """Byte arrays on their way to the device. The CPU's threads start to stage them at once.

    Leaving the `with` block waits for all that is under way, so that its memory can be reused.
    """

    def __init__(self, device: Accelerator, queue: SideQueue, arrays: Mapping[str, Array]) -> None:
        self._queue = queue
        self._buffers = {name: device.empty(len(text), np.uint8) for name, text in arrays.items()}
        self._staged = {
            name: device.host_array(len(text), np.uint8) for name, text in arrays.items()
        }

        def stage(piece: tuple[str, slice]) -> None:
            name, part = piece
            self._staged[name][part] = arrays[name][part]

        pieces = [
            (name, slice(first, first + PIECE_BYTES))
            for name, array in arrays.items()
            for first in range(0, len(array), PIECE_BYTES)
        ]
        self._staging: Iterator[None] = device.map(stage, pieces)

    def __enter__(self) -> "SideUpload":
        return self

    def __exit__(self, *_: object) -> None:
        self.wait()

    def send(self) -> None:
        """Start the transfers. A download must have come first, as it orders them after any
        poisoning of the buffers."""
        list(self._staging)
        for name, staged in self._staged.items():
            self._queue.upload(staged, self._buffers[name])

    def wait(self) -> Mapping[str, Buffer]:
        list(self._staging)
        self._queue.wait()
        return self._buffers
