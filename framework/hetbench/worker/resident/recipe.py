"""What a problem's folder holds if its arrays are never saved, and what the parent learns of it."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from hetbench.devices.base import Array
from hetbench.plugin.declarations import Workload
from hetbench.plugin.problem import Problem
from hetbench.support.dtypes import DType
from hetbench.verification.arrays import dtype_of
from hetbench.verification.values import Variation

FILE = "recipe.pickle"
Shapes = Mapping[str, tuple[tuple[int, ...], DType]]


class Recipe(NamedTuple):
    """How to make a problem again. A worker refuses one whose arrays have other `shapes`."""

    workload: Workload
    shapes: Shapes | None = None
    variation: Variation | None = None
    is_altered: bool = False

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        (folder / FILE).write_bytes(pickle.dumps(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        recipe: Self = pickle.loads((folder / FILE).read_bytes())
        return recipe


class Outline(NamedTuple):
    """A problem without its values. `summary` and `work` are what those hooks returned."""

    items: int
    digest: str
    part_digests: Mapping[str, str]
    shapes: Shapes
    seconds: float  # that `prepare` took
    summary: object = None
    work: object = None
    not_finite: int = 0  # elements of the reference's answer, if that was computed

    @classmethod
    def of(cls, problem: Problem, parts: Mapping[str, str], seconds: float) -> Self:
        return cls(problem.items, problem.digest(parts), parts, shapes_of(problem.arrays), seconds)

    def stand_ins(self) -> dict[str, Array]:
        """Arrays with the problem's shapes and types, which take no memory."""
        return {k: np.broadcast_to(np.zeros((), t), shape) for k, (shape, t) in self.shapes.items()}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.stand_ins().values())


def shapes_of(arrays: Mapping[str, Any]) -> Shapes:
    return {name: (tuple(array.shape), dtype_of(array)) for name, array in arrays.items()}


def sizes_in_words(shapes: Shapes) -> str:
    sizes = {k: int(np.prod(shape)) * dtype.itemsize for k, (shape, dtype) in shapes.items()}
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:3]
    named = ", ".join(f"{name} {sizes[name]:,}" for name in largest)
    return f"{sum(sizes.values()):,} bytes ({named}{', ...' if len(sizes) > 3 else ''})"
