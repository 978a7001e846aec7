"""An extension that adds a CuPy variant to nbody.py. Its problem holds CuPy arrays, on the GPU.

bench compare --plugin examples/nbody_cupy.py
"""

from nbody import SOFTENING

from hetbench import Answer, Extension, Problem, Variant, hookimpl


@hookimpl
def describe() -> Extension:
    variant = Variant("cupy", "cuda", "array expressions", arrays="cupy")
    return Extension("nbody_cupy", "nbody.py", [variant])


@hookimpl
def run_kernel(problem: Problem) -> Answer:
    bodies = problem.arrays["bodies"]
    positions = bodies[:, :3].T
    gaps = positions[:, None, :] - positions[:, :, None]
    scales = bodies[:, 3] / ((gaps**2).sum(axis=0) + SOFTENING) ** 1.5
    return {"pulls": (gaps * scales).sum(axis=2).T}
