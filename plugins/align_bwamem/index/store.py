"""Finds a genome's index: beside its FASTA file, or else in the cache, building it if needed."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterable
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
from hetbench import InputError, cache_folder, check_writable, hold_lock, show_progress, write_whole
from hetbench.sequences import read_fasta


def index_reference(
    reference: Path, prefix: Path | None = None, threads: int | None = None
) -> None:
    """Build the index of a FASTA file, and write its five files, by default beside that file."""
    prefix = prefix or reference
    if prefix == reference or not (str(reference) == "-" or reference.is_fifo()):
        _require_file(reference)
    for path in index_paths(prefix).values():
        check_writable(path, reference)
    with _locked(hashlib.sha256(bytes(index_paths(prefix)[".bwt"].resolve())).hexdigest()):
        _build(str(reference), lambda: _read_genome(reference), prefix, threads)


def find_index(reference: Path, *, with_alt: bool = True, threads: int | None = None) -> Index:
    """The index of a FASTA file. With an index beside it, the file itself need not exist."""
    prefix = index_prefix(reference)
    index = _find_index(reference, prefix, threads)
    return replace(index, is_alt=find_alt(reference, prefix, index.genome)) if with_alt else index


def _find_index(reference: Path, prefix: Path, threads: int | None) -> Index:
    if has_files(prefix):
        files = [path for path in (reference, *index_paths(prefix).values()) if path.is_file()]
        try:
            remembered("checked", files, lambda: _check_in_full(reference, prefix, threads))
            return read_index(prefix)
        except BadIndexError as error:
            command = "bench index" if prefix == reference else "bench index -6"
            raise BadIndexError(f"{error}; run `{command}` on the reference again") from None
    _require_file(reference)
    key = _checksums([reference]).hex()
    return cached_index(str(reference), key, lambda: _read_genome(reference), threads)


def cached_index(
    source: str, key: str, read_genome: Callable[[], Genome], threads: int | None = None
) -> Index:
    """The cached index for `key`, a digest of the genome. A missing or damaged one is rebuilt."""
    prefix = cache_folder("align_bwamem") / key
    sums, files = Path(f"{prefix}.sums"), index_paths(prefix).values()

    def is_whole() -> bool:
        with contextlib.suppress(FileNotFoundError):  # another process may be replacing the files
            return sums.read_bytes() == _checksums(files) and all(map(Path.exists, files))
        return False

    if not is_whole():
        with _locked(key):
            if not is_whole():
                _build(source, read_genome, prefix, threads)
                with write_whole(sums) as stream:
                    stream.write(_checksums(files))
    return read_index(prefix)


def _checksums(paths: Iterable[Path]) -> bytes:
    """The SHA-256 of each file that exists."""

    def digest(path: Path) -> bytes:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest()

    files = [path for path in paths if path.exists()]
    return remembered("checksums", files, lambda: b"".join(map(digest, files)))


def _build(
    source: str, read_genome: Callable[[], Genome], prefix: Path, threads: int | None
) -> None:
    from align_bwamem.index.build import build_index

    with show_progress(f"indexing: reading {source}") as progress:
        progress(0, 1)
        write_index(build_index(source, read_genome(), progress, threads), prefix)


def _locked(key: str) -> contextlib.AbstractContextManager[None]:
    waiting = "waiting for another process to finish this index"
    return hold_lock(cache_folder("align_bwamem") / f"{key}.lock", waiting)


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
        doubt = f", or {paths['.ann']} is damaged" * (stale == ".ann")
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
