"""Reads the values that `-p` gives a parameter or an option: one, a list or a range."""

import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hetbench.plugin.declarations import Option, Parameter
from hetbench.plugin.setting_values import swept_files, swept_tuples
from hetbench.support.errors import InputError

MAX_ROWS = 20_000  # which take hours even with `--quick`
_RANGE = re.compile(
    r"(?P<first>-?\d{1,18})\.\.(?P<last>-?\d{1,18})(?::(?P<times>x?)(?P<step>\d{1,18}))?"
)


def check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"this sweep has at least {rows:,} rows, and a run takes up to {MAX_ROWS:,}; give "
            "fewer values with -p"
        )


def option_axis(option: Option, value: object) -> Sequence[Any]:
    """The values of an option that a tuner was given. A range stays one, and may be any size."""
    values = _split(option.choices, value)
    if isinstance(value, str) and not option.choices and "," not in value:
        values = _range(option.parameter, value) or value
    if not (isinstance(values, range) and values and not option.choices):
        return parameter_values(option.parameter, value)
    for end in (values[0], values[-1]):
        option.parameter.parse(end)
    return values


def option_values(option: Option, value: object) -> list[Any]:
    if option.choices and isinstance(value, str) and _RANGE.search(value):
        return parameter_values(option.parameter, value)
    return parameter_values(
        Parameter(option.name, type(option.default)), _split(option.choices, value)
    )


def _split(choices: Sequence[Any], value: object) -> object:
    """Text that lists several choices, as a list. A choice may itself contain a comma."""
    is_list = choices and isinstance(value, str) and value not in map(str, choices)
    return str(value).split(",") if is_list else value


def parameter_values(parameter: Parameter, value: object) -> list[Any]:
    value = _split(parameter.choices, value)
    values: Sequence[object] = [value]
    if parameter.type is tuple:
        values = swept_tuples(value)
    elif isinstance(value, Iterable) and not isinstance(value, str):
        values = list(itertools.islice(value, MAX_ROWS + 1))
    elif parameter.type in (int, float, bool) and isinstance(value, str):
        values = value.split(",")
    elif parameter.type is Path and isinstance(value, str):
        values = swept_files(value)
    ranges = (_range(parameter, one) if isinstance(one, str) else None for one in values)
    parts: list[Sequence[object]] = [own or [one] for own, one in zip(ranges, values, strict=True)]
    values = list(itertools.islice(itertools.chain.from_iterable(parts), MAX_ROWS + 1))
    check_size(len(values))
    if not values:
        raise InputError(f"{parameter.name} has no value")
    return list(dict.fromkeys(parameter.parse(one) for one in values))


def _range(parameter: Parameter, text: str) -> Sequence[int] | None:
    """The numbers that `1..8`, `32..256:32` or `16..256:x2` stand for, or None for other text.

    If the parameter has choices, these are the choices among those numbers.
    """
    if parameter.type is not int or not (match := _RANGE.fullmatch(text.strip())):
        return None
    first, last, step = int(match["first"]), int(match["last"]), int(match["step"] or 1)
    values: Sequence[int] = range(0)
    if match["times"] and step > 1 and first > 0:
        powers = (first * step**power for power in itertools.count())
        values = list(itertools.takewhile(lambda number: number <= last, powers))
    elif step and not match["times"]:
        values = range(first, last + 1, step)
    if parameter.choices:
        values = [choice for choice in parameter.choices if choice in values]
    if not values:
        among = f" among {', '.join(map(str, parameter.choices))}" if parameter.choices else ""
        raise InputError(
            f"{parameter.name}={text} has no value{among}; write a range as 1..8, as 32..256:32 "
            "with a step, or as 16..256:x2 with a factor"
        )
    return values
