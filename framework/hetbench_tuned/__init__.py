"""Looks up the options that `bench tune` chose. It needs only the standard library.

A program that does not depend on hetbench can take a copy of this one file.

The file of winners is JSON, with `format` 1 and a list `winners`. Each has its `plugin`, `variant`,
`device`, `workload` and `params`, and the `options` that won. For people, it also has the winner's
`seconds` of `metric`, and its `gain` over the default with the 95% `gain_interval`, or null.
"""

import functools
import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

__all__ = ["tuned_options"]

FORMAT = 1
_FIELDS = {"plugin": str, "variant": str, "device": str, "params": dict, "options": dict}


def tuned_options(
    path: str | os.PathLike[str],
    params: Mapping[str, object] | None = None,
    *,
    device: str | None = None,
    variant: str | None = None,
    plugin: str | None = None,
    default: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The winning options of the tuned workload that is nearest to `params`.

    Numbers are near if their ratio is; any other parameter must be equal. `device` is a model's
    name, as `torch.cuda.get_device_name()` gives it. It, `variant` and `plugin` may be left out if
    the file has only one, and so may a parameter that is text or a bool. If nothing fits, return
    `default`, or without one raise `LookupError`.
    """
    winners, params = read_winners(path), params or {}
    names_given = {"plugin": plugin, "variant": variant, "device": device}
    for field, wanted in names_given.items():
        if wanted is None:
            _refuse_several(path, field, [winner[field] for winner in winners])
        else:
            winners = [winner for winner in winners if winner[field] == wanted]
    names = {name for winner in winners for name in winner["params"]}
    if winners and (unknown := sorted(params.keys() - names)):
        raise ValueError(
            f"{path}: has no parameter {unknown[0]}; it has: {', '.join(sorted(names))}"
        )
    fitting = [winner for winner in winners if nearest_winner([winner], params)]
    for name in sorted(names - params.keys()):
        values = (winner["params"].get(name) for winner in fitting)
        _refuse_several(path, name, [str(v) for v in values if isinstance(v, str | bool)])
    if nearest := nearest_winner(fitting, params):
        return dict(nearest["options"])
    if default is None:
        given = "".join(f", {field} {name!r}" for field, name in names_given.items() if name)
        raise LookupError(f"{path}: has no winner for {dict(params)}{given}")
    return dict(default)


def nearest_winner(
    winners: list[dict[str, Any]], params: Mapping[str, object]
) -> dict[str, Any] | None:
    def distance(winner: dict[str, Any]) -> float:
        return sum(_distance(value, winner["params"].get(name)) for name, value in params.items())

    nearest = min(winners, key=distance, default=None)
    return nearest if nearest and distance(nearest) < math.inf else None


def read_winners(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The file's entries. It is read again only if it has changed."""
    status = Path(path).stat()
    return _read(os.fspath(path), (status.st_ino, status.st_size, status.st_mtime_ns))


@functools.lru_cache(maxsize=16)
def _read(path: str, _version: object) -> list[dict[str, Any]]:
    try:
        content = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: is cut short, or is not JSON ({error})") from None
    if not (isinstance(content, dict) and isinstance(content.get("winners"), list)):
        raise ValueError(f"{path}: is not a file of `bench tune -o`, which has a list 'winners'")
    if content.get("format") != FORMAT:
        raise ValueError(f"{path}: has format {content.get('format')!r}, and this reads {FORMAT}")
    for number, winner in enumerate(content["winners"], 1):
        for field, kind in _FIELDS.items():
            if not (isinstance(winner, dict) and isinstance(winner.get(field), kind)):
                raise ValueError(f"{path}: winner {number} has no valid {field!r}")
    return list(content["winners"])


def _refuse_several(path: object, name: str, values: list[str]) -> None:
    """A winner that was verified with one value may be wrong with another, so none is guessed."""
    if len(known := sorted(set(values))) > 1:
        raise ValueError(f"{path}: has several of {name}; name one of: {', '.join(known)}")


def _distance(wanted: Any, tuned: Any) -> float:
    """The squared logarithm of two sizes' ratio. A shape counts as its sizes."""
    if isinstance(wanted, list | tuple) and isinstance(tuned, list) and len(wanted) == len(tuned):
        return sum(map(_distance, wanted, tuned))
    if type(tuned) in (int, float) and hasattr(wanted, "__float__"):
        if wanted > 0 and tuned > 0:
            return math.log(wanted / tuned) ** 2
        return (math.asinh(wanted) - math.asinh(tuned)) ** 2
    # As text, so that a path or a NumPy type equals its stored name.
    return 0.0 if str(wanted) == str(tuned) else math.inf
