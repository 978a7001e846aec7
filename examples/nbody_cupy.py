"""A variant for nbody.py that uses CuPy, and none of hetbench's device calls.

bench compare --plugin examples/nbody_cupy.py
"""

from nbody import SOFTENING

from hetbench import Answer, Extension, Problem, UnsupportedError, Variant, hookimpl


@hookimpl
def describe() -> Extension:
    return Extension("nbody_cupy", "nbody.py", [Variant("cupy", "cuda", "array expressions")])


@hookimpl
def run_kernel(problem: Problem) -> Answer:
    try:
        import cupy  # here, so that the other variants run without it
    except ImportError:
        raise UnsupportedError("CuPy is not installed") from None
    bodies = cupy.asarray(problem.arrays["bodies"])
    positions = bodies[:, :3].T
    gaps = positions[:, None, :] - positions[:, :, None]
    scales = bodies[:, 3] / ((gaps**2).sum(axis=0) + SOFTENING) ** 1.5
    return {"pulls": (gaps * scales).sum(axis=2).T.get()}
