"""Three programs of PolyBench/ACC, from their unedited files, which are not included here.

Put the `.cu`, `.cuh` and `.cl` files of gemm, 2DConvolution and jacobi2D in one folder, with the
suite's `polybench.c`, `polybench.h` and `polybenchUtilFuncts.h`. Then:

bench compare --plugin examples/polybench.py -p folder=DIR -p program=gemm,2DConvolution,jacobi2D
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from hetbench import Accelerator, Array, Benchmark, Program

ALPHA, BETA, STEPS = np.float32(1.5), np.float32(0.75), 20
BLOCK = (32, 8)  # the suite's own
# The convolution's weights, by row. The two kernels of the suite have the same.
WEIGHTS = np.array([[0.2, 0.5, -0.8], [-0.3, 0.6, -0.9], [0.4, 0.7, 0.1]])
polybench = Benchmark("polybench", "gemm, 2-D convolution and 2-D Jacobi", metric="kernel")


def launch(device: Accelerator, program: Program, name: str, grid: Array, *arguments: Any) -> None:
    """One thread for each element of a square `grid`."""
    device.launch(program, name, *arguments, threads=grid.shape, block=BLOCK)


def gemm_reference(a: Array, b: Array, c: Array) -> Any:
    return ALPHA * (a @ b) + BETA * c


def gemm(device: Accelerator, program: Program, a: Array, b: Array, c: Array) -> Array:
    sizes, matrices = [np.int32(len(a))] * 3, [device.upload(matrix) for matrix in (a, b, c)]
    if device.info.backend == "cuda":
        launch(device, program, "gemm_kernel", a, *sizes, ALPHA, BETA, *matrices)
    else:
        launch(device, program, "gemm", a, *matrices, ALPHA, BETA, *sizes)
    return device.download(matrices[2])


def convolution_reference(a: Array, *_: Array) -> Any:
    windows = np.lib.stride_tricks.sliding_window_view(a, (3, 3))
    return np.pad(np.einsum("ijkl,kl->ij", windows, WEIGHTS), 1)


def convolution(device: Accelerator, program: Program, a: Array, *_: Array) -> Array:
    n, source = np.int32(len(a)), device.upload(a)
    result = device.zeros(a.shape, a.dtype)  # the kernels leave the border unwritten
    name, arguments = {
        "cuda": ("convolution2D_kernel", (n, n, source, result)),
        "opencl": ("Convolution2D_kernel", (source, result, n, n)),
    }[device.info.backend]
    launch(device, program, name, a, *arguments)
    return device.download(result)


def jacobi_reference(a: Array, *_: Array) -> Array:
    for _step in range(STEPS):
        neighbours = a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1]
        a[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + neighbours)
    return a


def jacobi(device: Accelerator, program: Program, a: Array, *_: Array) -> Array:
    n, grid, spare = np.int32(len(a)), device.upload(a), device.empty(a.shape, a.dtype)
    name, arguments = {
        "cuda": ("runJacobiCUDA_kernel", (n, grid, spare)),
        "opencl": ("runJacobi2D_kernel", (grid, spare, n)),
    }[device.info.backend]
    for half in "12" * STEPS:
        launch(device, program, name + half, a, *arguments)
    return device.download(grid)


class Port(NamedTuple):
    reference: Callable[..., Any]
    host_code: Callable[..., Array]


PORTS = {
    "gemm": Port(gemm_reference, gemm),
    "2DConvolution": Port(convolution_reference, convolution),
    "jacobi2D": Port(jacobi_reference, jacobi),
}


@polybench.inputs
def inputs(
    rng: np.random.Generator,
    folder: Path = Path("polybench"),
    program: Literal["gemm", "2DConvolution", "jacobi2D"] = "gemm",
    n: int = 512,
) -> dict[str, Array]:
    return dict(zip("abc", rng.random((3, n, n), np.float32), strict=True))


@polybench.reference
def reference(program: str, a: Array, b: Array, c: Array) -> Any:
    """NumPy, in double precision"""
    return PORTS[program].reference(*(matrix.astype(np.float64) for matrix in (a, b, c)))


@polybench.variant("cuda")
def cuda(device: Accelerator, folder: str, program: str, a: Array, b: Array, c: Array) -> Array:
    """the suite's .cu file, whose `main` is left unused"""
    sizes = dict.fromkeys(("N",) if program == "jacobi2D" else ("NI", "NJ", "NK"), len(a))
    defines = sizes | ({"TSTEPS": STEPS} if program == "jacobi2D" else {})
    options = ["-DcudaThreadSynchronize=cudaDeviceSynchronize"]  # which CUDA 13 has dropped
    compiled = device.compile(f"{folder}/{program}.cu", defines, options=options, include=folder)
    return PORTS[program].host_code(device, compiled, a, b, c)


@polybench.variant("opencl")
def opencl(device: Accelerator, folder: str, program: str, a: Array, b: Array, c: Array) -> Array:
    """the suite's .cl file"""
    return PORTS[program].host_code(device, device.compile(f"{folder}/{program}.cl"), a, b, c)
