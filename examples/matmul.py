"""A tiled matrix product, with a 2-D launch and dynamic shared memory, beside BLAS.

bench compare --plugin examples/matmul.py -p tile=16,32,64,128 -p rows=1,4,16
"""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from hetbench import Accelerator, Array, Benchmark, Shared, UnsupportedError, Work

KERNELS = Path(__file__).parent / "kernels"
matmul = Benchmark(
    "matmul",
    "the product of two float32 matrices",
    unit="multiply-adds",
    items=lambda m, n, k: m * n * k,
    metric="kernel",
    workloads={"small": {}, "large": {"m": 2048, "n": 2048, "k": 2048}},
)


@matmul.inputs
def inputs(rng: np.random.Generator, m: int = 300, n: int = 200, k: int = 250) -> dict[str, Array]:
    a, b = (rng.standard_normal(shape, np.float32) for shape in ((m, k), (k, n)))
    return {"a": a, "b": b}


@matmul.reference
def reference(a: Array, b: Array) -> Any:
    """NumPy's own loops, in double precision"""
    return np.einsum("mk,kn->mn", a, b, dtype=np.float64)


@matmul.work
def work(m: int, n: int, k: int) -> list[Work]:
    return [Work("float32", 2 * m * n * k), Work("memory", 4 * (m * k + k * n + m * n))]


@matmul.variant("cpu")
def blas(a: Array, b: Array) -> Any:
    """the BLAS that NumPy comes with"""
    return a @ b


def makes_a_block(tile: int, rows: int) -> bool:
    return rows <= tile and tile * tile // rows <= 1024


@matmul.variant("opencl", name="opencl", valid=makes_a_block)
@matmul.variant("cuda", name="cuda", valid=makes_a_block)
def tiled(
    a: Array,
    b: Array,
    device: Accelerator,
    tile: Literal[8, 16, 32, 64, 128] = 32,
    rows: Literal[1, 2, 4, 8, 16] = 4,
) -> Array:
    """a block for each tile, and `rows` elements for each thread"""
    (m, k), n = a.shape, b.shape[1]
    tiles = Shared(2 * tile * tile * a.itemsize)
    if tiles.size > device.max_dynamic_shared_bytes:
        raise UnsupportedError("two such tiles do not fit in this device's shared memory")
    program = device.compile(KERNELS / f"matmul{device.suffix}", {"TILE": tile, "ROWS": rows})
    c = device.empty((m, n), np.float32)
    sizes = np.uint32(m), np.uint32(n), np.uint32(k)
    arguments = (device.upload(a), device.upload(b), *sizes, c, tiles)
    threads, block = (n, -(-m // rows)), (tile, tile // rows)
    device.launch(program, "matmul", *arguments, threads=threads, block=block)
    return device.download(c)
