"""The `cuda` and `opencl` variants. `kernels/pipeline.h` says how each stage maps to threads."""

import functools
from collections.abc import Callable

from align_bwamem import answer
from align_bwamem.gpu import chaining, output
from align_bwamem.gpu.batch import DeviceBatch, TooLargeError
from align_bwamem.gpu.extension import extend_chains
from align_bwamem.gpu.mate_search import search_mates
from align_bwamem.gpu.output import Buffers
from align_bwamem.gpu.parts import in_parts
from align_bwamem.gpu.resident import Resident, make_resident
from align_bwamem.gpu.seeding import Seeded, find_smems, launch_rounds
from align_bwamem.problem import CHAIN, MATE_SEARCH, SAM, SMEMS, Aligner, require_same_index
from hetbench import Accelerator, Answer, Problem


def defines(block: int, unit_threads: int) -> dict[str, int]:
    return {"SEEDING_BLOCK": block, "SEEDING_BLOCKS_PER_UNIT": max(unit_threads // block, 1)}


def setup(problem: Problem, device: Accelerator, block: int, unit_threads: int) -> Aligner:
    threads = device.info.compute_units * max(unit_threads // block, 1) * block

    def align_batch(batch: DeviceBatch) -> Buffers:
        seeded = find_smems(batch, functools.partial(launch_rounds, batch, threads, block))
        return run_later_stages(batch, seeded, chaining.chain_and_filter)

    resident = make_resident(problem, device, f"tuned{device.suffix}", defines(block, unit_threads))
    return require_same_index(problem, functools.partial(align_in_batches, resident, align_batch))


def run_later_stages(
    batch: DeviceBatch,
    seeded: Seeded,
    chain_and_filter: Callable[[DeviceBatch, Seeded, chaining.ChainBuffers], None],
) -> Buffers:
    """Run the stages after seeding, up to the one that the problem asks for."""
    if batch.stage == SMEMS:
        seeds = chaining.allocate_seeds(batch, seeded)
        chaining.locate_seeds(batch, seeded, seeds)
        return output.emit_smems(batch, seeded, seeds)
    buffers = chaining.allocate_chains(batch, seeded)
    chain_and_filter(batch, seeded, buffers)
    chained = chaining.filter_seeds(batch, seeded, buffers)
    if batch.stage == CHAIN:
        return output.emit_chains(batch, seeded, chained)
    return output.emit_regions(batch, seeded, chained, extend_chains(batch, seeded, chained))


def align_in_batches(
    resident: Resident,
    align_batch: Callable[[DeviceBatch], Buffers],
    problem: Problem,
    device: Accelerator,
) -> Answer:
    """Align all reads as one batch if that fits, and else in parts, down to single reads."""
    stage, reads = problem.params["stage"], slice(0, len(problem.arrays["bounds"]) - 1)
    if stage == MATE_SEARCH:
        return {"matches": search_mates(resident, device, problem, problem.arrays["searches"])}
    if not reads.stop:
        return answer.concatenate(stage, [])

    def align_parts(asked: Problem, excess: float) -> Answer:
        parts = in_parts(
            device, functools.partial(_align, resident, align_batch, asked), reads, excess
        )
        return answer.concatenate(asked.params["stage"], parts)

    if stage == SAM:
        from align_bwamem.gpu import sam  # these load numba's code, which other stages do not need
        from align_bwamem.postprocess import sam_stage

        if sam.can_write_sam(problem, device):
            return sam.align_to_sam(resident, device, problem, align_batch, align_parts)
        run = functools.partial(align_in_batches, resident, align_batch, device=device)
        return sam_stage.align_to_sam(problem, device, run)
    try:
        return _align(resident, align_batch, problem, device, reads)
    except TooLargeError as error:
        excess = error.excess
    return align_parts(problem, excess)


def _align(
    resident: Resident,
    align_batch: Callable[[DeviceBatch], Buffers],
    problem: Problem,
    device: Accelerator,
    reads: slice,
) -> Answer:
    buffers = align_batch(DeviceBatch(resident, device, problem, reads))
    return {name: device.download(buffer) for name, buffer in buffers.items()}
