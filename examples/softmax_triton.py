"""The Triton kernel of softmax.py, apart so that its other variants run without Triton."""

import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def softmax_rows(x: tl.tensor, y: tl.tensor, columns: int, BLOCK: tl.constexpr) -> None:
    """Each program keeps one whole row in registers. `BLOCK` is a power of two that covers it."""
    places = tl.program_id(0).to(tl.int64) * columns + tl.arange(0, BLOCK)
    in_row = tl.arange(0, BLOCK) < columns
    row = tl.load(x + places, in_row, -float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + places, powers / tl.sum(powers, 0), in_row)
