"""The hooks through which hetbench lists, runs and verifies the variants of motif_pb."""

import numpy as np

from hetbench import Answer, Plugin, Problem, Variant, Work, Workload, hookimpl, hooks_for_modules
from motif_pb import command, gpu, gpu_paper, patterns, workloads
from motif_pb.problem import locate_start, window_positions

# Each variant's module has a `setup(problem, device, **options)` that returns its `Search`.
MODULES = {
    Variant("reference", "cpu", "a full scan of packed windows for each neighbour"): "reference",
    Variant("cpu", "cpu", "distances updated from step to step, vectorised and threaded"): "cpu",
    Variant("cuda", "cuda", "bit-sliced distances, all neighbours in one pass", gpu.OPTIONS): "gpu",
    Variant("opencl", "opencl", "the same kernels as cuda", gpu.OPTIONS): "gpu",
    Variant(
        "cuda_paper", "cuda", "the published mapping: one thread per start", gpu_paper.OPTIONS
    ): "gpu_paper",
    Variant(
        "opencl_paper", "opencl", "the same kernels as cuda_paper", gpu_paper.OPTIONS
    ): "gpu_paper",
}
setup, run_kernel = hooks_for_modules("motif_pb", MODULES)


@hookimpl
def describe() -> Plugin:
    return Plugin(
        name="motif_pb",
        summary="Pattern Branching motif search",
        unit="starts",
        variants=list(MODULES),
        workloads=workloads.WORKLOADS,
        groups={**workloads.GROUPS, "small": ["9.2"]},
        parameters=workloads.PARAMETERS,
        commands={"motif": command.motif},
    )


@hookimpl
def prepare(workload: Workload) -> Problem:
    return workloads.prepare(workload)


@hookimpl
def verify(problem: Problem, expected: Answer, actual: Answer) -> str | None:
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
    motif, score = patterns.best_result(answer, problem.params["l"])
    found = f"found {motif} with score {score}"
    if planted := problem.info.get("planted"):
        return f"{found}; planted {planted}" + (" (the same)" if planted == motif else "")
    return found


@hookimpl
def work(problem: Problem) -> Work:
    """The nominal work: one population count per start, window and step.

    The tuned variants get the same distances without population counts.
    """
    windows = len(window_positions(problem.arrays["text"], problem.params["l"]))
    return Work("popcount", problem.items * windows * max(problem.params["k"], 1))
