"""The awkward sizes that `check` makes from a workload's integer parameters."""

import math
from collections.abc import Collection, Iterable, Mapping

from hetbench.plugin.declarations import Parameter, Plugin, Workload

Point = dict[str, int]

# Odd and prime numbers, and either side of a warp and of the usual blocks.
SMALL_VALUES = (2, 3, 7, 17, 31, 32, 33, 63, 64, 65, 127, 129, 255, 256, 257)
# A default up to this may be an exponent or a depth, which a larger value would make explode.
MAX_EXPONENT = 32
MAX_VARIED_ALONE = 6  # the parameters with the largest defaults


def awkward_values(parameter: Parameter, default: int, blocks: Iterable[int] = ()) -> list[int]:
    """In ascending order, from the least value to about the next power of two above the default."""
    least = 1 if parameter.minimum is None else math.ceil(parameter.minimum)
    power = 1 << max(default - 1, 1).bit_length()
    most = max(power, 256) + 1 if default > MAX_EXPONENT else default + 1
    if parameter.maximum is not None:
        is_safe = parameter.maximum <= 2 * MAX_EXPONENT  # a limit so low was meant to be reached
        most = int(parameter.maximum if is_safe else min(most, parameter.maximum))
    values = {least, least + 1, *SMALL_VALUES, most, default + 1, _prime_below(default)}
    values |= {size + step for size in (power // 2, *blocks) for step in (-1, 1)}
    values |= {power - 1, power}
    return sorted(value for value in parameter.choices or values if least <= value <= most)


def values_by_parameter(
    plugin: Plugin, workload: Workload, pinned: Collection[str]
) -> dict[str, list[int]]:
    """The awkward values of each integer parameter that is not `pinned`."""
    options = (option for variant in plugin.variants for option in variant.options)
    blocks = {
        option.default for option in options if type(option.default) is int and option.default > 8
    }
    found = {
        name: awkward_values(plugin.parameter(name), default, blocks)
        for name, default in workload.params.items()
        if type(default) is int and plugin.parameter(name).type is int and name not in pinned
    }
    return {name: values for name, values in found.items() if values}


def together(candidates: Mapping[str, list[int]], defaults: Mapping[str, int]) -> list[Point]:
    """Points at which all the parameters rise together, and then each alone goes to its extremes.

    Rising together keeps an order such as k <= l, and gives a simulator inputs that are small in
    every way. Neighbouring values are rotated, so that a matrix is not always square.
    """
    if len(candidates) < 2:
        return one_at_a_time(candidates)
    rising = {
        name: [value for value in values if value <= defaults[name] + 1] or values[:1]
        for name, values in candidates.items()
    }
    steps = max(map(len, rising.values()))

    def point(step: int, rotation: int = 0) -> Point:
        # Within each three steps, each parameter is `rotation` places ahead of the one before.
        places = (step // 3 * 3 + (step + rotation * n) % 3 for n in range(len(rising)))
        return {
            name: values[min(place, steps - 1) * len(values) // steps]
            for (name, values), place in zip(rising.items(), places, strict=True)
        }

    whole_blocks = {name: min(values, key=lambda v: abs(v - 64)) for name, values in rising.items()}
    points = [point(0), whole_blocks, *(point(step, 1) for step in range(steps + -steps % 3))]
    for name in sorted(candidates, key=defaults.__getitem__)[-MAX_VARIED_ALONE:]:
        points += [point(steps // 2) | {name: candidates[name][end]} for end in (0, -1)]
    return [each for number, each in enumerate(points) if each not in points[:number]]


def one_at_a_time(candidates: Mapping[str, list[int]]) -> list[Point]:
    """Points that leave all parameters but one at their defaults. With more, each gets fewer."""
    stride = (len(candidates) + 1) // 2
    return [{name: value} for name, values in candidates.items() for value in values[::stride]]


def _prime_below(number: int) -> int:
    below = range(min(number, 1 << 40) - 1, 2, -1)
    return next((n for n in below if all(n % d for d in range(2, math.isqrt(n) + 1))), 2)
