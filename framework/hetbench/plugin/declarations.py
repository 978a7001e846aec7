"""What a plugin says about itself in `describe`."""

import functools
import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from hetbench.devices.info import Backend, DeviceInfo, Inventory
from hetbench.devices.libraries.arrays import PACKAGES, LibraryName
from hetbench.plugin.setting_values import parse_bool, parse_tuple
from hetbench.support.errors import InputError, PluginError, unknown
from hetbench.verification.rounding import Precision
from hetbench.verification.values import Domain, ValueKind

REFERENCE = "reference"
PASS, PASSES = "pass", ("forward", "backward")  # the parameter of a plugin with `gradients`
Metric = Literal["total", "kernel"]
TensorCeiling = Literal["tf32", "float16", "bfloat16", "float8", "int8"]
Ceiling = Literal[
    "float32", "float64", "memory", "copy", "random_read", "cached_read", "popcount", TensorCeiling
]
Placement = Backend | Literal["auto"]  # `auto` is a CUDA GPU if there is one, and else the CPU
Randomness = Literal["seed", "statistics"]
LIBRARIES_ON: dict[Placement, tuple[str, ...]] = {
    "cuda": get_args(LibraryName),
    "cpu": ("torch", "jax"),
    "auto": ("torch", "jax"),
    "opencl": (),
}
# The inputs that `with_module` adds. Scaling all weights at once would overflow a deep network.
PARAMETERS, STATISTICS, CONSTANTS = "module parameters", "module statistics", "module constants"
_SCALING: tuple[ValueKind, ...] = ("large", "small", "large_mean", "zero_rows", "ties", "nan")
MODULE_DOMAINS = {
    PARAMETERS: Domain(skip=_SCALING, together=True),
    STATISTICS: Domain(skip=("negated", *_SCALING), together=True),
    CONSTANTS: Domain(fixed=True),
}
_T = TypeVar("_T")
_PARSERS: dict[type, Callable[[str], Any]] = {bool: parse_bool, tuple: parse_tuple}
_FORMS = {int: "a whole number", bool: "true or false", tuple: "a tuple, such as 4x32 or (4, 32)"}


@dataclass(frozen=True)
class Parameter:
    """A setting of a workload, given as `-p name=value`.

    `type` is int, float, str, bool, tuple or Path.
    """

    name: str
    type: type
    summary: str = ""
    choices: Sequence[Any] = ()
    minimum: float | None = None
    maximum: float | None = None

    def parse(self, value: object) -> Any:
        """Return `value` in this parameter's type, or raise `InputError`."""
        text = str(value)
        try:
            parsed = _PARSERS.get(self.type, self.type)(text)
        except ValueError:
            kind = _FORMS.get(self.type, "a number")
            raise InputError(f"{self.name} must be {kind}, not {text!r}") from None
        if self.choices and parsed not in self.choices:
            raise unknown(f"value of {self.name}", text, map(str, self.choices))
        if self.type is float and not math.isfinite(parsed):
            raise InputError(f"{self.name} must be a finite number, not {text}")
        if self.minimum is not None and parsed < self.minimum:
            raise InputError(f"{self.name} must be at least {self.minimum:,}, not {text}")
        if self.maximum is not None and parsed > self.maximum:
            raise InputError(f"{self.name} must be at most {self.maximum:,}, not {text}")
        return parsed


@dataclass(frozen=True)
class Option:
    """A setting of a variant that changes its speed and never its answer, such as a block size.

    It is given as `-p name=value`, and has the type of its default: int, float or str.
    """

    name: str
    default: Any
    summary: str = ""
    choices: Sequence[Any] = ()
    minimum: float | None = None
    maximum: float | None = None

    def __post_init__(self) -> None:
        if type(self.default) not in (int, float, str):
            raise PluginError(f"the default of option {self.name} must be an int, float or str")

    @property
    def parameter(self) -> Parameter:
        limits = (self.choices, self.minimum, self.maximum)
        return Parameter(self.name, type(self.default), self.summary, *limits)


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
        object.__setattr__(self, "writes", _as_names(self.writes))

    @property
    def backends(self) -> tuple[Backend, ...]:
        """The back ends on which it may run, the preferred one first."""
        return ("cuda", "cpu") if self.backend == "auto" else (self.backend,)

    @property
    def defaults(self) -> dict[str, Any]:
        return {option.name: option.default for option in self.options}

    def option(self, name: str) -> Option:
        return _look_up(f"option of {self.name}", name, {one.name: one for one in self.options})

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
            names = self._arguments_of_valid
            takes_all = any(one.kind is one.VAR_KEYWORD for one in names)
            known = {one.name for one in names}
            return bool(self.valid(**{k: v for k, v in options.items() if takes_all or k in known}))
        except Exception as error:
            raise PluginError(
                f"valid of variant {self.name} raised {error!r}; it takes only its options, "
                f"{dict(options)}. To decline an input, raise UnsupportedError in the variant"
            ) from error

    @functools.cached_property
    def _arguments_of_valid(self) -> list[inspect.Parameter]:
        """Kept, since a tuner asks about thousands of combinations."""
        return list(inspect.signature(self.valid).parameters.values()) if self.valid else []

    def fault_in(self, options: Mapping[str, object]) -> str | None:
        """The reason why these option values are not allowed, or None if they are."""
        try:
            for name, value in options.items():
                self.option(name).parameter.parse(value)
        except InputError as error:
            return str(error)
        return None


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


@dataclass(frozen=True)
class Plugin:
    """A plugin's description.

    The first workload is the default. List the variants of one back end fastest first. `unit` is
    the plural of what `Problem.items` counts. `groups` names sets of workloads. `commands` are
    Typer command functions that `bench` offers under the given names. `metric` is the time that
    throughput and speed-ups use, unless `--metric` names the other. If `bench` is run through a
    link whose name is in `links`, that function turns the arguments into those of `bench`.

    `cache_answers` declares that the reference depends only on its problem, its own source and the
    `reference_files`. Its answers then outlast the session.

    `domains` limits the other values that are tried in an input, by its name. `equal_nan` declares
    that `verify` accepts a NaN where the reference has one, so NaN is among those values. With
    `other_values`, every comparison tries them all, as `bench check` does.

    With `arrays`, `prepare` makes that library's arrays. It then runs in each worker, with the
    library's generators seeded and a GPU, if there is one, as its default device. The inputs and
    the answers stay there, and `verify` gets them as they are. `gradients` names the inputs whose
    gradients are verified too; each workload then has a forward and a backward pass. `buffers`
    names the inputs that only receive output, and are poisoned before each call.

    `random` declares a random answer. With `seed`, the libraries' generators are seeded alike
    before each call. With `statistics`, answers may differ, and `verify` judges their statistics.
    `baseline` names the variant that speed-ups are also given over.
    """

    name: str
    variants: Sequence[Variant]
    workloads: Sequence[Workload]
    summary: str = ""
    unit: str = "items"
    parameters: Sequence[Parameter] = ()
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    commands: Mapping[str, Callable[..., None]] = field(default_factory=dict)
    metric: Metric = "total"
    links: Mapping[str, Callable[[list[str]], list[str]]] = field(default_factory=dict)
    cache_answers: bool = False
    reference_files: Sequence[str | Path] = ()
    domains: Mapping[str, Domain] = field(default_factory=dict)
    equal_nan: bool = False
    arrays: LibraryName | None = field(default=None, kw_only=True)
    gradients: Sequence[str] = field(default=(), kw_only=True)
    buffers: Sequence[str] = field(default=(), kw_only=True)
    random: Randomness | None = field(default=None, kw_only=True)
    baseline: str | None = field(default=None, kw_only=True)
    other_values: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.metric not in get_args(Metric):
            raise PluginError(str(unknown("metric", self.metric, get_args(Metric))))
        _check_variants(self.name, self.variants)
        _check_types(self, unit=str, groups=Mapping, commands=Mapping, links=Mapping)
        _check_types(self, reference_files=list | tuple, domains=Mapping)
        if not all(isinstance(domain, Domain) for domain in self.domains.values()):
            raise PluginError(f"the domains of {self.name} must each be a Domain")
        _check_members(self.name, self.workloads, Workload)
        _check_members(self.name, self.parameters, Parameter)
        if not any(v.name == REFERENCE and (v.backend == "cpu" or v.arrays) for v in self.variants):
            raise PluginError(
                f"{self.name} declares no Variant({REFERENCE!r}, 'cpu'), nor one with `arrays`"
            )
        self._complete()
        if self.variant(REFERENCE).options:
            raise PluginError(f"the {REFERENCE} takes no options, as all variants share its answer")
        if not self.workloads:
            raise PluginError(f"{self.name} declares no workload")
        declared = {parameter.name for parameter in self.parameters}
        for parameter in self.parameters:
            _check_types(parameter, type=Callable, minimum=Real | None, maximum=Real | None)
        for workload in self.workloads:
            _check_types(workload, params=Mapping)
            if missing := sorted(
                {*workload.params, *workload.needs, *workload.optional} - declared
            ):
                raise PluginError(f"workload {workload.name} uses undeclared parameters {missing}")
            if missing := sorted({*workload.variants} - {one.name for one in self.variants}):
                raise PluginError(f"workload {workload.name} lists undeclared variants {missing}")
        for variant in self.variants:
            if shared := sorted(declared & variant.defaults.keys()):
                raise PluginError(
                    f"{shared[0]} names a parameter and an option of {variant.name}; rename one"
                )
        for group, members in self.groups.items():
            if missing := sorted({*members} - {workload.name for workload in self.workloads}):
                raise PluginError(f"group {group} lists undeclared workloads {missing}")

    def _complete(self) -> None:
        """Fill in what the declarations about arrays imply, and check them."""
        reference, assign = self.variant(REFERENCE), functools.partial(object.__setattr__, self)
        assign("gradients", _as_names(self.gradients))
        assign("buffers", _as_names(self.buffers))
        if reference.backend != "cpu" or self.gradients:
            assign("arrays", self.arrays or reference.arrays)
        if reference.backend == "cuda" and reference.arrays in LIBRARIES_ON["auto"]:
            anywhere = replace(reference, backend="auto")  # as no variant can run without it
            assign("variants", [anywhere if own is reference else own for own in self.variants])
        for name, valid in (
            ("arrays", get_args(LibraryName)),
            ("random", get_args(Randomness)),
            ("baseline", [variant.name for variant in self.variants]),
        ):
            if (value := getattr(self, name)) not in (None, *valid):
                raise PluginError(str(unknown(name, value, valid)))
        if self.gradients and reference.arrays not in ("torch", "jax"):
            raise PluginError(f'{self.name} has gradients, so give it arrays="torch" or "jax"')
        if self.gradients and self.random == "statistics":
            raise PluginError(
                f"{self.name} has gradients, which only the same random numbers can verify; "
                'declare random="seed", or make the mask an input'
            )
        if self.gradients and all(parameter.name != PASS for parameter in self.parameters):
            passes = Parameter(PASS, str, "both are measured by default", choices=PASSES)
            assign("parameters", [*self.parameters, passes])
            both = (replace(own, params={**own.params, PASS: PASSES[0]}) for own in self.workloads)
            assign("workloads", list(both))

    def variant(self, name: str) -> Variant:
        return _look_up("variant", name, {variant.name: variant for variant in self.variants})

    def domain_of(self, name: str) -> Domain:
        """An input's domain. That of a list or a dict holds for each of its arrays."""
        whole = name.partition("[")[0]
        if name in self.buffers or whole in self.buffers:
            return Domain(fixed=True)
        return self.domains.get(name) or {**MODULE_DOMAINS, **self.domains}.get(whole, Domain())

    def parameter(self, name: str) -> Parameter:
        return _look_up("parameter", name, {known.name: known for known in self.parameters})

    def workloads_named(self, name: str) -> list[Workload]:
        """The workload of that name, or the members of that group."""
        by_name = {workload.name: workload for workload in self.workloads}
        members = _look_up("workload", name, {**{key: [key] for key in by_name}, **self.groups})
        return [by_name[member] for member in members]


@dataclass(frozen=True)
class Extension:
    """What `describe` returns in a package that adds variants to someone else's plugin.

    `plugin` is that plugin's name, or the path of its `.py` file from this module's folder.
    """

    name: str
    plugin: str
    variants: Sequence[Variant]

    def __post_init__(self) -> None:
        _check_variants(self.name, self.variants)
        if not isinstance(self.plugin, str) or not self.variants:
            raise PluginError(f"{self.name} must name a plugin, and declare a variant for it")


def _check_variants(owner: str, variants: Sequence[Variant]) -> None:
    if not isinstance(owner, str):
        raise PluginError(f"the name {owner!r} is not text")
    _check_members(owner, variants, Variant)
    for variant in variants:
        if variant.backend not in (*get_args(Backend), "auto"):
            raise PluginError(
                f"variant {variant.name} has the back end {variant.backend!r}; "
                f"choose from: {', '.join(get_args(Backend))}, auto"
            )
        _check_members(f"variant {variant.name}", variant.options, Option)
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


def _as_names(names: Sequence[str]) -> tuple[str, ...]:
    names = (names,) if isinstance(names, str) else names
    if not (isinstance(names, tuple | list) and all(isinstance(name, str) for name in names)):
        raise PluginError(f"{names!r:.60} is no list of the names of inputs")
    return tuple(names)


def _check_members(owner: str, members: Iterable[Any], kind: type) -> None:
    for member in members if isinstance(members, Iterable) else [None]:
        if not isinstance(member, kind):
            raise PluginError(f"{owner} needs a list of {kind.__name__}, not {members!r:.60}")
        _check_types(member, name=str)
    for name, count in Counter(member.name for member in members).items():
        if count > 1:
            raise PluginError(f"{owner} has the duplicate {kind.__name__} {name!r}; rename one")


def _check_types(declaration: Any, **types: Any) -> None:
    """Check these fields, and the `summary` that every declaration has."""
    for name, kind in {**types, "summary": str | None}.items():
        if not isinstance(value := getattr(declaration, name), kind):
            owner = f"{type(declaration).__name__} {declaration.name}"
            raise PluginError(f"the {name} of {owner} cannot be {value!r:.60}")


def _look_up(kind: str, name: str, known: Mapping[str, _T]) -> _T:
    if name not in known:
        raise unknown(kind, name, known)
    return known[name]
