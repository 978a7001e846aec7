"""A pool of memory blocks that are handed out for one sample and then taken back."""

import bisect
import math
import operator
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from hetbench.devices.memory.guards import BAND_BYTES, Guard, MemoryAccess
from hetbench.devices.memory.poison import Poison, poison_unit
from hetbench.support.dtypes import DType
from hetbench.support.errors import DeviceError

# A free block serves any request that fills at least this share of it.
MIN_FILL = 0.5
_SIZE = operator.attrgetter("size")
_BYTE = np.dtype(np.uint8)


@dataclass
class Usage:
    """The bytes of a pool's live blocks, including those that the pool no longer tracks."""

    now: int = 0
    peak: int = 0


@dataclass(eq=False)
class Block:
    """`size` bytes of memory. The fields after `usage` describe its latest use."""

    memory: Any
    size: int
    usage: Usage
    guard: Guard | None = None
    used: int = -1  # bytes
    shape: tuple[int, ...] = ()
    dtype: DType = _BYTE
    is_downloaded: bool = False
    idle_samples: int = 0

    def __post_init__(self) -> None:
        self.usage.now += self.size
        self.usage.peak = max(self.usage.peak, self.usage.now)

    def __del__(self) -> None:
        self.usage.now -= self.size


class Pool:
    """Reusable blocks, poisoned and between guard bands. `kind` names them in messages."""

    def __init__(self, access: MemoryAccess, kind: str) -> None:
        self.usage = Usage()
        self.guard_limit = 0.0  # a block has bands if it is then no larger than this
        self.is_inspecting = False  # in an untimed call, whose temporary blocks are checked too
        self.allocating_seconds = 0.0
        # Blocks that the last sample did not use are kept, up to the lesser of these byte counts.
        self.max_spare_bytes = 0
        self._largest_sample = 0
        self._access = access
        self._kind = kind
        self._free: list[Block] = []
        self._taken: list[Block] = []
        self._guarded: weakref.WeakKeyDictionary[Block, None] = weakref.WeakKeyDictionary()
        self._damage: str | None = None
        self._poison: Poison | None = None

    def take(self, shape: tuple[int, ...], dtype: DType) -> Block:
        used = int(math.prod(shape)) * dtype.itemsize
        size = max(used, 1)
        index = bisect.bisect_left(self._free, size, key=_SIZE)
        is_free = index < len(self._free) and size >= MIN_FILL * self._free[index].size
        block = self._free.pop(index) if is_free else self._allocate_making_room(size)
        block.shape, block.idle_samples = shape, 0
        if block.used != used or block.dtype != dtype:
            block.used, block.dtype = used, dtype
            if self.is_inspecting or not is_free:  # else this would slow a timed call
                self._fill_with_poison(block)
            if block.guard:
                block.guard.lay(used)
        self._taken.append(block)
        return block

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Do not recycle the blocks taken in this scope: each is freed with its last reference."""
        before = len(self._taken)
        try:
            yield
            if self.is_inspecting:
                self._inspect(self._taken[before:])
        finally:
            del self._taken[before:]

    def keep_taken(self) -> None:
        """Stop tracking the blocks now in use: each is freed with its last reference."""
        self._taken = []

    def clear(self) -> None:
        """Let go of every block, and count usage anew."""
        self._free, self._taken, self._poison, self.usage = [], [], None, Usage()
        self._guarded, self._damage = weakref.WeakKeyDictionary(), None

    def recycle(self, poison: Poison | None) -> None:
        """Take back the blocks in use, and free those that the previous sample did not use."""
        self._free = sorted([*self._taken, *self._spare_blocks()], key=_SIZE)
        self._taken, self._poison = [], poison
        for block in self._free:
            self._fill_with_poison(block)

    def guarded_blocks(self) -> list[Block]:
        return list(self._guarded)

    def damage(self) -> str | None:
        """Describe a write outside any live block. The device must be idle."""
        self._inspect(self.guarded_blocks())
        return self._damage

    def _spare_blocks(self) -> Iterator[Block]:
        """The most recently used of the free blocks, as far as there is room for them."""
        if not self.max_spare_bytes:
            return
        self._largest_sample = max(self._largest_sample, sum(map(_SIZE, self._taken)))
        room = min(self.max_spare_bytes, self._largest_sample)
        for block in sorted(self._free, key=operator.attrgetter("idle_samples")):
            if block.size <= room:
                room, block.idle_samples = room - block.size, block.idle_samples + 1
                yield block

    def _inspect(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            if block.guard and not self._damage:
                contents = f"{' × '.join(f'{n:,}' for n in block.shape) or 1} of {block.dtype}"
                self._damage = block.guard.damage(contents)
                # The bands get another value, in case a stray write happened to equal the old one.
                block.guard.lay(block.used)

    def _allocate_making_room(self, size: int) -> Block:
        try:
            return self._allocate(size)
        except DeviceError:
            if not self._free:
                raise
        self._free = []
        return self._allocate(size)

    def _allocate(self, size: int) -> Block:
        start = time.perf_counter()
        if size + 2 * BAND_BYTES > self.guard_limit:
            block = Block(self._access.allocate(size), size, self.usage)
        else:
            guard = Guard(self._access, size, self._kind)
            block = Block(guard.memory, size, self.usage, guard)
            self._guarded[block] = None
        self.allocating_seconds += time.perf_counter() - start
        return block

    def _fill_with_poison(self, block: Block) -> None:
        if self._poison is not None and block.used:
            self._access.fill(block.memory, 0, block.used, poison_unit(block.dtype, self._poison))
