"""The plugin's entry point: the hooks through which hetbench runs and verifies the variants."""

import numpy as np

from align_bwamem import bwa_link, commands, workloads
from align_bwamem.answer import first_difference
from align_bwamem.gpu.tuning import PAPER, TUNED
from align_bwamem.problem import EXTEND, SAM
from align_bwamem.traits import CPU_PARTS, MAX_DEVICE_SAM_LENGTH, declare
from hetbench import Answer, Plugin, Problem, Variant, Work, Workload, hookimpl, hooks_for_modules

NEWLINE = ord("\n")
_ON_GPU = declare(SAM, max_sam_length=MAX_DEVICE_SAM_LENGTH)
# Each variant's module has a `setup(problem, device, **options)` that returns its `Aligner`.
MODULES = {
    Variant(
        "reference",
        "cpu",
        "plain and sequential, on bwa's own index",
        traits=declare(SAM, "the reference variant"),
    ): "reference.variant",
    Variant(
        "cpu",
        "cpu",
        "a k-mer table and a dense suffix array, threaded",
        traits=declare(EXTEND, *CPU_PARTS),
    ): "cpu.variant",
    Variant(
        "cuda", "cuda", "a kernel per stage, reads binned by work", TUNED, traits=_ON_GPU
    ): "gpu.variant",
    Variant("opencl", "opencl", "the same kernels as cuda", TUNED, traits=_ON_GPU): "gpu.variant",
    Variant(
        "cuda_paper", "cuda", "the published mapping: a fixed grid", PAPER, traits=_ON_GPU
    ): "gpu.paper",
}
setup, run_kernel = hooks_for_modules("align_bwamem", MODULES)


@hookimpl
def describe() -> Plugin:
    return Plugin(
        name="align_bwamem",
        summary="BWA-MEM for single and paired reads, identical to bwa 0.7.17",
        unit="reads",
        variants=list(MODULES),
        workloads=workloads.WORKLOADS,
        parameters=workloads.PARAMETERS,
        groups=workloads.GROUPS,
        cache_answers=True,
        commands={
            "index": commands.index,
            "align": commands.align,
            "compile": commands.compile_all,
        },
        links={"bwa": bwa_link.bench_arguments},
    )


@hookimpl
def prepare(workload: Workload) -> Problem:
    return workloads.prepare(workload)


@hookimpl
def verify(problem: Problem, expected: Answer, actual: Answer) -> str | None:
    return first_difference(problem, expected, actual)


@hookimpl
def summarize(answer: Answer) -> str:
    if "sam" in answer:
        return f"{np.count_nonzero(answer['sam'] == NEWLINE):,} SAM records"
    if "region_count" in answer:
        aligned, regions = np.count_nonzero(answer["region_count"]), len(answer["score"])
        return f"{aligned:,} reads have {regions:,} regions"
    chained = np.count_nonzero(answer["chain_count"])
    chains, seeds = len(answer["weight"]), len(answer["position"])
    return f"{chained:,} reads keep {chains:,} chains of {seeds:,} seeds"


@hookimpl
def work(problem: Problem, answer: Answer) -> Work:
    """A lower bound on the random memory reads that any method needs.

    It counts one index look-up per k + 1 bases of a read, and one per seed or region in the answer.
    """
    lookups = np.diff(problem.arrays["bounds"]) // (problem.params["k"] + 1)
    return Work("random_read", int(lookups.sum()) + len(answer.get("score", ())))
