"""Notes which parts of a problem `setup` reads, since its state may depend on those alone."""

import gc
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import psutil

from hetbench.plugin.problem import Problem

PARTS = ("arrays", "params", "info")


class _Watched(dict[str, Any]):
    """A real dict, so that it can be copied or saved as JSON like the one that it stands for."""

    read: set[str]

    def __getitem__(self, key: str) -> Any:
        self.read.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.read.add(key)
        return super().get(key, default)

    def __iter__(self) -> Iterator[str]:
        return super().__iter__()  # with its own, `dict(self)` and `**self` use __getitem__

    def items(self) -> Any:
        return dict(self).items()

    def values(self) -> Any:
        return dict(self).values()

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class _WatchedProblem(Problem):
    _read: set[str]

    def __getattribute__(self, name: str) -> Any:
        if name == "items" and "_read" in vars(self):
            self._read.add(name)
        return super().__getattribute__(name)


class SetupReads:
    """Reads count for as long as the state keeps the problem that `setup` was given."""

    def __init__(self) -> None:
        self._keys = {part: set[str]() for part in (*PARTS, "items")}

    def watching(self, problem: Problem) -> Problem:
        watched = object.__new__(_WatchedProblem)
        vars(watched).update(items=problem.items, _read=self._keys["items"])
        for part in PARTS:
            values = _Watched(getattr(problem, part))
            values.read = self._keys[part]
            view: Mapping[str, Any] = MappingProxyType(values) if part == "arrays" else values
            vars(watched)[part] = view
        return watched

    def changed(self, before: Problem, now: Problem) -> list[str]:
        """The names of what was read and differs."""
        names = [*self._keys["items"]] * (before.items != now.items)
        for part in PARTS:
            old, new = getattr(before, part), getattr(now, part)
            same = np.array_equal if part == "arrays" else lambda one, other: one == other
            read = self._keys[part] | (old.keys() ^ new.keys())
            names += [key for key in sorted(read) if not same(old.get(key), new.get(key))]
        return names


def used_arrays(folder: Path, use: Callable[[Problem], object]) -> set[str]:
    """Call `use` on a saved problem, and name the arrays whose values it read or kept.

    Asking only for an array's shape or type touches no page of its mapped file.
    """
    problem = Problem.load(folder, mapped=True)
    files = {name: str((folder / f"{n}.npy").resolve()) for n, name in enumerate(problem.arrays)}
    import resource  # which Windows lacks

    process, children = psutil.Process(), resource.getrusage(resource.RUSAGE_CHILDREN)
    use(problem)
    if process.children() or resource.getrusage(resource.RUSAGE_CHILDREN) != children:
        return set(files)  # a forked process reads without a trace here
    untouched = {one.path for one in process.memory_maps() if not one.rss}
    owners = {name: weakref.ref(_owner(array)) for name, array in problem.arrays.items()}
    del problem
    gc.collect()
    return {name for name in files if files[name] not in untouched or owners[name]() is not None}


def _owner(array: Any) -> Any:
    return _owner(array.base) if isinstance(array.base, np.ndarray) else array
