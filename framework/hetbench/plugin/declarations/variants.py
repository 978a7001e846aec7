"""A variant's declaration, and the checks of a plugin's or an extension's variants."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from hetbench.devices.info import Backend, DeviceInfo, Inventory
from hetbench.devices.libraries.arrays import PACKAGES, LibraryName
from hetbench.plugin.declarations.checks import as_names, check_members, look_up
from hetbench.plugin.declarations.settings import Option
from hetbench.support.errors import InputError, PluginError, unknown
from hetbench.verification.rounding import Precision

REFERENCE = "reference"
Placement = Backend | Literal["auto"]  # `auto` is a CUDA GPU if there is one, and else the CPU
LIBRARIES_ON: dict[Placement, tuple[str, ...]] = {
    "cuda": get_args(LibraryName),
    "cpu": ("torch", "jax"),
    "auto": ("torch", "jax"),
    "opencl": (),
}


@dataclass(frozen=True)
class Variant:
    """One implementation of a plugin's kernel. The one named `reference` defines the answer.

    With `arrays`, it takes and returns that library's arrays, on its device. `valid` is a function
    of some of its options, by name: a combination for which that is false is skipped. `traits` is
    what its plugin's own commands need to know of it. `precision` declares a lower one than its
    answer's type, in which it works on purpose. `writes` names the inputs that it changes in
    place: they are restored before each call, and verified as outputs. hetbench fills in
    `provider`, the name of the extension that added the variant.

    The back end `auto`, for a variant with `arrays`, is a CUDA GPU if there is one, and otherwise
    the CPU.
    """

    name: str
    backend: Placement
    summary: str = ""
    options: Sequence[Option] = field(default=(), compare=False)
    provider: str | None = field(default=None, compare=False, kw_only=True)
    arrays: LibraryName | None = field(default=None, compare=False, kw_only=True)
    valid: Callable[..., object] | None = field(default=None, compare=False, kw_only=True)
    traits: Mapping[str, object] = field(default_factory=dict, compare=False, kw_only=True)
    precision: Precision | None = field(default=None, compare=False, kw_only=True)
    writes: Sequence[str] = field(default=(), compare=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "writes", as_names(self.writes))

    @property
    def backends(self) -> tuple[Backend, ...]:
        """The back ends on which it may run, the preferred one first."""
        return ("cuda", "cpu") if self.backend == "auto" else (self.backend,)

    @property
    def defaults(self) -> dict[str, Any]:
        return {option.name: option.default for option in self.options}

    def option(self, name: str) -> Option:
        return look_up(
            f"option of {self.name}", name, {option.name: option for option in self.options}
        )

    def runs_on(self, device: DeviceInfo) -> bool:
        return device.backend in self.backends and bool(self.arrays or not device.is_library_only)

    def why_no_device(self, inventory: Inventory) -> str | None:
        if self.arrays and self.backend == "cuda":  # it needs neither PyCUDA nor nvcc
            advice = PACKAGES[self.arrays]
            return f"no NVIDIA GPU answers; check `nvidia-smi`. On a machine with one, {advice}"
        return inventory.missing.get(self.backend)

    def allows(self, options: Mapping[str, object]) -> bool:
        """Whether `valid` accepts this value of each option."""
        if self.valid is None:
            return True
        try:
            if (names := self._arguments_of_valid) is None:
                return bool(self.valid(**options))
            return bool(self.valid(**{name: options[name] for name in options if name in names}))
        except Exception as error:
            raise PluginError(
                f"valid of variant {self.name} raised {error!r}; it takes only its options, "
                f"{dict(options)}. To decline an input, raise UnsupportedError in the variant"
            ) from error

    @functools.cached_property
    def _arguments_of_valid(self) -> set[str] | None:
        """Their names, or None if it takes any. They are kept, as a tuner calls it very often."""
        assert self.valid
        arguments = inspect.signature(self.valid).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in arguments.values())
        return None if takes_any else set(arguments)

    def fault_in(self, options: Mapping[str, object]) -> str | None:
        """The reason why these option values are not allowed, or None if they are."""
        try:
            for name, value in options.items():
                self.option(name).parameter.parse(value)
        except InputError as error:
            return str(error)
        return None


def check_variants(owner: str, variants: Sequence[Variant]) -> None:
    if not isinstance(owner, str):
        raise PluginError(f"the name {owner!r} is not text")
    check_members(owner, variants, Variant)
    for variant in variants:
        if variant.backend not in (*get_args(Backend), "auto"):
            raise PluginError(
                f"variant {variant.name} has the back end {variant.backend!r}; "
                f"choose from: {', '.join(get_args(Backend))}, auto"
            )
        check_members(f"variant {variant.name}", variant.options, Option)
        if fault := variant.fault_in(variant.defaults):
            raise PluginError(f"variant {variant.name} has a default past its limits: {fault}")
        if not variant.allows(variant.defaults):
            raise PluginError(f"variant {variant.name} declares its default options invalid")
        if variant.precision not in (None, *get_args(Precision)):
            raise PluginError(
                str(unknown("precision", str(variant.precision), get_args(Precision)))
            )
        libraries = LIBRARIES_ON[variant.backend]
        if variant.arrays not in libraries and (variant.arrays or variant.backend == "auto"):
            what = f"arrays for variant {variant.name} on {variant.backend}:"
            raise PluginError(str(unknown(what, variant.arrays or "", libraries)))
        if variant.writes and variant.arrays == "jax":
            raise PluginError(
                f"variant {variant.name} cannot write JAX's arrays; return each new array in a "
                "dict, under its input's name"
            )
