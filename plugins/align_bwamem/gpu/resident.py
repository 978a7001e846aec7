"""What stays on the device between batches: the compiled kernels and the FM-index."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from align_bwamem.common import tables
from align_bwamem.gpu.program import Kernels, group_count
from align_bwamem.gpu.side_queue import SideQueue
from align_bwamem.gpu.structs import make_struct
from align_bwamem.problem import text_length_of
from hetbench import Accelerator, Buffer, Problem

ROWS_PER_KMER = 1
# A batch's arrays for SMEMs, seeds, hits and so on may each take this share of the free memory.
BATCH_SHARE = 0.2


class DeviceIndex(NamedTuple):
    """The `Index` of kernels/fm_index.h."""

    header: np.void
    rank_blocks: Buffer
    superblocks: Buffer
    suffix_array: Buffer
    kmer_table: Buffer
    text: Buffer
    segment_bounds: Buffer


@dataclass(frozen=True)
class Resident:
    kernels: Kernels
    index: DeviceIndex
    batch_bytes: int  # the most that one group of a batch's arrays may take
    # Only the stage SAM needs these, so they are made on first use.
    sam_kernels: Callable[[], Kernels]
    side_queue: Callable[[], SideQueue]


def make_resident(
    problem: Problem, device: Accelerator, file: str, defines: Mapping[str, int]
) -> Resident:
    layout = tables.choose_layout(problem, device, ROWS_PER_KMER, device.max_buffer_bytes)
    kernels = Kernels(device, file, layout, defines)
    free = device.free_bytes() - sum(layout.table_bytes(text_length_of(problem)))
    with device.temporary():  # frees the buffers that the index does not keep
        index = _build_index(problem, device, kernels, layout)
    return Resident(
        kernels,
        index,
        min(int(BATCH_SHARE * free), device.max_buffer_bytes),
        functools.cache(lambda: _compile_sam_kernels(device, layout)),
        functools.cache(lambda: SideQueue(device)),
    )


def _compile_sam_kernels(device: Accelerator, layout: tables.TableLayout) -> Kernels:
    from align_bwamem.gpu.sam_defines import SAM_DEFINES  # which loads numba's code

    return Kernels(device, f"postprocess{device.suffix}", layout, SAM_DEFINES)


def _build_index(
    problem: Problem, device: Accelerator, kernels: Kernels, layout: tables.TableLayout
) -> DeviceIndex:
    row, text_length = kernels.dtypes["Row"], text_length_of(problem)
    rank_blocks, superblocks = tables.rank_blocks(problem, layout, device)
    segment_bounds = tables.segment_bounds(problem)
    index = DeviceIndex(
        header=make_struct(
            kernels.dtypes["IndexHeader"],
            primary=problem.params["primary"],
            text_length=text_length,
            segment_count=len(segment_bounds) - 1,
            suffix_shift=layout.suffix_step.bit_length() - 1,
            kmer_length=layout.kmer_length,
        ),
        rank_blocks=device.upload(rank_blocks),
        superblocks=device.upload(superblocks.astype(row)),
        suffix_array=device.empty(text_length // layout.suffix_step + 1, row),
        kmer_table=device.empty(4**layout.kmer_length, kernels.dtypes["SaInterval"]),
        text=device.empty((group_count(text_length), 2), np.uint32),
        segment_bounds=device.upload(segment_bounds.astype(row)),
    )
    kernels.launch(
        "pack_text",
        group_count(text_length),
        genome=device.upload(problem.arrays["packed"]),
        text_length=index.header["text_length"],
        group_count=np.uint32(group_count(text_length)),
        text=index.text,
    )
    kernels.launch(
        "build_suffix_array",
        len(problem.arrays["samples"]) + 1,
        header=index.header,
        rank_blocks=index.rank_blocks,
        superblocks=index.superblocks,
        samples=device.upload(problem.arrays["samples"]),
        sample_shift=np.uint32(problem.params["sample_step"].bit_length() - 1),
        suffix_array=index.suffix_array,
    )
    kernels.launch(
        "build_kmer_table",
        4**layout.kmer_length,
        header=index.header,
        rank_blocks=index.rank_blocks,
        superblocks=index.superblocks,
        kmer_table=index.kmer_table,
    )
    return index
