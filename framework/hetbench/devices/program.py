"""A compiled file, of any back end."""

from dataclasses import dataclass, field
from typing import Any

from hetbench.devices.compilers.kernel_source import KernelSource


@dataclass(frozen=True, eq=False)
class Program:
    """A compiled file. `native` is PyCUDA's module, PyOpenCL's program or a `ctypes.CDLL`."""

    native: Any
    kernels: dict[Any, Any] = field(default_factory=dict, repr=False)  # those used so far
    source: str = field(default="", repr=False)  # the text in which declarations are looked up
    # The launches that have passed their check, each with its arguments' names or numbers in order.
    checked: dict[object, list[Any]] = field(default_factory=dict, repr=False)
    symbols: Any = field(default=(), repr=False)  # as the compiler named its kernels or functions
    origin: KernelSource | None = field(default=None, repr=False)
