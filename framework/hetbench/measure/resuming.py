"""Takes the rows of an interrupted run, if it is the same run."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hetbench.devices.info import cpu_info, device_class
from hetbench.measure.ledger import input_key
from hetbench.measure.plan import Case, with_options
from hetbench.measure.prepared import prepare_problem
from hetbench.measure.venue import Order
from hetbench.measure.versions import own_source, plugin_sources
from hetbench.plugin.declarations import Workload
from hetbench.plugin.registry import LoadedPlugin
from hetbench.results.loading import load_run
from hetbench.results.row import Row
from hetbench.support.errors import InputError
from hetbench.worker.sampling import QUICK

ADVICE = "repeat that run's command with its files, or start anew without --resume"


def describe_request(
    order: Order,
    workloads: Sequence[Workload],
    cases: Sequence[Case],
    environment: Mapping[str, Any],
) -> dict[str, Any]:
    """All that a resumed run must share with the interrupted one, by names fit for a message.

    `--timeout` is left out, as it changes no time. So are a cluster's devices, which come and go.
    """
    policy, is_cluster = order.settings.policy, "hosts" in environment
    sources = [own_source(), *plugin_sources(order.plugin, order.variants)]
    swept = with_options([Case(variant, cpu_info()) for variant in order.variants], order.options)
    given = {f"{name}={value}" for case in swept for name, value in case.given}
    devices = {f"{case.device.name} ({device_class(case.device)})" for case in cases if case.device}
    return {
        "the plugin": order.plugin.description.name,
        "the workloads": sorted(map(_spelt, workloads)),
        "the variants": sorted(variant.name for variant in order.variants),
        "the options": sorted(given),
        "--seed": workloads[0].seed,
        "--device": sorted(order.devices),
        "--threads": order.settings.threads,
        "--cache": sorted(order.caches or ["warm"]),
        "--quick": policy.most_samples == QUICK.most_samples,
        "--processes": policy.processes if policy.is_exact else None,
        "--cluster": is_cluster,
        "the devices": [] if is_cluster else sorted(devices),
        "the source": sorted(source.label for source in sources),
        "the libraries": [f"{name} {number}" for name, number in environment["versions"].items()],
    }


def _spelt(workload: Workload) -> str:
    params = (f"{name}={value}" for name, value in sorted(workload.params.items()))
    return " ".join([workload.name, *params])


class Earlier:
    """The run in a result file. Whatever would make its rows unlike new ones is an `InputError`."""

    def __init__(self, path: str | Path) -> None:
        self._path = path
        self._run = load_run(path)
        self.environment = self._run.environment
        if not isinstance(self.environment.get("request"), dict):
            raise InputError(f"{path}: does not record how it was run, so it cannot be resumed")

    def check_request(self, request: Mapping[str, Any]) -> None:
        before = self.environment["request"]
        for name, value in request.items():
            if before.get(name) != value:
                raise self._refusal(f"it differs in {name}: {_difference(before.get(name), value)}")

    def rows(
        self, plugin: LoadedPlugin, workloads: Sequence[Workload], report: Callable[[str], None]
    ) -> list[Row]:
        """Each workload that has rows is prepared again, to see that its input is as it was."""
        kept = []
        for workload in workloads:
            key = input_key(workload.name, workload.params)
            rows = [row for row in self._run.results if input_key(row.workload, row.params) == key]
            if rows:
                report(f"{workload.name}: checking the input")
                digest = prepare_problem(plugin, workload).digest()
                if any(row.input_digest != digest for row in rows):
                    raise self._refusal(f"the input of workload {workload.name} has changed")
            kept += [row for row in rows if row.device]  # a device may be there by now
        return kept

    def history(self) -> dict[str, Any]:
        """What the resumed run's environment keeps of this one's."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        resumed = [*self.environment.get("resumed", ()), now]
        return {"started": self.environment.get("started"), "resumed": resumed}

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"{self._path}: cannot be resumed, as {cause}; {ADVICE}")


def _difference(before: Any, now: Any) -> str:
    """Of two lists, only the members that the other lacks."""
    if isinstance(before, list) and isinstance(now, list):
        gone = [one for one in before if one not in now]
        new = [one for one in now if one not in before]
        before, now = (gone, new) if gone and new else (before, now)
    return f"{_shown(before)} then, and {_shown(now)} now"


def _shown(value: Any) -> str:
    if value is None or value == [] or isinstance(value, bool):
        return "given" if value else "not given"
    return f"{', '.join(map(str, value)) if isinstance(value, list) else value!s:.300}"
