"""The stage SAM on the device. `kernels/postprocess.h` says how each step maps to threads.

Only the insert sizes are estimated on the host. They need the distances of a whole batch of bwa's.
So if the hits do not fit on the device at once, they go there in parts twice: for their distances,
and then for their records.
"""

from collections.abc import Callable, Mapping

import numpy as np

from align_bwamem import answer
from align_bwamem.gpu import pairs, records
from align_bwamem.gpu.batch import DeviceBatch, TooLargeError
from align_bwamem.gpu.hits import Hits, SamBatch, Scratch
from align_bwamem.gpu.parts import in_parts
from align_bwamem.gpu.resident import Resident
from align_bwamem.gpu.side_queue import SideUpload
from align_bwamem.postprocess import insert_size
from align_bwamem.problem import SAM
from align_bwamem.sam_problem import at_stage, regions_stage, settings_of
from align_bwamem.traits import MAX_DEVICE_SAM_LENGTH
from hetbench import Accelerator, Answer, Array, Buffer, Problem

MAX_CONTIG_LENGTH = 2**32 - 2  # see `put_digits` in kernels/text.h
# This many deviations from the mean insert size, erfc is subnormal, and each library rounds it in
# its own way. Only -I can allow such a distance, and only longer reads can pay its penalty.
SUBNORMAL_DEVIATIONS, SUBNORMAL_READ_LENGTH = 37, 250


def can_write_sam(problem: Problem, device: Accelerator) -> bool:
    """Whether the device can do it exactly. MAPQ needs doubles, which some OpenCL devices lack."""
    longest_read = np.diff(problem.arrays["bounds"]).max(initial=0)
    if (given := settings_of(problem).insert_size) and longest_read > SUBNORMAL_READ_LENGTH:
        mean, deviation, high, low = given
        if max(high - mean, mean - low) > SUBNORMAL_DEVIATIONS * deviation > 0:
            return False
    return bool(
        (device.info.backend == "cuda" or device.queue.device.double_fp_config)
        and longest_read <= MAX_DEVICE_SAM_LENGTH
        and np.diff(problem.arrays["contig_bounds"]).max() <= MAX_CONTIG_LENGTH
    )


def align_to_sam(
    resident: Resident,
    device: Accelerator,
    problem: Problem,
    align_batch: Callable[[DeviceBatch], Mapping[str, Buffer]],
    align_parts: Callable[[Problem, float], Answer],
) -> Answer:
    """Both functions give the regions. `align_parts` is for reads that do not fit at once."""
    reads = slice(0, len(problem.arrays["ends"]))
    earlier = at_stage(problem, regions_stage(problem))
    regions_on_host = None
    try:
        batch = DeviceBatch(resident, device, earlier, reads)
        with _upload_texts(batch, problem, reads) as texts:
            try:
                regions = align_batch(batch)
            except TooLargeError as error:
                regions_on_host = align_parts(earlier, error.excess)
                regions = _upload_regions(batch, regions_on_host, reads)
            sam = SamBatch(batch, problem, reads, regions)
            texts.send()
            found, scratch = sam.dedup()
            sizes = _insert_sizes(problem, lambda: pairs.count_distances(sam, found))
            return _finish(sam, found, scratch, sizes, texts)
    except TooLargeError as error:
        excess = error.excess
    regions_on_host = regions_on_host or align_parts(earlier, excess)
    return _sam_in_parts(resident, device, problem, regions_on_host, excess)


def _upload_regions(batch: DeviceBatch, regions: Answer, reads: slice) -> Mapping[str, Buffer]:
    counts = regions["region_count"]
    first, count = int(counts[: reads.start].sum()), int(counts[reads].sum())
    batch.check_room(count, batch.size_of("SeedExtension"))  # which is no smaller than a region
    levels = zip(answer.LEVELS[batch.stage], (reads, slice(first, first + count)), strict=True)
    return {
        name: batch.device.upload(regions[name][part])
        for level, part in levels
        for name in level.arrays
    }


def _sam_in_parts(
    resident: Resident, device: Accelerator, problem: Problem, regions: Answer, excess: float
) -> Answer:
    earlier, ends = at_stage(problem, regions_stage(problem)), problem.arrays["ends"]

    def upload(part_device: Accelerator, reads: slice) -> SamBatch:
        batch = DeviceBatch(resident, part_device, earlier, reads)
        return SamBatch(batch, problem, reads, _upload_regions(batch, regions, reads))

    def count_distances(part_device: Accelerator, reads: slice) -> Array:
        sam = upload(part_device, reads)
        return pairs.count_distances(sam, sam.dedup()[0])

    def write(part_device: Accelerator, reads: slice) -> Answer:
        sam = upload(part_device, reads)
        with _upload_texts(sam.batch, problem, reads) as texts:
            found, scratch = sam.dedup()
            texts.send()
            return _finish(sam, found, scratch, sizes, texts)

    whole = slice(0, len(ends))
    sizes = _insert_sizes(
        problem, lambda: np.concatenate(in_parts(device, count_distances, whole, excess, ends))
    )
    return answer.concatenate(SAM, in_parts(device, write, whole, excess, ends))


def _upload_texts(batch: DeviceBatch, problem: Problem, reads: slice) -> SideUpload:
    texts = records.texts_of(problem, reads)
    batch.check_room(sum(map(len, texts.values())), 1)
    return SideUpload(batch.device, batch.resident.side_queue(), texts)


def _insert_sizes(problem: Problem, count_distances: Callable[[], Array]) -> Array | None:
    """A row for each of bwa's batches, or None if there are no pairs."""
    if not problem.arrays["ends"].any():
        return None
    bounds = problem.arrays["batch_bounds"]
    return np.array(insert_size.by_batch(settings_of(problem), bounds, count_distances))


def _finish(
    sam: SamBatch, found: Hits, scratch: Scratch, sizes: Array | None, texts: SideUpload
) -> Answer:
    """All that follows dedup."""
    if sizes is None:
        marked, _ = sam.mark(found, scratch)
    else:
        on_device = pairs.upload_sizes(sam, sizes)
        longest_contig = np.diff(sam.problem.arrays["contig_bounds"]).max()
        spread = max((sizes["high"] - sizes["low"]).max(), 1)
        max_window = int(min(spread + sam.batch.max_length, longest_contig))
        found, scratch = pairs.rescue_mates(sam, found, on_device, max_window)
        marked, first_printed = sam.mark(found, scratch)
        if not sam.rules["skips_pairing"]:
            pairs.pair_hits(sam, marked, first_printed, on_device, scratch)
    aligned = records.compute_cigars(sam, marked)
    return records.write_records(sam, marked, aligned, texts.wait())
