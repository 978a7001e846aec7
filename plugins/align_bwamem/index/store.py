"""Finds a genome's index: beside its FASTA file, or else in the cache, building it if needed."""

import contextlib
import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from align_bwamem.index import genome as genomes
from align_bwamem.index.alt import find_alt
from align_bwamem.index.files import BadIndexError, index_paths, read_index, write_index
from align_bwamem.index.genome import Genome
from align_bwamem.index.layout import Index
from align_bwamem.index.staleness import has_same_sequences
from hetbench import InputError, cache_folder, check_writable, hold_lock, show_progress
from hetbench.sequences import read_fasta

MAX_ALWAYS_COMPARED_BYTES = 16 << 20  # of a FASTA file


def index_reference(reference: Path, prefix: Path | None = None) -> None:
    """Build the index of a FASTA file, and write its five files, by default beside that file."""
    prefix = prefix or reference
    if prefix == reference or not (str(reference) == "-" or reference.is_fifo()):
        _require_file(reference)
    for path in index_paths(prefix).values():
        check_writable(path, reference)
    with _locked(hashlib.sha256(bytes(prefix.resolve())).hexdigest()):
        _build(str(reference), lambda: _read_genome(reference), prefix)


def index_prefix(reference: Path) -> Path:
    """As in bwa, an index that `bwa index -6` named comes first."""
    wide = Path(f"{reference}.64")
    is_wide = index_paths(wide)[".bwt"].exists() or (_has_files(wide) and not _has_files(reference))
    return wide if is_wide else reference


def _has_files(prefix: Path) -> bool:
    return any(path.exists() for path in index_paths(prefix).values())


def find_index(reference: Path, *, with_alt: bool = True) -> Index:
    """The index of a FASTA file. With an index beside it, the file itself need not exist."""
    prefix = index_prefix(reference)
    index = _find_index(reference, prefix)
    return replace(index, is_alt=find_alt(reference, prefix, index.genome)) if with_alt else index


def _find_index(reference: Path, prefix: Path) -> Index:
    if _has_files(prefix):
        try:
            return _checked_against_fasta(read_index(prefix), reference, prefix)
        except BadIndexError as error:
            command = "bench index" if prefix == reference else "bench index -6"
            raise BadIndexError(f"{error}; run `{command}` on the reference again") from None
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


def _checked_against_fasta(index: Index, reference: Path, prefix: Path) -> Index:
    """Content alone decides. For a large file, the cache remembers that these files agreed."""
    if not reference.is_file():
        return index
    stamp = None
    if reference.stat().st_size > MAX_ALWAYS_COMPARED_BYTES:
        states = (path.stat() for path in (reference, *index_paths(prefix).values()))
        key = repr([(one.st_dev, one.st_ino, one.st_size, one.st_ctime_ns) for one in states])
        stamp = cache_folder("align_bwamem") / f"{hashlib.sha256(key.encode()).hexdigest()}.agrees"
        if stamp.exists():
            return index
    if not has_same_sequences(index.genome, reference):
        raise BadIndexError(f"{reference}: the index beside it was built from other sequences")
    if stamp:
        stamp.touch()
    return index


def _read_genome(reference: Path) -> Genome:
    return genomes.from_records(str(reference), read_fasta(reference))


def _require_file(reference: Path) -> None:
    if not reference.is_file():
        cause = "is not a regular file" if reference.exists() else "No such file or directory"
        raise InputError(f"{reference}: {cause}")
