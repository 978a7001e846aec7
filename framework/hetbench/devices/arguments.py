"""What a launch is given: its buffers and scalars, and its grid."""

import itertools
import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from hetbench.devices.compilers.signatures import Given, check_named, check_positional
from hetbench.devices.compilers.symbols import identifier
from hetbench.devices.memory.pool import Block
from hetbench.devices.program import Program
from hetbench.support.errors import DeviceError

Extent = int | tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array in device memory. `native` is PyCUDA's allocation or PyOpenCL's buffer."""

    _block: Block
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def native(self) -> Any:
        return self._block.memory

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        return True


@dataclass(frozen=True)
class Shared:
    """`size` bytes of block-shared memory, as the argument for an OpenCL `__local` pointer.

    On CUDA it is no argument, and adds to `shared_bytes`, so one launch can serve both back ends.
    """

    size: int

    def __post_init__(self) -> None:
        if operator.index(self.size) < 1:
            raise DeviceError(f"Shared takes a size of at least 1 byte, not {self.size}")


Argument = Buffer | Shared | np.generic


class Geometry(NamedTuple):
    """A launch's blocks and each block's threads, in the same number of dimensions."""

    blocks: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int = 0

    @classmethod
    def of(cls, kernel: str, threads: Extent, block: Extent, shared_bytes: int) -> Self:
        if type(threads) is int and type(block) is int and threads >= 0 and block > 0:
            return cls((-(-threads // block),), (block,), shared_bytes)
        counts, sizes = _dimensions(kernel, threads), _dimensions(kernel, block)
        pairs = list(itertools.zip_longest(counts, sizes, fillvalue=1))
        blocks = tuple(-(-max(count, 0) // max(size, 1)) for count, size in pairs)
        return cls(blocks, tuple(size for _, size in pairs), shared_bytes)

    @property
    def block_label(self) -> str:
        return _label(self.block)

    def __str__(self) -> str:
        shared = f", with {self.shared_bytes:,} bytes of shared memory" if self.shared_bytes else ""
        return f"{_label(self.blocks)} blocks of {self.block_label} threads{shared}"


def checked_arguments(
    program: Program, kernel: str, given: Sequence[Any], is_cuda: bool
) -> tuple[Sequence[Argument], int]:
    """The arguments in the kernel's order, and the bytes of those that are `Shared`.

    The first launch of each form is checked against the kernel's declaration.
    """
    # A launch is inside `total`, so the commonest case is made quick.
    if (plain_form := (kernel, *map(type, given))) in program.checked:
        return given, 0
    by_name = len(given) == 1 and isinstance(given[0], Mapping)
    arguments: dict[Any, Any] = dict(given[0] if by_name else enumerate(given, 1))
    shared_bytes = 0
    for name, argument in list(arguments.items()):
        if isinstance(argument, (Buffer, np.generic)):
            continue
        if not isinstance(argument, Shared):
            raise TypeError(
                f"argument {name} of {kernel} has the type {type(argument).__name__}; pass a "
                "Buffer from upload or empty, a NumPy scalar of the declared type such as "
                "np.uint32(n), or hetbench.Shared(size) for a __local pointer"
            )
        shared_bytes += int(argument.size)
        if is_cuda:
            del arguments[name]
    if (form := (kernel, *arguments)) not in program.checked:
        types = {name: given_type(argument) for name, argument in arguments.items()}
        if by_name:
            program.checked[form] = check_named(program.source, identifier(kernel), types)
        else:
            check_positional(program.source, identifier(kernel), list(types.values()))
            program.checked[form] = [*types]
    if not (by_name or shared_bytes):
        program.checked[plain_form] = program.checked[form]
    return [arguments[name] for name in program.checked[form]], shared_bytes


def given_type(argument: Argument) -> Given:
    if isinstance(argument, Shared):
        return np.dtype(np.void), True
    return argument.dtype, isinstance(argument, Buffer)


def _dimensions(kernel: str, extent: Extent) -> tuple[int, ...]:
    if not isinstance(extent, tuple | list):
        return (int(extent),)
    if not 1 <= len(extent) <= 3:
        raise DeviceError(f"{kernel} is given {extent}; threads and block have 1 to 3 dimensions")
    return tuple(map(int, extent))


def _label(extent: Sequence[int]) -> str:
    return " × ".join(f"{size:,}" for size in extent)
