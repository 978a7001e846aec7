"""Keeps damaged files in the cache from being used, so that they are made again.

A file that hetbench writes ends with its own checksum. For the files that a driver or a library
writes, a list of checksums lies in their folder.

Such a file is tested again when its size, times or inode change. Damaged ceilings wait for the next
`bench devices --measure`.

If the cache is full or read-only, the message names it. Where only time is lost, as for an answer,
numba code, a cubin or an index, that is a warning. Where the run needs the file, as for C code or
PoCL, it is exit 2.
"""

import contextlib
import functools
import json
import os
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from hetbench.support.errors import CacheError, InputWarning
from hetbench.support.files import naming_cache, write_whole

CHECKSUM_BYTES = 8
CHECKSUM_LIST = "checksums"
_PIECE_BYTES = 1 << 20


@contextlib.contextmanager
def writing_entry(path: Path) -> Iterator[BinaryIO]:
    """`write_whole`, with a checksum after what the block writes."""
    with naming_cache(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with write_whole(path) as stream:
        yield stream
        stream.flush()
        stream.write(_file_checksum(stream.name, stream.tell()))


def try_to_store(path: Path, content: bytes) -> None:
    """Write an entry that only saves time. If the cache refuses it, give a warning."""
    try:
        with writing_entry(path) as stream:
            stream.write(content)
    except CacheError as error:
        _warn_once(str(error))


def read_entry(path: Path) -> bytes | None:
    """An entry's content, or None if it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content = stored[:-CHECKSUM_BYTES]
    return content if stored[-CHECKSUM_BYTES:] == b"%08x" % zlib.crc32(content) else None


def is_intact(path: Path) -> bool:
    """Whether `read_entry` would give content. A large entry is not held in memory."""
    with contextlib.suppress(OSError), path.open("rb") as stream:
        size = stream.seek(-CHECKSUM_BYTES, os.SEEK_END)
        return stream.read() == _file_checksum(path, size)
    return False


@contextlib.contextmanager
def checking(folder: Path) -> Iterator[Path]:
    """A block in which another program uses its cache in `folder`."""
    drop_damaged(folder)
    try:
        yield folder
    finally:
        note_written(folder)


def drop_damaged(folder: Path) -> None:
    """Before another program uses its cache in `folder`, delete what has changed there."""
    _update_checksums(folder, trusts_replaced=False)


def note_written(folder: Path) -> None:
    """After another program has used its cache in `folder`, list what it wrote."""
    _update_checksums(folder, trusts_replaced=True)


def _update_checksums(folder: Path, *, trusts_replaced: bool) -> None:
    """A file is read only if its inode, size or times differ from the listed ones."""
    path = folder / CHECKSUM_LIST
    has_list, stored = path.exists(), read_entry(path)
    before, now, damaged = json.loads(stored or "{}"), {}, set()
    for name, status in _files_below(str(folder), ""):
        stamp = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        *old_stamp, checksum = before.get(name, [None, None])
        if stamp != old_stamp:
            old_checksum, checksum = checksum, "unreadable"
            with contextlib.suppress(OSError):
                checksum = _file_checksum(folder / name, status.st_size).decode()
            is_replaced = trusts_replaced and stamp[0] != old_stamp[0]
            has_changed = old_checksum not in (None, checksum) and not is_replaced
            if has_changed or (has_list and stored is None):
                damaged.add(name.rpartition("/")[0])
        now[name] = [*stamp, checksum]
    # The files of one folder may refer to each other, so they go together.
    for name in [name for name in now if name.rpartition("/")[0] in damaged]:
        with naming_cache(folder):
            (folder / name).unlink(missing_ok=True)
        del now[name]
    if now != before or (has_list and stored is None):
        with contextlib.suppress(CacheError), writing_entry(path) as stream:
            stream.write(json.dumps(now).encode())


def _files_below(root: str, prefix: str) -> Iterator[tuple[str, os.stat_result]]:
    """The files in subfolders. Drivers keep only their locks and drafts in the root itself."""
    with contextlib.suppress(OSError), os.scandir(f"{root}/{prefix}") as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _files_below(root, f"{prefix}{entry.name}/")
            elif prefix:
                with contextlib.suppress(FileNotFoundError):  # another process's draft
                    yield prefix + entry.name, entry.stat()


def _file_checksum(path: str | Path, size: int) -> bytes:
    """The CRC-32 of a file's first `size` bytes, in hexadecimal."""
    checksum = 0
    with Path(path).open("rb") as stream:
        for offset in range(0, size, _PIECE_BYTES):
            checksum = zlib.crc32(stream.read(min(_PIECE_BYTES, size - offset)), checksum)
    return b"%08x" % checksum


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=1)
