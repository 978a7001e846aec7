"""The softmax of each row of a matrix, in seven ways. A variant that cannot run here is skipped.

bench compare --plugin examples/softmax.py -p columns=256,1024,4096 -p dtype=float32,bfloat16
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hetbench import Accelerator, Array, Benchmark, Device, UnsupportedError, Work

KERNELS = Path(__file__).parent / "kernels"
softmax = Benchmark("softmax", "the softmax of each row", metric="kernel")


@softmax.inputs
def inputs(
    rng: np.random.Generator,
    rows: int = 1024,
    columns: int = 1024,
    dtype: Literal["float32", "float16", "bfloat16"] = "float32",
) -> dict[str, Array]:
    # With these offsets, a kernel that does not subtract each row's maximum overflows.
    offsets = rng.uniform(-200, 200, (rows, 1)).astype(np.float32)
    return {"x": (offsets + rng.standard_normal((rows, columns), np.float32)).astype(dtype)}


@softmax.reference
def reference(x: Array) -> Any:
    """NumPy, in double precision"""
    precise = x.astype(np.float64)
    powers = np.exp(precise - precise.max(axis=1, keepdims=True))
    return (powers / powers.sum(axis=1, keepdims=True)).astype(x.dtype)


@softmax.work
def work(x: Array) -> Work:
    return Work("memory", 2 * x.nbytes)


# Each library is imported inside its variant, so that the others run without it.


@softmax.variant("cuda", arrays="torch")
def torch(x: Any) -> Any:
    """PyTorch's own kernel"""
    return x.softmax(dim=1)


@softmax.variant("cuda", arrays="torch")
def triton(x: Any) -> Any:
    """a Triton program for each row"""
    from softmax_triton import softmax_rows

    y = x.new_empty(x.shape)
    rows, columns = x.shape
    softmax_rows[(rows,)](x, y, columns, BLOCK=1 << (columns - 1).bit_length())
    return y


@softmax.variant("cuda", arrays="cupy")
def cupy(x: Any) -> Any:
    """array expressions, with a kernel for each"""
    import cupy as cp

    singles = x.astype(np.float32, copy=False)
    powers = cp.exp(singles - singles.max(axis=1, keepdims=True))
    return (powers / powers.sum(axis=1, keepdims=True)).astype(x.dtype, copy=False)


@softmax.variant("cuda", arrays="jax", setup=True)
def jax() -> Callable[[Any], Any]:
    """compiled by XLA"""
    from jax import jit, nn

    compiled: Callable[[Any], Any] = jit(lambda x: nn.softmax(x.astype("float32")).astype(x.dtype))
    return compiled


@softmax.variant("opencl", name="opencl")
@softmax.variant("cuda", name="cuda")
def block_per_row(x: Array, device: Accelerator, block: Literal[64, 128, 256] = 128) -> Array:
    """one source for both back ends, with a block for each row"""
    require_float32(x)
    program = device.compile(KERNELS / "softmax.h", {"BLOCK": block})
    y = device.empty(x.shape, x.dtype)
    arguments = (device.upload(x), np.uint32(x.shape[1]), y)
    device.launch(program, "softmax", *arguments, threads=len(x) * block, block=block)
    return device.download(y)


@softmax.variant("cpu")
def c(x: Array, device: Device) -> Array:
    """C, with OpenMP"""
    require_float32(x)
    program = device.compile(KERNELS / "softmax.c")
    y = device.host_array(x.shape, x.dtype)
    device.call(program, "softmax", x, np.int64(len(x)), np.int64(x.shape[1]), y)
    return y


def require_float32(x: Array) -> None:
    if x.dtype != np.float32:
        raise UnsupportedError("its kernel takes float32")
