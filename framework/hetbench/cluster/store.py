"""A worker's copies of the client's files, kept by content so that each arrives once."""

import hashlib
import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from hetbench.support.errors import HetbenchError
from hetbench.support.files import cache_folder, write_whole


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Store:
    """`problem` is the folder of the workload that is being measured."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.problem = folder / "problem"
        self._files = folder / "files"

    def lacking(self, digests: Collection[str], siblings: Sequence["Store"]) -> list[str]:
        """Those that neither this store has, nor another worker's on this host."""
        self._files.mkdir(parents=True, exist_ok=True)
        for digest in digests:
            for sibling in siblings:
                if not (self._files / digest).exists():
                    _adopt(sibling._files / digest, self._files / digest)
        return [digest for digest in digests if not (self._files / digest).exists()]

    def receive(self, digest: str, offset: int, piece: bytes, size: int) -> None:
        draft = self._files / f"{digest}.part"
        with draft.open("r+b" if offset else "wb") as stream:
            stream.seek(offset)
            stream.write(piece)
        if offset + len(piece) == size:
            if file_digest(draft) != digest:
                raise HetbenchError("a file was damaged on its way")
            draft.replace(self._files / digest)

    def lay_out(self, files: Mapping[str, str], keep: Collection[str]) -> None:
        """Make `problem` hold the files, given by name with their digests; drop what is done."""
        shutil.rmtree(self.problem, ignore_errors=True)
        self.problem.mkdir()
        for name, digest in files.items():
            (self.problem / name).symlink_to(self._files / digest)
        for path in self._files.iterdir():
            if path.name not in keep and path.name not in files.values():
                path.unlink()

    def keep(self, name: str) -> tuple[str, int]:
        """Take in a file that was written in `problem`. Return its digest and its size."""
        path = self.problem / name
        digest = file_digest(path)
        path.symlink_to(path.replace(self._files / digest))
        return digest, path.stat().st_size

    def read(self, digest: str, offset: int, size: int) -> bytes:
        with (self._files / digest).open("rb") as stream:
            stream.seek(offset)
            return stream.read(size)


def sent_folder(digest: str) -> Path:
    """Where a plugin that came as a file lies. It stays, so that its compiled code is reused."""
    return cache_folder("sent", digest[:24])


def receive_source(digest: str, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        path = sent_folder(digest) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(path) as stream:
            stream.write(content)


def _adopt(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except FileNotFoundError:
        return
    except OSError:  # another file system
        if os.access(source, os.R_OK):
            with source.open("rb") as original, write_whole(target) as copy:
                shutil.copyfileobj(original, copy)
