"""A variant's input (`Problem`) and output (`Answer`), and their files."""

import copy
import hashlib
import json
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from hetbench.devices.base import Array
from hetbench.devices.libraries.arrays import library_of, to_numpy
from hetbench.plugin.declarations import Workload
from hetbench.support.dtypes import dtype_named, is_added
from hetbench.support.errors import PluginError, unknown
from hetbench.support.files import write_whole
from hetbench.support.strides import laid_out, strides_of
from hetbench.verification.calibration import Calibrated, Calibration
from hetbench.verification.comparisons import Answer

# How the names begin of a backward pass's random inputs, and of its answers.
UPSTREAM, GRADIENT = "upstream gradient of ", "gradient of "
NOTHING = " is None"  # ends the name of the empty array that stands for a None in an answer
_ADDED_TYPE = "ml_dtypes."


@dataclass(frozen=True, eq=False)
class Problem:
    """A prepared workload, the same for every variant.

    The answer may depend on `arrays` and `params` alone. `items` counts the plugin's unit of work.
    `info` is for `verify` and `summarize`, such as a planted motif. `params` and `info` hold JSON
    values. The arrays are read-only, and keep their strides. They are NumPy's, unless the plugin
    or the variant declares `arrays`.
    """

    arrays: Mapping[str, Array]
    items: int
    params: Mapping[str, Any] = field(default_factory=dict)
    info: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        views = {k: a if library_of(a) else _read_only(a) for k, a in self.arrays.items()}
        object.__setattr__(self, "arrays", MappingProxyType(views))
        object.__setattr__(self, "items", int(self.items))

    @property
    def is_backward(self) -> bool:
        """Whether its answer is the gradients, for the upstream gradients among its arrays."""
        return any(name.startswith(UPSTREAM) for name in self.arrays)

    def named(self, names: Sequence[str]) -> list[str]:
        """The arrays with these names. That of a list or a dict stands for all of its arrays."""
        found = []
        for name in names:
            keys = [key for key in self.arrays if key == name or key.startswith(f"{name}[")]
            # An input that is None, as an optional one may be, is among the parameters.
            if not keys and self.params.get(name, name) is not None:
                fault = unknown("input", name, self.arrays)
                raise PluginError(f"in writes, buffers or gradients: {fault}")
            found += keys
        return found

    def on_host(self) -> Self:
        """The problem with NumPy's arrays in place of any other library's."""
        return replace(self, arrays={name: to_numpy(array) for name, array in self.arrays.items()})

    def with_arrays(self, arrays: Mapping[str, Any]) -> Self:
        """A copy with these very arrays, which may be writable or another library's."""
        other = copy.copy(self)
        object.__setattr__(other, "arrays", MappingProxyType(arrays))
        return other

    def part_digests(self, digest: Callable[[Array], str] | None = None) -> dict[str, str]:
        """The digest, by default SHA-256, of each array and `params`. Messages quote the keys."""
        digest = digest or _array_digest
        parts = {f"array {name!r}": digest(array) for name, array in self.arrays.items()}
        return {**parts, "params": _json_digest(dict(self.params))}

    def digest(self, parts: Mapping[str, str] | None = None) -> str:
        return f"sha256:{_json_digest(parts or self.part_digests())}"

    def save(self, folder: Path, shared: Mapping[str, Path] | None = None) -> None:
        """`shared` has, for some arrays, the folder of a like problem that holds them already."""
        for number, (name, array) in enumerate(self.arrays.items()):
            file = folder / f"{number}.npy"
            if shared and name in shared:
                file.symlink_to(shared[name] / file.name)
            else:
                np.save(file, _storable(laid_out(array, None)), allow_pickle=False)
        strides = {name: strides_of(array) for name, array in self.arrays.items()}
        head = [strides, self.items, dict(self.params), dict(self.info)]
        (folder / "problem.json").write_text(json.dumps(head))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read what `save` wrote into memory that no other process shares."""
        strides, items, params, info = json.loads((folder / "problem.json").read_text())
        arrays = {
            name: laid_out(_restored(np.load(folder / f"{number}.npy")), strides[name])
            for number, name in enumerate(strides)
        }
        return cls(arrays, items, params, info)


def seed_of_calls(workload: Workload) -> int:
    """The seed of a random answer. With the inputs' own seed, a mask would repeat their draws."""
    return (workload.seed + (1 << 30)) % (1 << 31)


def save_answer(path: Path, answer: Answer) -> None:
    with write_whole(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in answer.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, _storable(array), allow_pickle=False)


def load_answer(path: Path) -> Answer:
    with np.load(path) as archive:
        answer = {name: _restored(archive[name]) for name in archive.files}
    for array in answer.values():
        array.flags.writeable = False
    return answer


def save_calibration(path: Path, calibration: Calibration) -> None:
    arrays = {
        f"{number} {name}": np.asarray(array)
        for name, fields in calibration.items()
        for number, array in enumerate(fields)
    }
    save_answer(path, arrays)


def load_calibration(path: Path) -> Calibration:
    arrays = load_answer(path)
    names = {name.partition(" ")[2] for name in arrays}
    return {name: Calibrated(*(arrays[f"{n} {name}"] for n in range(3))) for name in names}


def _read_only(values: Any) -> Array:
    array = np.asarray(values)
    view = (array if strides_of(array) else laid_out(array, None)).view()
    view.flags.writeable = False
    return view


def _storable(array: Array) -> Array:
    """A type of `ml_dtypes` is stored as a record of one field, whose name gives that type."""
    if not is_added(array.dtype):
        return array
    return array.view([(_ADDED_TYPE + array.dtype.name, f"u{array.itemsize}")])


def _restored(array: Array) -> Array:
    name = (array.dtype.names or [""])[0]
    if not name.startswith(_ADDED_TYPE):
        return array
    return array.view(dtype_named(name.removeprefix(_ADDED_TYPE)))


def _array_digest(array: Array) -> str:
    digest = hashlib.sha256(f"{_storable(array).dtype.descr}{array.shape}".encode())
    digest.update(laid_out(array, None).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _json_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
