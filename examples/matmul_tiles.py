"""The Triton kernel of matmul_triton.py, apart so that the plugin loads without Triton."""

import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def multiply_tiles(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: int,
    n: int,
    k: int,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    GROUP: tl.constexpr,
) -> None:
    """Each program sums one tile of `c`. Those that run together lie in `GROUP` rows of tiles."""
    tiles_down, tiles_across = tl.cdiv(m, ROWS), tl.cdiv(n, COLUMNS)
    tile = tl.program_id(0)
    down, across = tl.swizzle2d(
        tile // tiles_across, tile % tiles_across, tiles_down, tiles_across, GROUP
    )
    rows = (down * ROWS + tl.arange(0, ROWS))[:, None]
    columns = (across * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for first in range(0, k, DEPTH):
        inner = first + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), 0.0)
        right = tl.load(b + inner[:, None] * n + columns, (inner[:, None] < k) & (columns < n), 0.0)
        sums = tl.dot(left, right, sums)
    tl.store(c + rows * n + columns, sums.to(tl.float16), (rows < m) & (columns < n))
