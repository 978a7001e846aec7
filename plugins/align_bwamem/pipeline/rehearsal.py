"""What `bench compile` runs: each kind of job on a tiny genome, so that all their code compiles."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from align_bwamem.common import tables
from align_bwamem.index.genome import from_records
from align_bwamem.index.store import index_reference
from align_bwamem.io.batches import joined
from align_bwamem.io.pairs import count_lone_ends
from align_bwamem.io.simulate import generate_genome, simulate_pairs
from align_bwamem.pipeline.first_run import compile_mate_searches
from align_bwamem.pipeline.launch import launch
from align_bwamem.pipeline.request import AlignRequest
from align_bwamem.sam_problem import single_layout
from align_bwamem.sam_settings import SamSettings
from hetbench import scratch_folder
from hetbench.sequences import decode

GENOME_LENGTH, PAIRS, READ_LENGTH = 20_000, 100, 150  # enough reads to repay every table


def rehearse() -> None:
    """This changes a setting, so it needs a process of its own."""
    with scratch_folder() as folder:
        reference, reads = _write_inputs(folder)
        index_reference(reference)
        request = AlignRequest(
            reference,
            reads,
            "sam",
            batch_bases=10**6,
            sam=SamSettings(read_comments=True),
            is_interleaved=True,
            is_quiet=True,
        )
        for variant in ("cpu", "reference"):
            for output_format in ("sam", "chains", "smems"):
                _run(replace(request, output_format=output_format), variant)
        _run(replace(request, mates=reads, is_interleaved=False), "cpu")
        count_lone_ends(joined([]), single_layout(0, 0))
        compile_mate_searches()
        tables.WIDE_TEXT_LENGTH = 0  # as for a genome of human size
        _run(request, "cpu")


def _run(request: AlignRequest, variant: str) -> None:
    launch(request, Path(os.devnull), variant, None, shows_profile=False)


def _write_inputs(folder: Path) -> tuple[Path, Path]:
    random, reference, reads = np.random.default_rng(0), folder / "genome.fa", folder / "reads.fq"
    records = generate_genome(random, GENOME_LENGTH)
    records.append(replace(records[0], header="copy"))  # a long repeat takes another sort
    reference.write_text(
        "".join(f">{contig.header}\n{contig.letters.decode()}\n" for contig in records)
    )
    pairs = simulate_pairs(random, from_records("", records), PAIRS, READ_LENGTH, 0.01, 0.001)
    with reads.open("w") as stream:
        for number, bases in enumerate(pairs.bases.reshape(-1, READ_LENGTH)):
            stream.write(f"@{number // 2}\n{decode(bases)}\n+\n{'I' * READ_LENGTH}\n")
    return reference, reads
