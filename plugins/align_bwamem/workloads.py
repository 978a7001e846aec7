"""The workloads: generated genomes and reads, and the user's own."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from align_bwamem import options
from align_bwamem.problem import CHAIN, EXTEND, MAX_READ_LENGTH, SAM, Reads, make_problem
from hetbench import InputError, Parameter, Problem, Workload, available_memory

if TYPE_CHECKING:
    from align_bwamem.index.layout import Index

BYTES_PER_BASE = 8  # for the reads, the answer and their copies, in this process and in a worker
POOR_MATES = 0.05  # the share of simulated paired reads that only mate rescue is likely to place
_DEFAULTS = {"stage": CHAIN, **options.DEFAULTS}


def _generated(name: str, genome: int, reads: int, length: int, summary: str) -> Workload:
    params = {"genome_length": genome, "n_reads": reads, "read_length": length}
    errors = {"substitutions": 0.01, "indels": 0.001}
    return Workload(name, {**params, **errors, **_DEFAULTS}, summary)


def _to_sam(name: str, params: Mapping[str, Any], summary: str, *needs: str) -> Workload:
    """An extension's variants need not know this stage, so they are not given it unasked."""
    params = {**params, **_DEFAULTS, **options.OPTIONAL, "stage": SAM}
    return Workload(name, params, summary, needs, variants=("cpu", "cuda", "opencl", "cuda_paper"))


_SAM_INPUT = {"genome_length": 500_000, "read_length": 150, "substitutions": 0.01, "indels": 0.001}
_SIMULATED = {"n_reads": 100_000, "read_length": 150, "substitutions": 0.01, "indels": 0.0}
WORKLOADS = [
    _generated("small", 2_000_000, 20_000, 150, "a generated genome"),
    _generated("reads100", 5_000_000, 200_000, 100, "the paper's shorter reads"),
    _generated("reads250", 5_000_000, 200_000, 250, "the paper's longer reads"),
    _generated("large", 20_000_000, 2_000_000, 150, "enough to fill an H100"),
    Workload("simulated", {**_SIMULATED, **_DEFAULTS}, "your genome", needs=("reference",)),
    Workload("files", _DEFAULTS, "your genome and reads", needs=("reference", "reads")),
    _to_sam("single", {**_SAM_INPUT, "n_reads": 2000}, "to SAM, with an ALT contig"),
    _to_sam("paired", {**_SAM_INPUT, "n_pairs": 1000}, "the same for pairs, with mate rescue"),
    _to_sam("paired_files", {}, "your genome and pairs, to SAM", "reference", "reads", "mates"),
]
_WITH_ALT_CONTIG = ("single", "paired")
GROUPS = dict.fromkeys(("check", "history"), ("small", "single", "paired"))
PARAMETERS = [
    Parameter("reference", Path, "FASTA, plain or compressed"),
    Parameter("reads", Path, "FASTQ or FASTA, plain or compressed"),
    Parameter("mates", Path, "the second ends of pairs"),
    Parameter("genome_length", int, "bases in the generated genome", minimum=1000, maximum=10**9),
    Parameter("n_reads", int, "reads to simulate", minimum=1, maximum=10**9),
    Parameter("n_pairs", int, "pairs to simulate", minimum=1, maximum=10**9),
    Parameter("read_length", int, "bases per read", minimum=1, maximum=MAX_READ_LENGTH),
    Parameter("substitutions", float, "substitutions per base", minimum=0, maximum=0.5),
    Parameter("indels", float, "one-base indels per base", minimum=0, maximum=0.5),
    Parameter("stage", str, "the stage to stop after", choices=(CHAIN, EXTEND, SAM)),
    *options.PARAMETERS,
]


def prepare(workload: Workload) -> Problem:
    params = workload.params
    settings = {
        name: params[name] for name in (*options.DEFAULTS, *options.OPTIONAL) if name in params
    }
    options.from_params(settings)  # refuses bad options before the slow work below
    index, reads = _from_files(params) if "reads" in params else _simulated(workload)
    if params["stage"] != SAM:
        return make_problem(index, reads, settings, params["stage"])
    return _sam_problem(index, reads, settings, bool(params.keys() & {"mates", "n_pairs"}))


def _sam_problem(
    index: "Index", reads: Reads, settings: Mapping[str, Any], are_paired: bool
) -> Problem:
    from align_bwamem.io.batches import paired_batches
    from align_bwamem.io.pairs import find_layout
    from align_bwamem.pipeline.request import BASES_PER_THREAD
    from align_bwamem.sam_problem import make_sam_problem
    from align_bwamem.sam_settings import SamSettings

    batch_bounds = None
    if reads.size and are_paired:
        (batch,) = paired_batches([(reads,)], BASES_PER_THREAD, len(reads.bases) + 1)
        batch_bounds = batch.batch_bounds
    layout = find_layout(reads, batch_bounds, 0)
    return make_sam_problem(index, reads, layout, settings, SamSettings())


def _from_files(params: Mapping[str, Any]) -> tuple["Index", Reads]:
    from align_bwamem.index.store import find_index
    from align_bwamem.io.batches import joined
    from align_bwamem.io.pairs import side_by_side
    from align_bwamem.io.profile import Profile
    from align_bwamem.io.reads import read_chunks

    path, chunks, bases = params["reads"], [], 0
    for piece in (
        side_by_side(path, params["mates"], read_chunks, Profile())
        if "mates" in params
        else ((chunk,) for chunk in read_chunks(path))
    ):
        chunks.append(joined([piece]))  # which frees the parser's larger arrays
        bases += len(chunks[-1].bases)
        _check_size(str(path), bases)
    return find_index(params["reference"]), joined([(chunk,) for chunk in chunks])


def _simulated(workload: Workload) -> tuple["Index", Reads]:
    from align_bwamem.index.store import find_index
    from align_bwamem.io.simulate import simulate_pairs, simulate_reads

    params, random = workload.params, np.random.default_rng([workload.seed, 1])
    name, per_item = ("n_pairs", 2) if "n_pairs" in params else ("n_reads", 1)
    _check_size(f"{name} × read_length", per_item * params[name] * params["read_length"])
    if "reference" in params:
        index = find_index(params["reference"])
    else:
        index = generated_index(workload.seed, params["genome_length"])
    if workload.name in _WITH_ALT_CONTIG:
        index = replace(index, is_alt=np.array([0, 0, 1, 0], np.uint8))
    sizes = (params[key] for key in (name, "read_length", "substitutions", "indels"))
    simulate = partial(simulate_pairs, poor_share=POOR_MATES) if per_item == 2 else simulate_reads
    return index, simulate(random, index.genome, *sizes)


def generated_index(seed: int, length: int) -> "Index":
    """The index of the genome that this seed generates, from the cache if it is there."""
    from align_bwamem.index.genome import from_records
    from align_bwamem.index.store import cached_index
    from align_bwamem.io.simulate import generate_genome

    records = generate_genome(np.random.default_rng([seed, 0]), length)
    key = hashlib.sha256(b">".join(record.letters for record in records)).hexdigest()
    source = "the generated genome"
    return cached_index(source, key, lambda: from_records(source, records))


def _check_size(source: str, bases: int) -> None:
    if bases > (max_bases := available_memory() // BYTES_PER_BASE):
        raise InputError(
            f"{source}: a comparison holds all reads at once, and this machine's memory has room "
            f"for {max_bases:,} bases; use fewer reads, or stream them with `bench align`"
        )
