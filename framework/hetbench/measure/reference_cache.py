"""Reference answers on disk, keyed by the problem and by the source that computed them.

The source is the plugin's files that the reference's process had imported, so an edit to another
variant's module or to a kernel file keeps the answer.
"""

import hashlib
import json
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hetbench.plugin.problem import Answer
from hetbench.plugin.sources import fingerprint
from hetbench.support.files import cache_folder, write_whole

_SOURCES = "__sources__"


def entry_path(origin_file: Path, input_digest: str) -> Path:
    key = hashlib.sha256(repr((str(origin_file), input_digest)).encode()).hexdigest()
    return cache_folder("answers") / f"{key}.npz"


def imported_among(files: Sequence[Path]) -> list[Path]:
    names = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    imported = {Path(name).resolve() for name in names if isinstance(name, str)}
    return [file for file in files if file in imported]


def store(path: Path, answer: Answer, fingerprints: dict[Path, str]) -> None:
    sources = json.dumps({str(file): digest for file, digest in fingerprints.items()})
    with write_whole(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(_SOURCES, sources)
        for name, array in answer.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def is_current(path: Path) -> bool:
    """Whether the entry is whole, and its source files are as they were."""
    try:
        with zipfile.ZipFile(path) as archive:
            sources = json.loads(archive.read(_SOURCES))
            is_unchanged = all(fingerprint([Path(file)]) == sources[file] for file in sources)
            return is_unchanged and archive.testzip() is None
    except (OSError, KeyError, zipfile.BadZipFile):
        return False


def source_digests(path: Path) -> set[str]:
    """The fingerprints of the files that computed an entry, on whichever machine."""
    with zipfile.ZipFile(path) as archive:
        return set(json.loads(archive.read(_SOURCES)).values())


def load(path: Path) -> Answer:
    with np.load(path) as archive:
        answer = {name: archive[name] for name in archive.files if name != _SOURCES}
    for array in answer.values():
        array.flags.writeable = False
    return answer
