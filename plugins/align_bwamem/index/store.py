"""Finds a reference's index: beside it, or else in the cache, where it is built if need be."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path

from align_bwamem.index import genome as genomes
from align_bwamem.index.files import BadIndexError, index_paths, read_index, write_index
from align_bwamem.index.genome import Genome
from align_bwamem.index.layout import Index
from hetbench import InputError, cache_folder, check_writable, hold_lock, show_progress
from hetbench.sequences import open_unpacked, read_fasta

# An index is compared with its FASTA base by base when that takes no more than a second or so.
COMPARED_UP_TO_BYTES = 16 << 20
HEAD_BYTES = 1 << 16  # of a larger file, in which its first name is compared


def index_reference(reference: Path) -> None:
    """Write the five files beside a FASTA file."""
    _require_file(reference)
    for path in index_paths(reference).values():
        check_writable(path)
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
        sums = Path(f"{prefix}.sums")
        if not sums.exists() or sums.read_bytes() != _checksums(prefix):
            _build(source, read_genome, prefix)
            sums.write_bytes(_checksums(prefix))
        return read_index(prefix)


def _checksums(prefix: Path) -> bytes:
    digests = []
    for path in filter(Path.exists, index_paths(prefix).values()):
        with path.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").digest())
    return b"".join(digests)


def _build(source: str, read_genome: Callable[[], Genome], prefix: Path) -> None:
    from align_bwamem.index.build import STEPS, build_index

    with show_progress(f"indexing: reading {source}") as progress:
        progress(0, STEPS)
        write_index(build_index(source, read_genome(), progress), prefix)


def _locked(key: str) -> contextlib.AbstractContextManager[None]:
    waiting = "waiting for another process to finish this index"
    return hold_lock(cache_folder("align_bwamem") / f"{key}.lock", waiting)


def _checked_against_fasta(index: Index, reference: Path) -> Index:
    if not reference.is_file():
        return index
    fasta = reference.stat()
    for path in index_paths(reference).values():
        # Whole seconds: files that are copied or checked out together differ by less.
        if path.stat().st_mtime + 1 < fasta.st_mtime:
            raise BadIndexError(f"{path}: is older than {reference.name}")
    if fasta.st_size <= COMPARED_UP_TO_BYTES:
        is_same = index.genome.has_same_sequences(_read_genome(reference))
    else:
        with open_unpacked(reference) as stream:
            is_same = stream.read(HEAD_BYTES).partition(b">")[2].split()[:1] == [
                index.genome.contigs[0].name
            ]
    if not is_same:
        raise BadIndexError(f"{reference}: the index beside it is of other sequences")
    return index


def _read_genome(reference: Path) -> Genome:
    return genomes.from_records(str(reference), read_fasta(reference))


def _require_file(reference: Path) -> None:
    if not reference.is_file():
        cause = "is not a regular file" if reference.exists() else "No such file or directory"
        raise InputError(f"{reference}: {cause}")
