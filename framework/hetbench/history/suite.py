"""asv benchmarks, generated from the installed plugins.

There is one class per plugin, variant and workload, with those in its name. They are not asv
parameters, since asv passes those by position, and a new variant would shift them. The name also
has a digest of the workload's definition, so a commit that defines it differently is skipped.

Each class tracks `total`, `kernel` and, on CUDA and OpenCL, the peak of device memory; or only
`total`, where the phases are unknown. A variant with no device is skipped, and so is one that the
commit lacks. asv's test takes samples to be independent, so it gets one from each process: the
median. The processes run in three rounds, and `asv continuous` alternates between the commits by
round.

The site shows the benchmarks that asv discovered last. After a run on old commits, or with other
workloads, run `asv run -b just-discover` at the tip, with all the workloads named, before
publishing.

A history that began with the first release has steps at the upgrade that are no change of speed. On
a GPU, `track_kernel` falls, as the held clock leaves out the host's time, and a short call's
`track_total` can rise by tens of microseconds. A CPU variant that uses BLAS or OpenMP can move
either way, as its threads are now limited.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any, NoReturn

from asv_runner.benchmarks.mark import SkipNotImplemented

from hetbench.devices.discovery import find_devices
from hetbench.history.card import chosen_card
from hetbench.plugin.declarations import PASS, PASSES, Parameter, Plugin, Variant, Workload
from hetbench.plugin.registry import installed_plugins, load_plugin
from hetbench.report.run import load_run
from hetbench.results.row import Row
from hetbench.session.plan import DEFAULT_TIMEOUT_SECONDS
from hetbench.support.errors import HetbenchError
from hetbench.tools.compare import compare

WORKLOADS_VARIABLE = "HETBENCH_ASV_WORKLOADS"
REQUIRE_VARIABLE = "HETBENCH_ASV_REQUIRE"
PROCESSES_VARIABLE = "HETBENCH_ASV_PROCESSES"
DEFAULT_GROUP = "history"  # of workloads that are always tracked, like the first
TRACKERS = ("track_total", "track_kernel", "track_peak_device_memory")
DEFAULT_PROCESSES = 9
MAX_ROUNDS = 3  # `asv continuous` alternates between the commits from round to round


def generate(module: str) -> dict[str, type]:
    """The benchmark classes of all installed plugins, for the globals of the named module."""
    classes: dict[str, type] = {}
    for name, plugin in installed_plugins().items():
        if not isinstance(plugin, Plugin):
            raise plugin  # its benchmarks would otherwise be left out silently
        if not plugin.arrays or find_spec(plugin.arrays):  # or it cannot even make its inputs
            classes |= _classes(module, name, name, plugin, plugin.variants)
    return classes


def add_benchmarks(namespace: dict[str, Any], name: str) -> None:
    """Fill a suite's `globals()` with the variants of one plugin or extension.

    `name` is an installed one's, or the path of a `.py` file from the root of the repository.
    """
    namespace["__getattr__"] = _skipping_class
    plugin = str(_checkout() / name) if name.endswith(".py") else name
    if name.endswith(".py") and "ASV_COMMIT" in os.environ and not Path(plugin).exists():
        return  # an older commit
    loaded = load_plugin(plugin, with_extensions=False)
    requested = loaded.requested.description
    title = requested.name if name.endswith(".py") else name
    namespace |= _classes(
        namespace["__name__"], title, plugin, loaded.description, requested.variants
    )


def _checkout() -> Path:
    """The files of the commit that asv measures. In an existing environment, the working tree."""
    if folder := os.environ.get("ASV_ENV_DIR"):
        return Path(folder, "project")
    return Path(os.environ.get("ASV_CONF_DIR", "."))


def _classes(
    module: str, name: str, origin: str, plugin: Plugin, variants: Sequence[Variant]
) -> dict[str, type]:
    """`name` goes in the benchmarks' names, and `origin` is what `--plugin` would take."""
    classes = {}
    for workload in _tracked_workloads(plugin):
        definition = repr((sorted(workload.params.items()), workload.seed))
        version = hashlib.sha256(definition.encode()).hexdigest()[:6]
        for variant in variants:
            if not workload.is_for(variant.name):
                continue
            words = (name, variant.name, workload.name, version)
            title = "__".join(re.sub(r"\W", "_", word) for word in words)
            members = _benchmarks(title, name, origin, variant, workload, version)
            classes[title] = type(title, (_Benchmark,), {"__module__": module, **members})
    return classes


def _skipping_class(title: str) -> type:
    """A class that skips: asv asks every commit for the newest commit's benchmarks."""
    if title.startswith("_") or "__" not in title:
        raise AttributeError(title)
    skipping = dict.fromkeys(TRACKERS, lambda *_: _skip(f"this commit has no {title}"))
    return type(title, (_Benchmark,), skipping)


def _skip(reason: str) -> NoReturn:
    raise SkipNotImplemented(reason)


class _Benchmark:
    timeout = 2 * DEFAULT_TIMEOUT_SECONDS  # so that hetbench's own timeout fires first

    def setup_cache(self) -> str:
        """Return the folder that asv keeps for one commit."""
        return str(Path.cwd())


def _tracked_workloads(plugin: Plugin) -> Iterator[Workload]:
    wanted = {*_names_in(WORKLOADS_VARIABLE), *plugin.groups.get(DEFAULT_GROUP, ())}
    wanted.update(*(members for group, members in plugin.groups.items() if group in wanted))
    for number, workload in enumerate(plugin.workloads):
        if not workload.needs and (number == 0 or wanted & {workload.name, "all"}):
            if plugin.gradients:
                for which in PASSES:
                    yield replace(workload, params={**workload.params, PASS: which})
            else:
                yield workload


def _benchmarks(
    title: str, name: str, plugin: str, variant: Variant, workload: Workload, version: str
) -> dict[str, Any]:
    def tracker(metric: str, unit: str, read: Callable[[Row], Any]) -> Callable[..., Any]:
        def track(_self: object, folder: str) -> Any:
            path = _next_file(Path(folder), title, metric)
            return read(_verified_row(path, plugin, variant, workload))

        words = (name, workload.name, workload.params.get(PASS), variant.name)
        pretty_name = f"{' '.join(map(str, filter(None, words)))}: {metric}"
        rounds = _rounds() if unit == "seconds" else 1
        track.__dict__.update(unit=unit, version=version, pretty_name=pretty_name, rounds=rounds)
        return track

    trackers = [
        tracker("total", "seconds", lambda row: _samples(row, "total")),
        tracker("kernel", "seconds", lambda row: _samples(row, "kernel")),
    ]
    if variant.backend != "cpu":
        trackers.append(tracker("peak device memory", "bytes", _peak_bytes))
    return dict(zip(TRACKERS, trackers, strict=False))


def _peak_bytes(row: Row) -> int:
    return row.peak_device_bytes or _skip("the memory is unknown")


def _samples(row: Row, phase: str) -> dict[str, Any]:
    """A phase's samples, in the form from which asv computes intervals and detects steps."""
    processes = (row.samples or {}).get(phase) or _skip(f"{phase} is unknown")
    # asv's test takes its samples to be independent, so it gets one from each process: the median.
    return {"samples": list(map(median, processes)), "number": 1}


def _processes() -> int:
    text = os.environ.get(PROCESSES_VARIABLE) or DEFAULT_PROCESSES
    return int(Parameter(PROCESSES_VARIABLE, int, minimum=1).parse(text))


def _rounds() -> int:
    return next(count for count in range(MAX_ROUNDS, 0, -1) if _processes() % count == 0)


def _next_file(folder: Path, title: str, metric: str) -> Path:
    """The result file of this tracker's next round. A case's trackers share each round's file."""
    done = len(list(folder.glob(f"{title} {metric} *.read")))
    (folder / f"{title} {metric} {done}.read").touch()
    return folder / (f"{title} {done}.json" if done else f"{title}.json")


def _verified_row(path: Path, plugin: str, variant: Variant, workload: Workload) -> Row:
    if not path.exists():
        compare(
            plugin,
            workloads=[workload.name],
            params={PASS: workload.params[PASS]} if PASS in workload.params else None,
            variants=[variant.name],
            devices=_devices(variant),
            processes=_processes() // _rounds(),
        ).save_json(path)
    (row,) = load_run(path).results
    if row.status == "skipped":
        raise SkipNotImplemented(row.reason)
    if row.status != "verified":
        raise HetbenchError(f"{row.variant} is {row.status}: {row.reason}")
    return row


def _devices(variant: Variant) -> list[str]:
    """The tracked GPU's name in this variant's back end. With no GPU, any of its devices."""
    if variant.backend == "cpu":
        return []
    inventory = find_devices(for_libraries=bool(variant.arrays))
    gpu = chosen_card(inventory)
    backend = variant.backends[0] if gpu else variant.backends[-1]
    for device in inventory.devices:
        if device.backend == backend and (not gpu or device.identity == gpu.identity):
            return [device.name]
    reason = inventory.missing.get(backend, "it does not reach the chosen device")
    if backend in _names_in(REQUIRE_VARIABLE):
        raise HetbenchError(f"{REQUIRE_VARIABLE} asks for {backend}, but {reason}")
    raise SkipNotImplemented(f"{backend}: {reason}")


def _names_in(variable: str) -> list[str]:
    return os.environ.get(variable, "").replace(",", " ").split()
