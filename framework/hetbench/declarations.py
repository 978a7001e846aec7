"""What a plugin says about itself in `describe`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, get_args

from hetbench.errors import InputError, PluginError, unknown

Backend = Literal["cpu", "cuda", "opencl"]
REFERENCE = "reference"
_T = TypeVar("_T")


@dataclass(frozen=True)
class Variant:
    """One implementation of a plugin's kernel. The one named `reference` judges the others."""

    name: str
    backend: Backend
    summary: str = ""


@dataclass(frozen=True)
class Parameter:
    """A setting of a workload, given as `-p name=value`. `type` is int, float, str or Path."""

    name: str
    type: type
    summary: str = ""
    choices: Sequence[str] = ()
    minimum: float | None = None
    maximum: float | None = None

    @property
    def is_numeric(self) -> bool:
        return self.type in (int, float)

    def parse(self, value: object) -> Any:
        """Return `value` in this parameter's type, or raise `InputError`."""
        text = str(value)
        try:
            parsed = self.type(text)
        except ValueError:
            kind = "a whole number" if self.type is int else "a number"
            raise InputError(f"{self.name} must be {kind}, not {text!r}") from None
        if self.choices and parsed not in self.choices:
            raise unknown(f"value of {self.name}", text, self.choices)
        if self.type is float and not math.isfinite(parsed):
            raise InputError(f"{self.name} must be a finite number, not {text}")
        if self.minimum is not None and parsed < self.minimum:
            raise InputError(f"{self.name} must be at least {self.minimum:,}, not {text}")
        if self.maximum is not None and parsed > self.maximum:
            raise InputError(f"{self.name} must be at most {self.maximum:,}, not {text}")
        return parsed


@dataclass(frozen=True)
class Workload:
    """A named input.

    It accepts the parameters in `params`, which holds their defaults, and those in `needs`, which
    the user must give. `prepare` receives it with `params` and `seed` filled in.
    """

    name: str
    params: Mapping[str, Any] = field(default_factory=dict)
    summary: str = ""
    needs: Sequence[str] = ()
    seed: int = 0

    def accepts(self, parameter: str) -> bool:
        return parameter in self.params or parameter in self.needs


@dataclass(frozen=True)
class Work:
    """The work that a problem needs, in the unit of a ceiling from `bench devices --measure`."""

    ceiling: Literal["copy", "random_read", "cached_read", "popcount"]
    amount: float


@dataclass(frozen=True)
class Plugin:
    """A plugin's description.

    The first workload is the default. List the variants of one back end fastest first. `unit` is
    the plural of what `Problem.items` counts. `groups` names sets of workloads. `commands` are
    Typer command functions that `bench` offers under the given names.
    """

    name: str
    variants: Sequence[Variant]
    workloads: Sequence[Workload]
    summary: str = ""
    unit: str = "items"
    parameters: Sequence[Parameter] = ()
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    commands: Mapping[str, Callable[..., None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not any(v.name == REFERENCE and v.backend == "cpu" for v in self.variants):
            raise PluginError(f"{self.name} declares no Variant({REFERENCE!r}, 'cpu')")
        for variant in self.variants:
            if variant.backend not in get_args(Backend):
                raise PluginError(
                    f"variant {variant.name} has the back end {variant.backend!r}; "
                    f"choose from: {', '.join(get_args(Backend))}"
                )
        if not self.workloads:
            raise PluginError(f"{self.name} declares no workload")
        declared = {parameter.name for parameter in self.parameters}
        for workload in self.workloads:
            if missing := sorted({*workload.params, *workload.needs} - declared):
                raise PluginError(f"workload {workload.name} uses undeclared parameters {missing}")

    def variant(self, name: str) -> Variant:
        return _find("variant", name, {variant.name: variant for variant in self.variants})

    def parameter(self, name: str) -> Parameter:
        return _find("parameter", name, {known.name: known for known in self.parameters})

    def workloads_named(self, name: str) -> list[Workload]:
        """The workload of that name, or the members of that group."""
        by_name = {workload.name: workload for workload in self.workloads}
        members = _find("workload", name, {**{key: [key] for key in by_name}, **self.groups})
        return [by_name[member] for member in members]


def _find(kind: str, name: str, known: Mapping[str, _T]) -> _T:
    if name not in known:
        raise unknown(kind, name, known)
    return known[name]
