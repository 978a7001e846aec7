"""The pipeline of `bench align`, which takes a few batches at a time so that memory stays bounded.

Each input file has threads that inflate it and one that parses it. Each batch that is under way
has a thread that takes it through the stages: it queues its problems for the calling thread, which
drives the variant, and its slices for the workers. One more thread writes the batches in order.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from align_bwamem.index.layout import Index
from align_bwamem.index.store import find_index
from align_bwamem.io import pairs
from align_bwamem.io import profile as stages
from align_bwamem.io.batches import Pieces, joined
from align_bwamem.io.overlap import DeviceThread, map_ahead
from align_bwamem.io.profile import Profile
from align_bwamem.io.sam_header import header
from align_bwamem.io.text import contigs_of
from align_bwamem.pipeline.remarks import Remarks, Tally, remarks_on
from align_bwamem.pipeline.request import AlignRequest
from align_bwamem.pipeline.sink import open_sink
from align_bwamem.pipeline.source import Batches
from align_bwamem.postprocess.sam_stage import to_records
from align_bwamem.problem import EXPECTED_BASES, MATE_SEARCH, SMEMS, Reads, make_problem
from align_bwamem.sam_problem import Layout, make_sam_problem
from align_bwamem.sam_settings import read_group_id
from align_bwamem.traits import reaches, writes_sam
from align_bwamem.workers import Workers, new_workers
from hetbench import (
    Answer,
    Array,
    HetbenchError,
    Problem,
    Runner,
    show_progress,
)

# Batches under way, beside the one being written. They are fewer if they are large.
MIN_DEPTH, MAX_DEPTH, BASES_UNDER_WAY = 2, 6, 500_000_000
# With a GPU, the threads that read, write and drive the device are the bottleneck, so the workers
# get a lower priority.
WORKERS_NICENESS = 5
TEXT_PIECE_BYTES = 4 << 20
_Kept = TypeVar("_Kept")


@dataclass(frozen=True)
class Inputs:
    index: Index
    batches: Batches
    profile: Profile


def open_inputs(request: AlignRequest, batches: Batches, profile: Profile) -> Inputs:
    index = find_index(request.reference, with_alt=not request.ignores_alt, threads=request.threads)
    return Inputs(index, batches, profile)


def align_into(runner: Runner, request: AlignRequest, inputs: Inputs, output: Path | None) -> None:
    with open_sink(request, output, _header(request, inputs), inputs.index.genome.contigs) as sink:
        try:
            _align(runner, request, inputs, sink, Tally(request, request.needs_samtools(output)))
        except HetbenchError as error:
            if not output:
                error.args = (f"{error}; the output is incomplete",)
            raise


def align_all(runner: Runner, request: AlignRequest, inputs: Inputs, stream: BinaryIO) -> None:
    """`align_into` for an open stream of text."""
    stream.write(_header(request, inputs))
    _align(runner, request, inputs, stream, Tally(request, needs_tags=False))


def _header(request: AlignRequest, inputs: Inputs) -> bytes:
    if request.output_format != "sam":
        return b""
    given = request.sam.header_lines
    groups = {
        read_group_id(line): line for file in inputs.batches.unaligned for line in file.read_groups
    }
    for line in given:
        if line.startswith("@RG\t"):
            groups.pop(read_group_id(line), None)
    settings = request.sam._replace(header_lines=[*given, *groups.values()])
    return header(inputs.index.genome.contigs, settings, inputs.index.is_alt.tolist())


def _align(
    runner: Runner, request: AlignRequest, inputs: Inputs, stream: BinaryIO, tally: Tally
) -> None:
    """Write the output for each batch of reads."""
    profile, device, device_thread = inputs.profile, runner.device, DeviceThread()
    stream.flush()
    with contextlib.ExitStack() as stack:
        workers = Workers(device.threads, device.map)
        if device.info.is_gpu:  # its own threads copy uploads, which must not queue behind slices
            workers = stack.enter_context(new_workers(device.threads, WORKERS_NICENESS))
        shown = show_progress(_activity(runner))
        progress = None if request.is_quiet else stack.enter_context(shown)
        aligner = _BatchAligner(runner, request, inputs, workers, device_thread)
        depth = _depth(request, inputs.batches, workers)

        def write_all() -> None:
            results = map_ahead(aligner.align, inputs.batches.pieces, depth)
            with contextlib.closing(results):
                for remarks, texts in results:
                    tally.add(remarks)
                    with profile.timing(stages.WRITING):
                        stream.writelines(text.data for text in texts)
                        stream.flush()
                    if progress:
                        progress(tally.reads, None, _activity(runner))

        device_thread.serve_during(write_all)
    tally.finish()


def _activity(runner: Runner) -> str:
    return f"{runner.variant.name} on {runner.device.info.name}, reads"


def _depth(request: AlignRequest, batches: Batches, workers: Workers) -> int:
    has_pairs = bool(request.mates or request.is_interleaved or batches.unaligned)
    bases = max(request.batch_bases, request.estimate_bases) if has_pairs else request.batch_bases
    return min(max(BASES_UNDER_WAY // bases, MIN_DEPTH), MAX_DEPTH, workers.threads)


@dataclass(frozen=True)
class _BatchAligner:
    runner: Runner
    request: AlignRequest
    inputs: Inputs
    workers: Workers
    device_thread: DeviceThread

    @property
    def _params(self) -> dict[str, Any]:
        return {**self.request.params, EXPECTED_BASES: self.inputs.batches.expected_bases}

    def align(self, batch: Pieces) -> tuple[Remarks, Sequence[Array]]:
        """What was noticed in the batch's reads, and its output as byte arrays."""
        reads = joined(batch.pieces, self._workers(stages.STAGING).map)
        with self.inputs.profile.timing(stages.STAGING):
            layout = pairs.find_layout(reads, batch.batch_bounds, batch.reads_before)
        batch.pieces.clear()  # frees the chunks
        if self.request.output_format == "sam":
            remarks = remarks_on(self.request, reads, layout, bool(self.inputs.batches.unaligned))
            return remarks, self._sam(reads, layout)
        from align_bwamem.io import formats

        params = self._params
        if self.request.output_format == "smems":
            problem = make_problem(
                self.inputs.index, reads, {**params, **formats.SMEM_PARAMS}, SMEMS
            )
            write: Callable[[Answer], Array]
            write = functools.partial(
                formats.smems_text, reads, contigs_of(self.inputs.index.genome)
            )
        else:
            problem = make_problem(self.inputs.index, reads, params)
            write = functools.partial(formats.chains_text, reads)
        texts = self._workers(stages.POSTPROCESSING).run(write, [self._run(problem)])
        return Remarks(reads.size), texts

    def _sam(self, reads: Reads, layout: Layout) -> Sequence[Array]:
        request = self.request
        problem = make_sam_problem(self.inputs.index, reads, layout, self._params, request.sam)
        if writes_sam(self.runner.variant, int(np.diff(reads.bounds).max(initial=0))):
            return self._run_and_keep(problem, self._copy_text)

        def runs_searches() -> bool:
            """This is asked after a run, since the first run may fall back to another variant."""
            return reaches(self.runner.variant, MATE_SEARCH)

        workers = self._workers(stages.POSTPROCESSING)
        parts = to_records(problem, workers, self._run, runs_searches, request.batch_bases)
        return [part.text for part in parts]

    def _copy_text(self, answer: Answer) -> Sequence[Array]:
        """The SAM in pieces. The device waits for this copy, so all workers share it."""
        starts = range(0, len(answer["sam"]), TEXT_PIECE_BYTES)
        pieces = [answer["sam"][start : start + TEXT_PIECE_BYTES] for start in starts]
        return self.workers.run(np.array, pieces)

    def _run(self, problem: Problem) -> Answer:
        return self._run_and_keep(
            problem, lambda answer: {name: np.array(array) for name, array in answer.items()}
        )

    def _run_and_keep(self, problem: Problem, copy: Callable[[Answer], _Kept]) -> _Kept:
        """The variant's next run overwrites its answer, so `copy` takes what is needed of it."""

        def run() -> _Kept:
            with self.inputs.profile.timing(stages.VARIANT):
                kept = copy(self.runner.run(problem))
            self.inputs.profile.end_start_up()
            return kept

        return self.device_thread.call(run)

    def _workers(self, stage: str) -> Workers:
        def timed_map(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
            return self.workers.map(self.inputs.profile.timed(stage, function), items)

        return self.workers._replace(map=timed_map)
