"""The queues or contexts that a variant made for itself, which the clock must also wait for.

The clock waits for every stream of the current and the primary CUDA context, every context made
with PyCUDA, and every queue made with PyOpenCL. CuPy, numba.cuda, `pycuda.autoinit` and
`pyopencl.create_some_context()` get the row's device, and a context or a queue on another device
fails the row.

A phase that did not go through the device object is `unknown` in tables, null in JSON and empty in
CSV. So are peak memory and, if the kernels did not go through it, `compile`. Such a library's
device memory has no poison or guard bands. The second input shows output that an earlier call left
there, and the sanitizers show a stray write.
"""

import weakref
from typing import Any

from hetbench.devices.info import DeviceInfo
from hetbench.support.errors import DeviceError


class ForeignQueues:
    """The set of foreign queues to wait for.

    A new queue is referenced strongly until the next wait, so that work on a queue which the
    variant has already dropped is still timed. After that, the reference is weak.
    """

    def __init__(self, info: DeviceInfo) -> None:
        self._info = info
        self._new: list[Any] = []
        self._known: weakref.WeakSet[Any] = weakref.WeakSet()

    def check_device(self, identity: str, model: str) -> None:
        """Refuse a queue on any physical device but the one being timed."""
        if identity != self._info.identity:
            raise DeviceError(
                f"opened {model} ({identity}), but is being timed on {self._info.name}; "
                "use device.context, or the same device"
            )

    def add(self, queue: Any) -> None:
        self._new.append(queue)
        self._known.add(queue)

    def forget(self, queue: Any) -> None:
        self._known.discard(queue)

    def to_wait_for(self) -> list[Any]:
        alive = list(self._known) if self._known else []
        self._new.clear()
        return alive
