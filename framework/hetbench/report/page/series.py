"""Names the series of a page. A series is one variant on one piece of hardware."""

from collections import Counter
from collections.abc import Mapping

from hetbench.report.labels import variant_name
from hetbench.report.summary import Named
from hetbench.results.grouping import grouped
from hetbench.results.row import Row
from hetbench.results.run import Results


class Hardware:
    """Names the hardware of a row, with as much as tells it from the rest in these runs."""

    def __init__(self, runs: Mapping[str, Results]) -> None:
        rows = [row for run in runs.values() for row in run.results]
        self._has_several_runs = len(runs) > 1
        self._has_several_hosts = len({row.host for row in rows}) > 1
        self._repeated_models = {
            model
            for model, group in grouped(rows, lambda row: row.device_name).items()
            if len({row.device_id for row in group}) > 1
        }

    def name(self, row: Row) -> str:
        # A cluster's rows name their host, since several hosts may have the same model of device.
        host = f" in {row.host}" if row.device_class and self._has_several_hosts else ""
        if row.device_kind == "cpu":
            return f"CPU {row.device_name}{host}" if self._has_several_runs else f"CPU{host}"
        identity = f" {row.device_id}" if row.device_name in self._repeated_models else ""
        return f"{row.device_name}{identity}{host}"


def named_rows(runs: Mapping[str, Results], hardware: Hardware) -> Named:
    """The rows that had a device, each with the shortest name that tells its series apart.

    A name has the hardware only if the plugin ran on several GPUs, or on several CPUs. It has the
    run's label only if two runs measured the same thing.
    """
    labelled = [(label, row) for label, run in runs.items() for row in run.results if row.device]
    places = {(row.plugin, row.device_kind, hardware.name(row)) for _, row in labelled}
    place_counts = Counter((plugin, kind) for plugin, kind, _ in places)

    def name_of(row: Row) -> str:
        if place_counts[row.plugin, row.device_kind] > 1:
            return f"{row.variant_label} on {hardware.name(row)}"
        return variant_name(row)

    named = [(name_of(row), label, row) for label, row in labelled]
    points = Counter((name, row.plugin, row.input_digest) for name, _, row in named)
    repeated = {name for (name, _, _), count in points.items() if count > 1}
    return [(f"{name}, {label}" if name in repeated else name, row) for name, label, row in named]
