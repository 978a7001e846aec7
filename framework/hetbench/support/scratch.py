"""Temporary files and folders that are private, and that do not outlast `kill -9` for good.

Each has a file that its owner keeps locked, and a forked child shares that lock. The next process
that makes one in the same place deletes those whose lock is free.

That includes the drafts of output files, `.hetbench-*.part`. Another host's are deleted once they
are a day old.
"""

import fnmatch
import os
import secrets
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

with suppress(ImportError):  # Windows is refused later, with a message
    import fcntl

# A shared file system may not show one host's locks to another, so another host's file must also
# have been unchanged for this long.
OTHER_HOST_SECONDS = 24 * 3600


@contextmanager
def scratch_folder(parent: str | Path | None = None) -> Iterator[Path]:
    """An empty private folder for the block, by default in TMPDIR. A forked child leaves it."""
    with scratch_file(Path(parent or tempfile.gettempdir()).absolute(), 0o600) as lock:
        folder = _folder_of(Path(lock.name))
        folder.mkdir(0o700)
        yield folder


@contextmanager
def scratch_file(folder: Path, mode: int) -> Iterator[BinaryIO]:
    """A new file in `folder`, which is deleted after the block unless the block renames it."""
    sweep(folder)
    owner = os.getpid()
    while True:
        path = folder / f"{_prefix()}{secrets.token_hex(8)}.part"
        try:
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
                with suppress(OSError):  # without locks, nothing is swept
                    fcntl.flock(stream, fcntl.LOCK_EX)
                if path.exists():  # or else it was swept just before it was locked
                    yield stream
                    return
        finally:
            if os.getpid() == owner:
                _delete(path)


def sweep(folder: Path) -> None:
    """Delete the scratch files and folders that killed processes have left in `folder`."""
    with suppress(OSError):
        for name in fnmatch.filter(os.listdir(folder), ".hetbench-*.part"):  # noqa: PTH208
            path = folder / name
            with suppress(OSError):
                status = path.lstat()
                is_old = time.time() - status.st_mtime > OTHER_HOST_SECONDS
                if status.st_uid == os.geteuid() and (name.startswith(_prefix()) or is_old):
                    with path.open("rb") as stream:
                        fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
                        _delete(path)


def _delete(path: Path) -> None:
    shutil.rmtree(_folder_of(path), ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def _prefix() -> str:
    return f".hetbench-{zlib.crc32(os.fsencode(os.uname().nodename)):08x}"


def _folder_of(lock: Path) -> Path:
    return lock.with_name(lock.stem.removeprefix("."))
