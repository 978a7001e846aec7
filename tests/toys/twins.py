"""The cases of `mistakes.py`, through PyTorch, CuPy and Triton, in the libraries' own memory.

The first two launch the same C source. Triton places its own barriers, so it lacks that case. All
return a copy of their output, which hides the output itself from the gate.
"""

import functools
from dataclasses import replace
from pathlib import Path

import mistakes
from mistakes import CASES, SOURCE, prepare, verify  # noqa: F401

import hetbench
from hetbench import UnsupportedError, Variant, hookimpl

HEADER = (Path(hetbench.__file__).parent / "devices/include/hetbench.h").read_text()
KEPT = {}


@hookimpl
def describe():
    variants = [
        Variant(f"{kind}_{name}", "cuda", arrays="cupy" if name == "cupy" else "torch")
        for kind in ("right", "faulty")
        for name in ("torch", "cupy", "triton")
    ]
    return replace(mistakes.describe(), variants=[Variant("reference", "cpu"), *variants])


def allocate(library, problem):
    case, module = problem.params["case"], __import__(library)
    place = {"device": "cuda"} if library == "torch" else {}
    size = 1 if case == "unset_minimum" else problem.items
    dtype = getattr(module, "bool_" if library == "cupy" else "bool")
    dtype = dtype if case == "unwritten_flags" else module.uint32
    return module.zeros(1, dtype=module.int32, **place), module.empty(size, dtype=dtype, **place)


@functools.cache
def compiled(library, case, is_faulty):
    body = SOURCE % ("u8" if case == "unwritten_flags" else "u32", CASES[case][1 + is_faulty])
    source = body.replace('#include "hetbench.h"', HEADER)
    if library == "cupy":
        return __import__("cupy").RawKernel(source, "k")
    return __import__("torch").cuda._compile_kernel(source, "k", nvcc_options=["-lineinfo"])


@hookimpl
def setup(variant, problem):
    if variant.name.startswith("faulty") and problem.params["case"] == "counter_not_reset":
        return allocate(variant.arrays, problem)
    return None


@hookimpl
def run_kernel(variant, problem, state):
    x, case, count = problem.arrays["x"], problem.params["case"], problem.items
    if variant.name == "reference":
        return {"y": CASES[case][0](x)}
    copy, is_faulty = "copy" if variant.arrays == "cupy" else "clone", "faulty" in variant.name
    if is_faulty and case == "kept_answer" and count in KEPT:
        return {"y": getattr(KEPT[count], copy)()}
    (counter, y), grid = state or allocate(variant.arrays, problem), (-(-count // 64), 1, 1)
    if not variant.name.endswith("triton"):
        size = __import__("numpy").uint32(count) if variant.arrays == "cupy" else count
        compiled(variant.arrays, case, is_faulty)(grid, (64, 1, 1), (x, size, y, counter))
    elif case == "missing_barrier":
        raise UnsupportedError("Triton places its own barriers")
    else:
        __import__("twins_triton").k[grid](x, count, y, counter, case, is_faulty)
    KEPT[count] = getattr(y, copy)()
    return {"y": getattr(y, copy)()}
