"""align_bwamem as hetbench sees it."""

import numpy as np

from align_bwamem import commands, workloads
from align_bwamem.answer import first_difference
from align_bwamem.gpu.tuning import PAPER, TUNED
from hetbench import Answer, Plugin, Problem, Variant, Work, Workload, hookimpl, hooks_for_modules

# Each variant's module has a `setup(problem, device, **options)` that returns its `Aligner`.
MODULES = {
    Variant("reference", "cpu", "each stage as defined, on bwa's own index"): "reference.variant",
    Variant("cpu", "cpu", "a k-mer table and a dense suffix array, threaded"): "cpu.variant",
    Variant("cuda", "cuda", "a kernel a stage, with reads binned by work", TUNED): "gpu.tuned",
    Variant("opencl", "opencl", "the same kernels as cuda", TUNED): "gpu.tuned",
    Variant("cuda_paper", "cuda", "the published mapping: a fixed grid", PAPER): "gpu.paper",
}
setup, run_kernel = hooks_for_modules("align_bwamem", MODULES)


@hookimpl
def describe() -> Plugin:
    return Plugin(
        name="align_bwamem",
        summary="BWA-MEM seeding, chaining and extension, identical to bwa 0.7.17",
        unit="reads",
        variants=list(MODULES),
        workloads=workloads.WORKLOADS,
        parameters=workloads.PARAMETERS,
        commands={"index": commands.index, "align": commands.align},
    )


@hookimpl
def prepare(workload: Workload) -> Problem:
    return workloads.prepare(workload)


@hookimpl
def verify(problem: Problem, expected: Answer, actual: Answer) -> str | None:
    return first_difference(problem, expected, actual)


@hookimpl
def summarize(answer: Answer) -> str:
    if "region_count" in answer:
        aligned, regions = np.count_nonzero(answer["region_count"]), len(answer["score"])
        return f"{aligned:,} reads have {regions:,} regions"
    chained = np.count_nonzero(answer["chain_count"])
    chains, seeds = len(answer["weight"]), len(answer["position"])
    return f"{chained:,} reads keep {chains:,} chains of {seeds:,} seeds"


@hookimpl
def work(problem: Problem, answer: Answer) -> Work:
    """A floor for any method: a look-up for each k + 1 bases of a read, and each seed or region."""
    pieces = np.diff(problem.arrays["bounds"]) // (problem.params["k"] + 1)
    return Work("random_read", int(pieces.sum()) + len(answer["score"]))
