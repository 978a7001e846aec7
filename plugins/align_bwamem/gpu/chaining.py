"""Launches the kernels that locate and chain the seeds, and filter the chains and the seeds.

They are in `kernels/chaining.h`, `chain_filter.h` and `seed_filter.h`.
"""

from typing import NamedTuple

import numpy as np

from align_bwamem.gpu.batch import DeviceBatch
from align_bwamem.gpu.program import MIN_KEYS_PER_NODE
from align_bwamem.gpu.schedule import Thresholds, schedule_reads
from align_bwamem.gpu.seeding import Seeded
from align_bwamem.options import min_seed_scores
from hetbench import Buffer

SEED_THRESHOLDS = Thresholds(binned=16, team=32)


class ChainBuffers(NamedTuple):
    """What chaining and the filters work on, under the names of the kernels' parameters."""

    seeds: Buffer
    nodes: Buffer
    chains: Buffer
    spans: Buffer
    kept_counts: Buffer
    min_seed_scores: Buffer
    has_long_reads: np.uint32


class Chained(NamedTuple):
    """A batch after the filters. The counts are of the kept chains and of their seeds."""

    seeds: Buffer
    chains: Buffer
    kept_bounds: Buffer
    chain_count: int
    seed_count: int


def allocate_seeds(batch: DeviceBatch, seeded: Seeded) -> Buffer:
    """The array of seeds, once it is certain that their chains will fit too."""
    node_share = batch.size_of("BtreeNode") // MIN_KEYS_PER_NODE
    bytes_per_seed = batch.size_of("Seed", "WeightedChain", "ChainSpan") + node_share
    batch.check_room(seeded.seed_count, bytes_per_seed)
    return batch.empty(seeded.seed_count, "Seed")


def allocate_chains(batch: DeviceBatch, seeded: Seeded) -> ChainBuffers:
    scores = min_seed_scores(batch.options, batch.host_bounds)
    return ChainBuffers(
        seeds=allocate_seeds(batch, seeded),
        nodes=batch.empty(seeded.seed_count // MIN_KEYS_PER_NODE + batch.read_count, "BtreeNode"),
        chains=batch.empty(seeded.seed_count, "WeightedChain"),
        spans=batch.empty(seeded.seed_count, "ChainSpan"),
        kept_counts=batch.device.empty(batch.read_count, np.uint64),
        min_seed_scores=batch.device.upload(np.empty(0, np.uint32) if scores is None else scores),
        has_long_reads=np.uint32(scores is not None),
    )


def locate_seeds(batch: DeviceBatch, seeded: Seeded, seeds: Buffer) -> None:
    batch.launch(
        "locate_seeds",
        seeded.seed_count,
        header=batch.index.header,
        rank_blocks=batch.index.rank_blocks,
        superblocks=batch.index.superblocks,
        suffix_array=batch.index.suffix_array,
        segment_bounds=batch.index.segment_bounds,
        smems=seeded.smems,
        first_seeds=seeded.first_seeds,
        read_states=seeded.read_states,
        seed_bounds=seeded.seed_bounds,
        read_count=np.uint32(batch.read_count),
        max_occurrences=np.uint32(batch.options.max_occurrences),
        seeds=seeds,
    )


def chain_and_filter(batch: DeviceBatch, seeded: Seeded, buffers: ChainBuffers) -> None:
    """Locate the seeds, chain them, and run the chain filter."""
    locate_seeds(batch, seeded, buffers.seeds)
    schedule = schedule_reads(batch, seeded.seed_counts, SEED_THRESHOLDS)
    schedule.launch(
        batch.resident.kernels,
        "chain_and_filter",
        read_bounds=batch.read_bounds,
        seed_bounds=seeded.seed_bounds,
        limits=batch.options_as("ChainLimits"),
        options=batch.options_as("ChainFilterOptions"),
        alt_segments=batch.alt_segments,
        **buffers._asdict(),
    )


def filter_seeds(batch: DeviceBatch, seeded: Seeded, buffers: ChainBuffers) -> Chained:
    """Run the seed filter if any read is long, and count what the batch has kept."""
    if buffers.has_long_reads:
        batch.launch(
            "score_seeds",
            seeded.seed_count,
            header=batch.index.header,
            text=batch.index.text,
            segment_bounds=batch.index.segment_bounds,
            packed_reads=batch.packed_reads,
            read_bounds=batch.read_bounds,
            read_count=np.uint32(batch.read_count),
            scoring=batch.options_as("Scoring"),
            seed_bounds=seeded.seed_bounds,
            min_seed_scores=buffers.min_seed_scores,
            seeds=buffers.seeds,
            kept_counts=buffers.kept_counts,
        )
    kept_bounds, total = batch.prefix_sum(buffers.kept_counts)
    chain_count, seed_count = divmod(total, 1 << 32)  # see KeptCounts in kernels/batch.h
    return Chained(buffers.seeds, buffers.chains, kept_bounds, chain_count, seed_count)
