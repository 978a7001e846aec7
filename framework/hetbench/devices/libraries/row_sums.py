"""Launches `row_sums.ptx` on a PyTorch tensor. PyTorch's own operators would take five passes."""

import ctypes
import functools
import sys
from pathlib import Path
from typing import Any

from hetbench.devices.cuda import driver

SOURCE = Path(__file__).parents[1] / "include" / "row_sums.ptx"
ROW_WORDS, THREADS = 1 << 14, 256  # as in that file


def row_sums_on_gpu(words: Any, weights: Any) -> Any:
    """Each row's sum of its packed int32 `words` times the int64 `weights`, modulo 2^64."""
    torch, rows = sys.modules["torch"], -(-len(words) // ROW_WORDS)
    partial_sums = torch.empty((rows, THREADS), dtype=torch.int64, device=words.device)
    numbers = words.data_ptr(), len(words), weights.data_ptr(), partial_sums.data_ptr()
    values = [ctypes.c_uint64(number) for number in numbers]
    arguments = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    with torch.cuda.device(words.device):
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        kernel = _kernel(driver.get("cuCtxGetCurrent").value)
        driver.call("cuLaunchKernel", kernel, rows, 1, 1, THREADS, 1, 1, 0, stream, arguments, None)
    return partial_sums.sum(1)


@functools.cache
def _kernel(context: int) -> Any:
    """The kernel in the current context, whose address serves only as the cache's key."""
    module = driver.get("cuModuleLoadData", SOURCE.read_bytes())
    return driver.get("cuModuleGetFunction", module, b"row_sums")
