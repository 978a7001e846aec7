"""Finds a reference's index: beside it, or else in the cache, where it is built if need be."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from align_bwamem.index import genome as genomes
from align_bwamem.index.files import BadIndexError, index_paths, read_index, write_index
from align_bwamem.index.genome import Genome
from align_bwamem.index.layout import Index
from hetbench import InputError, cache_folder, check_writable, show_progress
from hetbench.sequences import read_fasta

# An index is compared with its FASTA base by base when that takes no more than a second or so.
COMPARED_UP_TO_BYTES = 16 << 20


def index_reference(reference: Path) -> None:
    """Write the five files beside a FASTA file."""
    for path in index_paths(reference).values():
        check_writable(path)
    _require_file(reference)
    with _locked(hashlib.sha256(bytes(reference.resolve())).hexdigest()):
        _build(str(reference), lambda: _read_genome(reference), reference)


def find_index(reference: Path) -> Index:
    """The index of a FASTA file. With an index beside it, the file itself need not exist."""
    if any(path.exists() for path in index_paths(reference).values()):
        try:
            return _checked_against_fasta(read_index(reference), reference)
        except BadIndexError as error:
            raise BadIndexError(f"{error}; run `bench index` on the reference again") from None
    _require_file(reference)
    with reference.open("rb") as stream:
        key = hashlib.file_digest(stream, "sha256").hexdigest()
    return cached_index(str(reference), key, lambda: _read_genome(reference))


def cached_index(source: str, key: str, read_genome: Callable[[], Genome]) -> Index:
    """The index kept under `key`, a digest of the genome's content."""
    prefix = cache_folder("align_bwamem") / key
    with _locked(key):
        with contextlib.suppress(BadIndexError):
            return read_index(prefix)
        _build(source, read_genome, prefix)
        return read_index(prefix)


def _build(source: str, read_genome: Callable[[], Genome], prefix: Path) -> None:
    from align_bwamem.index.build import STEPS, build_index

    with show_progress(f"indexing: reading {source}") as progress:
        progress(0, STEPS)
        write_index(build_index(source, read_genome(), progress), prefix)


def _locked(key: str) -> contextlib.AbstractContextManager[object]:
    """One builder at a time. The system releases the lock of a process that dies."""
    lock = FileLock(cache_folder("align_bwamem") / f"{key}.lock")
    with contextlib.suppress(Timeout):
        return lock.acquire(blocking=False)
    with show_progress("waiting for another process to finish this index") as progress:
        while True:
            progress(0, 1)
            with contextlib.suppress(Timeout):
                return lock.acquire(timeout=1)


def _checked_against_fasta(index: Index, reference: Path) -> Index:
    if not reference.is_file():
        return index
    fasta = reference.stat()
    for path in index_paths(reference).values():
        # Whole seconds: files that are copied or checked out together differ by less.
        if path.stat().st_mtime + 1 < fasta.st_mtime:
            raise BadIndexError(f"{path}: is older than {reference.name}")
    is_small = fasta.st_size <= COMPARED_UP_TO_BYTES
    if is_small and not index.genome.has_same_sequences(_read_genome(reference)):
        raise BadIndexError(f"{reference}: the index beside it is of other sequences")
    return index


def _read_genome(reference: Path) -> Genome:
    return genomes.from_records(str(reference), read_fasta(reference))


def _require_file(reference: Path) -> None:
    if not reference.is_file():
        cause = "is not a regular file" if reference.exists() else "No such file or directory"
        raise InputError(f"{reference}: {cause}")
