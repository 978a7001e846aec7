"""Opens a plain or compressed file, and refuses one that is damaged or cut short."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from xopen import xopen

from hetbench.support.errors import InputError

_BUFFER_BYTES = 1 << 16
# A BGZF block is a gzip member whose header gives its size less one (SAM specification, 4.1).
_BGZF_HEADER = re.compile(rb"\x1f\x8b\x08\x04.{8}BC\x02\x00(..)", re.DOTALL)
_MAX_BGZF_BLOCK_BYTES = 1 << 16


class TrailingBytesError(InputError):
    """A gzip file goes on after its compressed data."""


@contextmanager
def open_unpacked(path: str | Path) -> Iterator[io.BufferedReader]:
    """Open a plain or compressed file, or "-" for standard input. Failures are `InputError`s."""
    try:
        with _open_whole(path) as packed, xopen(packed, "rb", threads=0) as stream:
            yield io.BufferedReader(cast(io.RawIOBase, stream), _BUFFER_BYTES)
    except OSError as error:
        if str(error).startswith("Not a gzipped file"):
            raise TrailingBytesError(
                f"{path}: has other bytes after the gzip data, or is not gzip; `gzip -dc` unpacks "
                "it without them"
            ) from None
        raise InputError(f"{path}: {error.strerror or error}") from None
    except EOFError:
        raise InputError(f"{path}: the compressed data ends early; the file is cut short") from None
    except Exception as error:
        # Each decompressor that xopen may choose has an error class of its own.
        if type(error).__name__ not in ("error", "IsalError", "LZMAError", "ZstdError"):
            raise
        raise InputError(f"{path}: the compressed data is damaged ({error})") from None


@contextmanager
def _open_whole(path: str | Path) -> Iterator[BinaryIO]:
    """Open a file's own bytes. A cut BGZF file raises `EOFError` now, and a pipe at its end."""
    is_stdin = str(path) == "-"
    with open(sys.stdin.fileno() if is_stdin else path, "rb", closefd=not is_stdin) as file:
        if not file.seekable():
            yield io.BufferedReader(_CheckedPipe(file), _BUFFER_BYTES)
            return
        start = file.tell()
        file.seek(max(start, file.seek(0, io.SEEK_END) - _MAX_BGZF_BLOCK_BYTES))
        _check_last_block(file.read(_MAX_BGZF_BLOCK_BYTES))
        file.seek(start)
        yield file


class _CheckedPipe(io.RawIOBase):
    """Keeps the last bytes that it has passed on, to check them when the pipe ends."""

    def __init__(self, pipe: io.BufferedReader) -> None:
        self._pipe, self._tail = pipe, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._pipe.readinto1(buffer)
        if not count:
            _check_last_block(self._tail)
        newest = memoryview(buffer)[:count][-_MAX_BGZF_BLOCK_BYTES:]
        self._tail = (self._tail + newest)[-_MAX_BGZF_BLOCK_BYTES:]
        return count


def _check_last_block(tail: bytes) -> None:
    """BGZF that is cut between two blocks is valid gzip, but lacks its final, empty block."""
    for header in _BGZF_HEADER.finditer(tail):
        is_last = header.start() + int.from_bytes(header[1], "little") + 1 == len(tail)
        if is_last and int.from_bytes(tail[-4:], "little"):  # the size of the block's data
            raise EOFError
