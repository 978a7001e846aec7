"""A variant's space of options. It is never listed whole, so its size costs no memory."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from hetbench.plugin.declarations import Option, Variant
from hetbench.session.swept_values import option_axis
from hetbench.support.errors import InputError

Point = tuple[int, ...]  # a configuration, as the index of each option's value
MAX_COUNTED = 20_000  # combinations, for each of which `valid` is called
MAX_DERIVED_VALUES = 64  # of an option that has limits and no choices


class Space:
    """The combinations of the `axes`' values that `allows` accepts."""

    def __init__(
        self, axes: Mapping[str, Sequence[Any]], allows: Callable[[Mapping[str, Any]], bool]
    ) -> None:
        self.axes, self._allows = axes, allows
        self.sizes = [len(values) for values in axes.values()]

    @property
    def searched(self) -> list[str]:
        return [name for name, values in self.axes.items() if len(values) > 1]

    def options(self, point: Point) -> dict[str, Any]:
        indexed = zip(self.axes.items(), point, strict=True)
        return {name: values[index] for (name, values), index in indexed}

    def point(self, options: Mapping[str, Any]) -> Point | None:
        """The valid point with these values, if the space has one."""
        if not all(name in options and options[name] in self.axes[name] for name in self.axes):
            return None
        point = tuple(values.index(options[name]) for name, values in self.axes.items())
        return point if self.is_valid(point) else None

    def is_valid(self, point: Point) -> bool:
        return self._allows(self.options(point))

    def count(self) -> int | None:
        """The number of valid points, unless there are too many combinations to ask about."""
        if math.prod(self.sizes) > MAX_COUNTED:
            return None
        return sum(map(self.is_valid, itertools.product(*map(range, self.sizes))))

    def shuffled(self, rng: random.Random) -> Iterator[Point]:
        """Each point once, valid or not, in a random order."""
        for number in _permutation(math.prod(self.sizes), rng):
            point = []
            for size in self.sizes:
                number, index = divmod(number, size)
                point.append(index)
            yield tuple(point)


def space_of(variant: Variant, given: Mapping[str, object]) -> Space:
    axes = {
        option.name: option_axis(option, given[option.name])
        if option.name in given
        else _declared_values(option)
        for option in variant.options
    }
    return Space(axes, variant.allows)


def no_valid_point(variant: str) -> InputError:
    return InputError(f"variant {variant} declares all these combinations of options invalid")


def _declared_values(option: Option) -> Sequence[Any]:
    """The choices. Without any, some whole numbers between the limits, or else only the default."""
    if option.choices:
        return list(dict.fromkeys(option.choices))
    if type(option.default) is not int or option.minimum is None or option.maximum is None:
        return [option.default]
    if not math.isfinite(option.maximum - option.minimum):
        return [option.default]
    low, high = math.ceil(option.minimum), math.floor(option.maximum)
    values: Sequence[int] = range(low, high + 1)
    if high - low >= MAX_DERIVED_VALUES and high <= MAX_DERIVED_VALUES * low:
        values = range(low, high + 1, low)  # such as a block of whole warps
    elif high - low >= MAX_DERIVED_VALUES:
        values = [2**power for power in range(high.bit_length()) if low <= 2**power <= high]
    return sorted({*values, option.default})


def _permutation(count: int, rng: random.Random) -> Iterator[int]:
    """The numbers below `count`. Each step below is a bijection on numbers of `bits` bits."""
    bits = max((count - 1).bit_length(), 2)
    keys = [(rng.getrandbits(bits) | 1, rng.getrandbits(bits)) for _ in range(3)]
    for number in range(1 << bits):
        for factor, offset in keys:
            number = (number * factor + offset) % (1 << bits)
            number ^= number >> bits // 2
        if number < count:
            yield number
