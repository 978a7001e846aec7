"""Takes a file of reads through a variant, a batch at a time, so that memory stays bounded."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from align_bwamem import formats
from align_bwamem.index.store import find_index
from align_bwamem.problem import MATCH, make_problem
from align_bwamem.reads import read_batches
from hetbench import Array, Runner, show_progress


def stream_text(
    runner: Runner,
    reference: Path,
    reads: Path,
    params: Mapping[str, Any],
    output_format: str,
    batch_bases: int,
) -> Iterator[Array]:
    """The bytes of each batch's `chains` or `smems`."""
    batches = read_batches(reads, batch_bases)
    # Bad reads are better found before an index is built than after.
    batches = itertools.chain(iter(list(itertools.islice(batches, 1))), batches)
    index = find_index(reference)
    contigs, done = formats.contigs_of(index.genome), 0
    activity = f"{runner.variant.name} on {runner.device.info.name}, reads"
    with show_progress(activity) as progress:
        for batch in batches:
            if output_format == "smems":
                problem = make_problem(index, batch, {**params, **formats.SMEM_PARAMS}, MATCH)
                yield formats.smems_text(batch, contigs, runner.run(problem))
            else:
                yield formats.chains_text(batch, runner.run(make_problem(index, batch, params)))
            done += batch.size
            progress(done, None)
