"""Inflates a large gzip file on several threads: BGZF by its blocks, and other gzip by rapidgzip.

Neither way judges a file. At anything unexpected the ordinary reader takes over from the same
place, so what is accepted, and each message, is the same as with one thread.
"""

import contextlib
import gzip
import importlib.util
import io
import os
import re
import secrets
import shutil
import sys
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, BinaryIO, NamedTuple, cast

from xopen import xopen

from align_bwamem.io.overlap import map_ahead
from align_bwamem.workers import in_background
from hetbench.sequences import open_unpacked

MIN_FILE_BYTES = 16 << 20  # one thread has inflated a smaller file before start-up ends
PIECE_BYTES = 4 << 20
MAX_BGZF_THREADS = 4  # which outrun the thread that parses
# rapidgzip takes about six times the CPU time of one thread, and needs 8 to be twice as fast. It
# gets only the cores beyond those that the other stages, and samtools, can keep busy.
BUSY_CORES, MIN_RAPIDGZIP_THREADS, MAX_RAPIDGZIP_THREADS = 16, 8, 16
_BGZF_HEADER = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC\x02\x00(..)", re.DOTALL)
_BGZF_HEADER_BYTES, _MAX_BLOCK_BYTES = 18, 1 << 16

_Pieces = Generator[bytes, None, None]


class Cores(NamedTuple):
    """What the reader of one file may use."""

    threads: int = 1  # of the whole command
    files: int = 1  # that are read at the same time
    uses_gpu: Callable[[], bool] = lambda: False  # it may wait until the device is open


class _UnexpectedError(Exception):
    """The file is damaged or cut short, or only unusual."""


@contextlib.contextmanager
def open_inflating(path: Path, cores: Cores) -> Iterator[io.BufferedReader]:
    """`open_unpacked`, on several threads where that pays."""
    with open_unpacked(path) as ordinary:
        if not (pieces := _in_parallel(path, cores)):
            yield ordinary
            return
        with contextlib.closing(_falling_back(pieces, ordinary)) as whole:
            yield io.BufferedReader(_Joined(whole))


def _in_parallel(path: Path, cores: Cores) -> _Pieces | None:
    if str(path) == "-" or not path.is_file() or path.stat().st_size < MIN_FILE_BYTES:
        return None
    with path.open("rb") as file:
        start = file.read(_BGZF_HEADER_BYTES)
    if _BGZF_HEADER.match(start) and cores.threads > 1:
        return _by_blocks(path, min(cores.threads, MAX_BGZF_THREADS))
    spare = min((cores.threads - BUSY_CORES) // cores.files, MAX_RAPIDGZIP_THREADS)
    is_possible = start.startswith(b"\x1f\x8b") and importlib.util.find_spec("rapidgzip")
    if is_possible and spare >= MIN_RAPIDGZIP_THREADS and cores.uses_gpu():
        return _by_rapidgzip(path, spare)
    return None


def _falling_back(pieces: _Pieces, ordinary: BinaryIO) -> _Pieces:
    given = 0
    with contextlib.suppress(_UnexpectedError), contextlib.closing(pieces):
        for piece in filter(None, pieces):
            given += len(piece)
            yield piece
        return
    while piece := ordinary.read(PIECE_BYTES):
        if given < len(piece):
            yield piece[given:]
        given = max(given - len(piece), 0)


class _Joined(io.RawIOBase):
    """A stream of pieces, none of which is empty. `read` copies no piece that it can give whole."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = pieces, io.BytesIO()

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if not (found := self._rest.read(size)):
            self._rest = io.BytesIO(next(self._pieces, b""))
            found = self._rest.read(size)
        return found

    def readinto(self, buffer: Any) -> int:
        found = self.read(len(buffer))
        buffer[: len(found)] = found
        return len(found)


def _by_blocks(path: Path, threads: int) -> _Pieces:
    return map_ahead(_inflate_run, _runs_of_blocks(path), threads)


def _runs_of_blocks(path: Path) -> Iterator[tuple[bytes, int]]:
    """Runs of whole BGZF blocks, each with the size of its data, which is about `PIECE_BYTES`."""
    with path.open("rb", buffering=0) as file:
        offset = 0
        while packed := os.pread(file.fileno(), PIECE_BYTES // 2 + _MAX_BLOCK_BYTES, offset):
            end = size = 0
            while header := _BGZF_HEADER.match(packed, end):
                block_end = end + int.from_bytes(header[1], "little") + 1
                block_size = int.from_bytes(packed[block_end - 4 : block_end], "little")
                if block_end > len(packed) or size + block_size > max(
                    PIECE_BYTES, _MAX_BLOCK_BYTES
                ):
                    break
                end, size = block_end, size + block_size
            if not end:
                raise _UnexpectedError
            yield packed[:end], size
            offset += end


def _inflate_run(run: tuple[bytes, int]) -> bytes:
    packed, size = run
    # Each library that xopen may choose has an error class of its own.
    with contextlib.suppress(Exception), xopen(io.BytesIO(packed), "rb", threads=0) as stream:
        piece = stream.read(size)
        if len(piece) == size and not stream.read(1):  # which checks the last block's CRC
            return piece
    raise _UnexpectedError


def _by_rapidgzip(path: Path, threads: int) -> _Pieces:
    """rapidgzip is a process of its own, since it prints messages and may abort.

    It takes some cut files for whole ones. So one more gzip member follows the file, whose content
    comes out only if the file ends where a member does.
    """
    mark = secrets.token_hex(16).encode() * 8  # compressed, it does not spell itself
    code = "import rapidgzip, sys; sys.exit(rapidgzip.cli())"
    command = [sys.executable, "-P", "-c", code, "-dc", "--verify", f"-P{threads}"]
    process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    inlet, outlet = cast(BinaryIO, process.stdin), cast(BinaryIO, process.stdout)

    def feed() -> None:
        with inlet, path.open("rb") as file:
            shutil.copyfileobj(file, inlet, PIECE_BYTES)
            inlet.write(gzip.compress(mark))

    try:
        in_background(feed)
        # What follows a cut is not passed on, so the newest whole piece is held back.
        held = outlet.read(PIECE_BYTES)
        while len(newest := outlet.read(PIECE_BYTES)) == PIECE_BYTES:
            yield held
            held = newest
        if process.wait() or not (held := held + newest).endswith(mark):
            raise _UnexpectedError
        yield held.removesuffix(mark)
    finally:
        process.kill()
        process.wait()
        outlet.close()
