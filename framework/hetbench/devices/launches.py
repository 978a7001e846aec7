"""What a kernel's launch takes of a GPU, and the occupancy that follows from it."""

from collections.abc import Sequence
from typing import NamedTuple

WARP = 32
# Registers are handed out to a warp, and shared memory to a block, in these multiples.
REGISTER_UNIT, SHARED_UNIT = 256, 128
SCHEDULERS = 4  # of a multiprocessor, each with its own part of the registers


class Launch(NamedTuple):
    """None stands for what the driver does not tell."""

    kernel: str  # as a row's `kernels` names it
    symbol: str  # or the same name, if the symbol is not known
    blocks: int
    threads: int  # of a block
    shared_bytes: int  # of a block
    registers: int | None = None  # of a thread
    local_bytes: int | None = None  # of a thread: its spills, and arrays that it indexes freely


class Occupancy(NamedTuple):
    share: float  # of a multiprocessor's warps that can be resident
    limit: str  # what keeps it from more


class Multiprocessor(NamedTuple):
    """The limits of one multiprocessor of a CUDA GPU."""

    threads: int
    blocks: int
    registers: int
    shared_bytes: int
    reserved_shared_bytes: int  # that the driver takes in each block

    def occupancy(self, launch: Launch) -> Occupancy:
        warps, max_warps = -(-launch.threads // WARP), self.threads // WARP
        warp_registers = _rounded_up(WARP * (launch.registers or 1), REGISTER_UNIT)
        shared = _rounded_up(launch.shared_bytes + self.reserved_shared_bytes, SHARED_UNIT)
        blocks = {
            "its block size": min(max_warps // warps, self.blocks),
            "registers": self.registers // SCHEDULERS // warp_registers * SCHEDULERS // warps,
            "shared memory": self.shared_bytes // max(shared, 1),
        }
        limit = min(blocks, key=blocks.__getitem__)
        return Occupancy(blocks[limit] * warps / max_warps, limit)


class Launches(NamedTuple):
    """The launches of one call, in order."""

    launches: Sequence[Launch]
    multiprocessor: Multiprocessor | None = None
    obstacle: str | None = None  # why a library's launches are not known


def _rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
