"""The default tolerance: each error is measured in what rounding alone could do to its element.

`rule` has the bounds, and `verdict` applies them. Here is what the gate tells them of the variant.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple

from hetbench.verification.calibration import Calibration

Precision = Literal["float32", "tf32", "float16", "bfloat16", "float8"]
# Unit roundoffs. TF32's is twice float16's, since tensor cores may truncate to it.
UNITS: dict[Precision, float] = {
    "float32": 2.0**-24,
    "tf32": 2.0**-10,
    "float16": 2.0**-11,
    "bfloat16": 2.0**-8,
    "float8": 2.0**-4,
}


class Varied(NamedTuple):
    """Marks a problem with other values than the plugin made, which its tolerance may not suit."""

    precision: Precision | None  # that the variant's errors suggest on the plugin's own values


class Setting(NamedTuple):
    """What the gate tells `verify_rounding`. With no calibration, a scale is just a magnitude."""

    calibration: Callable[[], Calibration | None] = lambda: None
    precision: Precision | None = None  # that the variant declares
    varied: Varied | None = None
    is_reference: bool = False  # whose answer may be wider than an output is declared
    # An output's smallest narrow and wide scales, if another process has calibrated the problem.
    least_scales: Callable[[str], tuple[float, float]] = lambda _: (0.0, 0.0)
    numbers: Callable[[], Iterable[int]] = tuple  # the whole ones among the problem's parameters


_setting = ContextVar("setting", default=Setting())  # noqa: B039
current_setting = _setting.get


@contextmanager
def judging(setting: Setting) -> Iterator[None]:
    token = _setting.set(setting)
    try:
        yield
    finally:
        _setting.reset(token)
