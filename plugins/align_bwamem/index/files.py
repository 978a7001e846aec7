"""Reading and writing bwa's five index files."""

import bisect
import statistics
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from align_bwamem.index.genome import RANDOM_SEED, Contig, Genome, Hole
from align_bwamem.index.layout import Index, bwt_words
from align_bwamem.index.names import index_paths
from hetbench import Array, InputError, write_whole

NO_COMMENT = b"(null)"
HEADER_BYTES = 40  # with which both .bwt and .sa begin


class BadIndexError(InputError):
    """The files are damaged, or do not belong together."""


def damaged(path: Path) -> BadIndexError:
    return BadIndexError(f"{path}: is damaged, or is not from the same index as the other files")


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
    """The index at `prefix`, memory-mapped, if its files are complete and of one genome's length.

    That does not make it safe to use: `check.py` reads the contents.
    """
    paths = index_paths(prefix)
    if missing := [path for path in paths.values() if not path.exists()]:
        raise BadIndexError(f"{missing[0]}: is missing, so the index is incomplete")
    lengths = {}  # of the genome, according to each file
    with _parsing(paths[".ann"]):
        contigs, hole_count = _read_contigs(paths[".ann"])
        lengths[".ann"] = contigs[-1].offset + contigs[-1].length
    with _parsing(paths[".amb"]):
        first, *lines = paths[".amb"].read_bytes().splitlines()
        lengths[".amb"], contig_count, line_count = map(int, first.split())
        runs = [line.split(b" ", 2) for line in lines]
        holes = [Hole(int(offset), int(size), letter) for offset, size, letter in runs]
        _require(len(holes) == line_count)
    with _parsing(paths[".pac"]):
        packed = _memory_map(paths[".pac"], "u1")
        lengths[".pac"] = 4 * (len(packed) - 2) + int(packed[-1])
        _require(packed[-1] < 4)
    with _parsing(paths[".bwt"]):
        words = _memory_map(paths[".bwt"], "<u4")
        header, bwt = words[: HEADER_BYTES // 4].view("<i8"), words[HEADER_BYTES // 4 :]
        primary, text_length = int(header[0]), int(header[4])
        lengths[".bwt"], is_odd = divmod(text_length, 2)
        _require(len(bwt) == bwt_words(text_length) and 0 < primary <= text_length and not is_odd)
    with _parsing(paths[".sa"]):
        numbers = _memory_map(paths[".sa"], "<i8")
        step, samples, lengths[".sa"] = int(numbers[5]), numbers[7:], int(numbers[6]) // 2
        _require(step > 0 and step.bit_count() == 1 and len(samples) == numbers[6] // step)
    for suffix, length in lengths.items():
        if length != statistics.mode(lengths.values()):
            raise damaged(paths[suffix])
    if (contig_count, len(holes)) != (len(contigs), hole_count):
        raise BadIndexError(f"{paths['.amb']} and {paths['.ann']}: are not from the same index")
    genome = Genome(contigs, holes, packed[:-1])
    return Index(genome, primary, np.concatenate([[0], header[1:]]), bwt, samples, step)


def have_same_header(prefix: Path) -> bool:
    one, other = (_memory_map(index_paths(prefix)[suffix], "u1") for suffix in (".bwt", ".sa"))
    return np.array_equal(one[:HEADER_BYTES], other[:HEADER_BYTES])


def _annotation_lines(genome: Genome) -> Iterator[bytes]:
    """The contents of the .ann file."""
    yield b"%d %d %d\n" % (genome.length, len(genome.contigs), RANDOM_SEED)
    offsets = [hole.offset for hole in genome.holes]
    for name, comment, offset, length in genome.contigs:
        holes = bisect.bisect_left(offsets, offset + length) - bisect.bisect_left(offsets, offset)
        yield b"0 %s %s\n%d %d %d\n" % (name, comment or NO_COMMENT, offset, length, holes)


def _read_contigs(path: Path) -> tuple[list[Contig], int]:
    """The contigs of an .ann file, and its count of their holes."""
    first, *lines = path.read_bytes().splitlines()
    length, count, _ = map(int, first.split())
    contigs, end, hole_count = [], 0, 0
    for name_line, offset_line in zip(lines[::2], lines[1::2], strict=True):
        name, _, comment = name_line.partition(b" ")[2].partition(b" ")
        offset, size, holes = map(int, offset_line.split())
        _require(offset == end and size >= 0 and b"\0" not in name_line)
        contigs.append(Contig(name, b"" if comment == NO_COMMENT else comment, offset, size))
        end, hole_count = end + size, hole_count + holes
    _require((len(contigs), end) == (count, length) and length > 0)
    return contigs, hole_count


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
        raise damaged(path) from None
