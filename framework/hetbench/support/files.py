"""Where hetbench keeps its caches, and how it writes a file whole or not at all."""

import hashlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import platformdirs

from hetbench.support.errors import InputError

CACHE_VARIABLE = "HETBENCH_CACHE"


def cache_folder(*parts: str) -> Path:
    """A folder inside hetbench's cache, created if need be. `HETBENCH_CACHE` moves the cache."""
    root = os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("hetbench")
    folder = Path(root, *parts).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{folder}: cannot create the cache folder ({error.strerror}); "
            f"set {CACHE_VARIABLE} to a folder that you can write"
        ) from None
    return folder


def check_writable(path: Path, *inputs: Path) -> None:
    """Refuse an output path before the work that would fill it, or if it is one of the inputs."""
    if path.is_file() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path}: is also an input; name another output file")
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file")
    if is_stream(path):
        return
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"{path}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK):
        raise InputError(f"{path}: no permission to write in {folder}")


@contextmanager
def write_whole(path: str | Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only if the block ends without an error."""
    path = Path(path)
    check_writable(path)
    if is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    target = path.resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as stream:
            yield stream
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Open a command's output: `path` through `write_whole`, or else standard output."""
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with write_whole(path) as stream:
            yield stream


def is_stream(path: Path) -> bool:
    """Whether the path is a pipe or a device, such as /dev/stdout, which is written in place."""
    is_descriptor = str(path) == "/dev/stdout" or path.parent == Path("/dev/fd")
    return is_descriptor or (path.exists() and not path.is_file())


def fingerprint(files: Iterable[Path]) -> str:
    """One digest of the files' contents. A missing file counts as empty."""
    digest = hashlib.sha256()
    for file in files:
        digest.update(hashlib.sha256(file.read_bytes() if file.is_file() else b"").digest())
    return digest.hexdigest()
