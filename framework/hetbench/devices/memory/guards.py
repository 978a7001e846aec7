"""Guard bands: known bytes on both sides of a buffer, which show a write outside it.

    | band | the buffer's bytes | band | spare room, if an earlier request was larger |

A band is not refilled between samples, so one check at the end covers every call.
"""

import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from hetbench.devices.compilers.signatures import read_parameters
from hetbench.devices.compilers.symbols import identifier
from hetbench.devices.memory.poison import Unit

BAND_BYTES = 4096  # a page, which keeps every alignment that a kernel or a driver needs
# Neighbouring buffers get different bytes, or copying one band onto another would go unseen. As
# floats they are of moderate size and either sign, so that a stray addition or maximum shows too.
_FILL_VALUES = itertools.cycle(bytes.fromhex("3ec040be3fc141bf42"))


class MemoryAccess(NamedTuple):
    """What a pool and its guards need of host memory or of a device's."""

    allocate: Callable[[int], Any]
    # These three take the memory, an offset and a size.
    part: Callable[[Any, int, int], Any]
    fill: Callable[[Any, int, int, Unit], None]
    read: Callable[[Any, int, int], npt.NDArray[np.uint8]]


class Guard:
    """Allocates `memory` of `capacity` bytes between two bands."""

    def __init__(self, access: MemoryAccess, capacity: int, kind: str) -> None:
        self._access = access
        self._whole = access.allocate(capacity + 2 * BAND_BYTES)
        self.memory = access.part(self._whole, BAND_BYTES, capacity)
        self.name = kind + _allocating_line()
        self.uses: dict[tuple[str, str, int], None] = {}  # a source, its kernel and an argument
        self._size = self._byte = 0

    def lay(self, size: int) -> None:
        """Put new bands around the first `size` bytes."""
        self._size, self._byte = size, next(_FILL_VALUES)
        for offset in (0, BAND_BYTES + size):
            self._access.fill(self._whole, offset, BAND_BYTES, np.uint8(self._byte))

    def damage(self, contents: str) -> str | None:
        """Describe any write to the bands. `contents` gives the buffer's shape and type."""
        before, after = (
            np.flatnonzero(self._access.read(self._whole, offset, BAND_BYTES) != self._byte)
            for offset in (0, BAND_BYTES + self._size)
        )
        if after.size:
            where = f"up to {after[-1] + 1:,} bytes past the end"
        elif before.size:
            where = f"up to {BAND_BYTES - before[0]:,} bytes before the start"
        else:
            return None
        given = " and ".join(itertools.starmap(_argument_name, self.uses))
        named = f"{given}, {self.name}" if given else self.name
        return f"wrote {where} of {named} ({contents}); check the bounds of its indexes"


def _argument_name(source: str, kernel: str, index: int) -> str:
    names = [name for _, _, name in read_parameters(source, identifier(kernel))]
    return f"{kernel}'s argument {repr(names[index]) if index < len(names) else index + 1}"


def _allocating_line() -> str:
    """The innermost line of the stack that is neither hetbench's nor an array library's."""
    frame: FrameType | None = sys._getframe()
    while frame:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("hetbench", "numpy", "torch", "cupy", "pluggy", "__main__"):
            return f" from {Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        frame = frame.f_back
    return ""
