"""Appends tokens to a KV cache, in place: PyTorch, and one kernel for CUDA and OpenCL.

bench compare --plugin examples/kv_cache.py

The default cache has 512 MiB. It is restored before each call, outside the clock, and then verified
whole, so a write to any other slot is a wrong answer.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from hetbench import Accelerator, Benchmark, Buffer, InputError

KERNEL = Path(__file__).parent / "kernels" / "kv_append.h"
BLOCK = 256
kv_cache = Benchmark(
    "kv_cache",
    "an append to a paged cache",
    unit="tokens",
    items=lambda tokens: tokens,
    metric="kernel",
    arrays="torch",
    workloads={"default": {}, "check": {"slots": 300, "width": 96}},
)


@kv_cache.inputs
def inputs(slots: int = 131_072, tokens: int = 32, width: int = 2048) -> dict[str, Any]:
    """A slot holds one token's keys and values, for all heads."""
    if tokens > slots:
        raise InputError(f"{tokens} tokens do not fit in {slots} slots")
    return {
        "cache": torch.randn(slots, width, dtype=torch.bfloat16),
        "new": torch.randn(tokens, width, dtype=torch.bfloat16),
        "places": torch.randperm(slots)[:tokens],
    }


@kv_cache.reference(writes=["cache"])
def reference(cache: Any, new: Any, places: Any) -> None:
    """an indexed assignment"""
    cache[places] = new


@kv_cache.variant(writes=["cache"])
def pytorch(cache: Any, new: Any, places: Any) -> None:
    """index_copy_"""
    cache.index_copy_(0, places, new)


@kv_cache.variant("opencl", name="opencl", writes=["cache"])
@kv_cache.variant("cuda", name="cuda", arrays="buffers", writes=["cache"])
def thread_per_element(cache: Buffer, new: Buffer, places: Buffer, device: Accelerator) -> None:
    """a thread for each new element"""
    sizes = np.uint32(new.shape[1]), np.uint32(new.size)
    program = device.compile(KERNEL)
    device.launch(program, "append", cache, new, places, *sizes, threads=new.size, block=BLOCK)
