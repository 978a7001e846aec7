"""Finds each row's counterpart in another run, in time linear in the rows.

Rows are paired by plugin, variant, state of the cache, input digest and each option that either run
set with `-p`. The most similar devices pair first, and among those the same host. So the runs may
be partial, or of different commits or GPUs. Rows still pair if an option's default changed, and a
note says so.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

from hetbench.results.diff import DEFAULT_THRESHOLD, Change, Judge
from hetbench.results.grouping import grouped, hashable
from hetbench.results.row import Row, parse_metric
from hetbench.results.run import Results

# Among rows that may pair, those that agree in the earlier of these fields pair first.
PREFERENCES = (
    "cache", "workload", "params", "device_kind", "device_name", "device_class", "host",
    "device_id", "device", "options",
)  # fmt: skip

_Value = TypeVar("_Value", bound=Hashable)
Numbered = Sequence[tuple[int, Row]]  # rows, with their indexes in their run


def diff_runs(
    old: Results, new: Results, threshold: float = DEFAULT_THRESHOLD, metric: str | None = None
) -> list[Change]:
    """A change for each row of either run. `threshold` is the share by which a time must move.

    With a `metric`, only that time is judged.
    """
    judge = Judge(threshold, None if metric is None else parse_metric(metric))
    partners = _find_partners(old.results, new.results)
    in_old, in_new = _Contents(old.results), _Contents(new.results)
    known = {(row.plugin, row.variant) for row in old.results}
    changes = []
    for index, row in enumerate(new.results):
        if index in partners:
            changes.append(judge.change(old.results[partners[index]], row))
        else:
            is_new = (row.plugin, row.variant) not in known
            changes.append(judge.change(None, row, in_old.why_lacking(row, "new"), is_new=is_new))
    paired = set(partners.values())
    left = (row for index, row in enumerate(old.results) if index not in paired)
    return changes + [judge.change(row, None, in_new.why_lacking(row, "old")) for row in left]


def _find_partners(old: Sequence[Row], new: Sequence[Row]) -> dict[int, int]:
    """The index of each paired old row, by that of its new row."""
    matching = _Matching()
    for olds, news in _join(list(enumerate(old)), list(enumerate(new)), _input):
        kinds = itertools.product(_groups(olds, _given).items(), _groups(news, _given).items())
        for (before, olds), (after, news) in sorted(kinds, key=lambda two: two[0][0] != two[1][0]):
            # A variant with no device has one row for all its options and states of the cache.
            key = _input if before is None or after is None else partial(_settings, before, after)
            for group in _join(olds, news, key):
                matching.pair_most_similar(*group, PREFERENCES)
    return matching.partners


class _Matching:
    def __init__(self) -> None:
        self.partners: dict[int, int] = {}  # the old row's index, by the new row's
        self.used: set[int] = set()

    def pair_most_similar(self, olds: Numbered, news: Numbered, fields: Sequence[str]) -> None:
        olds = [(index, row) for index, row in olds if index not in self.used]
        news = [(index, row) for index, row in news if index not in self.partners]
        if not fields or len(olds) == len(news) == 1:
            for (old_index, _), (new_index, _) in zip(olds, news, strict=False):
                self.partners[new_index] = old_index
                self.used.add(old_index)
        elif olds and news:
            for group in _join(olds, news, lambda row: hashable(getattr(row, fields[0]))):
                self.pair_most_similar(*group, fields[1:])
            self.pair_most_similar(olds, news, fields[1:])


class _Contents:
    """What a run has under each name, to say why a row of the other run has no counterpart."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._names = {_name(row) for row in rows}
        self._inputs = {(_name(row), row.input_digest) for row in rows}
        self._swept = {_name(row) for row in rows if row.options_given}
        self._options = {(_name(row), row.options_label) for row in rows}

    def why_lacking(self, row: Row, side: str) -> str:
        name = _name(row)
        if name in self._names and (name, row.input_digest) not in self._inputs:
            return "the inputs differ between the runs; use the same parameters, seed and files"
        has_options = name in self._names and (row.options_given or name in self._swept)
        if has_options and (name, row.options_label) not in self._options:
            return f"only the {side} run has these options"
        return f"only in the {side} run"


def _join(
    olds: Numbered, news: Numbered, key: Callable[[Row], Hashable]
) -> Iterator[tuple[Numbered, Numbered]]:
    """The old and the new rows of each value of `key` that both sides have."""
    before = _groups(olds, key)
    return ((before[value], rows) for value, rows in _groups(news, key).items() if value in before)


def _groups(rows: Numbered, key: Callable[[Row], _Value]) -> Mapping[_Value, Numbered]:
    return grouped(rows, lambda numbered: key(numbered[1]))


def _name(row: Row) -> Hashable:
    return row.plugin, row.workload, row.variant


def _input(row: Row) -> Hashable:
    return row.plugin, row.variant, row.input_digest


def _given(row: Row) -> tuple[str, ...] | None:
    return tuple(sorted(row.options_given)) if row.device else None


def _settings(before: Sequence[str], after: Sequence[str], row: Row) -> Hashable:
    """The cache, and the options that either run's user set. Other options' defaults may differ."""
    return row.cache, *(hashable(row.options.get(name)) for name in (*before, *after))
