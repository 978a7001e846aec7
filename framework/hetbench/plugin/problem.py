"""A variant's input (`Problem`) and output (`Answer`), and their files."""

import hashlib
import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from hetbench.devices.base import Array
from hetbench.support.cache import writing_entry
from hetbench.support.dtypes import dtype_named, is_added

Answer = Mapping[str, Array]

_SOURCES = "__sources__"  # the member of an answer file that lists its source files
_ADDED_TYPE = "ml_dtypes."


@dataclass(frozen=True, eq=False)
class Problem:
    """A prepared workload, the same for every variant.

    The answer may depend on `arrays` and `params` alone. `items` counts the plugin's unit of work.
    `info` is for `verify` and `summarize`, such as a planted motif. `params` and `info` hold JSON
    values. The arrays are read-only.
    """

    arrays: Mapping[str, Array]
    items: int
    params: Mapping[str, Any] = field(default_factory=dict)
    info: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        views = {name: np.asarray(array, order="C").view() for name, array in self.arrays.items()}
        for view in views.values():
            view.flags.writeable = False
        object.__setattr__(self, "arrays", MappingProxyType(views))
        object.__setattr__(self, "items", int(self.items))

    def part_digests(self, digest: Callable[[Array], str] | None = None) -> dict[str, str]:
        """The digest, by default SHA-256, of each array and `params`. Messages quote the keys."""
        digest = digest or _array_digest
        parts = {f"array {name!r}": digest(array) for name, array in self.arrays.items()}
        return {**parts, "params": _json_digest(dict(self.params))}

    def digest(self) -> str:
        return f"sha256:{_json_digest(self.part_digests())}"

    def save(self, folder: Path) -> None:
        for number, array in enumerate(self.arrays.values()):
            np.save(folder / f"{number}.npy", _storable(array), allow_pickle=False)
        head = [list(self.arrays), self.items, dict(self.params), dict(self.info)]
        (folder / "problem.json").write_text(json.dumps(head))

    @classmethod
    def load(cls, folder: Path, *, mapped: bool = False) -> Self:
        """Read what `save` wrote into memory that no other process shares, or map its files."""
        names, items, params, info = json.loads((folder / "problem.json").read_text())
        files = {name: folder / f"{number}.npy" for number, name in enumerate(names)}
        arrays = {name: _restored(np.load(files[name], "r" if mapped else None)) for name in names}
        return cls(arrays, items, params, info)


def save_answer(path: Path, answer: Answer, sources: Mapping[Path, str]) -> None:
    """Write an `.npz` file, with the fingerprints of the source files that computed the answer."""
    with writing_entry(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(_SOURCES, json.dumps({str(file): sources[file] for file in sources}))
        for name, array in answer.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, _storable(array), allow_pickle=False)


def load_answer(path: Path) -> Answer:
    with np.load(path) as archive:
        answer = {name: _restored(archive[name]) for name in archive.files if name != _SOURCES}
    for array in answer.values():
        array.flags.writeable = False
    return answer


def answer_sources(path: Path) -> dict[Path, str]:
    """The fingerprints that `save_answer` stored."""
    with zipfile.ZipFile(path) as archive:
        return {Path(file): digest for file, digest in json.loads(archive.read(_SOURCES)).items()}


def _storable(array: Array) -> Array:
    """A type of `ml_dtypes` is stored as a record of one field, whose name gives that type."""
    if not is_added(array.dtype):
        return array
    return array.view([(_ADDED_TYPE + array.dtype.name, f"u{array.itemsize}")])


def _restored(array: Array) -> Array:
    name = (array.dtype.names or [""])[0]
    return (
        array.view(dtype_named(name.partition(".")[2])) if name.startswith(_ADDED_TYPE) else array
    )


def _array_digest(array: Array) -> str:
    digest = hashlib.sha256(f"{_storable(array).dtype.descr}{array.shape}".encode())
    digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _json_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
