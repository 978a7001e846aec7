"""The compiled kernels and the index, which stay on the device between batches."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from align_bwamem.gpu import program as programs
from align_bwamem.gpu.program import BLOCK, KERNELS, Sizes
from align_bwamem.index import tables
from hetbench import Accelerator, Buffer, Problem, Program

ROWS_A_KMER = 1
# A batch's arrays for matches, and those for seeds, may each take this share of the free memory.
BATCH_SHARE = 0.2

Argument = Buffer | np.generic


@dataclass(frozen=True)
class Resident:
    program: Program
    index: tuple[Argument, ...]  # the kernels' INDEX_PARAMETERS
    sizes: Sizes
    batch_bytes: int


def make_resident(
    problem: Problem, device: Accelerator, file: str, defines: Mapping[str, int]
) -> Resident:
    layout = tables.choose_layout(problem, device, ROWS_A_KMER, device.max_buffer_bytes)
    program = device.compile(KERNELS / file, {**programs.defines(layout), **defines})
    row, text_length = layout.row_type, int(problem.arrays["smaller"][4])
    free = device.free_bytes() - sum(layout.table_bytes(text_length))

    blocks, superblocks = tables.rank_blocks(problem, layout, device)
    segments = tables.segment_bounds(problem)
    entries, rows = text_length // 32 + 3, text_length // layout.suffix_step + 1
    with device.temporary():  # what this function does not return is freed
        ranks: tuple[Argument, ...] = (
            device.upload(blocks),
            device.upload(superblocks.astype(row)),
            row(problem.params["primary"]),
            row(text_length),
        )
        text, suffixes = device.empty((entries, 2), np.uint32), device.empty(rows, row)
        kmers = device.empty((4**layout.kmer_length, 4), row)
        genome = device.upload(problem.arrays["packed"])
        samples = device.upload(problem.arrays["samples"])
        sample_shift, suffix_shift = (
            np.uint32(step.bit_length() - 1)
            for step in (problem.params["sample_step"], layout.suffix_step)
        )
        kmer_length = np.uint32(layout.kmer_length)

        def launch(name: str, threads: int, *arguments: Argument) -> None:
            device.launch(program, name, *arguments, threads=threads, block=BLOCK)

        launch("pack_text", entries, genome, row(text_length), np.uint32(entries), text)
        walks = samples.shape[0] + 1
        launch("fill_suffixes", walks, *ranks, samples, sample_shift, suffix_shift, suffixes)
        launch("fill_kmers", kmers.shape[0], *ranks, kmer_length, kmers)
        places = (device.upload(segments.astype(row)), np.uint32(len(segments) - 1))
    index = (*ranks, suffixes, kmers, text, *places, suffix_shift, kmer_length)
    batch_bytes = min(int(BATCH_SHARE * free), device.max_buffer_bytes)
    return Resident(program, index, programs.sizes(layout), batch_bytes)
