"""Turns what the user asked for into the workloads and the cases to measure."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hetbench.devices.info import DeviceInfo, Inventory
from hetbench.plugin.declarations import PASS, PASSES, REFERENCE, Metric, Plugin, Variant, Workload
from hetbench.plugin.registry import LoadedPlugin
from hetbench.results.failures import Failure, Kind
from hetbench.session.swept_values import check_size, option_values, parameter_values
from hetbench.session.trial import Rule
from hetbench.support.errors import InputError, unknown

CACHES = ("warm", "cold")
DEFAULT_TIMEOUT_SECONDS = 3600.0
DEFAULT_INPUTS = 2


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked to measure, and how."""

    plugin: LoadedPlugin
    workloads: Sequence[Workload]  # one for each point of a sweep
    variants: Sequence[Variant]
    named: Sequence[str]  # the variants that the user named. Each must have a device
    required: Sequence[str]  # those that may not be skipped
    options: Mapping[str, object]
    devices: Sequence[str]
    caches: Sequence[str]
    threads: int | None  # with None, each machine uses all its usable cores
    timeout: float
    rule: Rule
    metric: Metric
    inputs: int = 1  # on which each variant is verified
    sanitize: bool = False
    baseline: str | None = None  # the variant that speed-ups are also given over

    @property
    def backends(self) -> tuple[str, ...]:
        """The back ends whose devices must be listed."""
        return backends_for(self.plugin.description, self.variants, self.devices)


class Case(NamedTuple):
    """A variant with a device and a set of options. It gets one row for each workload."""

    variant: Variant
    device: DeviceInfo | None
    skip_reason: str | None = None  # why there is no device
    cache: str = "warm"
    given: tuple[tuple[str, Any], ...] = ()  # the options that the user set, with their values
    is_brief: bool = False  # as in `Trial`
    patience: float = math.inf  # as in `Open`

    @property
    def options(self) -> dict[str, Any]:
        return {**self.variant.defaults, **dict(self.given)}

    @property
    def is_reference(self) -> bool:
        return self.variant.name == REFERENCE

    def obstacle(self, workload: Workload) -> Failure | None:
        """Why this case cannot run, if that is plain without a process."""
        if not workload.is_for(self.variant.name):
            return Failure(Kind.EXCLUDED, f"this workload is for {', '.join(workload.variants)}")
        if self.skip_reason:
            return Failure(Kind.NO_DEVICE, self.skip_reason)
        if fault := self.variant.fault_in(self.options):
            return Failure(Kind.BAD_OPTION, fault)
        if not self.variant.allows(self.options):
            reason = "the variant declares this combination of options invalid"
            return Failure(Kind.EXCLUDED, reason)
        return None

    def timed_threads(self, available: int) -> int:
        """The threads that it is timed with.

        A reference that is written for the CPU is the sequential baseline. One that runs wherever
        its library does stands for that library, and gets what its variants get.
        """
        return 1 if self.is_reference and self.variant.backend == "cpu" else available


@dataclass(frozen=True, eq=False)
class DeviceSlot:
    """Where a case runs: one device of one host. All of a row's processes use the same slot."""

    host: str
    device: DeviceInfo
    threads: int  # the CPU threads that a variant may use there
    ceilings: Mapping[str, float]
    device_class: str | None = None  # only on a cluster


def unique_names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def backends_for(
    plugin: Plugin, variants: Sequence[Variant], device_names: Sequence[str]
) -> tuple[str, ...]:
    """The back ends whose devices must be listed."""
    if device_names:
        return ("cuda", "opencl")
    backends = {backend for variant in variants for backend in variant.backends}
    return tuple(sorted(backends | {"cuda"} if plugin.arrays else backends))


def library_devices(inventory: Inventory, device_names: Sequence[str]) -> list[DeviceInfo]:
    """The devices of the back end `auto`. The first makes the inputs of a plugin with `arrays`."""
    chosen = [inventory.named(name) for name in device_names]
    gpus = [device for device in chosen if device.backend == "cuda"]
    if not gpus and "cpu" not in device_names:
        gpus = inventory.preferred("cuda")
    return gpus or inventory.preferred("cpu")


def choose_variants(
    plugin: LoadedPlugin, named: Sequence[str], required: Sequence[str], default: Sequence[Variant]
) -> list[Variant]:
    names = [*(named or (variant.name for variant in default)), *required]
    return [plugin.variant(name) for name in unique_names(names)]


def check_numbers(seed: int, timeout: float = math.inf, **counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count < 1:
            raise InputError(f"{name} must be at least 1, not {count}")
    if seed < 0:
        raise InputError(f"seed must be at least 0, not {seed}")
    if not timeout > 0:
        raise InputError(f"timeout must be more than 0 seconds, not {timeout:g}")


def split_params(
    plugin: Plugin, variants: Sequence[Variant], params: Mapping[str, object]
) -> tuple[dict[str, object], dict[str, object]]:
    """Split the `-p` values into the workload's parameters and the variants' options."""
    names = dict.fromkeys(parameter.name for parameter in plugin.parameters)
    for key in params:
        owners = [variant.name for variant in plugin.variants if key in variant.defaults]
        if key not in names and not owners:
            options = dict.fromkeys(name for one in plugin.variants for name in one.defaults)
            raise unknown("parameter", key, names | options)
        if owners and not any(key in variant.defaults for variant in variants):
            raise InputError(f"{key} is an option of {', '.join(owners)}; name one with --variant")
    return (
        {key: value for key, value in params.items() if key in names},
        {key: value for key, value in params.items() if key not in names},
    )


def plan_workloads(
    plugin: Plugin, names: Sequence[str], params: Mapping[str, object], seed: int
) -> list[Workload]:
    """The workloads with their parameters filled in, once for each point of a sweep."""
    params = {**params, PASS: params.get(PASS, PASSES)} if plugin.gradients else params
    values = {key: parameter_values(plugin.parameter(key), value) for key, value in params.items()}
    named = {w.name: w for name in names for w in plugin.workloads_named(name)}
    chosen = list(named.values()) or [_default_workload(plugin, list(values))]
    for workload in chosen:
        _check_parameters(plugin, workload, list(values))
    check_size(len(chosen) * math.prod(map(len, values.values())))
    planned = []
    for workload, point in itertools.product(chosen, itertools.product(*values.values())):
        given = {
            key: value
            for key, value in zip(values, point, strict=True)
            if key in workload.params or values[key] != [workload.optional.get(key)]
        }
        planned.append(
            dataclasses.replace(workload, params={**workload.params, **given}, seed=seed)
        )
    return planned


def plan_cases(
    variants: Sequence[Variant],
    inventory: Inventory,
    device_names: Sequence[str],
    *,
    named: Collection[str],
) -> list[Case]:
    """Pair variants with devices, the reference first.

    `device_names` restricts only the accelerators: the CPU variants still run, as the baselines.
    Each of the `named` variants must have a device.
    """
    chosen = [inventory.named(name) for name in dict.fromkeys(device_names)]
    cases = []
    for variant in sorted(variants, key=lambda variant: variant.name != REFERENCE):
        if variant.backend == "auto":
            cases += [Case(variant, device) for device in library_devices(inventory, device_names)]
            continue
        devices = inventory.preferred(variant.backend)
        reason = variant.why_no_device(inventory)
        if chosen and variant.backend != "cpu":
            devices = [device for device in chosen if device.backend == variant.backend]
            reason = f"--device names no {variant.backend} device"
        if (usable := [one for one in devices if variant.runs_on(one)]) != devices:
            obstacles = (device.obstacle for device in devices if device.obstacle)
            devices, reason = usable, next(obstacles, inventory.missing.get(variant.backend))
        if variant.name in named and not devices:
            raise InputError(f"variant {variant.name} has no device: {reason}")
        cases += [Case(variant, device) for device in devices]
        if not devices and not chosen:
            cases.append(Case(variant, None, reason))
    return cases


def with_brief_reference(cases: Sequence[Case], request: Request) -> list[Case]:
    """A reference on a GPU is a formula and no contender, unless the user asks for its time."""
    if REFERENCE in (request.baseline, *request.named) or getattr(request.rule, "processes", None):
        return list(cases)
    return [
        case._replace(is_brief=True)
        if case.is_reference and case.device and case.device.is_gpu
        else case
        for case in cases
    ]


def with_caches(cases: Sequence[Case], caches: Sequence[str]) -> list[Case]:
    """Repeat each GPU case for each cache state. A CPU's cache is always warm."""
    for cache in caches:
        if cache not in CACHES:
            raise unknown("cache", cache, CACHES)
    return [
        case._replace(cache=cache)
        for case in cases
        for cache in (caches if caches and case.device and case.device.is_gpu else ["warm"])
    ]


def with_options(cases: Sequence[Case], options: Mapping[str, object]) -> list[Case]:
    """Repeat each case for each combination of the values given for its variant's options.

    A value of the wrong type is bad usage. A value past the option's limits fails only its row.
    """
    swept: list[Case] = []
    for case in cases:
        axes = [
            [(option.name, value) for value in option_values(option, options[option.name])]
            for option in case.variant.options
            if option.name in options
        ]
        check_size(len(swept) + math.prod(map(len, axes)))
        points = itertools.product(*axes) if case.device else [()]
        swept += [case._replace(given=point) for point in points]
    return swept


def _default_workload(plugin: Plugin, given: Sequence[str]) -> Workload:
    """The first workload that accepts the most of the given parameters, and lacks the fewest."""
    return min(
        plugin.workloads,
        key=lambda workload: (
            sum(not workload.accepts(key) for key in given),
            sum(key not in given for key in workload.needs),
        ),
    )


def _check_parameters(plugin: Plugin, workload: Workload, given: Sequence[str]) -> None:
    for key in given:
        if not workload.accepts(key):
            owners = ", ".join(other.name for other in plugin.workloads if other.accepts(key))
            taken = ", ".join([*workload.needs, *workload.params, *workload.optional])
            raise InputError(
                f"workload {workload.name} does not take {key}; its parameters are "
                f"{taken}, and {key} belongs to {owners}"
            )
    if missing := [key for key in workload.needs if key not in given]:
        flags = " ".join(f"-p {key}=..." for key in missing)
        raise InputError(f"workload {workload.name} needs {flags}")
