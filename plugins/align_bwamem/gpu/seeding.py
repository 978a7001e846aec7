"""Launches the SMEM search of `kernels/seeding.h`."""

from typing import NamedTuple

import numpy as np

from align_bwamem.gpu import program
from align_bwamem.gpu.batch import DeviceBatch
from hetbench import Array, Buffer

SPARE_SHARE = 0.25  # of the SMEM pool beyond the reads' reserved ranges, for lists that overflow
POOL_GROWTH = 4


class Seeded(NamedTuple):
    """A batch after seeding. Its seeds are counted, but not yet located."""

    smems: Buffer
    read_states: Buffer
    seed_bounds: Buffer
    seed_count: int
    reads_in_bin: Array


def find_smems(batch: DeviceBatch, kernel: str, threads: int, block: int) -> Seeded:
    """Run `find_smems`, or a kernel with its parameters, until the SMEM pool is large enough."""
    device, index = batch.device, batch.index
    reserved = (
        program.SMEMS_PER_READ * batch.read_count + batch.base_count // program.BASES_PER_SMEM
    )
    capacity = reserved + int(SPARE_SHARE * reserved) + 1
    read_states = batch.empty(batch.read_count, "ReadState")
    seed_counts = device.empty(batch.read_count, np.uint64)
    initial_status = np.zeros(1, batch.dtypes["SeedingStatus"])
    initial_status["pool_used"] = reserved
    while True:
        batch.check_room(capacity, batch.size_of("Smem"))
        smems, status = batch.empty(capacity, "Smem"), device.upload(initial_status)
        batch.launch(
            kernel,
            threads,
            block,
            header=index.header,
            rank_blocks=index.rank_blocks,
            superblocks=index.superblocks,
            suffix_array=index.suffix_array,
            kmer_table=index.kmer_table,
            text=index.text,
            packed_reads=batch.packed_reads,
            read_bounds=batch.read_bounds,
            read_count=np.uint32(batch.read_count),
            options=batch.options_as("SeedingOptions"),
            pool_capacity=np.uint32(capacity),
            smems=smems,
            status=status,
            read_states=read_states,
            seed_counts=seed_counts,
        )
        seed_bounds, seed_count = batch.prefix_sum(seed_counts)
        outcome = device.download(status)[0]
        if not outcome["pool_overflowed"]:
            return Seeded(smems, read_states, seed_bounds, seed_count, outcome["reads_in_bin"])
        capacity *= POOL_GROWTH
