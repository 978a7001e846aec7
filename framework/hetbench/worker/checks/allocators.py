"""Gives poison and guard bands to the arrays that a variant makes with NumPy, PyTorch or CuPy.

A library's allocator hands out what an earlier call left, with no bands around it. So each array
from `empty`, `zeros` and their like is moved to our memory, but only in calls that are no samples.
"""

import contextlib
import ctypes
import functools
import math
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hetbench.devices.base import HOST_MEMORY, Device, host_view
from hetbench.devices.libraries.arrays import Library
from hetbench.devices.libraries.dlpack import Export, view_of
from hetbench.devices.libraries.gpu import LibraryGpu
from hetbench.devices.memory.poison import Poison
from hetbench.devices.memory.pool import Pool
from hetbench.plugin.sources import PACKAGE, is_installed

# All that a call allocates is held until its bands are checked. Past these limits, the library's
# allocator serves the rest.
MAX_ALLOCATIONS, MAX_MEMORY_SHARE = 1000, 0.125
FUNCTIONS = [name + end for name in ("empty", "zeros", "ones", "full") for end in ("", "_like")]
_OPERATORS = re.compile(rf"aten::(new_)?({'|'.join(FUNCTIONS)}|empty_strided|clone)(\.memory\w+)?")
M_PERTURB = -6  # from glibc's <malloc.h>: malloc fills memory with the complement of a byte
MALLOC_BYTES: dict[Poison, int] = {"high": 0x7F, "low": 0xFE}


class LibraryMemory:
    """`home` is the folder of the variant's code. Other installed code keeps its own arrays."""

    def __init__(self, device: Device, library: Library | None, home: Path) -> None:
        self.allocations = 0  # in the latest block
        self._device, self._library, self._home = device, library, home
        self._gpu = device if isinstance(device, LibraryGpu) else None
        self._room = 0.0
        self.pool = Pool(self._gpu.memory_access if self._gpu else HOST_MEMORY, "the array")
        self.pool.guard_limit, self.pool.is_inspecting = math.inf, True

    def why_not_serving(self, *, in_setup: bool = False) -> str | None:
        return self._library.why_not_intercepted(in_setup=in_setup) if self._library else None

    @contextlib.contextmanager
    def serving(self, poison: Poison) -> Iterator[None]:
        self.pool.recycle(poison)
        self.allocations, self._room = 0, MAX_MEMORY_SHARE * self._device.free_bytes()
        package = self._library.name if self._library else "numpy"
        module = sys.modules[package]
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.pool.scope())
            stack.callback(self._device.synchronize)
            if package == "torch" and not self.why_not_serving():
                stack.enter_context(self._torch_mode(module))
            for name in FUNCTIONS if package in ("numpy", "cupy") else ():
                stack.callback(setattr, module, name, original := getattr(module, name))
                setattr(module, name, functools.partial(self._call_and_move, module, original))
            # This poisons the rest: numba's arrays, and C's.
            mallopt = None if self._library else getattr(ctypes.CDLL(None), "mallopt", None)
            if mallopt and _most_reserved_briefly() < self._room:
                mallopt(M_PERTURB, ~MALLOC_BYTES[poison] & 0xFF)
                stack.callback(mallopt, M_PERTURB, 0)
            yield

    def _call_and_move(
        self, module: Any, function: Callable[..., Any], /, *arguments: Any, **keywords: Any
    ) -> Any:
        made, caller = function(*arguments, **keywords), Path(sys._getframe(1).f_code.co_filename)
        is_foreign = caller.is_relative_to(PACKAGE) or (
            is_installed(caller) and not caller.is_relative_to(self._home)
        )
        if is_foreign or type(made) is not module.ndarray or not made.flags.c_contiguous:
            return made
        if made.dtype.hasobject or (
            module is not np and module.cuda.get_current_stream().is_capturing()
        ):
            return made
        return self._moved(made, function.__name__)

    def _torch_mode(self, torch: Any) -> Any:
        """A dispatch mode, which also sees C++ extensions, and which `torch.compile` allows for."""

        def dispatch(
            _mode: Any, operator: Any, _types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            made = operator(*args, **kwargs or {})
            is_made = _OPERATORS.fullmatch(operator.name()) and type(made) is torch.Tensor
            if not (is_made and made.layout is torch.strided and made.is_contiguous()):
                return made
            is_capturing = self._gpu and torch.cuda.is_current_stream_capturing()
            is_here = str(made.device) == self._device.info.name
            return self._moved(made, operator.name()) if is_here and not is_capturing else made

        members = {
            "__torch_dispatch__": dispatch,
            "supports_higher_order_operators": True,
            "ignore_compile_internals": classmethod(lambda _: True),
            # Otherwise the mode imports that module, which takes seconds.
            "_should_skip_dynamo": classmethod(lambda _: "torch._dynamo" in sys.modules),
        }
        return type("Mode", (torch.utils._python_dispatch.TorchDispatchMode,), members)()

    def _moved(self, made: Any, function: str) -> Any:
        library = self._library
        layout = library.locate(made).view if library else made
        shape, dtype, size = layout.shape, layout.dtype, layout.nbytes
        if not 0 < size <= self._room or self.allocations >= MAX_ALLOCATIONS:
            return made
        self.allocations, self._room = self.allocations + 1, self._room - size
        block = self.pool.take(shape, dtype)
        moved = view_of(block, block.memory.value, shape, dtype) if self._gpu else host_view(block)
        if self._gpu:
            self._gpu.synchronize()  # the library may go on in another stream
        moved = library.wrap(Export(moved, library.gpu)) if library else moved
        if "empty" not in function:
            moved[...] = made
        return moved


def _most_reserved_briefly() -> int:
    """The bytes that earlier calls may have allocated and never touched, as poison would."""
    kibibytes = dict(re.findall(r"(Vm\w+):\s+(\d+)", Path("/proc/self/status").read_text()))
    return 1024 * (int(kibibytes.get("VmPeak", 0)) - int(kibibytes.get("VmSize", 0)))
