"""Finds a genome's index: beside its FASTA file, or else in the cache, building it if needed."""

import contextlib
import functools
import hashlib
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from align_bwamem.index import genome as genomes
from align_bwamem.index.alt import find_alt
from align_bwamem.index.files import (
    BadIndexError,
    damaged,
    have_same_header,
    read_index,
    write_index,
)
from align_bwamem.index.genome import Genome
from align_bwamem.index.layout import Index
from align_bwamem.index.names import has_files, index_paths, index_prefix
from align_bwamem.index.remembered import remembered
from align_bwamem.workers import new_workers
from hetbench import (
    InputError,
    InputWarning,
    cache_path,
    check_writable,
    hold_lock,
    show_progress,
    write_whole,
)
from hetbench.sequences import read_fasta

# Part of a cached index's key. Change it when a FASTA file would now be read in another way.
READER_VERSION = b"2"


def index_reference(
    reference: Path, prefix: Path | None = None, threads: int | None = None
) -> None:
    """Build the index of a FASTA file, and write its five files, by default beside that file."""
    prefix = prefix or reference
    if prefix == reference or not (str(reference) == "-" or reference.is_fifo()):
        _require_file(reference)
    for path in index_paths(prefix).values():
        try:
            check_writable(path, reference)
        except InputError as error:
            raise InputError(f"{error}; -p puts the index elsewhere") from None
    with _locked(hashlib.sha256(bytes(index_paths(prefix)[".bwt"].resolve())).hexdigest()):
        write_index(_build(str(reference), lambda: _read_genome(reference), threads), prefix)


def find_index(reference: Path, *, with_alt: bool = True, threads: int | None = None) -> Index:
    """The index of a FASTA file. With an index beside it, the file itself need not exist."""
    prefix = index_prefix(reference)
    index = _find_index(reference, prefix, threads)
    if index.genome.has_ambiguous_u:
        message = f"{reference}: its index takes U as ambiguous; `bench index` would read it as T"
        warnings.warn(message, InputWarning, 2)
    return replace(index, is_alt=find_alt(reference, prefix, index.genome)) if with_alt else index


def _find_index(reference: Path, prefix: Path, threads: int | None) -> Index:
    _refuse_bwa_mem2(reference, prefix)
    if has_files(prefix):
        files = [path for path in (reference, *index_paths(prefix).values()) if path.is_file()]
        try:
            remembered("checked", files, lambda: _check_in_full(reference, prefix, threads))
            return read_index(prefix)
        except BadIndexError as error:
            command = "bench index" if prefix == reference else "bench index -6"
            raise BadIndexError(f"{error}; run `{command}` on the reference again") from None
    _require_file(reference)
    key = hashlib.sha256(READER_VERSION + _checksums([reference])).hexdigest()
    return cached_index(str(reference), key, lambda: _read_genome(reference), threads)


def _refuse_bwa_mem2(reference: Path, prefix: Path) -> None:
    """bwa-mem2 shares three of bwa's files, so its index would seem to be an incomplete one."""
    marker = Path(f"{reference}.bwt.2bit.64")
    is_unused = reference.is_file() and not has_files(prefix)
    if marker.exists() and not index_paths(prefix)[".bwt"].exists() and not is_unused:
        raise InputError(
            f"{marker}: is of a bwa-mem2 index, which lacks bwa's .bwt and .sa; run `bench index` "
            "on the reference to add them"
        )


def cached_index(
    source: str, key: str, read_genome: Callable[[], Genome], threads: int | None = None
) -> Index:
    """The cached index for `key`, a digest of the genome. A missing or damaged one is rebuilt.

    If the cache cannot hold it, it stays in memory.
    """
    if index := _stored(key):
        return index
    with _locked(key):
        if index := _stored(key):
            return index
        index = _build(source, read_genome, threads)
        try:
            prefix = cache_path("align_bwamem", key)
            write_index(index, prefix)
            with write_whole(f"{prefix}.sums") as stream:
                stream.write(_checksums(index_paths(prefix).values()))
        except InputError as error:
            message = f"the index of {source} is not kept, so each run builds it again: {error}"
            warnings.warn(message, InputWarning, 2)
            for array in (index.bwt, index.samples, index.genome.packed):
                array.flags.writeable = False  # as in a mapped file, so that no more is compiled
            return index
        return read_index(prefix)


def _stored(key: str) -> Index | None:
    """The cached index, if it is whole. Another process may be replacing its files."""
    with contextlib.suppress(OSError, InputError):
        prefix = cache_path("align_bwamem", key)
        if Path(f"{prefix}.sums").read_bytes() == _checksums(index_paths(prefix).values()):
            return read_index(prefix)
    return None


def _checksums(paths: Iterable[Path]) -> bytes:
    """The SHA-256 of each file that exists."""

    def digest(path: Path) -> bytes:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest()

    files = [path for path in paths if path.exists()]
    return remembered("checksums", files, lambda: b"".join(map(digest, files)))


def _build(source: str, read_genome: Callable[[], Genome], threads: int | None) -> Index:
    from align_bwamem.index.build import build_index

    with show_progress(f"indexing: reading {source}") as progress:
        progress(0, 1)
        return build_index(source, read_genome(), progress, threads)


@contextlib.contextmanager
def _locked(key: str) -> Iterator[None]:
    """Wait for another build of the same index, unless the cache cannot hold the lock."""
    waiting = "waiting for another process to finish this index"
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(InputError):
            stack.enter_context(hold_lock(cache_path("align_bwamem", f"{key}.lock"), waiting))
        yield


def _check_in_full(reference: Path, prefix: Path, threads: int | None) -> bytes:
    """Raise `BadIndexError` unless the files agree with each other and with any FASTA file."""
    from align_bwamem.index.check import faulty_file
    from align_bwamem.index.staleness import differing_file

    index, paths = read_index(prefix), index_paths(prefix)
    activity = f"checking the index of {reference}, once"
    with show_progress(activity) as progress, new_workers(threads) as workers:
        fastas = [reference] if reference.is_file() else []
        compared = workers.map(functools.partial(differing_file, index.genome), fastas)
        faulty, stale = faulty_file(index, workers, progress), next(compared, None)
    if faulty == ".pac" and fastas and not stale:
        raise BadIndexError(f"{paths['.bwt']} and {paths['.sa']}: are of other sequences")
    if faulty or not have_same_header(prefix):
        raise damaged(paths[faulty or ".sa"])
    if stale:
        doubt = f", or {paths['.ann']} is damaged" if stale == ".ann" else ""
        raise BadIndexError(
            f"{reference}: the index beside it was built from other sequences{doubt}"
        )
    return b""


def _read_genome(reference: Path) -> Genome:
    return genomes.from_records(str(reference), read_fasta(reference))


def _require_file(reference: Path) -> None:
    if not reference.is_file():
        cause = "is not a regular file" if reference.exists() else "No such file or directory"
        raise InputError(f"{reference}: {cause}")
