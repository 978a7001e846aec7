"""Sorts rows into groups in one pass, so that no row has to be compared with all the others."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

from hetbench.results.row import Row

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """The items by their key. The groups, and the items in each, keep their order."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def input_key(row: Row) -> Hashable:
    """Equal for rows that ran on the same input."""
    return row.plugin, row.workload, hashable(row.params), row.input_digest


def hashable(value: object) -> Hashable:
    """A parameter's or an option's value, or a mapping of them, as a key."""
    if isinstance(value, Mapping):
        return frozenset((key, hashable(inner)) for key, inner in value.items())
    return tuple(map(hashable, value)) if isinstance(value, list | tuple) else value
