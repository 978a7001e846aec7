"""Turns what the user asked for into the workloads and the cases to measure."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from hetbench.devices.info import DeviceInfo, Inventory
from hetbench.plugin.declarations import REFERENCE, Option, Parameter, Plugin, Variant, Workload
from hetbench.support.errors import InputError, unknown

CACHES = ("warm", "cold")


class Case(NamedTuple):
    """A variant with its device or, if there is none, the reason."""

    variant: Variant
    device: DeviceInfo | None
    skip_reason: str | None = None
    cache: str = "warm"
    given: tuple[tuple[str, Any], ...] = ()  # the options that the user set, with their values

    @property
    def options(self) -> dict[str, Any]:
        return {**self.variant.defaults, **dict(self.given)}


def split_params(
    plugin: Plugin, variants: Sequence[Variant], params: Mapping[str, object]
) -> tuple[dict[str, object], dict[str, object]]:
    """Tell the workload's parameters from the options of the chosen variants."""
    names = dict.fromkeys(parameter.name for parameter in plugin.parameters)
    for key in params:
        takers = [variant.name for variant in plugin.variants if key in variant.defaults]
        if key not in names and not takers:
            options = dict.fromkeys(name for one in plugin.variants for name in one.defaults)
            raise unknown("parameter", key, names | options)
        if takers and not any(key in variant.defaults for variant in variants):
            raise InputError(f"{key} is an option of {', '.join(takers)}; name one with --variant")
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

    Naming devices narrows the accelerators only: the CPU variants stay, as the baselines. A variant
    that was `named` must have a device.
    """
    chosen = [inventory.named(name) for name in dict.fromkeys(device_names)]
    cases = []
    for variant in sorted(variants, key=lambda variant: variant.name != REFERENCE):
        devices = inventory.preferred(variant.backend)
        reason = inventory.missing.get(variant.backend)
        if chosen and variant.backend != "cpu":
            devices = [device for device in chosen if device.backend == variant.backend]
            reason = f"--device names no {variant.backend} device"
        if named and not devices:
            raise InputError(f"variant {variant.name} has no device: {reason}")
        cases += [Case(variant, device) for device in devices]
        if not devices and not chosen:
            cases.append(Case(variant, None, reason))
    return cases


def with_caches(cases: Sequence[Case], caches: Sequence[str]) -> list[Case]:
    """Each case on a GPU, once for each state of the cache. A CPU's is always warm."""
    for cache in caches:
        if cache not in CACHES:
            raise unknown("cache", cache, CACHES)
    return [
        case._replace(cache=cache)
        for case in cases
        for cache in (caches if caches and case.device and case.device.is_gpu else ["warm"])
    ]


def with_options(cases: Sequence[Case], options: Mapping[str, object]) -> list[Case]:
    """Each case once for each combination of the values of the options that its variant has.

    A value of the wrong type is bad usage. One past the option's limits fails its own row, later.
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
    several = value.split(",") if option.choices and isinstance(value, str) else value
    return _values(Parameter(option.name, type(option.default)), several)


def _values(parameter: Parameter, value: object) -> list[Any]:
    several: Sequence[object] = [value]
    if isinstance(value, Iterable) and not isinstance(value, str):
        several = list(value)
    elif parameter.is_numeric and isinstance(value, str):
        several = value.split(",")
    if not several:
        raise InputError(f"{parameter.name} has no value")
    return list(dict.fromkeys(parameter.parse(one) for one in several))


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
            takers = ", ".join(other.name for other in plugin.workloads if other.accepts(key))
            raise InputError(
                f"workload {workload.name} does not take {key}; its parameters are "
                f"{', '.join([*workload.needs, *workload.params])}, and {key} belongs to {takers}"
            )
    if missing := [key for key in workload.needs if key not in given]:
        flags = " ".join(f"-p {key}=..." for key in missing)
        raise InputError(f"workload {workload.name} needs {flags}")
