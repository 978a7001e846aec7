# mypy: disable-error-code="misc, untyped-decorator"
"""The Triton kernels of attention.py, apart so that its other variants run without Triton.

Each program has one tile of one head's tokens. The forward pass saves the logarithm of each row's
sum, from which the backward pass computes a tile's probabilities again.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from triton.language import tensor as Tensor


@triton.jit
def tile_of(array: Tensor, rows: Tensor, tokens: int, WIDTH: tl.constexpr) -> Tensor:
    """The addresses of some rows of this program's head."""
    head_rows = tl.program_id(0).to(tl.int64) * tokens + rows
    return array + head_rows[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]


@triton.jit
def load_tile(array: Tensor, rows: Tensor, tokens: int, WIDTH: tl.constexpr) -> Tensor:
    return tl.load(tile_of(array, rows, tokens, WIDTH), rows[:, None] < tokens, 0.0)


@triton.jit
def store_tile(
    array: Tensor, rows: Tensor, tokens: int, values: Tensor, WIDTH: tl.constexpr
) -> None:
    tl.store(tile_of(array, rows, tokens, WIDTH), values, rows[:, None] < tokens)


@triton.jit
def per_row(array: Tensor, rows: Tensor, tokens: int) -> Tensor:
    return array + tl.program_id(0).to(tl.int64) * tokens + rows


@triton.jit
def scores_of(q: Tensor, k: Tensor, queries: Tensor, keys: Tensor, scale: float) -> Tensor:
    scores = tl.dot(q, tl.trans(k)) * scale
    return tl.where(keys[None, :] <= queries[:, None], scores, -float("inf"))


@triton.jit
def forward(
    Q: Tensor, K: Tensor, V: Tensor, Out: Tensor, LogSums: Tensor, tokens: int, scale: float,
    WIDTH: tl.constexpr, TILE: tl.constexpr,
) -> None:  # fmt: skip
    first = tl.program_id(1) * TILE
    queries = first + tl.arange(0, TILE)
    q = load_tile(Q, queries, tokens, WIDTH)
    largest = tl.full([TILE], -float("inf"), tl.float32)
    sums, out = tl.zeros([TILE], tl.float32), tl.zeros([TILE, WIDTH], tl.float32)
    for start in range(0, first + TILE, TILE):
        keys = start + tl.arange(0, TILE)
        scores = scores_of(q, load_tile(K, keys, tokens, WIDTH), queries, keys, scale)
        now_largest = tl.maximum(largest, tl.max(scores, 1))
        powers, fading = tl.exp(scores - now_largest[:, None]), tl.exp(largest - now_largest)
        sums, largest = sums * fading + tl.sum(powers, 1), now_largest
        out = out * fading[:, None] + tl.dot(powers.to(q.dtype), load_tile(V, keys, tokens, WIDTH))
    store_tile(Out, queries, tokens, out / sums[:, None], WIDTH)
    tl.store(per_row(LogSums, queries, tokens), largest + tl.log(sums), queries < tokens)


@triton.jit
def score_gradients(
    q: Tensor, k: Tensor, v: Tensor, upstream: Tensor, LogSums: Tensor, Dots: Tensor,
    queries: Tensor, keys: Tensor, tokens: int, scale: float,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """A tile's probabilities, and the gradient of its unscaled scores."""
    log_sums = tl.load(per_row(LogSums, queries, tokens), queries < tokens, 0.0)
    dots = tl.load(per_row(Dots, queries, tokens), queries < tokens, 0.0)
    chances = tl.exp(scores_of(q, k, queries, keys, scale) - log_sums[:, None])
    gradient = chances * (tl.dot(upstream, tl.trans(v)) - dots[:, None]) * scale
    return chances.to(q.dtype), gradient.to(q.dtype)


@triton.jit
def backward_queries(
    Q: Tensor, K: Tensor, V: Tensor, Upstream: Tensor, LogSums: Tensor, Dots: Tensor, Out: Tensor,
    DQ: Tensor, tokens: int, scale: float, WIDTH: tl.constexpr, TILE: tl.constexpr,
) -> None:  # fmt: skip
    """Also fills `Dots`, with the product of each row's output and upstream gradient."""
    first = tl.program_id(1) * TILE
    queries = first + tl.arange(0, TILE)
    q, upstream = load_tile(Q, queries, tokens, WIDTH), load_tile(Upstream, queries, tokens, WIDTH)
    out = load_tile(Out, queries, tokens, WIDTH).to(tl.float32)
    tl.store(per_row(Dots, queries, tokens), tl.sum(out * upstream, 1), queries < tokens)
    tl.debug_barrier()  # other threads read those below
    dq = tl.zeros([TILE, WIDTH], tl.float32)
    for start in range(0, first + TILE, TILE):
        keys = start + tl.arange(0, TILE)
        k, v = load_tile(K, keys, tokens, WIDTH), load_tile(V, keys, tokens, WIDTH)
        _, gradient = score_gradients(
            q, k, v, upstream, LogSums, Dots, queries, keys, tokens, scale
        )
        dq += tl.dot(gradient, k)
    store_tile(DQ, queries, tokens, dq, WIDTH)


@triton.jit
def backward_keys(
    Q: Tensor, K: Tensor, V: Tensor, Upstream: Tensor, LogSums: Tensor, Dots: Tensor, DK: Tensor,
    DV: Tensor, tokens: int, scale: float, WIDTH: tl.constexpr, TILE: tl.constexpr,
) -> None:  # fmt: skip
    first = tl.program_id(1) * TILE
    keys = first + tl.arange(0, TILE)
    k, v = load_tile(K, keys, tokens, WIDTH), load_tile(V, keys, tokens, WIDTH)
    dk, dv = tl.zeros([TILE, WIDTH], tl.float32), tl.zeros([TILE, WIDTH], tl.float32)
    for start in range(first, tokens, TILE):
        queries = start + tl.arange(0, TILE)
        q = load_tile(Q, queries, tokens, WIDTH)
        upstream = load_tile(Upstream, queries, tokens, WIDTH)
        chances, gradient = score_gradients(
            q, k, v, upstream, LogSums, Dots, queries, keys, tokens, scale
        )
        dv += tl.dot(tl.trans(chances), upstream)
        dk += tl.dot(tl.trans(gradient), q)
    store_tile(DK, keys, tokens, dk, WIDTH)
    store_tile(DV, keys, tokens, dv, WIDTH)


class CausalAttention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, q: Any, k: Any, v: Any, tile: int) -> Any:
        batch, heads, tokens, width = q.shape
        context.grid = (batch * heads, triton.cdiv(tokens, tile))
        context.sizes = (tokens, width**-0.5, width, tile)
        out, log_sums = torch.empty_like(q), q.new_empty(q.shape[:-1], dtype=torch.float32)
        forward[context.grid](q, k, v, out, log_sums, *context.sizes)
        context.save_for_backward(q, k, v, out, log_sums)
        return out

    @staticmethod
    def backward(context: Any, upstream: Any) -> Any:
        q, k, v, out, log_sums = context.saved_tensors
        dq, dk, dv = map(torch.empty_like, (q, k, v))
        shared = (q, k, v, upstream.contiguous(), log_sums, torch.empty_like(log_sums))
        backward_queries[context.grid](*shared, out, dq, *context.sizes)
        backward_keys[context.grid](*shared, dk, dv, *context.sizes)
        return dq, dk, dv, None
