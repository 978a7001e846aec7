"""Lists, tuples and dicts among the inputs and answers, as the flat arrays that the hooks take.

A member is named as Python would write it, such as `layers[0]` or `weights['bias']`.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from typing import Any

Plan = list[Any]  # how to build a value again, as JSON: a kind, and its contents
NESTS = (Mapping, tuple, list)
_SUBSCRIPT = re.compile(r"""\[(\d+|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\]$""")


def members(name: str, value: object) -> Iterator[tuple[str, Any]]:
    """Each value that is no list, tuple or dict, with its name."""
    if isinstance(value, NESTS):
        for key, member in _items(value):
            yield from members(f"{name}[{key!r}]", member)
    else:
        yield name, value


def plan_of(value: object, name: str | None = None) -> Plan:
    """With a `name`, the plan refers to the members by theirs. With none, it holds them."""
    if not isinstance(value, NESTS):
        return ["value", value] if name is None else ["name", name]
    kind = "dict" if isinstance(value, Mapping) else "tuple" if isinstance(value, tuple) else "list"
    plans = [[key, plan_of(member, name and f"{name}[{key!r}]")] for key, member in _items(value)]
    return [kind, plans]


def built(plan: Plan, values: Mapping[str, Any]) -> Any:
    kind, contents = plan
    if kind in ("value", "name"):
        return contents if kind == "value" else values[contents]
    by_key = {key: built(member, values) for key, member in contents}
    if kind == "dict":
        return by_key
    return tuple(by_key.values()) if kind == "tuple" else list(by_key.values())


def is_changed_by_json(value: object) -> bool:
    """Whether it holds a tuple, or a key that is not text."""
    has_other_keys = isinstance(value, Mapping) and not all(isinstance(key, str) for key in value)
    if has_other_keys or isinstance(value, tuple):
        return True
    members = (member for _, member in _items(value)) if isinstance(value, NESTS) else ()
    return any(map(is_changed_by_json, members))


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The values in the nests that their names give. A list comes back as a tuple."""
    top: dict[str, Any] = {}
    for name, value in flat.items():
        keys: list[Any] = []
        while match := _SUBSCRIPT.search(name):
            name, keys = name[: match.start()], [ast.literal_eval(match[1]), *keys]
        *outer, last = name, *keys
        nest = top
        for key in outer:
            nest = nest.setdefault(key, {})
        nest[last] = value
    return {name: _with_tuples(value) for name, value in top.items()}


def _with_tuples(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    by_key = {key: _with_tuples(member) for key, member in value.items()}
    return tuple(by_key.values()) if list(by_key) == list(range(len(by_key))) else by_key


def _items(nest: Any) -> Any:
    return nest.items() if isinstance(nest, Mapping) else enumerate(nest)
