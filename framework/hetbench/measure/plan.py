"""Turns what the user asked for into the workloads and the cases to measure."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from hetbench.devices.info import DeviceInfo, Inventory
from hetbench.plugin.declarations import (
    REFERENCE,
    Metric,
    Option,
    Parameter,
    Plugin,
    Variant,
    Workload,
)
from hetbench.plugin.registry import LoadedPlugin
from hetbench.support.errors import InputError, unknown
from hetbench.worker.sampling import Policy

CACHES = ("warm", "cold")
DEFAULT_TIMEOUT_SECONDS = 3600.0


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked to measure, and how."""

    plugin: LoadedPlugin
    workloads: Sequence[Workload]  # one for each point of a sweep
    variants: Sequence[Variant]
    named: bool  # the user named the variants, so each must have a device
    options: Mapping[str, object]
    devices: Sequence[str]
    caches: Sequence[str]
    threads: int | None  # with None, each machine uses all its usable cores
    timeout: float
    policy: Policy
    metric: Metric
    inputs: int = 1  # on which each variant is verified
    sanitize: bool = False

    @property
    def backends(self) -> list[str]:
        """The back ends whose devices must be listed."""
        return ["cuda", "opencl"] if self.devices else [one.backend for one in self.variants]

    @property
    def has_libraries(self) -> bool:
        return any(variant.arrays for variant in self.variants)


class Case(NamedTuple):
    """A variant with a device and a set of options. It gets one row for each workload."""

    variant: Variant
    device: DeviceInfo | None
    skip_reason: str | None = None  # why there is no device
    cache: str = "warm"
    given: tuple[tuple[str, Any], ...] = ()  # the options that the user set, with their values

    @property
    def options(self) -> dict[str, Any]:
        return {**self.variant.defaults, **dict(self.given)}

    @property
    def is_reference(self) -> bool:
        return self.variant.name == REFERENCE

    def obstacle(self, workload: Workload) -> tuple[Literal["skipped", "failed"], str] | None:
        """The status and the reason, if it is plain without a process that this case cannot run."""
        if self.skip_reason:
            return "skipped", self.skip_reason
        if not workload.is_for(self.variant.name):
            return "skipped", f"this workload is for {', '.join(workload.variants)}"
        if fault := self.variant.fault_in(self.options):
            return "failed", fault
        if not self.variant.allows(self.options):
            return "skipped", "the variant declares this combination of options invalid"
        return None

    def timed_threads(self, available: int) -> int:
        """The threads that it is timed with: the reference is the sequential baseline."""
        return 1 if self.is_reference else available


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


def check_numbers(seed: int, timeout: float, **counts: int | None) -> None:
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
    values = {key: _values(plugin.parameter(key), value) for key, value in params.items()}
    named = {w.name: w for name in names for w in plugin.workloads_named(name)}
    chosen = list(named.values()) or [_default_workload(plugin, list(values))]
    for workload in chosen:
        _check_parameters(plugin, workload, list(values))
    return [
        dataclasses.replace(
            workload, params={**workload.params, **dict(zip(values, point, strict=True))}, seed=seed
        )
        for workload in chosen
        for point in itertools.product(*values.values())
    ]


def plan_cases(
    variants: Sequence[Variant], inventory: Inventory, device_names: Sequence[str], *, named: bool
) -> list[Case]:
    """Pair variants with devices, the reference first.

    `device_names` restricts only the accelerators: the CPU variants still run, as the baselines. If
    the user `named` the variants, each must have a device.
    """
    chosen = [inventory.named(name) for name in dict.fromkeys(device_names)]
    cases = []
    for variant in sorted(variants, key=lambda variant: variant.name != REFERENCE):
        devices = inventory.preferred(variant.backend)
        reason = variant.why_no_device(inventory)
        if chosen and variant.backend != "cpu":
            devices = [device for device in chosen if device.backend == variant.backend]
            reason = f"--device names no {variant.backend} device"
        if (usable := [one for one in devices if variant.runs_on(one)]) != devices:
            obstacles = (device.obstacle for device in devices if device.obstacle)
            devices, reason = usable, next(obstacles, inventory.missing.get(variant.backend))
        if named and not devices:
            raise InputError(f"variant {variant.name} has no device: {reason}")
        cases += [Case(variant, device) for device in devices]
        if not devices and not chosen:
            cases.append(Case(variant, None, reason))
    return cases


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
    swept = []
    for case in cases:
        axes = [
            [(option.name, value) for value in _option_values(option, options[option.name])]
            for option in case.variant.options
            if option.name in options
        ]
        points = itertools.product(*axes) if case.device else [()]
        swept += [case._replace(given=point) for point in points]
    return swept


def _option_values(option: Option, value: object) -> list[Any]:
    return _values(Parameter(option.name, type(option.default)), _split(option.choices, value))


def _split(choices: Sequence[Any], value: object) -> object:
    """Text that lists several choices, as a list. A choice may itself contain a comma."""
    is_list = choices and isinstance(value, str) and value not in map(str, choices)
    return str(value).split(",") if is_list else value


def _values(parameter: Parameter, value: object) -> list[Any]:
    value = _split(parameter.choices, value)
    values: Sequence[object] = [value]
    if isinstance(value, Iterable) and not isinstance(value, str):
        values = list(value)
    elif parameter.is_numeric and isinstance(value, str):
        values = value.split(",")
    if not values:
        raise InputError(f"{parameter.name} has no value")
    return list(dict.fromkeys(parameter.parse(one) for one in values))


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
            raise InputError(
                f"workload {workload.name} does not take {key}; its parameters are "
                f"{', '.join([*workload.needs, *workload.params])}, and {key} belongs to {owners}"
            )
    if missing := [key for key in workload.needs if key not in given]:
        flags = " ".join(f"-p {key}=..." for key in missing)
        raise InputError(f"workload {workload.name} needs {flags}")
