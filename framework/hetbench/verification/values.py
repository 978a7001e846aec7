"""Other values for an input, with its type and shape, and what a plugin can declare of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from hetbench.devices.base import Array
from hetbench.support.dtypes import is_floating
from hetbench.support.errors import PluginError, unknown
from hetbench.support.strides import laid_out, strides_of
from hetbench.verification.arrays import finite, root_mean_square, unit_of, widened

ValueKind = Literal["random", "negated", "large", "small", "large_mean", "zero_rows", "ties", "nan"]
KINDS: tuple[ValueKind, ...] = get_args(ValueKind)
LARGE, SMALL = 30, 0.01  # at 30 standard deviations, an exponential overflows float32
LARGE_MEAN, LEAST_MEAN = 1000, 4  # times the RMS


@dataclass(frozen=True)
class Domain:
    """The values that an input can have. No others are tried.

    `skip` names kinds of values to leave out. A `fixed` input has a structure, such as sorted keys
    or rows that sum to one, and is left as it is.
    """

    minimum: float = -np.inf
    maximum: float = np.inf
    skip: Sequence[ValueKind] = ()
    fixed: bool = False

    def __post_init__(self) -> None:
        for kind in [self.skip] if isinstance(self.skip, str) else self.skip:
            if kind not in KINDS:
                raise PluginError(str(unknown("kind of values", kind, KINDS)))
        object.__setattr__(self, "skip", (self.skip,) if isinstance(self.skip, str) else self.skip)


class Variation(NamedTuple):
    """One input with values of another kind."""

    name: str
    kind: ValueKind

    def __str__(self) -> str:
        return f"{self.name}={self.kind}"


def variations(
    arrays: Mapping[str, Array], domains: Mapping[str, Domain], *, with_nan: bool
) -> Iterator[Variation]:
    """What may be tried on these inputs. The kinds that most often tell answers apart are first."""
    for kind in KINDS if with_nan else (own for own in KINDS if own != "nan"):
        for name, array in arrays.items():
            domain = domains.get(name, Domain())
            if (
                is_floating(array.dtype)
                and array.size
                and not (domain.fixed or kind in domain.skip)
            ):
                yield Variation(name, kind)


@np.errstate(all="ignore")
def vary(array: Array, kind: ValueKind, domain: Domain) -> Array | None:
    """The array with such values; or None if they are the same, or outside its type or domain."""
    values, size = widened(array).copy(), root_mean_square(array) or 1
    match kind:
        case "random" if (values == values.flat[0]).all():
            draws = np.random.default_rng(0).uniform(-0.5, 0.5, array.shape)
            values = values + size * (draws + 0.5 * (domain.minimum >= 0) * (values == 0))
        case "negated":
            values = -values
        case "large":
            values = values * LARGE / min(size, 1)
        case "small":
            values = values * SMALL
        case "large_mean":
            values = values + size * _large_mean(array)
        case "zero_rows":
            rows = values.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)
            rows[: 1 + len(rows) // 4] = 0
        case "ties":
            step = 2 ** np.round(np.log2(size) - 1)
            values = np.round(values / step) * step
        case "nan":
            values.flat[array.size // 2] = np.nan
    # Infinities are a mask, and stay.
    new = np.asarray(np.where(np.isfinite(array), values, widened(array))).astype(array.dtype)
    numbers = widened(new)[np.isfinite(new)].real
    fits = len(numbers) >= np.isfinite(array).sum() - (kind == "nan")
    is_inside = ((domain.minimum <= numbers) & (numbers <= domain.maximum)).all()
    is_new = not np.array_equal(finite(widened(new)), finite(widened(array))) or kind == "nan"
    return laid_out(new, strides_of(array)) if fits and is_inside and is_new else None


def _large_mean(array: Array) -> float:
    """As large as leaves the spread visible in the array's type, and in a float32 sum of a row."""
    unit = unit_of(array.dtype)
    summing_unit = min(unit, unit_of(np.dtype(np.float32))) * max(array.shape, default=1)
    return max(min(LARGE_MEAN, 1 / (8 * unit), 1 / (2 * summing_unit)), LEAST_MEAN)


def altered(array: Array) -> Array:
    """An array with other values and in another order. Indexes and probabilities stay in range."""
    flat = array.reshape(-1)
    if is_floating(array.dtype):
        flat = (0.5 * flat + 0.125).astype(array.dtype)
    elif array.dtype.kind == "b":
        flat = ~flat
    elif array.dtype.kind in "iu":
        flat = flat // 2 if flat.any() else np.ones_like(flat)
    return laid_out(np.roll(flat, 1).reshape(array.shape), strides_of(array))
