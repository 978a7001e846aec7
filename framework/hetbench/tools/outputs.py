"""Keeps a run from destroying the files of another: an earlier one, or one that is under way.

An unfinished run never replaces a file. If `run.json` exists, the rows go into the private file
`run.unfinished.json` until the run is finished, and `--resume run.json` finds them there. The same
holds for `--csv`, `--html` and `--markdown`. A second run on a file that one is writing is refused.
"""

import contextlib
import glob
import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path

from hetbench.support.errors import InputError, InputWarning
from hetbench.support.files import check_writable, is_stream

MARK = ".unfinished"


@contextlib.contextmanager
def reserving(path: Path) -> Iterator[None]:
    """Refuse an output that cannot be written, or that another run is going to write."""
    from filelock import FileLock, Timeout

    check_writable(path)
    lock_file = (target := path.resolve()).with_name(f".{target.name[:200]}.lock")
    with contextlib.ExitStack() as stack:
        try:
            if not is_stream(path):
                stack.enter_context(FileLock(lock_file, timeout=0))
                stack.callback(lock_file.unlink, missing_ok=True)
        except Timeout:
            raise InputError(f"{path}: another run is writing it; name another file") from None
        yield


@contextlib.contextmanager
def place_for_unfinished(path: Path) -> Iterator[Path]:
    """Where an unfinished run's rows go: `path` if nothing would be lost, or else beside it."""
    if not _has_content(path):
        yield path
        return
    marks = (MARK if number == 1 else f"{MARK}-{number}" for number in itertools.count(1))
    places = (path.with_stem(path.stem + mark) for mark in marks)
    place = next(place for place in places if not _has_content(place))
    place.touch(0o600)  # `path` may be private, and a file that is replaced keeps its mode
    try:
        yield place
    finally:
        if not _has_content(place):
            place.unlink(missing_ok=True)


def tell_where(path: Path | None, place: Path | None) -> None:
    if place != path:
        message = f"{path} is kept as it was; this unfinished run's rows are in {place}"
        warnings.warn(message, InputWarning, stacklevel=1)


def latest_rows_for(path: Path) -> Path:
    """The file with the rows of the latest run that was to write `path`."""
    beside = path.parent.glob(f"{glob.escape(path.stem)}{MARK}*{glob.escape(path.suffix)}")
    files = [path, *filter(_has_content, beside)] if path.is_file() else []
    return max(files, key=lambda file: file.stat().st_mtime_ns, default=path)


def _has_content(path: Path) -> bool:
    return not is_stream(path) and path.is_file() and path.stat().st_size > 0
