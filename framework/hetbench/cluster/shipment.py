"""A workload that the client has prepared, and its files on their way to and from workers."""

import shutil
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from hetbench.cluster.member import Member
from hetbench.cluster.store import file_digest
from hetbench.measure import reference_cache
from hetbench.measure.prepared import Prepared
from hetbench.plugin.declarations import Workload
from hetbench.plugin.registry import LoadedPlugin

ANSWER = "answer.npz"
PIECE_BYTES = 8 << 20  # Dask warns of a task past 10 MB


class Shipment:
    """`files` has the digests by name. `fingerprints` are of the plugin's files at the start."""

    def __init__(
        self, plugin: LoadedPlugin, workload: Workload, fingerprints: Mapping[Path, str]
    ) -> None:
        self._fingerprints = fingerprints
        self._temporary = tempfile.TemporaryDirectory(prefix="hetbench-")
        self._folder = Path(self._temporary.name)
        self.prepared = Prepared(plugin, workload, 1, self._folder)
        self.prepared.unload()  # many workloads may be open at once
        self.files = {path.name: file_digest(path) for path in self._folder.iterdir()}

    @property
    def has_answer(self) -> bool:
        return ANSWER in self.files

    def send(self, member: Member, siblings: Sequence[Member], keep: Collection[str]) -> None:
        """Give a worker the files that its host lacks. It drops others, but for those to `keep`."""
        call, store = member.link.call, member.store
        paths = {digest: self._folder / name for name, digest in self.files.items()}
        for digest in call(store.lacking, list(paths), [one.store for one in siblings]):
            size = paths[digest].stat().st_size
            with paths[digest].open("rb") as stream:
                for offset in range(0, size, PIECE_BYTES):
                    call(store.receive, digest, offset, stream.read(PIECE_BYTES), size)
        call(store.lay_out, self.files, keep)

    def take_cached_answer(self) -> None:
        if reference_cache.is_current(self.prepared.answer_file):
            shutil.copyfile(self.prepared.answer_file, self._folder / ANSWER)
            self._accept_answer(file_digest(self._folder / ANSWER))

    def fetch_answer(self, member: Member) -> None:
        """Bring what the reference wrote on a worker, and keep it in the client's cache too."""
        call, store, path = member.link.call, member.store, self._folder / ANSWER
        digest, size = call(store.keep, ANSWER)
        with path.open("wb") as stream:
            for offset in range(0, size, PIECE_BYTES):
                stream.write(call(store.read, digest, offset, PIECE_BYTES))
        used = reference_cache.source_digests(path)
        fingerprints = {file: own for file, own in self._fingerprints.items() if own in used}
        reference_cache.store(self.prepared.answer_file, reference_cache.load(path), fingerprints)
        self._accept_answer(digest)

    def close(self) -> None:
        self._temporary.cleanup()

    def _accept_answer(self, digest: str) -> None:
        self.prepared.describe_answer()
        self.files = {**self.files, ANSWER: digest}
