"""Finds a genome's index: beside its FASTA file, or else in the cache, building it if needed."""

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

# A FASTA file up to this size is compared with its index base by base, in about a second at most.
MAX_COMPARED_BYTES = 16 << 20
HEAD_BYTES = 1 << 16  # how much of a larger file is read, to compare its first contig's name


def index_reference(reference: Path) -> None:
    """Build the index of a FASTA file, and write its five files beside that file."""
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
    """The cached index for `key`, a digest of the genome. A missing or damaged one is rebuilt."""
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
    from align_bwamem.index.build import PROGRESS_STEPS, build_index

    with show_progress(f"indexing: reading {source}") as progress:
        progress(0, PROGRESS_STEPS)
        write_index(build_index(source, read_genome(), progress), prefix)


def _locked(key: str) -> contextlib.AbstractContextManager[None]:
    waiting = "waiting for another process to finish this index"
    return hold_lock(cache_folder("align_bwamem") / f"{key}.lock", waiting)


def _checked_against_fasta(index: Index, reference: Path) -> Index:
    if not reference.is_file():
        return index
    fasta = reference.stat()
    for path in index_paths(reference).values():
        # Allow one second, as files that are copied or checked out together differ by less.
        if path.stat().st_mtime + 1 < fasta.st_mtime:
            raise BadIndexError(f"{path}: is older than {reference.name}")
    if fasta.st_size <= MAX_COMPARED_BYTES:
        is_same = index.genome.has_same_sequences(_read_genome(reference))
    else:
        with open_unpacked(reference) as stream:
            first_name = stream.read(HEAD_BYTES).partition(b">")[2].split()[:1]
        is_same = first_name == [index.genome.contigs[0].name]
    if not is_same:
        raise BadIndexError(f"{reference}: the index beside it was built from other sequences")
    return index


def _read_genome(reference: Path) -> Genome:
    return genomes.from_records(str(reference), read_fasta(reference))


def _require_file(reference: Path) -> None:
    if not reference.is_file():
        cause = "is not a regular file" if reference.exists() else "No such file or directory"
        raise InputError(f"{reference}: {cause}")
