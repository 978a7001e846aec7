"""Unaligned BAM, CRAM and SAM as input: `samtools fastq` gives their reads."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from align_bwamem.io import samtools
from align_bwamem.io.pairs import feeding_command
from align_bwamem.workers import in_background
from hetbench import InputError

KINDS = {b"BAM\1": "BAM", b"CRAM": "CRAM"}
KINDS |= dict.fromkeys((b"@HD\tVN:", b"@SQ\tSN:", b"@RG\tID:", b"@PG\tID:"), "SAM")
BLOCK_BYTES = 4 << 20  # the first block must hold the header
# A CRAM file ends with an empty container of up to 38 bytes, whose position spells EOF.
CRAM_END, CRAM_END_BYTES = b"\xe0EOF", 38


class Tags(NamedTuple):
    """Which of a record's tags become its read's comment."""

    are_kept: bool = False
    keeps_read_group: bool = True


def kind_of(head: bytes) -> str | None:
    """The format that a file's first, inflated bytes show, if it is one of these."""
    return next((kind for magic, kind in KINDS.items() if head.startswith(magic)), None)


@contextlib.contextmanager
def as_fastq(
    path: Path, kind: str, stream: io.BufferedReader, tags: Tags
) -> Iterator[tuple[list[str], BinaryIO]]:
    """The @RG lines of the tags that are kept, and the reads. Errors come when the block ends."""
    advice = f"feed it with `{feeding_command(path)} | bench align -p REFERENCE -`"
    samtools.require_pysam(f"{path}: is {kind}; {advice}. Reading it directly")
    first = stream.read(BLOCK_BYTES)
    header = _header_lines(path, first)
    if any(line.startswith("@SQ\t") for line in header):
        raise InputError(f"{path}: is aligned {kind}, whose mates may be far apart; {advice}")
    commands = [["fastq", *(["-T", "*"] if tags.are_kept else []), "-"]]
    if tags.are_kept and not tags.keeps_read_group:
        commands.insert(0, ["view", "-u", "-x", "RG", "-"])
    with contextlib.ExitStack() as last, samtools.started(path, commands) as pipe:
        feeding = in_background(lambda: _feed(pipe, kind, first, stream))
        if path.is_file():  # the stream may be closed only once the feeder has left it
            last.callback(feeding.exception)
        groups = [line for line in header if line.startswith("@RG\t")]
        yield groups if tags.are_kept and tags.keeps_read_group else [], pipe.output
        if not pipe.input.closed:  # samtools has stopped early, and the feeder may wait on a pipe
            pipe.wait()
        feeding.result()
        pipe.wait()


def _header_lines(path: Path, first: bytes) -> list[str]:
    with samtools.started(path, [["view", "-H", "--no-PG", "-"]]) as pipe:
        in_background(lambda: _feed(pipe, "", first, io.BytesIO()))
        text = pipe.output.read()
        pipe.wait()
    return text.decode(errors="surrogateescape").split("\n")


def _feed(pipe: samtools.Pipe, kind: str, block: bytes, stream: BinaryIO) -> None:
    """Pass the file on. htslib would only warn of a CRAM file that is cut between containers."""
    tail = b""
    try:
        with contextlib.suppress(BrokenPipeError):
            while block:
                pipe.input.write(block)
                tail = (tail + block[-CRAM_END_BYTES:])[-CRAM_END_BYTES:]
                block = stream.read(BLOCK_BYTES)
            if kind == "CRAM" and CRAM_END not in tail:
                raise EOFError
    finally:
        pipe.end_input()
