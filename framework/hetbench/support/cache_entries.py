"""Hands out the cache's entries, keeps them private, and evicts those that are not in use.

An entry is `KIND/NAME` with every `KIND/NAME.*`, or all of `KIND` if that was asked for. A file in
`RECORDS` says that it is ours, since the cache's folder may also hold the user's own files, and
when it was last asked for. A process that asks for it takes a shared lock on its bytes of one lock
file, so thousands of entries cost one descriptor. Eviction needs the exclusive lock.

Eviction happens when a run ends and between its workloads, so the cache can exceed its limit
meanwhile. On a file system without locks, nothing is evicted. A folder that `HETBENCH_CACHE` names
keeps its mode if it holds anything else. If the default folder cannot be written, the cache is
`hetbench-cache-UID` in `TMPDIR`. These are the kinds, with what keys them:

- `answers`: the reference's answers, if the plugin asks for that; by the prepared arrays, the
  problem's parameters and what the reference depends on.
- `numba`: compiled CPU code; by all Python source of the package, or beside a lone file and in the
  subfolders that it names, and of the installed plugins that it imports. numba itself misses a
  change to a callee in another file.
- `cubin`, `opencl`, `c`: compiled kernels; by the source with its includes and definitions, the
  options and the target.
- `ceilings`: what `bench devices --measure` found; by the device, its driver and, for a CPU, the
  threads.
- `revisions`: the base's files while `--against` runs; by the repository and the commit.
- `sent`: on a cluster's worker, the plugins that came as files; by their source.
- `functions`: the pickled functions of a script or a notebook; by their content and the import
  path.
- `bytecode`: the workers' bytecode, if the libraries have none and `PYTHONDONTWRITEBYTECODE` is
  set.
- `align_bwamem`: the indexes of references that have none beside them, by the file's content; and
  that an index passed its check, by its files' sizes, times and inodes.

To share compiled code in a container image, end its build with `chmod a+x` on the cache and `chmod
-R a+rX` on `numba` and `cubin`.
"""

import atexit
import functools
import os
import re
import shutil
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from hetbench.support.errors import InputError
from hetbench.support.files import CACHE_VARIABLE, cache_root, naming_cache
from hetbench.support.scratch import sweep

with suppress(ImportError):  # Windows is refused later, with a message
    from fcntl import LOCK_EX, LOCK_NB, LOCK_SH, LOCK_UN, lockf

LIMIT_VARIABLE = "HETBENCH_CACHE_LIMIT"
DEFAULT_LIMIT = "20GB"  # room for three indexes of a human genome
TRIM_SECONDS = 10  # between trims in one run, since each reads the size of every file
RECORDS = ".hetbench"
# In these folders, `_OUR_NAME` tells our entries even if they have no record.
KINDS = {"align_bwamem", "answers", "bytecode", "c", "ceilings", "cubin", "functions", "numba"}
KINDS |= {"opencl", "revisions", "sent"}
_OUR_NAME = re.compile(r"[0-9a-f]{24,}|\.[0-9a-f]{16}\.part|pocl|nvidia|other|checked")


class Entry(NamedTuple):
    name: Path  # from the cache's root
    paths: list[Path]
    size: int
    last_used: float


_session = ContextVar[object]("session", default=None)  # None stands for the whole process
_held: dict[tuple[Path, Path], set[object]] = {}  # by root and name: the sessions that use it
_grown: dict[Path, float] = {}  # the roots that this process has added to, and when it last trimmed
_mutex = threading.RLock()  # the threads of a process share its locks


def cache_folder(*parts: str) -> Path:
    """A private folder in the cache, created if need be, and not evicted while this process runs.

    The first two parts name what is evicted as a whole. `HETBENCH_CACHE` moves the cache.
    """
    folder = _use(Path(*parts), None) if parts else cache_root()
    with naming_cache(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder


def cache_path(kind: str, name: str) -> Path:
    """A path in the cache's private folder `kind`. Names that differ only in suffix go together.

    It is not evicted until the comparison that asked for it ends, or else this process.
    """
    return _use(Path(kind, name), _session.get())


@contextmanager
def cache_session(*, is_step: bool = False) -> Iterator[None]:
    """After the block, free the entries that its thread got from `cache_path`, and trim.

    A step of a longer run, or a block inside another, trims only every `TRIM_SECONDS`.
    """
    cache_limit()  # a bad limit is refused before the work
    token = _session.set(session := object())
    try:
        yield
    finally:
        _session.reset(token)
        _end_session(session, is_step=is_step or bool(_session.get()))


def cache_limit() -> int:
    """The most bytes that the cache keeps."""
    text = os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT
    if not (size := re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([KMGT])(I?))?B?", text.strip().upper())):
        raise InputError(f"{LIMIT_VARIABLE}={text}: is not a size, such as 500MB or 20GB")
    power = " KMGT".index(size[2] or " ")
    return int(float(size[1]) * (1024 if size[3] else 1000) ** power)


def list_entries(root: Path) -> list[Entry]:
    records = {Path(unquote(file.name)): file for file in _children(root / RECORDS)}
    paths = defaultdict(list, {name: [root / name] for name in records if len(name.parts) == 1})
    for kind in _kinds(root) - set(map(str, paths)):
        for path in _children(root / kind):
            name = _entry_name(Path(kind, path.name))
            if name in records or _has_our_name(path):
                paths[name].append(path)
    for name, record in records.items():
        paths[name].append(record)
    entries = []
    for name, files in paths.items():
        with suppress(OSError):  # another process has just evicted it
            last_used = files[-1].lstat().st_mtime
            entries.append(Entry(name, files, sum(map(_size, files)), last_used))
    return entries


def evict(root: Path, limit: int) -> None:
    """Delete entries that are not in use, the longest unused first, down to `limit` bytes."""
    for kind in _kinds(root):
        sweep(root / kind)
    entries = list_entries(root)
    excess = sum(entry.size for entry in entries) - limit
    # An entry that alone exceeds the limit goes first, or it would push out all the others.
    for entry in sorted(entries, key=lambda entry: (entry.size <= limit, entry.last_used)):
        if (excess > 0 or not entry.size) and _delete(root, entry):
            excess -= entry.size


def _use(path: Path, session: object) -> Path:
    root, name = cache_root(), _entry_name(path)
    if name.is_absolute() or ".." in path.parts or not name.parts:
        raise InputError(f"{path}: is not a place inside the cache")
    with _mutex, naming_cache(root):
        root.mkdir(0o700, parents=True, exist_ok=True)
        _held.setdefault((root, name), set()).add(session)
        with suppress(OSError):  # a cache that is read-only, or has no locks, can still be read
            _lock(root, name, LOCK_SH)
        with suppress(OSError):
            (root / RECORDS).mkdir(0o700, exist_ok=True)
            record = root / RECORDS / quote(os.fsencode(name), safe="")
            is_new = not record.exists()
            record.touch(0o600)
            if is_new:
                _grown.setdefault(root, time.monotonic())
                os.ftruncate(_lock_file(root), 0)  # if this process is killed, the next one trims
        (root / name.parts[0]).mkdir(0o700, exist_ok=True)
        _make_private(root / name.parts[0])
    return root / path


def _entry_name(path: Path) -> Path:
    return Path(*path.parts[:1], *(name.partition(".")[0] or name for name in path.parts[1:2]))


def _has_our_name(path: Path) -> bool:
    stem = path.name.partition(".")[0] or path.name
    return path.parent.name in KINDS and bool(_OUR_NAME.fullmatch(stem))


def _kinds(root: Path) -> set[str]:
    return KINDS | {unquote(file.name).partition("/")[0] for file in _children(root / RECORDS)}


def _make_private(folder: Path) -> None:
    """Close a folder to other users. One that we can only read, as in a container image, stays."""
    mode = folder.stat().st_mode
    if mode & 0o077 and os.access(folder, os.W_OK):
        folder.chmod(mode & ~0o077)


@functools.cache
def _lock_file(root: Path) -> int:
    """Open the cache. Closing any descriptor of this file would free all this process's locks."""
    ours = {*_kinds(root), RECORDS, f"{RECORDS}.lock"}
    if not os.environ.get(CACHE_VARIABLE) or {path.name for path in _children(root)} <= ours:
        folders = [root, *(root / kind for kind in KINDS)]
    else:  # the folder also holds the user's own files
        folders = [root / kind for kind in KINDS if any(map(_has_our_name, _children(root / kind)))]
    for folder in folders:
        with suppress(OSError):
            _make_private(folder)
    return os.open(root / f"{RECORDS}.lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def _lock(root: Path, name: Path, operation: int) -> None:
    """A kind has a range of 2^32 bytes, and an entry in it has one of them."""
    kind, *rest = (zlib.crc32(os.fsencode(part)) for part in name.parts)
    lockf(_lock_file(root), operation, 1 if rest else 1 << 32, (kind >> 2 << 32) + sum(rest))


def _delete(root: Path, entry: Entry) -> bool:
    kind = entry.name.parts[0]
    with _mutex, suppress(OSError):
        # A process's own locks do not stop it.
        is_held = (root, entry.name) in _held or (root, Path(kind)) in _held
        if is_held or (entry.name == Path(kind) and any(n.parts[0] == kind for _, n in _held)):
            return False
        _lock(root, entry.name, LOCK_EX | LOCK_NB)
        try:
            for path in entry.paths:
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink(missing_ok=True)
        finally:
            _lock(root, entry.name, LOCK_UN)
        return True
    return False


def _children(folder: Path) -> list[Path]:
    with suppress(OSError):
        return list(folder.iterdir())
    return []


def _size(path: Path) -> int:
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            return path.stat().st_size + sum(map(_size, _children(path)))
        return path.lstat().st_size
    return 0


def _end_session(session: object, *, is_step: bool = False) -> None:
    with _mutex:
        roots = {*_grown, *(root for root, _ in _held)}
        count = len(_held)
        for (root, name), sessions in list(_held.items()):
            sessions.discard(session)
            if not sessions:
                del _held[root, name]
                with suppress(OSError):
                    _lock(root, name, LOCK_UN)
        if len(_held) < count:
            _lock_held()  # the range of a whole kind has just lost these entries' bytes
        with suppress(OSError, InputError):
            if roots and (root := cache_root()) in roots:  # the limit is not that of an earlier one
                _trim(root, is_step=is_step)


def _trim(root: Path, *, is_step: bool) -> None:
    """Evict down to the limit. With no new entry and the same limit, once an hour is enough."""
    now, stamp = time.monotonic(), f"{cache_limit()} {time.time() // 3600}\n".encode()
    if root in _grown:
        if is_step and now - _grown[root] < TRIM_SECONDS:
            return  # a later step will trim, or the end of the run or of the process
        _grown[root] = now
    elif os.pread(_lock_file(root), len(stamp), 0) == stamp:
        return
    evict(root, cache_limit())
    os.pwrite(_lock_file(root), stamp, 0)


def _lock_held() -> None:
    for root, name in _held:
        with suppress(OSError):
            _lock(root, name, LOCK_SH)


def _after_fork() -> None:
    """A child inherits no locks, and may outlive its parent."""
    _lock_held()
    _mutex.release()


atexit.register(_end_session, None)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_mutex.acquire, after_in_parent=_mutex.release, after_in_child=_after_fork
    )
