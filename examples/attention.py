"""Causal attention, forward and backward: a Triton kernel beside PyTorch's own.

bench compare --plugin examples/attention.py -p tokens=1024,4096

The inputs, the reference and the comparison stay on the GPU. With no GPU they are on the CPU, and
the Triton variant is skipped.
"""

from typing import Any, Literal

import torch

from hetbench import Benchmark, UnsupportedError

attention = Benchmark(
    "attention",
    "causal attention",
    metric="kernel",
    arrays="torch",
    gradients=["q", "k", "v"],
    baseline="pytorch",
    workloads={"default": {}, "check": {"batch": 2, "heads": 3, "tokens": 200}},
)


@attention.inputs
def inputs(
    batch: int = 2,
    heads: int = 8,
    tokens: int = 2048,
    width: Literal[32, 64, 128] = 64,
    dtype: Literal["bfloat16", "float16"] = "bfloat16",
) -> dict[str, Any]:
    shape = (batch, heads, tokens, width)
    return {name: torch.randn(shape, dtype=getattr(torch, dtype)) for name in "qkv"}


@attention.reference
def reference(q: Any, k: Any, v: Any, tokens: int, width: int) -> Any:
    """the formula, in float32"""
    is_future = torch.ones(tokens, tokens, dtype=torch.bool, device=q.device).triu(1)
    scores = (q.float() / width**0.5) @ k.float().mT
    return (scores.masked_fill_(is_future, -torch.inf).softmax(-1) @ v.float()).to(q.dtype)


@attention.variant
def pytorch(q: Any, k: Any, v: Any) -> Any:
    """the kernel that PyTorch chooses"""
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


@attention.variant("cuda")
def triton(q: Any, k: Any, v: Any, tile: Literal[32, 64] = 64) -> Any:
    """tiles of queries and keys, with a running softmax"""
    from attention_triton import CausalAttention

    if not (q.is_contiguous() and k.is_contiguous() and v.is_contiguous()):
        raise UnsupportedError("its kernels take contiguous tensors")
    return CausalAttention.apply(q, k, v, tile)
