"""The gravitational pull of n bodies on each other: a plugin in one file, written with the hooks.

bench devices --measure    # once, for the ceilings of the roofline
bench compare --plugin examples/nbody.py -p block=64,128,256 --html nbody.html
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import hetbench
from hetbench import (
    Accelerator,
    Answer,
    Array,
    Option,
    Parameter,
    Plugin,
    Problem,
    Variant,
    Work,
    Workload,
    hookimpl,
)

SOFTENING = 0.01  # added to each squared distance, so that a near miss stays finite
BLOCK = Option("block", 128, "threads per block", minimum=1)
SOURCE = """
#include "hetbench.h"

// One thread per body. A body is x, y, z and mass.
KERNEL void pull(GLOBAL const float4 *bodies, u32 count, GLOBAL float *pulls) {
    u32 index = thread_in_grid();
    if (index >= count) return;
    float4 pulled = bodies[index];
    float x = 0, y = 0, z = 0;
    for (u32 other = 0; other < count; other++) {
        float4 body = bodies[other];
        float dx = body.x - pulled.x, dy = body.y - pulled.y, dz = body.z - pulled.z;
        float inverse = rsqrt(dx * dx + dy * dy + dz * dz + (float)SOFTENING);
        float scale = body.w * inverse * inverse * inverse;
        x += scale * dx, y += scale * dy, z += scale * dz;
    }
    pulls[3 * index] = x, pulls[3 * index + 1] = y, pulls[3 * index + 2] = z;
}
"""


@hookimpl
def describe() -> Plugin:
    return Plugin(
        name="nbody",
        unit="pairs",
        variants=list(FUNCTIONS),
        workloads=[Workload("small", {"bodies": 1000}), Workload("large", {"bodies": 16_384})],
        parameters=[Parameter("bodies", int, minimum=2)],
        metric="kernel",
    )


@hookimpl
def prepare(workload: Workload) -> Problem:
    count = workload.params["bodies"]
    bodies = np.random.default_rng(workload.seed).random((count, 4), np.float32)
    bodies[:, 3] /= count
    return Problem({"bodies": bodies}, items=count**2)


def reference(bodies: Array, _device: Accelerator) -> Array:
    positions, masses = bodies[:, :3].T.astype(np.float64, order="C"), bodies[:, 3]
    gaps = (positions - pulled[:, None] for pulled in positions.T)
    return np.array([gap @ (masses / ((gap**2).sum(axis=0) + SOFTENING) ** 1.5) for gap in gaps])


def thread_per_body(bodies: Array, device: Accelerator, block: int) -> Array:
    program = device.compile_source(SOURCE, {"SOFTENING": SOFTENING})
    pulls = device.empty((len(bodies), 3), np.float32)
    arguments = (device.upload(bodies), np.uint32(len(bodies)), pulls)
    device.launch(program, "pull", *arguments, threads=len(bodies), block=block)
    return device.download(pulls)


FUNCTIONS: dict[Variant, Callable[..., Array]] = {
    Variant("reference", "cpu", "NumPy, in double precision"): reference,
    Variant("cuda", "cuda", options=[BLOCK]): thread_per_body,
    Variant("opencl", "opencl", options=[BLOCK]): thread_per_body,
}


@hookimpl
def run_kernel(
    variant: Variant, problem: Problem, device: Accelerator, options: Mapping[str, Any]
) -> Answer:
    return {"pulls": FUNCTIONS[variant](problem.arrays["bodies"], device, **options)}


@hookimpl
def work(problem: Problem) -> list[Work]:
    """By convention, a pair takes 20 operations. Each body is read once, and its pull written."""
    bodies = len(problem.arrays["bodies"])
    return [Work("float32", 20 * problem.items), Work("memory", (16 + 12) * bodies)]


@hookimpl
def verify(expected: Answer, actual: Answer) -> str | None:
    # Pulls are about 1, and some cancel to nearly 0, where only an absolute tolerance is fair.
    return hetbench.verify_close(expected, actual, rtol=1e-4, atol=1e-5)
