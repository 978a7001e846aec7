"""The declarations of a plugin's inputs, and of the work that a problem needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from hetbench.plugin.declarations.variants import REFERENCE

PASS, PASSES = "pass", ("forward", "backward")  # the parameter of a plugin with `gradients`
TensorCeiling = Literal["tf32", "float16", "bfloat16", "float8", "int8"]
Ceiling = Literal[
    "float32", "float64", "memory", "copy", "random_read", "cached_read", "popcount", TensorCeiling
]


@dataclass(frozen=True)
class Workload:
    """A named input.

    A workload accepts the parameters in `params`, which holds their defaults, and those in `needs`,
    which the user must give. It also accepts those in `optional`, which are in `params` only if the
    user changes them, so adding one keeps asv's names and the pairing of old rows. `prepare`
    receives it with `params` and `seed` filled in. If `variants` names any, the others, such as an
    extension's, do not take it and are skipped.
    """

    name: str
    params: Mapping[str, Any] = field(default_factory=dict)
    summary: str = ""
    needs: Sequence[str] = ()
    seed: int = 0
    variants: Sequence[str] = field(default=(), kw_only=True)
    optional: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    def accepts(self, parameter: str) -> bool:
        return parameter in (*self.params, *self.needs, *self.optional)

    def is_for(self, variant: str) -> bool:
        return not self.variants or variant in (REFERENCE, *self.variants)


@dataclass(frozen=True)
class Work:
    """One kind of work that a problem needs, in the unit of a ceiling of the device.

    `float32` and `float64` count operations, two per multiply-add; and so do `tf32`, `float16`,
    `bfloat16`, `float8` and `int8`, which are the tensor cores'. `memory`, or `copy`, counts bytes
    read plus written. `bench devices --measure` describes the others.
    """

    ceiling: Ceiling
    amount: float
