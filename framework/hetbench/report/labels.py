"""Names a row's workload and place by what tells it from the other rows."""

from collections.abc import Iterable, Mapping
from typing import Any

from hetbench.report import units
from hetbench.results.grouping import grouped
from hetbench.results.row import Row


class Labels:
    def __init__(self, rows: Iterable[Row]) -> None:
        workloads = grouped(rows := list(rows), lambda row: (row.plugin, row.workload))
        self._differing = {key: differing_settings(group) for key, group in workloads.items()}
        self._has_several_hosts = len({row.host for row in rows if row.device and row.host}) > 1

    def workload(self, row: Row) -> str:
        """The workload's name, with the parameters that differ among the rows of that name."""
        differing = self._differing[row.plugin, row.workload]
        shown = (f"{key}={value}" for key, value in settings_of(row).items() if key in differing)
        return " ".join([row.workload, *shown])

    def place(self, row: Row) -> str | None:
        """The device's label, with its host if the rows come from several."""
        if row.host and row.device and self._has_several_hosts:
            return f"{row.host}/{row.device_label}"
        return row.device_label

    def variant_and_place(self, row: Row) -> tuple[str, str]:
        return row.variant_label, self.place(row) or units.NOTHING


def variant_name(row: Row) -> str:
    """The variant's label, for where no device is shown. OpenCL on a CPU is marked as such."""
    is_opencl_on_cpu = row.device_kind == "cpu" and row.device != "cpu"
    return f"{row.variant_label} (CPU)" if is_opencl_on_cpu else row.variant_label


def settings_text(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items())


def settings_of(row: Row) -> dict[str, Any]:
    return {**row.params, "seed": row.seed}


def differing_settings(rows: Iterable[Row]) -> list[str]:
    """The parameters, and "seed", that are not the same in all the rows."""
    first, *others = map(settings_of, rows)
    keys = dict.fromkeys(key for settings in (first, *others) for key in settings)
    return [key for key in keys if any(other.get(key) != first.get(key) for other in others)]
