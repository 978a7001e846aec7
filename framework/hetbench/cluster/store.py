"""A worker's copies of the client's files. They are named by digest, so each is sent once.

Dask would keep scattered data in the worker's memory, which a genome's index can exceed and the
measured process needs. So files go in pieces, and are written to disk.
"""

import hashlib
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from hetbench.support.errors import HetbenchError

PIECE_BYTES = 8 << 20


class FileStore:
    """The client calls these methods on the worker."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.problem_folder = folder / "problem"  # links to the current workload's files
        self._files = folder / "files"

    def make_room(self, digests: Collection[str]) -> list[str]:
        """Delete all files but these, and return those that must be sent."""
        self._files.mkdir(0o700, parents=True, exist_ok=True)
        for path in self._files.iterdir():
            if path.name not in digests:
                path.unlink()
        return [digest for digest in digests if not (self._files / digest).exists()]

    def receive(self, digest: str, offset: int, piece: bytes, size: int) -> None:
        draft = self._files / f"{digest}.part"
        with draft.open("ab" if offset else "wb") as stream:
            stream.write(piece)
        if offset + len(piece) == size:
            if file_digest(draft) != digest:
                raise HetbenchError("a file was damaged in transit")
            draft.replace(self._files / digest)

    def link_problem(self, digests: Mapping[Path, str]) -> None:
        shutil.rmtree(self.problem_folder, ignore_errors=True)
        for name, digest in digests.items():
            (self.problem_folder / name).parent.mkdir(0o700, parents=True, exist_ok=True)
            (self.problem_folder / name).symlink_to(self._files / digest)

    def read(self, name: Path, offset: int) -> bytes:
        with (self.problem_folder / name).open("rb") as stream:
            stream.seek(offset)
            return stream.read(PIECE_BYTES)


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
