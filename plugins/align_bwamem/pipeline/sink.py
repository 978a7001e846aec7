"""Where `bench align`'s text goes: into its output, or through samtools to be sorted or packed."""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

from align_bwamem.index.genome import Contig
from align_bwamem.io import samtools
from align_bwamem.pipeline.request import COMPRESSIONS, AlignRequest, container_of
from hetbench import (
    InputError,
    available_memory,
    open_output,
    scratch_folder,
    usable_threads,
    write_whole,
)
from hetbench.sequences import read_fasta

# The sort gets samtools' default for each thread, but at most a share of the free memory.
SORT_BYTES_PER_THREAD, MIN_SORT_BYTES_PER_THREAD, SORT_MEMORY_SHARE = 768 << 20, 1 << 20, 0.25
MAX_BAI_CONTIG_LENGTH = 1 << 29
PROBE_BYTES = 1 << 20
# CRAM 3.1, which is htslib's default, is not read by older GATK, Picard and IGV.
FORMATS = {"SAM": "sam", "BAM": "bam", "CRAM": "cram,version=3.0"}
INDEX_SUFFIXES = {"BAM": (".bai", ".csi"), "CRAM": (".crai",)}


@contextlib.contextmanager
def open_sink(
    request: AlignRequest, output: Path | None, header: bytes, contigs: Sequence[Contig]
) -> Iterator[BinaryIO]:
    """A stream for the records, which has been given the header."""
    if not request.needs_samtools(output):
        with open_output(output) as stream, _compressing(output, stream) as packed:
            packed.write(header)
            yield packed
        return
    container = container_of(output)
    _check_contigs(header, contigs)
    file = output if output and _is_file_name(output) else None
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(scratch_folder(file.resolve().parent if file else None))
        if container == "CRAM":
            header = _with_checksums(header, request.reference, folder)
        index, target = None, "-"
        if file and request.sorts and container != "SAM":
            index = Path(f"{file}{_index_suffix(container, contigs)}")
            target = f"/dev/stdout##idx##index{index.suffix}"
        # The files take their names in the reverse order: the output, and then its index.
        if index:
            stack.push(lambda error, *_: None if error else index.touch())  # or it seems stale
            index_draft = stack.enter_context(write_whole(index))
        stream = stack.enter_context(open_output(output))
        commands = _commands(request, container, target)
        with samtools.started(output or "standard output", commands, stream, folder) as pipe:
            try:
                pipe.input.write(_with_version_first(header))
                yield pipe.input
            except BrokenPipeError:
                _wait(pipe, stream if file else None)  # which raises the cause
                raise
            pipe.end_input()
            _wait(pipe, stream if file else None)
        if index:
            with (folder / f"index{index.suffix}").open("rb") as written:
                shutil.copyfileobj(written, index_draft)
            index_draft.flush()
        if file:
            _remove_old_indexes(file, container)


def _wait(pipe: samtools.Pipe, draft: BinaryIO | None) -> None:
    """samtools does not always say that the disk is full, so a failure is followed by a probe."""
    try:
        pipe.wait()
    except InputError:
        if draft:
            draft.seek(0, os.SEEK_END)
            draft.write(bytes(PROBE_BYTES))
            draft.flush()
        raise


def _is_file_name(path: Path) -> bool:
    """Whether an index and temporary files belong beside it, which is not so for a stream."""
    is_descriptor = path == Path("/dev/stdout") or path.parent == Path("/dev/fd")
    return not is_descriptor and (path.is_file() or not path.exists())


def _compressing(
    output: Path | None, stream: BinaryIO
) -> contextlib.AbstractContextManager[BinaryIO]:
    if not output or output.suffix.lower() not in COMPRESSIONS:
        return contextlib.nullcontext(stream)
    return xopen(stream, "wb", threads=0, format=output.suffix.lower()[1:])


def _commands(request: AlignRequest, container: str, target: str) -> list[samtools.Command]:
    threads = usable_threads(request.threads)
    common = ["--no-PG", "-@", str(threads)]
    final = [*common, "-O", FORMATS[container], *(["--write-index"] if target != "-" else [])]
    if not request.sorts:
        return [["view", "-h", *final, "-"]]
    memory = min(SORT_BYTES_PER_THREAD, int(SORT_MEMORY_SHARE * available_memory() / threads))
    sort = ["sort", "-m", str(max(memory, MIN_SORT_BYTES_PER_THREAD)), "-T", "sort"]
    if not request.marks_duplicates:
        return [[*sort, *final, "-o", target, "-"]]
    return [
        ["fixmate", "-m", "-u", *common, "-", "-"],
        [*sort, "-u", *common, "-"],
        ["markdup", "-T", "markdup", *final, "-", target],
    ]


def _check_contigs(header: bytes, contigs: Sequence[Contig]) -> None:
    """htslib would make a record unmapped if -H has left its contig out of the header."""
    lines = (line.split(b"\t") for line in header.splitlines() if line.startswith(b"@SQ\t"))
    tags = [{field[:2]: field[3:] for field in fields} for fields in lines]
    lengths = {line.get(b"SN"): line.get(b"LN") for line in tags}
    for contig in contigs:
        if contig.length and lengths.get(contig.name) != b"%d" % contig.length:
            raise InputError(
                f"-H has @SQ lines, but none for {contig.name.decode(errors='replace')!r} with its "
                f"length of {contig.length}; only unsorted SAM can be written so"
            )


def _with_version_first(header: bytes) -> bytes:
    """bwa puts an @HD line from -H after the @SQ lines, but the format wants it first."""
    return b"".join(sorted(header.splitlines(True), key=lambda line: not line.startswith(b"@HD\t")))


def _with_checksums(header: bytes, reference: Path, folder: Path) -> bytes:
    """Give each @SQ line the MD5 and the path by which a CRAM file names its reference.

    Each contig's letters go into `folder` for htslib. Given the FASTA file itself, it would write
    an index beside it, and would refuse gzip and uneven lines.
    """
    tags, path = {}, bytes(reference.absolute())
    for record in read_fasta(reference):
        letters = record.letters.upper()
        checksum = hashlib.md5(letters, usedforsecurity=False).hexdigest()
        (folder / checksum).write_bytes(letters)
        name = record.header.encode(errors="surrogateescape").split()[0]
        tags[name] = b"\tM5:%s\tUR:%s" % (checksum.encode(), path)

    def tagged(line: re.Match[bytes]) -> bytes:
        return re.sub(rb"\t(M5|UR):[^\t]*", b"", line[0]) + tags.get(line[1], b"")

    return re.sub(rb"(?m)^@SQ.*?\tSN:([^\t\n]*).*", tagged, header)


def _index_suffix(container: str, contigs: Sequence[Contig]) -> str:
    if container == "CRAM":
        return ".crai"
    return ".csi" if max(contig.length for contig in contigs) > MAX_BAI_CONTIG_LENGTH else ".bai"


def _remove_old_indexes(output: Path, container: str) -> None:
    """Tools would use an index of the file that is being replaced, and give wrong reads."""
    suffixes = INDEX_SUFFIXES.get(container, ())
    for suffix in suffixes:
        Path(f"{output}{suffix}").unlink(missing_ok=True)
    if suffixes and output.exists():  # Picard names the index so
        output.with_suffix(suffixes[0]).unlink(missing_ok=True)
