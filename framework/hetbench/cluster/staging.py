"""Stages a workload's files on the workers. Files are named by digest, so each is sent once."""

import hashlib
import os
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

from hetbench.measure.prepared import PreparedWorkload
from hetbench.plugin.declarations import Workload
from hetbench.plugin.problem import answer_sources, load_answer, save_answer
from hetbench.plugin.registry import LoadedPlugin
from hetbench.support.errors import HetbenchError
from hetbench.support.files import write_whole
from hetbench.support.scratch import scratch_folder
from hetbench.worker.job import ANSWER, input_folder

PIECE_BYTES = 8 << 20  # the most of a file that the scheduler and a worker hold in memory


class FileStore:
    """A worker's copies of the client's files. The client calls its methods on the worker."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.problem_folder = folder / "problem"  # links to the current workload's files
        self._files = folder / "files"
        self.linked: Mapping[str, str] = {}  # the client's record of what `problem_folder` holds

    def missing(self, digests: Collection[str], same_host: Sequence["FileStore"]) -> list[str]:
        """The digests that must be sent. Files that the host's other stores have are linked."""
        self._files.mkdir(parents=True, exist_ok=True)
        for digest in digests:
            for other in same_host:
                if not (self._files / digest).exists():
                    _link_or_copy(other._files / digest, self._files / digest)
        return [digest for digest in digests if not (self._files / digest).exists()]

    def receive(self, digest: str, offset: int, piece: bytes, size: int) -> None:
        draft = self._files / f"{digest}.part"
        with draft.open("r+b" if offset else "wb") as stream:
            stream.seek(offset)
            stream.write(piece)
        if offset + len(piece) == size:
            if _file_digest(draft) != digest:
                raise HetbenchError("a file was damaged in transit")
            draft.replace(self._files / digest)

    def link_problem(self, digests: Mapping[str, str], keep: Collection[str]) -> None:
        """Link these files into `problem_folder`. Delete all others, except those in `keep`."""
        shutil.rmtree(self.problem_folder, ignore_errors=True)
        self.problem_folder.mkdir()
        for name, digest in digests.items():
            (self.problem_folder / name).parent.mkdir(exist_ok=True)
            (self.problem_folder / name).symlink_to(self._files / digest)
        for path in self._files.iterdir():
            if path.name not in keep and path.name not in digests.values():
                path.unlink()

    def add_answer(self) -> tuple[str, int]:
        """Store the answer that the reference wrote here, and return its digest and its size."""
        path = self.problem_folder / ANSWER
        digest = _file_digest(path)
        path.symlink_to(path.replace(self._files / digest))
        return digest, path.stat().st_size

    def read(self, digest: str, offset: int, size: int) -> bytes:
        with (self._files / digest).open("rb") as stream:
            stream.seek(offset)
            return stream.read(size)


class StagedWorkload(PreparedWorkload):
    """A workload that the client has prepared. `call` runs a `FileStore` method on its worker.

    `fingerprints` are those of the plugin's files at the start of the run.
    """

    def __init__(
        self, plugin: LoadedPlugin, workload: Workload, fingerprints: Mapping[Path, str]
    ) -> None:
        self._fingerprints = fingerprints
        self._temporary = ExitStack()
        super().__init__(plugin, workload, self._temporary.enter_context(scratch_folder()))
        self.unload()  # many workloads may be open at once
        self.digests = {path.name: _file_digest(path) for path in self.folder.iterdir()}

    def add_input(self, other: PreparedWorkload) -> None:
        super().add_input(other)
        files = input_folder(self.folder, other.workload.seed).iterdir()
        added = {str(path.relative_to(self.folder)): _file_digest(path) for path in files}
        self.digests = {**self.digests, **added}
        cast(StagedWorkload, other).close()

    def _sibling(self, workload: Workload) -> PreparedWorkload:
        return StagedWorkload(self.plugin, workload, self._fingerprints)

    def is_on(self, store: FileStore) -> bool:
        lacks_answer = self.has_answer and ANSWER not in self.digests
        return not lacks_answer and store.linked == self.digests

    def send(
        self,
        call: Callable[..., Any],
        store: FileStore,
        same_host: Sequence[FileStore],
        keep: Collection[str],
    ) -> None:
        """Send the files that the store's host lacks, and make this its current workload."""
        if self.has_answer and ANSWER not in self.digests:
            # A copy, since another run may replace the cache's file while this one uses it.
            copy = shutil.copyfile(self.answer_file, self.folder / ANSWER)
            self.digests = {**self.digests, ANSWER: _file_digest(copy)}
        paths = {digest: self.folder / name for name, digest in self.digests.items()}
        for digest in call(store.missing, list(paths), same_host):
            size = paths[digest].stat().st_size
            with paths[digest].open("rb") as stream:
                for offset in range(0, size, PIECE_BYTES):
                    call(store.receive, digest, offset, stream.read(PIECE_BYTES), size)
        call(store.link_problem, self.digests, keep)
        store.linked = self.digests

    def fetch_answer(self, call: Callable[..., Any], store: FileStore) -> None:
        """Fetch the answer that the reference wrote on a worker into the client's cache."""
        digest, size = call(store.add_answer)
        path = self.folder / ANSWER
        with path.open("wb") as stream:
            for offset in range(0, size, PIECE_BYTES):
                stream.write(call(store.read, digest, offset, PIECE_BYTES))
        # The answer lists its sources by the worker's paths. The plugin's Python files are mapped
        # to the client's by content. If any other source differs here, the answer is recomputed.
        used = answer_sources(path)
        sources = {file: own for file, own in self._fingerprints.items() if own in used.values()}
        mapped = set(sources.values())
        sources |= {f: own for f, own in used.items() if f.suffix != ".py" or own not in mapped}
        save_answer(self.answer_file, load_answer(path), sources)
        store.linked = self.digests = {**self.digests, ANSWER: digest}

    def close(self) -> None:
        self._temporary.close()


def _file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except FileNotFoundError:
        return
    except OSError:  # they are on different file systems
        if os.access(source, os.R_OK):
            with source.open("rb") as original, write_whole(target) as copy:
                shutil.copyfileobj(original, copy)
