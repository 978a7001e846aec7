"""`Benchmark`, a plugin that is written as plain functions. `functions/` runs them."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, overload

from hetbench.devices.libraries.arrays import LibraryName
from hetbench.plugin.declarations import (
    LIBRARIES_ON,
    REFERENCE,
    Metric,
    Option,
    Parameter,
    Placement,
    Randomness,
    Variant,
)
from hetbench.support.errors import PluginError
from hetbench.verification.outputs import Declared
from hetbench.verification.rounding import Precision
from hetbench.verification.values import Domain

Function = Callable[..., Any]
Arrays = LibraryName | Literal["numpy", "buffers"] | None  # None is the library of the benchmark
_F = TypeVar("_F", bound=Function)


class Implementation(NamedTuple):
    variant: Variant  # without the options that the function's own defaults declare
    function: Function
    is_setup: bool  # the function returns the one to time
    is_module: bool = False  # the function builds an `nn.Module`


@dataclass(eq=False)
class Benchmark:
    """Collects a function for the inputs, one for the reference, and one for each variant.

    The defaults of the inputs function are the parameters, and `workloads` names sets of their
    values. `parameters` adds limits to any of them. `items` is a function that counts the `unit`;
    by default that is the elements of the largest input. `rtol` and `atol` replace the tolerance
    that comes from the problem, and `equal_nan` accepts a NaN where the reference has one.
    `outputs` declares more about any output, by its name. With `arrays`, the inputs are made
    with that library on a GPU, if there is one, and stay there; the reference and the variants then
    take that library's arrays too. `Plugin` describes the other fields.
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
    arrays: LibraryName | None = None
    gradients: Sequence[str] = ()
    buffers: Sequence[str] = ()
    random: Randomness | None = None
    baseline: str | None = None
    other_values: bool = False

    def __post_init__(self) -> None:
        home = sys._getframe(2).f_globals
        self.module: str = home.get("__name__", "")  # in which it was created
        self._is_interactive = "__file__" not in home
        self.functions: dict[str, Function] = {}  # `inputs`, `verify` and `work`
        self.implementations: dict[str, Implementation] = {}

    def inputs(self, function: _F) -> _F:
        """Mark the function that makes the inputs, from `rng` or `seed` and the parameters.

        It returns a dict, a tuple or one value. Each input is an array, a number, text, None, or a
        list, tuple or dict of those, whose members are named as in `weights['bias']`. Inputs in a
        tuple have no names: they fill, in order, a function's arguments that have no default and no
        other meaning, and the function must take them all. Declarations call them `input 1`,
        `input 2` and so on.

        A NumPy scalar keeps its type, ready for a launch. A slice, a transpose or a channels-last
        tensor reaches a NumPy or PyTorch variant with its strides, but `device.upload` and
        `device.call` get a packed copy.

        With `arrays`, the library's own generators are seeded too, and `device` is the name of its
        default device.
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
    def reference(
        self,
        function: Placement | None = None,
        *,
        arrays: Arrays = None,
        setup: bool = False,
        module: bool = False,
        writes: Sequence[str] = (),
    ) -> Callable[[_F], _F]: ...

    def reference(
        self,
        function: Any = None,
        *,
        arrays: Arrays = None,
        setup: bool = False,
        module: bool = False,
        writes: Sequence[str] = (),
    ) -> Any:
        """Mark the function that defines the right answer. The arguments are as for `variant`.

        It runs on the CPU or, if the benchmark has `arrays`, where the inputs are. A back end in
        place of the function, as in `reference("cuda", arrays="torch")`, says otherwise.
        """
        backend: Any = function if isinstance(function, str) else None
        if not self.arrays or arrays == "numpy":
            backend = backend or "cpu"
        mark = self.variant(
            backend, name=REFERENCE, arrays=arrays, setup=setup, module=module, writes=writes
        )
        return mark(function) if callable(function) else mark

    @overload
    def variant(self, backend: _F) -> _F: ...

    @overload
    def variant(
        self,
        backend: Placement | None = None,
        *,
        name: str | None = None,
        arrays: Arrays = None,
        options: Sequence[Option] = (),
        valid: Function | None = None,
        setup: bool = False,
        module: bool = False,
        precision: Precision | None = None,
        writes: Sequence[str] = (),
    ) -> Callable[[_F], _F]: ...

    def variant(
        self,
        backend: Any = None,
        *,
        name: str | None = None,
        arrays: Arrays = None,
        setup: bool = False,
        module: bool = False,
        options: Sequence[Option] = (),
        valid: Function | None = None,
        precision: Precision | None = None,
        writes: Sequence[str] = (),
    ) -> Any:
        """Mark a variant's function. `Variant` describes the other arguments.

        With `setup`, the function is called once, untimed, and returns the function to time. If
        the benchmark has `arrays`, the variant takes those and needs no back end. For a
        kernel of your own, `arrays="buffers"` gives it a `Buffer` for each input, and on the CPU
        `arrays="numpy"` gives it NumPy's.

        With `module`, the function or class builds an `nn.Module`, untimed, from the parameters
        that it names. That is called with the inputs, in their order. The reference must be a
        module too: its parameters and buffers are inputs, as `with_module` describes, and other
        values are always tried.
        """
        if self.arrays and callable(backend):
            return self.variant()(backend)
        backend, library = placed(backend, arrays, self.arrays)
        if not backend or callable(backend):
            raise PluginError(
                f'{self.name}: variant needs a back end, as in variant("cuda"), unless the '
                'Benchmark is given arrays=, such as "torch"'
            )

        if module and not self.arrays == library == "torch":
            raise PluginError(f'{self.name} has a module, so give it arrays="torch"')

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
                own_name,
                backend,
                summary,
                options,
                arrays=library,
                valid=valid,
                precision=precision,
                writes=writes,
            )
            self.implementations[own_name] = Implementation(variant, function, setup, module)
            return function

        return mark


def placed(
    backend: Placement | None, arrays: Arrays, inputs: LibraryName | None
) -> tuple[Any, LibraryName | None]:
    """A function's back end and library, with the defaults that the library of the inputs gives."""
    if arrays == "numpy" or arrays == "buffers":
        return backend or ("cpu" if arrays == "numpy" else "cuda"), None
    library = arrays or inputs
    if backend is None and library:
        backend = "auto" if library in LIBRARIES_ON["auto"] else "cuda"
    is_there = isinstance(backend, str) and library in LIBRARIES_ON.get(backend, ())
    return backend, library if arrays or is_there else None
