"""Where hetbench keeps its caches, and how it writes a file whole or not at all."""

import errno
import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from hetbench.support.errors import CacheError, InputError
from hetbench.support.scratch import scratch_file

CACHE_VARIABLE = "HETBENCH_CACHE"


def cache_root() -> Path:
    """`HETBENCH_CACHE`; else the user's cache folder, if it can be written; else one in TMPDIR."""
    if named := os.environ.get(CACHE_VARIABLE):
        return Path(named).absolute()
    if root := user_cache("hetbench"):
        return root
    root = Path(tempfile.gettempdir(), f"hetbench-cache-{os.geteuid()}").absolute()
    root.mkdir(0o700, exist_ok=True)
    if root.lstat().st_uid != os.geteuid():  # the cache holds code that we run
        raise CacheError(f"{root}: is another user's; set {CACHE_VARIABLE} to a folder of yours")
    os.environ[CACHE_VARIABLE] = str(root)  # a child may have another TMPDIR
    return root


def user_cache(program: str) -> Path | None:
    """A program's cache folder in the user's home, or None if it cannot be written."""
    with suppress(OSError, RuntimeError):
        if (folder := platformdirs.user_cache_path(program)).is_absolute():  # `~` may be unknown
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


@contextmanager
def naming_cache(path: Path, failure: type[Exception] = OSError) -> Iterator[None]:
    """For a block that writes `path`. If that is in the cache, a `failure` is a `CacheError`."""
    try:
        yield
    except failure as error:
        if not path.is_relative_to(root := cache_root()):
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


def write_json(path: str | Path, content: object) -> None:
    """Write strict JSON, whole or not at all."""
    with write_whole(path) as stream:
        stream.write(json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    if str(path) == "/dev/stdout":  # which cannot be opened anew if it is a socket
        with open_output(None) as stream:
            yield stream
        return
    if is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    target = path.resolve()
    try:
        mode = target.stat().st_mode if target.exists() else 0o600
        with scratch_file(target.parent, mode & 0o600) as draft:
            # Closing reports a network file system's errors. `draft` keeps the lock meanwhile.
            with open(draft.name, "wb", opener=lambda *_: os.dup(draft.fileno())) as stream:
                yield stream
            _give_permissions(Path(draft.name), target)
            Path(draft.name).replace(target)
    except OSError as error:
        if not error.filename or str(error.filename).endswith(".part"):
            error.filename = str(path)
        raise


def _give_permissions(draft: Path, target: Path) -> None:
    """Give a finished draft the permissions of the file that it replaces, or else a new file's."""
    if not target.exists():
        with scratch_file(target.parent, 0o666) as new, suppress(OSError):  # FAT has no modes
            shutil.copymode(new.name, draft)
        return
    status = target.stat()
    with suppress(OSError):
        os.chown(draft, -1, status.st_gid)
        os.chown(draft, status.st_uid, -1)
    if draft.stat().st_gid == status.st_gid:
        shutil.copystat(target, draft)  # with any access control list
        os.utime(draft)
    else:
        draft.chmod(status.st_mode & 0o707)  # what the old group could do, ours may not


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
