"""Launches the kernels of `kernels/output.h`, which gather the answer of a stage."""

import numpy as np

from align_bwamem.answer import LEVELS
from align_bwamem.gpu.batch import DeviceBatch
from align_bwamem.gpu.chaining import Chained
from align_bwamem.gpu.extension import Extended
from align_bwamem.gpu.program import Argument
from align_bwamem.gpu.seeding import Seeded
from hetbench import Buffer

Buffers = dict[str, Buffer]  # an answer that is still on the device


def emit_smems(batch: DeviceBatch, seeded: Seeded, seeds: Buffer) -> Buffers:
    counts = batch.device.empty(batch.read_count, np.uint64)
    batch.launch(
        "count_smems",
        batch.read_count,
        read_count=np.uint32(batch.read_count),
        read_states=seeded.read_states,
        counts=counts,
    )
    smem_bounds, smem_count = batch.prefix_sum(counts)
    answer = _empty_answer(batch, smem_count, seeded.seed_count)
    batch.launch(
        "emit_smems",
        batch.read_count,
        read_count=np.uint32(batch.read_count),
        read_states=seeded.read_states,
        smem_bounds=smem_bounds,
        smems=seeded.smems,
        seed_bounds=seeded.seed_bounds,
        seeds=seeds,
        max_occurrences=np.uint32(batch.options.max_occurrences),
        smem_counts=answer["match_count"],
        seed_counts=answer["located"],
        begins=answer["begin"],
        ends=answer["end"],
        occurrences=answer["occurrences"],
        positions=answer["position"],
    )
    return answer


def emit_chains(batch: DeviceBatch, seeded: Seeded, chained: Chained) -> Buffers:
    answer = _empty_answer(batch, chained.chain_count, chained.seed_count)
    counts = batch.device.empty(chained.chain_count + 1, np.uint64)
    kept: dict[str, Argument] = {
        "read_count": np.uint32(batch.read_count),
        "seed_bounds": seeded.seed_bounds,
        "kept_bounds": chained.kept_bounds,
        "seeds": chained.seeds,
        "chains": chained.chains,
    }
    batch.launch(
        "emit_chains",
        max(batch.read_count, chained.chain_count + 1),
        read_states=seeded.read_states,
        chain_counts=answer["chain_count"],
        repeat_bases=answer["repeat_bases"],
        seed_counts=answer["seed_count"],
        weights=answer["weight"],
        counts=counts,
        **kept,
    )
    batch.launch(
        "emit_seeds",
        chained.chain_count,
        slots=batch.prefix_sum(counts)[0],
        begins=answer["begin"],
        positions=answer["position"],
        lengths=answer["length"],
        scores=answer["score"],
        **kept,
    )
    return answer


def emit_regions(
    batch: DeviceBatch, seeded: Seeded, chained: Chained, extended: Extended
) -> Buffers:
    counts = batch.device.empty(chained.chain_count + 1, np.uint64)
    batch.launch(
        "count_regions",
        chained.chain_count + 1,
        chain_count=np.uint32(chained.chain_count),
        selected_counts=extended.selection.counts,
        counts=counts,
    )
    region_bounds, region_count = batch.prefix_sum(counts)
    answer = _empty_answer(batch, region_count)
    batch.launch(
        "emit_regions",
        max(batch.read_count, chained.chain_count),
        read_count=np.uint32(batch.read_count),
        read_states=seeded.read_states,
        kept_bounds=chained.kept_bounds,
        region_bounds=region_bounds,
        kept_chains=extended.kept_chains,
        extensions=extended.extensions,
        selected=extended.selection.selected,
        region_counts=answer["region_count"],
        repeat_bases=answer["repeat_bases"],
        begins=answer["begin"],
        ends=answer["end"],
        text_begins=answer["text_begin"],
        text_ends=answer["text_end"],
        scores=answer["score"],
        path_scores=answer["path_score"],
        bands=answer["band"],
        seed_lengths=answer["seed_length"],
        has_coverages=np.uint32("seed_coverage" in answer),
        seed_coverages=answer.get("seed_coverage", batch.device.empty(0, np.int32)),
    )
    return answer


def _empty_answer(batch: DeviceBatch, *sizes: int) -> Buffers:
    """The arrays of the batch's answer. `sizes` are those of the levels below the reads."""
    return {
        name: batch.device.empty(size, dtype)
        for level, size in zip(LEVELS[batch.stage], (batch.read_count, *sizes), strict=True)
        for name, dtype in level.arrays.items()
    }
