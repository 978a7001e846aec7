"""Uploads that overlap with kernels. `Accelerator.upload` would make the kernels wait for them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hetbench import Accelerator, Array, Buffer, DeviceMemoryError

PIECE_BYTES = 4 << 20  # that one thread copies


class SideQueue:
    """A second stream or command queue, whose copies run beside the device's own work."""

    def __init__(self, device: Accelerator) -> None:
        self._is_cuda, self._name = device.info.backend == "cuda", device.info.name
        if self._is_cuda:
            from pycuda import driver

            self._queue: Any = driver.Stream()
        else:
            import pyopencl

            self._queue = pyopencl.CommandQueue(device.context)

    def copy(self, source: Array, target: Buffer) -> Any:
        """Start a copy. The result must be kept until `wait`: PyOpenCL waits when it is dropped."""
        if self._is_cuda:
            from pycuda import driver

            return driver.memcpy_htod_async(target.native, source, self._queue)
        import pyopencl

        try:
            event = pyopencl.enqueue_copy(self._queue, target.native, source, is_blocking=False)
        except pyopencl.MemoryError:  # a GPU's driver allocates a buffer at its first use
            raise DeviceMemoryError(
                f"{self._name} has no room for a buffer of {source.nbytes:,} bytes"
            ) from None
        self._queue.flush()
        return event

    def wait(self) -> None:
        if self._is_cuda:
            self._queue.synchronize()
        else:
            self._queue.finish()


class SideUpload:
    """Byte arrays on their way to the device. The CPU's threads start to stage them at once.

    Leaving the `with` block waits for all that is under way, so that its memory can be reused.
    """

    def __init__(self, device: Accelerator, queue: SideQueue, arrays: Mapping[str, Array]) -> None:
        self._queue = queue
        self._copies: list[Any] = []
        self._buffers = {name: device.empty(len(own), np.uint8) for name, own in arrays.items()}
        self._staged = {name: device.host_array(len(own), np.uint8) for name, own in arrays.items()}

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
        self._copies = [
            self._queue.copy(staged, self._buffers[name])
            for name, staged in self._staged.items()
            if len(staged)
        ]

    def wait(self) -> Mapping[str, Buffer]:
        list(self._staging)
        self._queue.wait()
        return self._buffers
