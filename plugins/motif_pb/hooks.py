"""The hooks through which hetbench lists, runs and verifies the variants of motif_pb."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from hetbench import (
    Answer,
    Device,
    Plugin,
    Problem,
    Variant,
    Work,
    Workload,
    hookimpl,
    verify_exact,
)
from motif_pb import command, gpu, gpu_paper, patterns, workloads
from motif_pb.problem import Search, locate_start, window_positions
from motif_pb.tally.problem import is_tally

# Each variant's module has a `setup(problem, device, **options)` that returns its `Search`.
MODULES = {
    Variant("reference", "cpu", "a full scan of packed windows for each neighbour"): "reference",
    Variant("cpu", "cpu", "distances updated from step to step, vectorised and threaded"): "cpu",
    Variant("cuda", "cuda", "1-bit distances, all neighbours in one pass", gpu.OPTIONS): "gpu",
    Variant("opencl", "opencl", "the same kernels as cuda", gpu.OPTIONS): "gpu",
    Variant(
        "cuda_paper", "cuda", "the published mapping: one thread per start", gpu_paper.OPTIONS
    ): "gpu_paper",
    Variant(
        "opencl_paper", "opencl", "the same kernels as cuda_paper", gpu_paper.OPTIONS
    ): "gpu_paper",
}


@hookimpl
def describe() -> Plugin:
    return Plugin(
        name="motif_pb",
        summary="Pattern Branching motif search",
        unit="starts",
        variants=list(MODULES),
        workloads=workloads.WORKLOADS,
        groups={**workloads.GROUPS, "small": ["9.2"], "check": ["9.2", "tally"]},
        parameters=workloads.PARAMETERS,
        cache_answers=True,
        commands={"motif": command.motif},
    )


@hookimpl
def prepare(workload: Workload) -> Problem:
    return workloads.prepare(workload)


@hookimpl
def setup(variant: Variant, problem: Problem, device: Device, options: Mapping[str, Any]) -> Search:
    module = MODULES[variant]
    if is_tally(problem):  # the options tune only the search
        module, options = "tally.reference" if module == "reference" else "tally.variant", {}
    timed: Search = import_module(f"motif_pb.{module}").setup(problem, device, **options)
    return timed


@hookimpl
def run_kernel(problem: Problem, device: Device, state: Search) -> Answer:
    return state(problem, device)


@hookimpl
def verify(problem: Problem, expected: Answer, actual: Answer) -> str | None:
    if is_tally(problem):
        return verify_exact(expected, actual)
    for name, array in expected.items():
        if (actual[name].dtype, actual[name].shape) != (array.dtype, array.shape):
            return (
                f"{name} is {actual[name].dtype} of shape {actual[name].shape}, "
                f"expected {array.dtype} of shape {array.shape}"
            )
    wrong = np.flatnonzero(
        (expected["patterns"] != actual["patterns"]) | (expected["scores"] != actual["scores"])
    )
    if not wrong.size:
        return None
    record, offset = locate_start(problem, wrong[0])
    wanted, got = (
        f"{patterns.decode(answer['patterns'][wrong[0]], problem.params['l'])} "
        f"with score {answer['scores'][wrong[0]]}"
        for answer in (expected, actual)
    )
    return (
        f"{wrong.size:,} of {problem.items:,} starts differ, first at record {record}, "
        f"offset {offset}: expected {wanted}, got {got}"
    )


@hookimpl
def summarize(problem: Problem, answer: Answer) -> str:
    if is_tally(problem):
        distances = np.flatnonzero(answer["counts"].any(axis=(0, 1)))
        return (
            f"{answer['counts'].sum():,} pairs of a pattern and a sequence, "
            f"at distances from {distances[0]} to {distances[-1]}"
        )
    motif, score = patterns.best_result(answer, problem.params["l"])
    found = f"found {motif} with score {score}"
    if planted := problem.info.get("planted"):
        return f"{found}; planted {planted}" + (" (the same)" if planted == motif else "")
    return found


@hookimpl
def work(problem: Problem) -> Work:
    """The nominal work: one population count per start, window and step.

    The tuned variants get the same distances without population counts. The tally takes one per
    pattern, window and strand.
    """
    windows = len(window_positions(problem.arrays["text"], problem.params["l"]))
    if is_tally(problem):
        strands = 2 if problem.params["strands"] == "both" else 1
        return Work("popcount", problem.items * windows * strands)
    return Work("popcount", problem.items * windows * max(problem.params["k"], 1))
