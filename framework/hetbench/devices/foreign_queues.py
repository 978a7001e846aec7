"""The queues or contexts that a variant made for itself, which the clock must also wait for."""

import weakref
from typing import Any

from hetbench.devices.info import DeviceInfo
from hetbench.support.errors import DeviceError


class ForeignQueues:
    """Each is held until it has been waited for once, and then while its maker keeps it."""

    def __init__(self, info: DeviceInfo) -> None:
        self._info = info
        self._new: list[Any] = []
        self._known: weakref.WeakSet[Any] = weakref.WeakSet()

    def check_place(self, identity: str, model: str) -> None:
        if identity != self._info.identity:
            raise DeviceError(
                f"opened {model} ({identity}), but is being timed on {self._info.name}; "
                "use device.context, or the same device"
            )

    def add(self, stranger: Any) -> None:
        self._new.append(stranger)
        self._known.add(stranger)

    def forget(self, stranger: Any) -> None:
        self._known.discard(stranger)

    def to_wait_for(self) -> list[Any]:
        alive = list(self._known) if self._known else []
        self._new.clear()
        return alive
