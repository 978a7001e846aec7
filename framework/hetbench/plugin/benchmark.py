"""`Benchmark`, a plugin that is written as plain functions. `function_hooks` runs them."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, overload

from hetbench.devices.info import Backend
from hetbench.devices.libraries.arrays import LibraryName
from hetbench.plugin.declarations import REFERENCE, Metric, Option, Parameter, Variant
from hetbench.support.errors import PluginError
from hetbench.verification.outputs import Declared
from hetbench.verification.rounding import Precision
from hetbench.verification.values import Domain

Function = Callable[..., Any]
_F = TypeVar("_F", bound=Function)


class Implementation(NamedTuple):
    variant: Variant  # without the options that the function's own defaults declare
    function: Function
    is_setup: bool  # the function returns the one to time


@dataclass(eq=False)
class Benchmark:
    """Collects a function for the inputs, one for the reference, and one for each variant.

    The defaults of the inputs function are the parameters, and `workloads` names sets of their
    values. `parameters` adds limits to any of them. `items` is a function that counts the `unit`;
    by default that is the elements of the largest input. `rtol` and `atol` replace the tolerance
    that comes from the problem, and `equal_nan` accepts a NaN where the reference has one.
    `outputs` declares more about any output, by its name. `Plugin` describes `cache_answers`,
    `reference_files` and `domains`.
    """

    name: str
    summary: str = ""
    unit: str = "elements"
    items: Function | None = None
    metric: Metric = "total"
    workloads: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    parameters: Sequence[Parameter] = ()
    rtol: float | None = None
    atol: float | None = None
    equal_nan: bool = False
    cache_answers: bool = False
    reference_files: Sequence[str | Path] = ()
    outputs: Mapping[str, Declared] = field(default_factory=dict)
    domains: Mapping[str, Domain] = field(default_factory=dict)

    def __post_init__(self) -> None:
        home = sys._getframe(2).f_globals
        self.module: str = home.get("__name__", "")  # in which it was created
        self._is_interactive = "__file__" not in home
        self.functions: dict[str, Function] = {}  # `inputs`, `verify` and `work`
        self.implementations: dict[str, Implementation] = {}

    def inputs(self, function: _F) -> _F:
        """Mark the function that makes the inputs, from `rng` or `seed` and the parameters.

        It returns a dict, a tuple or one value. Each input is an array, a number or text. Inputs in
        a tuple have no names: they fill, in order, a function's arguments that have no default and
        no other meaning, and the function must take them all. Declarations call them `input 1`,
        `input 2` and so on.

        A NumPy scalar keeps its type, ready for a launch. A slice, a transpose or a channels-last
        tensor reaches a NumPy or PyTorch variant with its strides, but `device.upload` and
        `device.call` get a packed copy.
        """
        self.functions["inputs"] = function
        return function

    def verify(self, function: _F) -> _F:
        """Mark a function of `expected` and `actual` that replaces the default comparison.

        It may also name the inputs and the parameters. It returns None, or the difference in words,
        and a failed `assert` counts as a difference.

        The default comparison lets a variant return a less precise type than the reference only if
        no input is more precise than that type, or a 16-bit type if the largest input is an 8-bit
        float or int8. For anything else, declare the type in `outputs`.

        With `rtol` or `atol`, an element must be within `atol + rtol * abs(expected)`. If only
        `atol` is given, `rtol` is 1e-10 in float64, 1e-4 in float32, 4e-3 in float16, 3e-2 in
        bfloat16 and one unit in the last place in 8 bits. If only `rtol` is given, `atol` is `rtol`
        times the median of the reference's distinct magnitudes; with no negative element, it is at
        most `rtol` times the largest of each 64 consecutive elements.
        """
        self.functions["verify"] = function
        return function

    def work(self, function: _F) -> _F:
        """Mark a function of the inputs or the parameters that returns `Work`, for a roofline."""
        self.functions["work"] = function
        return function

    @overload
    def reference(self, function: _F) -> _F: ...

    @overload
    def reference(self, *, arrays: LibraryName | None = None) -> Callable[[_F], _F]: ...

    def reference(
        self, function: Function | None = None, *, arrays: LibraryName | None = None
    ) -> Any:
        """Mark the function that defines the right answer, on the CPU."""
        mark = self.variant("cpu", name=REFERENCE, arrays=arrays)
        return mark(function) if function else mark

    def variant(
        self,
        backend: Backend,
        *,
        name: str | None = None,
        arrays: LibraryName | None = None,
        options: Sequence[Option] = (),
        valid: Function | None = None,
        setup: bool = False,
        precision: Precision | None = None,
    ) -> Callable[[_F], _F]:
        """Mark a variant's function. `Variant` describes the other arguments.

        With `setup`, the function is called once, untimed, and returns the function to time.
        """
        if not isinstance(backend, str):
            raise PluginError(f'{self.name}: variant needs a back end, as in variant("cuda")')

        def mark(function: _F) -> _F:
            own_name = name or getattr(function, "__name__", "<unnamed>")
            if own_name.startswith("<"):
                raise PluginError(f"{self.name}: give this {backend} variant a name=")
            # In a notebook, running a cell again replaces its variant.
            if own_name in self.implementations and not self._is_interactive:
                raise PluginError(
                    f"{self.name} has two variants named {own_name}; give one a name="
                )
            summary = (function.__doc__ or "").strip().partition("\n")[0]
            variant = Variant(
                own_name, backend, summary, options, arrays=arrays, valid=valid, precision=precision
            )
            self.implementations[own_name] = Implementation(variant, function, setup)
            return function

        return mark
