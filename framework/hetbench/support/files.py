"""Where hetbench keeps its caches, and how it writes a file whole or not at all."""

import errno
import hashlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from hetbench.support.errors import CacheError, InputError

CACHE_VARIABLE = "HETBENCH_CACHE"


def cache_folder(*parts: str) -> Path:
    """A folder inside hetbench's cache, created if need be. `HETBENCH_CACHE` moves the cache."""
    folder = _cache_root().joinpath(*parts)
    with naming_cache(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _cache_root() -> Path:
    root = os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("hetbench")
    return Path(root).absolute()


@contextmanager
def naming_cache(path: Path, failure: type[Exception] = OSError) -> Iterator[None]:
    """For a block that writes `path`. If that is in the cache, a `failure` is a `CacheError`."""
    try:
        yield
    except failure as error:
        if not path.is_relative_to(root := _cache_root()):
            raise
        cause = getattr(error, "strerror", None) or str(error).removeprefix(f"{path}: ")
        cause = cause.partition(f" in {root}")[0]  # so that one warning serves for all its folders
        raise CacheError(
            f"{root}: cannot write in the cache folder ({cause}); delete it, or set "
            f"{CACHE_VARIABLE} to a folder that you can write and that has room"
        ) from None


def check_writable(path: Path, *inputs: Path) -> None:
    """Refuse an output path before the work that would fill it, or if it is one of the inputs."""
    if path.is_file() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path}: is also an input; name another output file")
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file")
    if is_stream(path):
        return
    try:
        path.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise InputError(f"{path}: {error.strerror}") from None
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"{path}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK):
        raise InputError(f"{path}: no permission to write in {folder}")


@contextmanager
def write_whole(path: str | Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only if the block ends without an error."""
    path = Path(path)
    with naming_cache(path, InputError):
        check_writable(path)
    with naming_cache(path), _replacing(path) as stream:
        yield stream


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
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
        with suppress(OSError):
            draft.unlink()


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
