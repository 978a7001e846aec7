"""Caches a result that was computed from large files, until one of those files changes."""

import contextlib
import hashlib
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

from hetbench import InputError, InputWarning, cache_folder, write_whole

# A file that changed within its file system's clock tick could change again and keep its times.
# File systems that store whole seconds have ticks of up to two.
FINE_TICK_NS, COARSE_TICK_NS = 20_000_000, 2_000_000_000


def remembered(purpose: str, files: Sequence[Path], compute: Callable[[], bytes]) -> bytes:
    """The result of `compute`, which is called again if a file's size, times or inode change."""
    now, states = time.time_ns(), [file.stat() for file in files]
    identity = [(s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in states]
    name = _digest(purpose, [file.resolve() for file in files]).hex()
    with contextlib.suppress(OSError, InputError):
        checksum, _, result = _entry_path(name).read_bytes().partition(b" ")
        if checksum == _digest(identity, result).hex().encode():
            return result
    result = compute()
    ticks = (
        (s.st_ctime_ns, FINE_TICK_NS if s.st_ctime_ns % 10**9 else COARSE_TICK_NS) for s in states
    )
    if all(abs(now - changed) > tick for changed, tick in ticks):
        try:
            with write_whole(_entry_path(name)) as stream:
                stream.write(b"%s %s" % (_digest(identity, result).hex().encode(), result))
        except InputError as error:
            warnings.warn(str(error), InputWarning, stacklevel=1)
    return result


def _entry_path(name: str) -> Path:
    return cache_folder("align_bwamem", "checked") / name


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(ascii(parts).encode()).digest()
