"""What `describe` returns: a `Plugin`, or an `Extension` of one."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Literal, get_args

from hetbench.devices.libraries.arrays import LibraryName
from hetbench.plugin.declarations.checks import as_names, check_members, check_types, look_up
from hetbench.plugin.declarations.settings import Parameter
from hetbench.plugin.declarations.variants import LIBRARIES_ON, REFERENCE, Variant, check_variants
from hetbench.plugin.declarations.workloads import PASS, PASSES, Workload
from hetbench.support.errors import PluginError, unknown
from hetbench.verification.values import Domain, ValueKind

Metric = Literal["total", "kernel"]
Randomness = Literal["seed", "statistics"]
# The inputs that `with_module` adds. Scaling all weights at once would overflow a deep network.
PARAMETERS, STATISTICS, CONSTANTS = "module parameters", "module statistics", "module constants"
_SCALING: tuple[ValueKind, ...] = ("large", "small", "large_mean", "zero_rows", "ties", "nan")
MODULE_DOMAINS = {
    PARAMETERS: Domain(skip=_SCALING, together=True),
    STATISTICS: Domain(skip=("negated", *_SCALING), together=True),
    CONSTANTS: Domain(fixed=True),
}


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
        check_variants(self.name, self.variants)
        check_types(self, unit=str, groups=Mapping, commands=Mapping, links=Mapping)
        check_types(self, reference_files=list | tuple, domains=Mapping)
        if not all(isinstance(domain, Domain) for domain in self.domains.values()):
            raise PluginError(f"the domains of {self.name} must each be a Domain")
        check_members(self.name, self.workloads, Workload)
        check_members(self.name, self.parameters, Parameter)
        if not any(v.name == REFERENCE and (v.backend == "cpu" or v.arrays) for v in self.variants):
            raise PluginError(
                f"{self.name} declares no Variant({REFERENCE!r}, 'cpu'), nor one with `arrays`"
            )
        self._complete()
        if self.variant(REFERENCE).options:
            raise PluginError(f"the {REFERENCE} takes no options, as all variants share its answer")
        if not self.workloads:
            raise PluginError(f"{self.name} declares no workload")
        self._check_names()

    def _check_names(self) -> None:
        """Refuse a name that is used and not declared, or that is declared for two things."""
        declared = {parameter.name for parameter in self.parameters}
        for parameter in self.parameters:
            check_types(parameter, type=Callable, minimum=Real | None, maximum=Real | None)
        for workload in self.workloads:
            check_types(workload, params=Mapping)
            if missing := sorted(
                {*workload.params, *workload.needs, *workload.optional} - declared
            ):
                raise PluginError(f"workload {workload.name} uses undeclared parameters {missing}")
            if missing := sorted(
                {*workload.variants} - {variant.name for variant in self.variants}
            ):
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
        assign("gradients", as_names(self.gradients))
        assign("buffers", as_names(self.buffers))
        if reference.backend != "cpu" or self.gradients:
            assign("arrays", self.arrays or reference.arrays)
        if reference.backend == "cuda" and reference.arrays in LIBRARIES_ON["auto"]:
            anywhere = replace(reference, backend="auto")  # as no variant can run without it
            assign(
                "variants",
                [anywhere if variant is reference else variant for variant in self.variants],
            )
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
            both = (
                replace(workload, params={**workload.params, PASS: PASSES[0]})
                for workload in self.workloads
            )
            assign("workloads", list(both))

    def variant(self, name: str) -> Variant:
        return look_up("variant", name, {variant.name: variant for variant in self.variants})

    def domain_of(self, name: str) -> Domain:
        """An input's domain. That of a list or a dict holds for each of its arrays."""
        whole = name.partition("[")[0]
        if name in self.buffers or whole in self.buffers:
            return Domain(fixed=True)
        return self.domains.get(name) or {**MODULE_DOMAINS, **self.domains}.get(whole, Domain())

    def parameter(self, name: str) -> Parameter:
        return look_up("parameter", name, {known.name: known for known in self.parameters})

    def workloads_named(self, name: str) -> list[Workload]:
        """The workload of that name, or the members of that group."""
        by_name = {workload.name: workload for workload in self.workloads}
        members = look_up("workload", name, {**{key: [key] for key in by_name}, **self.groups})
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
        check_variants(self.name, self.variants)
        if not isinstance(self.plugin, str) or not self.variants:
            raise PluginError(f"{self.name} must name a plugin, and declare a variant for it")
