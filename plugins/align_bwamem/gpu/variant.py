"""The `cuda` and `opencl` variants. `kernels/pipeline.h` says how each stage maps to threads."""

import functools
from collections.abc import Callable

from align_bwamem import answer
from align_bwamem.gpu import chaining, output
from align_bwamem.gpu.batch import DeviceBatch, TooLargeError
from align_bwamem.gpu.extension import extend_chains
from align_bwamem.gpu.mate_search import search_mates
from align_bwamem.gpu.resident import Resident, make_resident
from align_bwamem.gpu.seeding import Seeded, find_smems
from align_bwamem.problem import CHAIN, MATE_SEARCH, SAM, SMEMS, Aligner, require_same_index
from hetbench import Accelerator, Answer, Problem


def defines(block: int, unit_threads: int) -> dict[str, int]:
    return {"SEEDING_BLOCK": block, "SEEDING_BLOCKS_PER_UNIT": max(unit_threads // block, 1)}


def setup(problem: Problem, device: Accelerator, block: int, unit_threads: int) -> Aligner:
    def align_batch(batch: DeviceBatch) -> Answer:
        seeded = find_smems(batch, "find_smems", batch.read_count, block)
        return run_later_stages(batch, seeded, chaining.chain_and_filter)

    resident = make_resident(problem, device, f"tuned{device.suffix}", defines(block, unit_threads))
    return require_same_index(problem, functools.partial(align_in_batches, resident, align_batch))


def run_later_stages(
    batch: DeviceBatch,
    seeded: Seeded,
    chain_and_filter: Callable[[DeviceBatch, Seeded, chaining.ChainBuffers], None],
) -> Answer:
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
    align_batch: Callable[[DeviceBatch], Answer],
    problem: Problem,
    device: Accelerator,
) -> Answer:
    """Align all reads as one batch if that fits, and else in halves, down to single reads."""
    if problem.params["stage"] == SAM:
        from align_bwamem.postprocess.sam_stage import align_to_sam  # as other stages need none

        run = functools.partial(align_in_batches, resident, align_batch, device=device)
        return align_to_sam(problem, device, run)
    if problem.params["stage"] == MATE_SEARCH:
        return {"matches": search_mates(resident, device, problem, problem.arrays["searches"])}
    bounds = problem.arrays["bounds"]
    parts, pending = [], [bounds] if len(bounds) > 1 else []
    while pending:
        part = pending.pop()
        try:
            if part is bounds:
                return align_batch(DeviceBatch(resident, device, problem, part))
            with device.temporary():
                parts.append(align_batch(DeviceBatch(resident, device, problem, part)))
        except TooLargeError:
            if len(part) == 2:  # the bounds of a single read
                raise
            pending += [part[len(part) // 2 :], part[: len(part) // 2 + 1]]
    return answer.concatenate(problem.params["stage"], parts)
