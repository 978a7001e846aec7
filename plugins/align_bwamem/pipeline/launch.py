"""Starts `bench align`: this thread opens the device, while others load code and files."""

import contextlib
import ctypes
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING

from align_bwamem.index.names import index_paths, index_prefix
from align_bwamem.io import profile as stages
from align_bwamem.pipeline.request import AlignRequest
from align_bwamem.problem import EXTEND
from align_bwamem.traits import reaches
from align_bwamem.workers import in_background
from hetbench import InputError, Runner

if TYPE_CHECKING:
    from align_bwamem.pipeline.source import Batches

# The thread that drives a GPU asks for the GIL hundreds of times per batch, and by default waits
# for up to 5 ms each time.
SWITCH_SECONDS = 0.0002
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # from <malloc.h>
MALLOC_BYTES = {M_TRIM_THRESHOLD: 1 << 30, M_TOP_PAD: 64 << 20, M_MMAP_THRESHOLD: 32 << 20}


def launch(
    request: AlignRequest,
    output: Path | None,
    variant: str | None,
    device: str | None,
    shows_profile: bool,
) -> None:
    profile = stages.Profile()
    uses_gpu: Future[bool] = Future()

    def load() -> "Batches":
        from align_bwamem.pipeline import source, stream  # noqa: F401 (loaded meanwhile)

        return source.started_batches(request, profile, uses_gpu.result)

    _keep_freed_memory()
    with _switching_often():
        in_background(lambda: _read_through(index_paths(index_prefix(request.reference)).values()))
        loading = in_background(load)
        runner = Runner("align_bwamem", variant=variant, device=device, threads=request.threads)
        if request.output_format == "sam" and not reaches(runner.variant, EXTEND):
            raise InputError(f"{runner.variant.name} stops after chaining; use --format chains")
        uses_gpu.set_result(runner.device.info.is_gpu)
        batches = loading.result()
        from align_bwamem.pipeline import first_run, stream
        from hetbench.jit import compiling_ahead

        parts = first_run.parts_for(
            runner.variant, request, bool(batches.unaligned), batches.longest_read
        )
        cores = runner.device.threads
        with compiling_ahead(first_run.compile_part, parts, cores, is_quiet=request.is_quiet):
            inputs = stream.open_inputs(request, batches, profile)
            stream.align_into(runner, request, inputs, output)
    if shows_profile:
        threads = dict.fromkeys((stages.READING, stages.PARSING), 1 + bool(request.mates))
        threads |= dict.fromkeys((stages.STAGING, stages.POSTPROCESSING), runner.device.threads)
        print(profile.report(threads), file=sys.stderr)


def _keep_freed_memory() -> None:
    """glibc would give each batch's arrays back to the system, and then fault them in again."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for parameter, size in MALLOC_BYTES.items():
            mallopt(parameter, size)


def _read_through(files: Iterable[Path]) -> None:
    """Bring files into the page cache."""
    buffer = bytearray(1 << 22)
    for file in filter(Path.is_file, files):
        with file.open("rb", buffering=0) as stream:
            while stream.readinto(buffer):
                pass


@contextlib.contextmanager
def _switching_often() -> Iterator[None]:
    previous = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(previous)
