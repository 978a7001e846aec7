"""Launches the kernels of `kernels/cigar.h` and `sam_records.h`, and downloads the SAM."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from align_bwamem.gpu.batch import DeviceBatch
from align_bwamem.gpu.hits import Marked, SamBatch
from align_bwamem.gpu.program import Argument
from align_bwamem.sam_problem import settings_of
from align_bwamem.sam_settings import read_group_tag
from hetbench import Answer, Array, Buffer, Problem

TEXT_PIECES = 4  # that the SAM is written and downloaded in


class Aligned(NamedTuple):
    """The alignments with their CIGARs, under the names of the kernels' parameters."""

    alignment_bounds: Buffer
    alignments: Buffer
    alignment_count: np.uint32
    words: Buffer


def texts_of(problem: Problem, reads: slice) -> dict[str, Array]:
    """The reads' names and qualities, which only `write_records` needs."""
    bounds, name_bounds = problem.arrays["bounds"], problem.arrays["name_bounds"]
    return {
        "names": problem.arrays["names"][name_bounds[reads.start] : name_bounds[reads.stop]],
        "qualities": problem.arrays["qualities"][bounds[reads.start] : bounds[reads.stop]],
    }


def compute_cigars(sam: SamBatch, marked: Marked) -> Aligned:
    batch, device, kernels = sam.batch, sam.batch.device, sam.kernels
    counts = device.empty(batch.read_count, np.uint64)
    sam.schedule.launch(
        kernels, "count_alignments", rules=sam.rules, counts=counts, **marked._asdict()
    )
    alignment_bounds, count = batch.prefix_sum(counts)
    alignments = sam.empty(count, "Alignment")
    sam.schedule.launch(
        kernels,
        "list_alignments",
        scoring=sam.scoring,
        rules=sam.rules,
        alignment_bounds=alignment_bounds,
        alignments=alignments,
        **marked._asdict(),
    )
    inputs: dict[str, Argument] = {
        "scoring": sam.scoring,
        "rules": sam.rules,
        "text": batch.index.text,
        "packed_reads": batch.packed_reads,
        "read_bounds": batch.read_bounds,
        "ranked_hits": marked.ranked_hits,
        "alignments": alignments,
        "alignment_count": np.uint32(count),
        "order": device.empty(count, np.uint32),
    }
    word_counts = device.empty(count, np.uint64)
    kernels.launch(
        "size_cigars", count, counts=word_counts, taken=device.zeros(2, np.uint32), **inputs
    )
    word_bounds, word_count = batch.prefix_sum(word_counts)
    batch.check_room(word_count, np.dtype(np.uint32).itemsize)
    words = device.empty(word_count, np.uint32)
    kernels.launch("compute_cigars", count, word_bounds=word_bounds, words=words, **inputs)
    return Aligned(alignment_bounds, alignments, np.uint32(count), words)


def write_records(
    sam: SamBatch, marked: Marked, aligned: Aligned, texts: Mapping[str, Buffer]
) -> Answer:
    """`texts` has the arrays of `texts_of`."""
    batch, device, arrays = sam.batch, sam.batch.device, sam.problem.arrays
    count, read_group = int(aligned.alignment_count), read_group_tag(settings_of(sam.problem))
    name_bounds = arrays["name_bounds"][sam.reads.start : sam.reads.stop + 1]
    inputs: dict[str, Argument] = {
        "rules": sam.rules,
        "text": batch.index.text,
        "contig_bounds": sam.contig_bounds,
        "read_group": device.upload(np.frombuffer(read_group, np.uint8)),
        "read_group_length": np.uint32(len(read_group)),
        "packed_reads": batch.packed_reads,
        "read_bounds": batch.read_bounds,
        "ends": sam.ends,
        "name_bounds": device.upload((name_bounds - name_bounds[0]).view(np.uint64)),
        "has_qualities": np.uint32(texts["qualities"].shape[0] > 0),
        **texts,
        **marked._asdict(),
        "alignment_bounds": aligned.alignment_bounds,
        "alignments": aligned.alignments,
        "words": aligned.words,
    }
    for noun in ("contig_name", "contig_comment"):
        inputs[f"{noun}s"] = device.upload(arrays[f"{noun}s"])
        inputs[f"{noun}_bounds"] = device.upload(arrays[f"{noun}_bounds"].astype(np.uint64))

    def launch(is_measuring: bool, numbers: range, record_bounds: Buffer, text: Buffer) -> None:
        sam.kernels.launch(
            "write_records",
            len(numbers),
            first_alignment=np.uint32(numbers.start),
            alignment_count=np.uint32(len(numbers)),
            is_measuring=np.uint32(is_measuring),
            record_bounds=record_bounds,
            sam=text,
            **inputs,
        )

    lengths = device.empty(count, np.uint64)
    launch(True, range(count), lengths, device.empty(0, np.uint8))
    record_bounds, byte_count = batch.prefix_sum(lengths)
    batch.check_room(byte_count, 1)
    byte_counts = device.empty(batch.read_count, np.uint32)
    sam.kernels.launch(
        "count_bytes",
        batch.read_count,
        alignment_bounds=aligned.alignment_bounds,
        record_bounds=record_bounds,
        read_count=np.uint32(batch.read_count),
        byte_counts=byte_counts,
    )
    text = _write_and_download(
        batch, record_bounds, lambda numbers, piece: launch(False, numbers, record_bounds, piece)
    )
    return {"byte_count": device.download(byte_counts), "sam": text}


def _write_and_download(
    batch: DeviceBatch, record_bounds: Buffer, write: Callable[[range, Buffer], None]
) -> Array:
    """The text, each piece of which is downloaded while `write` makes the next."""
    device, queue = batch.device, batch.resident.side_queue()
    offsets = device.download(record_bounds)
    text, count = device.host_array(int(offsets[-1]), np.uint8), len(offsets) - 1
    step = -(-count // TEXT_PIECES)
    for first in range(0, count, step):
        end = min(first + step, count)
        target = text[offsets[first] : offsets[end]]
        piece = device.empty(len(target), np.uint8)
        write(range(first, end), piece)
        device.synchronize()
        queue.download(piece, target)
    queue.wait()
    return text
