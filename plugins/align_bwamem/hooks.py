"""align_bwamem as hetbench sees it."""

import importlib

import numpy as np

from align_bwamem import commands, workloads
from align_bwamem.answer import first_difference
from align_bwamem.problem import Aligner
from hetbench import Answer, Device, Plugin, Problem, Variant, Work, Workload, hookimpl

# Each variant's module has a `setup(problem, device)` that returns its `Aligner`.
MODULES = {
    Variant("reference", "cpu", "each stage as defined, on bwa's own index"): "reference.variant",
    Variant("cpu", "cpu", "a k-mer table and a dense suffix array, threaded"): "cpu.variant",
    Variant("cuda", "cuda", "a kernel a stage, with reads binned by work"): "gpu.tuned",
    Variant("opencl", "opencl", "the same kernels as cuda"): "gpu.tuned",
    Variant("cuda_paper", "cuda", "the published mapping: 64 × 64 threads"): "gpu.paper",
}


@hookimpl
def describe() -> Plugin:
    return Plugin(
        name="align_bwamem",
        summary="BWA-MEM seeding and chaining, identical to bwa 0.7.17",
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
def setup(variant: Variant, problem: Problem, device: Device) -> Aligner:
    module = importlib.import_module(f"align_bwamem.{MODULES[variant]}")
    aligner: Aligner = module.setup(problem, device)
    return aligner


@hookimpl
def run_kernel(problem: Problem, device: Device, state: Aligner) -> Answer:
    return state(problem, device)


@hookimpl
def verify(problem: Problem, expected: Answer, actual: Answer) -> str | None:
    return first_difference(problem, expected, actual)


@hookimpl
def summarize(answer: Answer) -> str:
    chained = np.count_nonzero(answer["chain_count"])
    chains, seeds = len(answer["weight"]), len(answer["position"])
    return f"{chained:,} reads keep {chains:,} chains of {seeds:,} seeds"


@hookimpl
def work(problem: Problem, answer: Answer) -> Work:
    """A floor for any method: a look-up for each k + 1 bases of a read, and for each seed kept."""
    pieces = np.diff(problem.arrays["bounds"]) // (problem.params["k"] + 1)
    return Work("random_read", int(pieces.sum()) + len(answer["position"]))
