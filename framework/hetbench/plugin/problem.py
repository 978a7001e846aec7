"""What goes into a kernel and what comes out."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from hetbench.devices.base import Array

Answer = Mapping[str, Array]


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

    def part_digests(self) -> dict[str, str]:
        """A SHA-256 sum for each thing that the answer depends on, by a name fit for a message."""
        parts = {f"array {name!r}": _array_digest(array) for name, array in self.arrays.items()}
        return {**parts, "params": _json_digest(dict(self.params))}

    def digest(self) -> str:
        return f"sha256:{_json_digest(self.part_digests())}"

    def save(self, folder: Path) -> None:
        for number, array in enumerate(self.arrays.values()):
            np.save(folder / f"{number}.npy", array, allow_pickle=False)
        head = [list(self.arrays), self.items, dict(self.params), dict(self.info)]
        (folder / "problem.json").write_text(json.dumps(head))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read what `save` wrote, into memory that no other process shares."""
        names, items, params, info = json.loads((folder / "problem.json").read_text())
        arrays = {name: np.load(folder / f"{number}.npy") for number, name in enumerate(names)}
        return cls(arrays, items, params, info)


def _array_digest(array: Array) -> str:
    digest = hashlib.sha256(f"{array.dtype.descr}{array.shape}".encode())
    digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _json_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
