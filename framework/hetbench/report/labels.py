"""Names a row's workload and place by what tells it from the other rows."""

from collections import defaultdict
from collections.abc import Iterable

from hetbench.results.row import Row


class Labels:
    """`Row.workload_label` and `Row.place_label` among these rows, without a pass over them all.

    A label depends only on what differs, so one row stands for all that differ in the same way.
    """

    def __init__(self, rows: Iterable[Row]) -> None:
        # For each workload: its first row under None, and one that differs from it in each key.
        self._workloads: dict[tuple[str, str], dict[str | None, Row]] = defaultdict(dict)
        self._two_hosts: dict[str, Row] = {}
        for row in rows:
            examples = self._workloads[row.plugin, row.workload]
            first = examples.setdefault(None, row)
            for key in (*row.keys_differing([first]), *first.keys_differing([row])):
                examples[key] = row
            if row.device and row.host is not None and len(self._two_hosts) < 2:
                self._two_hosts[row.host] = row

    def workload(self, row: Row) -> str:
        return row.workload_label(list(self._workloads[row.plugin, row.workload].values()))

    def place(self, row: Row) -> str | None:
        return row.place_label(list(self._two_hosts.values()))
