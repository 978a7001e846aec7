"""A pool of memory blocks that are handed out for one sample and then taken back."""

import bisect
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

Memory = TypeVar("Memory")

# A free block serves any request that fills at least this share of it.
MIN_FILL = 0.5
_SIZE = operator.attrgetter("size")


@dataclass
class Usage:
    """The bytes of a pool's live blocks, including those that the pool no longer tracks."""

    now: int = 0
    peak: int = 0


@dataclass(eq=False)
class Block(Generic[Memory]):
    memory: Memory
    size: int
    usage: Usage

    def __post_init__(self) -> None:
        self.usage.now += self.size
        self.usage.peak = max(self.usage.peak, self.usage.now)

    def __del__(self) -> None:
        self.usage.now -= self.size


class Pool(Generic[Memory]):
    """Reusable blocks, each filled with a poison byte so that unwritten output is detected."""

    def __init__(
        self, allocate: Callable[[int], Memory], fill: Callable[[Memory, int, int], None]
    ) -> None:
        self.usage = Usage()
        self._allocate = allocate
        self._fill = fill
        self._free: list[Block[Memory]] = []
        self._taken: list[Block[Memory]] = []
        self._poison: int | None = None

    def take(self, size: int) -> Block[Memory]:
        size = max(size, 1)
        index = bisect.bisect_left(self._free, size, key=_SIZE)
        if index < len(self._free) and size >= MIN_FILL * self._free[index].size:
            block = self._free.pop(index)
        else:
            block = Block(self._allocate(size), size, self.usage)
            self._fill_with_poison(block)
        self._taken.append(block)
        return block

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Do not recycle the blocks taken in this scope: each is freed with its last reference."""
        before = len(self._taken)
        try:
            yield
        finally:
            del self._taken[before:]

    def keep_taken(self) -> None:
        """Stop tracking the blocks now in use: each is freed with its last reference."""
        self._taken = []

    def clear(self) -> None:
        """Let go of every block, and count usage anew."""
        self._free, self._taken, self._poison, self.usage = [], [], None, Usage()

    def recycle(self, poison: int | None) -> None:
        """Take back the blocks in use, and free those that the previous sample did not use."""
        self._free, self._taken, self._poison = sorted(self._taken, key=_SIZE), [], poison
        for block in self._free:
            self._fill_with_poison(block)

    def _fill_with_poison(self, block: Block[Memory]) -> None:
        if self._poison is not None:
            self._fill(block.memory, block.size, self._poison)
