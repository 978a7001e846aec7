"""Reading, checking and writing bwa's five index files."""

import bisect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from align_bwamem.index.genome import RANDOM_SEED, Contig, Genome, Hole
from align_bwamem.index.layout import (
    BLOCK_SYMBOLS,
    BLOCK_WORDS,
    COUNT_WORDS,
    WORD_SYMBOLS,
    Index,
    bwt_words,
)
from hetbench import Array, InputError, write_whole

SUFFIXES = (".pac", ".ann", ".amb", ".bwt", ".sa")
NO_COMMENT = b"(null)"
SPOT_CHECKS = 4096  # suffix-array samples that are checked against the BWT and the genome


class BadIndexError(InputError):
    """The files are damaged, or do not belong together."""


def index_paths(prefix: Path) -> dict[str, Path]:
    return {suffix: Path(f"{prefix}{suffix}") for suffix in SUFFIXES}


def write_index(index: Index, prefix: Path) -> None:
    """Write the five files.

    An interrupted write leaves the old index, the new one, or a set that lacks a file, and never a
    complete set of mixed files.
    """
    genome, paths = index.genome, index_paths(prefix)
    header = np.array([index.primary, *index.smaller[1:]], "<u8")
    sampling = np.array([index.sample_step, index.smaller[4]], "<u8")
    contents: dict[str, list[bytes | memoryview]] = {
        ".sa": [header.data, sampling.data, index.samples.data],
        ".bwt": [header.data, index.bwt.data],
        ".pac": [genome.packed.data, bytes([genome.length % 4])],
        ".ann": [b"".join(_annotation_lines(genome))],
        ".amb": [
            b"%d %d %d\n" % (genome.length, len(genome.contigs), len(genome.holes)),
            b"".join(b"%d %d %s\n" % hole for hole in genome.holes),
        ],
    }
    with ExitStack() as stack:  # renames the files into place in reverse order, .sa last
        for suffix, parts in contents.items():
            stream = stack.enter_context(write_whole(paths[suffix]))
            stream.writelines(parts)
            stream.flush()
        paths[".sa"].resolve().unlink(missing_ok=True)


def read_index(prefix: Path) -> Index:
    """The index at `prefix`, memory-mapped. Raises `BadIndexError` if its files disagree."""
    paths = index_paths(prefix)
    if missing := [path for path in paths.values() if not path.exists()]:
        raise BadIndexError(f"{missing[0]}: is missing, so the index is incomplete")
    genome = _read_genome(paths)
    text_length = 2 * genome.length
    with _parsing(paths[".bwt"]):
        words = _memory_map(paths[".bwt"], "<u4")
        header, bwt = words[:10].view("<i8"), words[10:]
        _require(header[4] == text_length and len(bwt) == bwt_words(text_length))
    with _parsing(paths[".sa"]):
        numbers = _memory_map(paths[".sa"], "<i8")
        step, samples = int(numbers[5]), numbers[7:]
        _require(np.array_equal(numbers[:5], header) and step > 0 and step.bit_count() == 1)
        _require(len(samples) == text_length // step)
    index = Index(genome, int(header[0]), np.concatenate([[0], header[1:]]), bwt, samples, step)
    with _parsing(paths[".pac"]):
        _require(_bwt_agrees_with_text(index))
    return index


def _annotation_lines(genome: Genome) -> Iterator[bytes]:
    """The contents of the .ann file."""
    yield b"%d %d %d\n" % (genome.length, len(genome.contigs), RANDOM_SEED)
    offsets = [hole.offset for hole in genome.holes]
    for name, comment, offset, length in genome.contigs:
        holes = bisect.bisect_left(offsets, offset + length) - bisect.bisect_left(offsets, offset)
        yield b"0 %s %s\n%d %d %d\n" % (name, comment or NO_COMMENT, offset, length, holes)


def _read_genome(paths: dict[str, Path]) -> Genome:
    with _parsing(paths[".ann"]):
        first, *lines = paths[".ann"].read_bytes().splitlines()
        length, count, _ = map(int, first.split())
        contigs, end, hole_count = [], 0, 0
        for name_line, offset_line in zip(lines[::2], lines[1::2], strict=True):
            name, _, comment = name_line.partition(b" ")[2].partition(b" ")
            offset, size, holes = map(int, offset_line.split())
            _require(offset == end)
            contigs.append(Contig(name, b"" if comment == NO_COMMENT else comment, offset, size))
            end, hole_count = end + size, hole_count + holes
        _require((len(contigs), end) == (count, length) and length > 0)
    with _parsing(paths[".amb"]):
        first, *lines = paths[".amb"].read_bytes().splitlines()
        _require([*map(int, first.split()), len(lines)] == [length, count, hole_count, hole_count])
        runs = [line.split(b" ", 2) for line in lines]
        ambiguous_runs = [Hole(int(offset), int(size), letter) for offset, size, letter in runs]
    with _parsing(paths[".pac"]):
        packed = _memory_map(paths[".pac"], "u1")
        _require(len(packed) == length // 4 + 2 and packed[-1] == length % 4)
    return Genome(contigs, ambiguous_runs, packed[:-1])


def _bwt_agrees_with_text(index: Index) -> bool:
    """Whether the BWT appears to be that of the genome.

    The base counts must agree, and at evenly spaced sampled rows the BWT must hold the base that
    precedes the row's suffix.
    """
    length, packed = index.genome.length, index.genome.packed
    chosen = np.arange(0, len(index.samples), len(index.samples) // SPOT_CHECKS + 1)
    rows = (chosen + 1) * index.sample_step
    before, rows = index.samples[chosen][rows != index.primary] - 1, rows[rows != index.primary]
    forward = np.where(before < length, before, 2 * length - 1 - before)
    bases = (packed[forward >> 2] >> (6 - 2 * (forward & 3)) & 3) ^ np.where(before < length, 0, 3)
    block, offset = np.divmod(rows - (rows > index.primary), BLOCK_SYMBOLS)
    words = index.bwt[block * BLOCK_WORDS + COUNT_WORDS + offset // WORD_SYMBOLS]
    symbols = words >> (30 - 2 * (offset % WORD_SYMBOLS)) & 3
    totals = np.frombuffer(index.bwt[-COUNT_WORDS:].tobytes(), "<i8")
    forward_counts = _base_counts(index.genome)
    expected_totals = (np.diff(index.smaller), forward_counts + forward_counts[::-1])
    return np.array_equal(symbols, bases) and all(
        np.array_equal(totals, counts) for counts in expected_totals
    )


def _base_counts(genome: Genome) -> Array:
    """How many of A, C, G and T the forward strand has."""
    chunks = np.array_split(genome.packed, len(genome.packed) // 2**20 + 1)
    bytes_seen = np.sum([np.bincount(chunk, minlength=256) for chunk in chunks], axis=0)
    bases = np.arange(256)[:, None] >> np.array([0, 2, 4, 6]) & 3
    counts: Array = bytes_seen @ (bases[:, :, None] == np.arange(4)).sum(axis=1)
    counts[0] -= 4 * len(genome.packed) - genome.length  # the padding
    return counts


def _memory_map(path: Path, dtype: str) -> Array:
    return np.asarray(np.memmap(path, dtype, "r"))


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    """Report a parse error or a failed `_require` as damage to this file."""
    try:
        yield
    except (ValueError, IndexError):
        raise BadIndexError(
            f"{path}: is damaged, or is not from the same index as the other four files"
        ) from None
