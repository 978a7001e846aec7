"""The cache of reference answers, keyed by the problem and by the source that computed them.

That source is all that `worker/dependencies.py` saw the reference use, so an edit to another
variant's module or to a kernel file keeps the answer.
"""

import hashlib
import zipfile
from pathlib import Path

from hetbench.plugin.problem import answer_sources
from hetbench.plugin.sources import is_unchanged
from hetbench.support.cache import is_intact
from hetbench.support.cache_entries import cache_path


def entry_path(plugin_file: Path, input_digest: str) -> Path:
    key = hashlib.sha256(repr((str(plugin_file), input_digest)).encode()).hexdigest()
    return cache_path("answers", f"{key}.npz")


def checksums(path: Path) -> str:
    """Text that changes with the answer in an entry."""
    with zipfile.ZipFile(path) as archive:
        return repr([one.CRC for one in archive.infolist() if one.filename.endswith(".npy")])


def changed_sources(path: Path) -> set[Path]:
    return {file for file, was in answer_sources(path).items() if not is_unchanged(file, was)}


def is_current(path: Path) -> bool:
    """Whether the entry exists, is undamaged, and its source files are unchanged."""
    try:
        return is_intact(path) and not changed_sources(path)
    except OSError:  # a source can no longer be read
        return False
