"""asv benchmarks, generated from the installed plugins.

A class for each plugin, variant and workload has those in its name, since asv passes parameters by
position, and a new variant would shift them. The name also has a digest of the workload's
definition, so a commit that defines it otherwise is skipped and not mislabelled.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

from asv_runner.benchmarks.mark import SkipNotImplemented

from hetbench.api.compare import DEFAULT_TIMEOUT_SECONDS, compare
from hetbench.devices.discovery import find_devices
from hetbench.history.card import chosen_card
from hetbench.plugin.declarations import Plugin, Variant, Workload
from hetbench.plugin.registry import installed_plugins, load_plugin
from hetbench.results.loading import load_run
from hetbench.results.row import Row
from hetbench.support.errors import HetbenchError

WORKLOADS_VARIABLE = "HETBENCH_ASV_WORKLOADS"
REQUIRE_VARIABLE = "HETBENCH_ASV_REQUIRE"
PROCESSES_VARIABLE = "HETBENCH_ASV_PROCESSES"
TRACKERS = ("track_total", "track_kernel", "track_peak_device_memory")
SAMPLES_A_PROCESS = 20  # at most, so that each process has the same say


def generate(module: str) -> dict[str, type]:
    """The benchmark classes for the globals of the suite's module of that name."""
    classes: dict[str, type] = {}
    for name, plugin in installed_plugins().items():
        if not isinstance(plugin, Plugin):
            raise plugin  # its benchmarks would otherwise vanish without a word
        classes |= _classes(module, name, plugin, plugin.variants)
    return classes


def add_benchmarks(namespace: dict[str, Any], name: str) -> None:
    """Fill a suite's `globals()` with the variants of one installed plugin or extension."""
    loaded = load_plugin(name, with_extensions=False)
    variants = loaded.subject.description.variants
    namespace |= _classes(namespace["__name__"], name, loaded.description, variants)
    namespace["__getattr__"] = _stand_in


def _classes(
    module: str, name: str, plugin: Plugin, variants: Sequence[Variant]
) -> dict[str, type]:
    classes = {}
    for workload in _tracked(plugin):
        definition = repr((sorted(workload.params.items()), workload.seed))
        version = hashlib.sha256(definition.encode()).hexdigest()[:6]
        for variant in variants:
            words = (name, variant.name, workload.name, version)
            title = "__".join(re.sub(r"\W", "_", word) for word in words)
            members = _benchmarks(title, name, variant, workload, version)
            classes[title] = type(title, (_Shared,), {"__module__": module, **members})
    return classes


def _stand_in(title: str) -> type:
    """asv asks every commit for the latest one's benchmarks. Those that it lacks skip."""
    if title.startswith("_") or "__" not in title:
        raise AttributeError(title)
    skipping = dict.fromkeys(TRACKERS, lambda *_: _skip(f"this commit has no {title}"))
    return type(title, (_Shared,), skipping)


def _skip(reason: str) -> NoReturn:
    raise SkipNotImplemented(reason)


class _Shared:
    timeout = 2 * DEFAULT_TIMEOUT_SECONDS  # hetbench's own limit comes first, with its message

    def setup_cache(self) -> str:
        """A folder that asv keeps for one commit's run. A case's metrics share its result there."""
        return str(Path.cwd())


def _tracked(plugin: Plugin) -> Iterator[Workload]:
    wanted = set(_listed(WORKLOADS_VARIABLE))
    wanted.update(*(members for group, members in plugin.groups.items() if group in wanted))
    for number, workload in enumerate(plugin.workloads):
        if not workload.needs and (number == 0 or wanted & {workload.name, "all"}):
            yield workload


def _benchmarks(
    title: str, plugin: str, variant: Variant, workload: Workload, version: str
) -> dict[str, Any]:
    def tracker(metric: str, unit: str, read: Callable[[Row], Any]) -> Callable[..., Any]:
        def track(_self: object, folder: str) -> Any:
            return read(_verified_row(Path(folder, f"{title}.json"), plugin, variant, workload))

        pretty_name = f"{plugin} {workload.name} {variant.name}: {metric}"
        track.__dict__.update(unit=unit, version=version, pretty_name=pretty_name)
        return track

    trackers = [
        tracker("total", "seconds", lambda row: _samples(row, "total")),
        tracker("kernel", "seconds", lambda row: _samples(row, "kernel")),
    ]
    if variant.backend != "cpu":
        trackers.append(tracker("peak device memory", "bytes", _peak_bytes))
    return dict(zip(TRACKERS, trackers, strict=False))


def _peak_bytes(row: Row) -> int:
    return _skip("the memory is unknown") if row.has_unknown_phases else row.peak_device_bytes or 0


def _samples(row: Row, phase: str) -> dict[str, Any]:
    """The form for which asv computes an interval, a significance test and steps."""
    processes = (row.samples or {}).get(phase) or _skip(f"{phase} is unknown")
    count = min(SAMPLES_A_PROCESS, *map(len, processes))
    chosen = [own[place * len(own) // count] for own in processes for place in range(count)]
    return {"samples": chosen, "number": 1}


def _verified_row(path: Path, plugin: str, variant: Variant, workload: Workload) -> Row:
    if not path.exists():
        processes = os.environ.get(PROCESSES_VARIABLE)
        compare(
            plugin,
            workloads=[workload.name],
            variants=[variant.name],
            devices=_devices(variant),
            processes=int(processes) if processes else None,
        ).save_json(path)
    (row,) = load_run(path).results
    if row.status == "skipped":
        raise SkipNotImplemented(row.reason)
    if row.status != "verified":
        raise HetbenchError(f"{row.variant} is {row.status}: {row.reason}")
    return row


def _devices(variant: Variant) -> list[str]:
    """The chosen card through this variant's back end. With no card, any device will do."""
    if variant.backend == "cpu":
        return []
    inventory = find_devices()
    card = chosen_card(inventory)
    for device in inventory.devices:
        if device.backend == variant.backend and (not card or device.identity == card.identity):
            return [device.name]
    reason = inventory.missing.get(variant.backend, "it does not reach the chosen device")
    if variant.backend in _listed(REQUIRE_VARIABLE):
        raise HetbenchError(f"{REQUIRE_VARIABLE} asks for {variant.backend}, but {reason}")
    raise SkipNotImplemented(f"{variant.backend}: {reason}")


def _listed(variable: str) -> list[str]:
    return os.environ.get(variable, "").replace(",", " ").split()
