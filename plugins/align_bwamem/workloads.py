"""The workloads: generated genomes and reads, and the user's own."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from align_bwamem import options
from align_bwamem.problem import CHAIN, EXTEND, MAX_READ_LENGTH, make_problem
from hetbench import InputError, Parameter, Problem, Workload, available_memory

if TYPE_CHECKING:
    from align_bwamem.index.layout import Index

BYTES_PER_BASE = 8  # for the reads, the answer and their copies, in this process and in a worker
_DEFAULTS = {"stage": CHAIN, **options.DEFAULTS}


def _generated(name: str, genome: int, reads: int, length: int, summary: str) -> Workload:
    params = {"genome_length": genome, "n_reads": reads, "read_length": length}
    errors = {"substitutions": 0.01, "indels": 0.001}
    return Workload(name, {**params, **errors, **_DEFAULTS}, summary)


_SIMULATED = {"n_reads": 100_000, "read_length": 150, "substitutions": 0.01, "indels": 0.0}
WORKLOADS = [
    _generated("small", 2_000_000, 20_000, 150, "a generated genome"),
    _generated("reads100", 5_000_000, 200_000, 100, "the paper's shorter reads"),
    _generated("reads250", 5_000_000, 200_000, 250, "the paper's longer reads"),
    _generated("large", 20_000_000, 2_000_000, 150, "enough to fill an H100"),
    Workload("simulated", {**_SIMULATED, **_DEFAULTS}, "your genome", needs=("reference",)),
    Workload("files", _DEFAULTS, "your genome and reads", needs=("reference", "reads")),
]
PARAMETERS = [
    Parameter("reference", Path, "FASTA, plain or compressed"),
    Parameter("reads", Path, "FASTQ or FASTA, plain or compressed"),
    Parameter("genome_length", int, "bases in the generated genome", minimum=1000, maximum=10**9),
    Parameter("n_reads", int, "reads to simulate", minimum=1, maximum=10**9),
    Parameter("read_length", int, "bases per read", minimum=1, maximum=MAX_READ_LENGTH),
    Parameter("substitutions", float, "substitutions per base", minimum=0, maximum=0.5),
    Parameter("indels", float, "one-base indels per base", minimum=0, maximum=0.5),
    Parameter("stage", str, "the stage to stop after", choices=(CHAIN, EXTEND)),
    *options.PARAMETERS,
]


def prepare(workload: Workload) -> Problem:
    from align_bwamem.index.store import find_index
    from align_bwamem.io.fastq import CHUNK_BYTES
    from align_bwamem.io.reads import concatenate_reads, read_batches
    from align_bwamem.io.simulate import simulate_reads

    params = workload.params
    settings = {name: params[name] for name in options.DEFAULTS}
    options.from_params(settings)  # refuses bad options before the slow work below
    max_bases = available_memory() // BYTES_PER_BASE
    if "reads" in params:
        batches, bases = [], 0
        for batch in read_batches(params["reads"], CHUNK_BYTES):
            batches.append(batch)
            bases += len(batch.bases)
            _check_size(str(params["reads"]), bases, max_bases)
        index = find_index(params["reference"])
        return make_problem(index, concatenate_reads(batches), settings, params["stage"])
    _check_size("n_reads × read_length", params["n_reads"] * params["read_length"], max_bases)
    if "reference" in params:
        index = find_index(params["reference"])
    else:
        index = generated_index(workload.seed, params["genome_length"])
    reads = simulate_reads(
        np.random.default_rng([workload.seed, 1]),
        index.genome,
        *(params[name] for name in ("n_reads", "read_length", "substitutions", "indels")),
    )
    return make_problem(index, reads, settings, params["stage"])


def generated_index(seed: int, length: int) -> "Index":
    """The index of the genome that this seed generates, from the cache if it is there."""
    from align_bwamem.index.genome import from_records
    from align_bwamem.index.store import cached_index
    from align_bwamem.io.simulate import generate_genome

    records = generate_genome(np.random.default_rng([seed, 0]), length)
    key = hashlib.sha256(b">".join(record.letters for record in records)).hexdigest()
    source = "the generated genome"
    return cached_index(source, key, lambda: from_records(source, records))


def _check_size(source: str, bases: int, max_bases: int) -> None:
    if bases > max_bases:
        raise InputError(
            f"{source}: a comparison holds all reads at once, and this machine's memory has room "
            f"for {max_bases:,} bases; use fewer reads, or stream them with `bench align`"
        )
