"""The cache of reference answers, for the plugins that declare `cache_answers`.

The key covers the problem, the plugin's Python files and its `reference_files`. An entry's first
line has the versions of the other code that the reference ran, such as libraries and C files.
"""

import contextlib
import hashlib
import json
import shutil
import time
import warnings
from pathlib import Path

from hetbench.plugin.registry import LoadedPlugin
from hetbench.plugin.sources import changed_files, python_files, versions_of
from hetbench.support.cache import is_intact, writing_entry
from hetbench.support.cache_entries import cache_path
from hetbench.support.errors import CacheError, InputWarning, PluginError
from hetbench.support.files import fingerprint
from hetbench.worker.commands import ANSWER


class AnswerCache:
    def __init__(self, plugin: LoadedPlugin) -> None:
        self._start = time.time()
        self._files = python_files(plugin.owner.file)
        for listed in map(Path, plugin.description.reference_files):
            if not listed.exists():
                raise PluginError(f"{listed.absolute()}: is in reference_files, and does not exist")
            self._files += [listed, *sorted(listed.rglob("*"))]
        self._source = ascii([plugin.owner.file, self._files, fingerprint(self._files)])

    def fetch(self, input_digest: str, folder: Path) -> bool:
        """Copy the answer into the problem's folder, and return whether there was a current one."""
        with contextlib.suppress(OSError, CacheError):
            if is_intact(entry := self._entry(input_digest)):
                with entry.open("rb") as stored, (folder / ANSWER).open("wb") as answer:
                    if not changed_files(json.loads(stored.readline())):
                        shutil.copyfileobj(stored, answer)  # a zip file may end with our checksum
                        return True
        return False

    def store(self, input_digest: str, folder: Path, used: set[Path]) -> None:
        files = [file for file in (*self._files, *used) if file.is_file()]
        if any(self._start < file.stat().st_mtime < time.time() for file in files):
            return  # a file that was edited meanwhile may not be what the reference read
        try:
            with writing_entry(self._entry(input_digest)) as entry:
                entry.write(json.dumps(versions_of(used)).encode() + b"\n")
                with (folder / ANSWER).open("rb") as answer:
                    shutil.copyfileobj(answer, entry)
        except CacheError as error:
            warnings.warn(str(error), InputWarning, stacklevel=1)

    def _entry(self, input_digest: str) -> Path:
        key = hashlib.sha256(f"{self._source}{input_digest}".encode()).hexdigest()
        return cache_path("answers", f"{key}.answer")
