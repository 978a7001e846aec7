"""The checks that several kinds of declaration share. Their errors are for the plugin's author."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from hetbench.support.errors import PluginError, unknown

_T = TypeVar("_T")


def as_names(names: Sequence[str]) -> tuple[str, ...]:
    names = (names,) if isinstance(names, str) else names
    if not (isinstance(names, tuple | list) and all(isinstance(name, str) for name in names)):
        raise PluginError(f"{names!r:.60} is no list of the names of inputs")
    return tuple(names)


def check_members(owner: str, members: Iterable[Any], kind: type) -> None:
    for member in members if isinstance(members, Iterable) else [None]:
        if not isinstance(member, kind):
            raise PluginError(f"{owner} needs a list of {kind.__name__}, not {members!r:.60}")
        check_types(member, name=str)
    for name, count in Counter(member.name for member in members).items():
        if count > 1:
            raise PluginError(f"{owner} has the duplicate {kind.__name__} {name!r}; rename one")


def check_types(declaration: Any, **types: Any) -> None:
    """Check these fields, and the `summary` that every declaration has."""
    for name, kind in {**types, "summary": str | None}.items():
        if not isinstance(value := getattr(declaration, name), kind):
            owner = f"{type(declaration).__name__} {declaration.name}"
            raise PluginError(f"the {name} of {owner} cannot be {value!r:.60}")


def look_up(kind: str, name: str, known: Mapping[str, _T]) -> _T:
    if name not in known:
        raise unknown(kind, name, known)
    return known[name]
