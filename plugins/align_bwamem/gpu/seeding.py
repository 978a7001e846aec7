"""Launches the SMEM search of `kernels/seeding.h`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from align_bwamem.gpu import program
from align_bwamem.gpu.batch import DeviceBatch
from align_bwamem.gpu.program import Argument
from hetbench import Buffer

SPARE_SHARE = 0.25  # of the SMEM pool beyond the reads' reserved ranges, for lists that overflow
POOL_GROWTH = 4


class Seeded(NamedTuple):
    """A batch after seeding. Its seeds are counted, but not yet located."""

    smems: Buffer
    first_seeds: Buffer
    read_states: Buffer
    seed_counts: Buffer
    seed_bounds: Buffer
    seed_count: int


def launch_rounds(batch: DeviceBatch, threads: int, block: int, **arguments: Argument) -> None:
    """Run the three rounds. The first two have at most `threads` threads, which share the reads."""
    results = {name: arguments.pop(name) for name in ("first_seeds", "seed_counts")}
    batch.launch(
        "find_smems",
        min(threads, batch.read_count),
        block,
        suffix_array=batch.index.suffix_array,
        text=batch.index.text,
        **arguments,
    )
    batch.launch("finish_seeding", batch.read_count, **results, **arguments)


def find_smems(batch: DeviceBatch, launch: Callable[..., None]) -> Seeded:
    """Call `launch` with the arguments of `finish_seeding`, until the SMEM pool is large enough."""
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
        first_seeds = device.empty(capacity, np.uint32)
        launch(
            header=index.header,
            rank_blocks=index.rank_blocks,
            superblocks=index.superblocks,
            kmer_table=index.kmer_table,
            packed_reads=batch.packed_reads,
            read_bounds=batch.read_bounds,
            read_count=np.uint32(batch.read_count),
            options=batch.options_as("SeedingOptions"),
            pool_capacity=np.uint32(capacity),
            smems=smems,
            status=status,
            read_states=read_states,
            first_seeds=first_seeds,
            seed_counts=seed_counts,
        )
        seed_bounds, seed_count = batch.prefix_sum(seed_counts)
        if not device.download(status)[0]["pool_overflowed"]:
            return Seeded(smems, first_seeds, read_states, seed_counts, seed_bounds, seed_count)
        capacity *= POOL_GROWTH
