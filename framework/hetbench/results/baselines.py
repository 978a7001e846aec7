"""Finds the row that a speed-up is measured against."""

from collections.abc import Hashable, Iterable, Sequence

from hetbench.results.grouping import grouped, hashable, input_key
from hetbench.results.row import Row


class Baselines:
    """The fastest of some candidate rows, for each input and host.

    Another host's row counts only if the host itself did not run that variant with those options.
    """

    def __init__(self, candidates: Iterable[Row]) -> None:
        ranked = sorted((row for row in candidates if row.time), key=lambda row: row.time or 0)
        self._by_input = {
            key: _best_by_host(rows) for key, rows in grouped(ranked, input_key).items()
        }

    def of(self, row: Row) -> Row | None:
        overall, by_host = self._by_input.get(input_key(row), (None, {}))
        return by_host.get(row.host, overall)


def _best_by_host(ranked: Sequence[Row]) -> tuple[Row, dict[str | None, Row]]:
    """The fastest row of all, and the baseline of each host that has a row. All have one input."""
    fastest = {what: rows[0] for what, rows in grouped(ranked, _what_ran).items()}
    by_host = {}
    for host, local in grouped(ranked, lambda row: row.host).items():
        ran_here = set(map(_what_ran, local))
        foreign = next((row for what, row in fastest.items() if what not in ran_here), local[0])
        by_host[host] = min(local[0], foreign, key=lambda row: row.time or 0)
    return ranked[0], by_host


def _what_ran(row: Row) -> Hashable:
    return row.variant, hashable(row.options), row.device_kind
