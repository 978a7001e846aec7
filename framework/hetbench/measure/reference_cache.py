"""The cache of reference answers, keyed by the problem and by the source that computed them.

That source is the plugin's files that the reference's process had imported, so an edit to another
variant's module or to a kernel file keeps the answer.
"""

import hashlib
import zipfile
from pathlib import Path

from hetbench.plugin.problem import answer_sources
from hetbench.support.files import cache_folder, fingerprint


def entry_path(plugin_file: Path, input_digest: str) -> Path:
    key = hashlib.sha256(repr((str(plugin_file), input_digest)).encode()).hexdigest()
    return cache_folder("answers") / f"{key}.npz"


def is_current(path: Path) -> bool:
    """Whether the entry exists, is undamaged, and its source files are unchanged."""
    try:
        if any(fingerprint([file]) != digest for file, digest in answer_sources(path).items()):
            return False
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, KeyError, zipfile.BadZipFile):
        return False
