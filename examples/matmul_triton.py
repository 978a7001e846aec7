"""A 16-bit matrix product in Triton, with six options to tune, beside cuBLAS.

bench tune --plugin examples/matmul_triton.py --budget 30
bench compare --plugin examples/matmul_triton.py --tuned tuned.json
"""

from typing import Any, Literal

import numpy as np

from hetbench import Array, Benchmark, Work

product = Benchmark(
    "matmul_triton",
    "the product of two float16 matrices",
    unit="multiply-adds",
    items=lambda m, n, k: m * n * k,
    metric="kernel",
)


@product.inputs
def inputs(
    rng: np.random.Generator, m: int = 1024, n: int = 2048, k: int = 2048
) -> dict[str, Array]:
    a, b = (rng.standard_normal(shape, np.float32) for shape in ((m, k), (k, n)))
    return {"a": a.astype(np.float16), "b": b.astype(np.float16)}


@product.reference
def reference(a: Array, b: Array) -> Any:
    """NumPy, in double precision"""
    return a.astype(np.float64) @ b.astype(np.float64)


@product.work
def work(m: int, n: int, k: int) -> list[Work]:
    return [Work("float16", 2 * m * n * k), Work("memory", 2 * (m * k + k * n + m * n))]


@product.variant("cuda", arrays="torch")
def cublas(a: Any, b: Any) -> Any:
    """through PyTorch"""
    return a @ b


def fits(rows: int, columns: int, depth: int, warps: int, stages: int) -> bool:
    """The stages fit in an H100's shared memory, and a thread has from 8 to 128 sums."""
    has_room = 2 * stages * depth * (rows + columns) <= 224 << 10
    return has_room and 8 <= rows * columns // (32 * warps) <= 128


@product.variant("cuda", arrays="torch", valid=fits)
def triton(
    a: Any,
    b: Any,
    rows: Literal[32, 64, 128, 256] = 64,
    columns: Literal[32, 64, 128, 256] = 64,
    depth: Literal[16, 32, 64, 128] = 32,
    group: Literal[1, 4, 16] = 1,
    warps: Literal[2, 4, 8] = 4,
    stages: Literal[2, 3, 4, 5] = 3,
) -> Any:
    """a program for each tile of `rows` by `columns`"""
    from matmul_tiles import multiply_tiles

    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty((m, n))
    tiles = -(-m // rows) * -(-n // columns)
    sizes = (m, n, k, rows, columns, depth, group)
    multiply_tiles[(tiles,)](a, b, c, *sizes, num_warps=warps, num_stages=stages)
    return c
