"""What the user can set with `-p`: a workload's parameters and a variant's options."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hetbench.plugin.setting_values import parse_bool, parse_tuple
from hetbench.support.errors import InputError, PluginError, unknown

_PARSERS: dict[type, Callable[[str], Any]] = {bool: parse_bool, tuple: parse_tuple}
_FORMS = {int: "a whole number", bool: "true or false", tuple: "a tuple, such as 4x32 or (4, 32)"}


@dataclass(frozen=True)
class Parameter:
    """A setting of a workload, given as `-p name=value`.

    `type` is int, float, str, bool, tuple or Path.
    """

    name: str
    type: type
    summary: str = ""
    choices: Sequence[Any] = ()
    minimum: float | None = None
    maximum: float | None = None

    def parse(self, value: object) -> Any:
        """Return `value` in this parameter's type, or raise `InputError`."""
        text = str(value)
        try:
            parsed = _PARSERS.get(self.type, self.type)(text)
        except ValueError:
            kind = _FORMS.get(self.type, "a number")
            raise InputError(f"{self.name} must be {kind}, not {text!r}") from None
        if self.choices and parsed not in self.choices:
            raise unknown(f"value of {self.name}", text, map(str, self.choices))
        if self.type is float and not math.isfinite(parsed):
            raise InputError(f"{self.name} must be a finite number, not {text}")
        if self.minimum is not None and parsed < self.minimum:
            raise InputError(f"{self.name} must be at least {self.minimum:,}, not {text}")
        if self.maximum is not None and parsed > self.maximum:
            raise InputError(f"{self.name} must be at most {self.maximum:,}, not {text}")
        return parsed


@dataclass(frozen=True)
class Option:
    """A setting of a variant that changes its speed and never its answer, such as a block size.

    It is given as `-p name=value`, and has the type of its default: int, float or str.
    """

    name: str
    default: Any
    summary: str = ""
    choices: Sequence[Any] = ()
    minimum: float | None = None
    maximum: float | None = None

    def __post_init__(self) -> None:
        if type(self.default) not in (int, float, str):
            raise PluginError(f"the default of option {self.name} must be an int, float or str")

    @property
    def parameter(self) -> Parameter:
        limits = (self.choices, self.minimum, self.maximum)
        return Parameter(self.name, type(self.default), self.summary, *limits)
