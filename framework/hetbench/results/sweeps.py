"""Which options won a sweep, and whether the win is more than noise."""

from collections.abc import Sequence
from dataclasses import dataclass

from hetbench.results.grouping import grouped, input_key
from hetbench.results.row import Row
from hetbench.results.statistics import Interval, ratio_interval


@dataclass(frozen=True)
class Sweep:
    """One variant's rows for one input and several option values, on one device or class of them.

    `ranked` holds the verified rows, the fastest by their `metric` first.
    """

    ranked: Sequence[Row]

    @property
    def best(self) -> Row:
        return self.ranked[0]

    @property
    def margin(self) -> float | None:
        """The runner-up's time over the best's. None if only one row was verified."""
        times = [row.time for row in self.ranked if row.time]
        return times[1] / times[0] if times[1:] else None

    @property
    def interval(self) -> Interval | None:
        """The margin's 95% interval. None unless both rows were sampled in several processes."""
        return self._interval(self.ranked[1]) if self.ranked[1:] else None

    @property
    def tied(self) -> list[Row]:
        """The other rows that the samples do not show to be slower than the best."""
        return [row for row in self.ranked[1:] if (self._interval(row) or (1, 1))[0] <= 1]

    def _interval(self, row: Row) -> Interval | None:
        return ratio_interval(row.time_samples, self.best.time_samples)


def sweeps_among(rows: Sequence[Row]) -> list[Sweep]:
    """Each sweep of options that has a verified row."""
    groups = grouped(
        (row for row in rows if row.options_given),
        lambda row: (input_key(row), row.variant, row.device_class or row.device, row.cache),
    )
    return [
        Sweep(sorted(verified, key=lambda row: row.time or 0))
        for group in groups.values()
        if len(group) > 1 and (verified := [row for row in group if row.time])
    ]
