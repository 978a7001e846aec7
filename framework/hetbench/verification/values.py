"""Other values for an input, with its type and shape, and what a plugin can declare of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from hetbench.devices.base import Array
from hetbench.support.dtypes import finfo, is_floating
from hetbench.support.errors import PluginError, unknown
from hetbench.verification.arrays import (
    Derived,
    bits_of,
    cast,
    computable,
    count_of,
    counting,
    dtype_of,
    finite,
    holds_anywhere,
    is_constant,
    is_nonzero,
    namespace,
    root_mean_square,
    size_of,
    spans,
    summaries,
    uniform_draws,
    unit_of,
    widened,
)
from hetbench.verification.layout import (
    allocated_with_strides,
    applied,
    package_of,
    stored,
    stretch,
    without_repeats,
)

ValueKind = Literal["random", "negated", "large", "small", "large_mean", "zero_rows", "ties", "nan"]
KINDS: tuple[ValueKind, ...] = get_args(ValueKind)
UNSCALED_KINDS = ("negated", "small", "zero_rows", "nan")  # which do not depend on the input's RMS
LARGE, SMALL = 30, 0.01  # at 30 standard deviations, an exponential overflows float32
LARGE_MEAN, LEAST_MEAN = 1000, 4  # times the RMS


@dataclass(frozen=True)
class Domain:
    """The values that an input can have. No others are tried.

    `skip` names kinds of values to leave out. A `fixed` input has a structure, such as sorted keys
    or rows that sum to one, and is left as it is. With `together`, the arrays of a list or a dict
    are varied all at once, and not one by one.
    """

    minimum: float = -np.inf
    maximum: float = np.inf
    skip: Sequence[ValueKind] = ()
    fixed: bool = False
    together: bool = False

    def __post_init__(self) -> None:
        for kind in [self.skip] if isinstance(self.skip, str) else self.skip:
            if kind not in KINDS:
                raise PluginError(str(unknown("kind of values", kind, KINDS)))
        object.__setattr__(self, "skip", (self.skip,) if isinstance(self.skip, str) else self.skip)


class Variation(NamedTuple):
    """One input with values of another kind. It is an array, or a list or a dict of them."""

    name: str
    kind: ValueKind

    def __str__(self) -> str:
        return f"{self.name}={self.kind}"

    def applied(self, arrays: Mapping[str, Array], domain: Domain) -> dict[str, Array]:
        """The new values of those of a problem's arrays that it changes."""
        names = (name for name in arrays if self.name in (name, name.partition("[")[0]))
        new = {k: vary(arrays[k], self.kind, domain, seed) for seed, k in enumerate(names)}
        return {name: array for name, array in new.items() if array is not None}


def variations(
    arrays: Mapping[str, Array], domains: Mapping[str, Domain], *, with_nan: bool
) -> Iterator[Variation]:
    """What may be tried on these inputs. The kinds that most often tell answers apart are first."""
    for kind in KINDS if with_nan else (own for own in KINDS if own != "nan"):
        names: dict[str, None] = {}
        for name, array in arrays.items():
            domain = domains.get(name, Domain())
            is_left_out = domain.fixed or kind in domain.skip
            if is_floating(dtype_of(array)) and size_of(array) and not is_left_out:
                names[name.partition("[")[0] if domain.together else name] = None
        yield from (Variation(name, kind) for name in names)


@np.errstate(all="ignore")
def vary(array: Array, kind: ValueKind, domain: Domain, seed: int = 0) -> Array | None:
    """The array with such values; or None if they are the same, or outside its type or domain."""
    if not (is_floating(dtype_of(array)) and size_of(array)):
        return None
    if kind == "random" and not is_constant(array):
        return None
    distinct = without_repeats(array)
    size = 1.0 if kind in UNSCALED_KINDS else root_mean_square(array) or 1.0
    count, row = size_of(distinct), distinct.shape[-1] if array.ndim > 1 else 1
    amount: float = {  # what each kind's formula needs
        "random": size,
        "large": LARGE / min(size, 1),
        "large_mean": size * _large_mean(array),
        "zero_rows": (1 + count // row // 4) * row,
        "ties": float(2 ** np.round(np.log2(size) - 1)),
        "nan": count // 2,
    }.get(kind, 0)
    draw = uniform_draws(seed, array) if kind == "random" else None
    new = allocated_with_strides(distinct)
    for start, stop in spans(distinct):
        shares = draw(stop - start) if draw else None
        operands = stretch(distinct, start, stop), shares, start, amount
        new = stored(
            new, start, applied(_varied, *operands, kind=kind, is_signed=domain.minimum < 0)
        )
    limits = float(domain.minimum), float(domain.maximum)
    lost, outside, changed = np.sum(list(summaries(_flaws, distinct, new, *limits)), axis=0)
    is_usable = lost <= 1 if kind == "nan" else not lost and changed
    return _with_repeats(new, array) if is_usable and not outside else None


def _varied(
    piece: Any, shares: Any, start: int, amount: float, *, kind: ValueKind, is_signed: bool
) -> Any:
    xp, old, dtype = namespace(piece), _workable(piece), dtype_of(piece)
    match kind:
        case "random":
            shares = _workable(shares) / 2
            values = old + amount * (
                shares if is_signed else xp.where(old == 0, shares + 0.5, shares)
            )
        case "negated":
            values = -old
        case "large":
            values = old * amount
        case "small":
            values = old * SMALL
        case "large_mean":
            values = old + amount
        case "zero_rows":
            values = xp.where(counting(len(old), old) + start < amount, 0, old)
        case "ties":
            values = _rounded(old / amount) * amount
        case "nan":
            values = xp.where(counting(len(old), old) + start == amount, np.nan, old)
    if dtype.itemsize == 1:  # a library may saturate what does not fit, and so hide that
        values = xp.where(
            abs(values) > float(finfo(dtype).max) * (1 + unit_of(dtype)), np.nan, values
        )
    return cast(xp.where(xp.isfinite(old), values, old), dtype=dtype)  # infinities are a mask


def _workable(values: Any) -> Any:
    """The values in a type that has all arithmetic. Float32 halves a GPU's traffic."""
    return widened(values, 32 if unit_of(dtype_of(values)) >= 2.0**-24 else 64)


def _rounded(values: Any) -> Any:
    xp = namespace(values)
    if dtype_of(values).kind == "c":
        return xp.round(values.real) + 1j * xp.round(values.imag)
    return xp.round(values)


def _flaws(old: Any, new: Any, minimum: float, maximum: float) -> tuple[Any, Any, Any]:
    """How many numbers were lost, and whether any is outside the limits, and any has changed."""
    xp, old, new = namespace(old), _workable(old), _workable(new)
    is_number = xp.isfinite(new)
    is_outside = is_number & ((new.real < minimum) | (new.real > maximum))
    is_changed = finite(new) != finite(old)
    return (xp.isfinite(old) & ~is_number).sum(), is_outside.any(), is_changed.any()


def _large_mean(array: Array) -> float:
    """As large as leaves the spread visible in the array's type, and in a float32 sum of a row."""
    unit = unit_of(dtype_of(array))
    summing_unit = min(unit, unit_of(np.dtype(np.float32))) * max(array.shape, default=1)
    return max(min(LARGE_MEAN, 1 / (8 * unit), 1 / (2 * summing_unit)), LEAST_MEAN)


def _with_repeats(new: Array, like: Array) -> Array:
    """Undoes `without_repeats`."""
    return new if new.shape == like.shape else namespace(new).broadcast_to(new, tuple(like.shape))


def altered(array: Array) -> Array:
    """An array with other values and in another order. Indexes and probabilities stay in range."""
    distinct = without_repeats(array)
    is_zero = dtype_of(array).kind in "iu" and not holds_anywhere(is_nonzero, distinct)
    new, size = allocated_with_strides(distinct), size_of(distinct)
    for start, stop in spans(distinct):  # each element moves up by one, and the last comes first
        if (stop := min(stop, size - 1)) > start:
            part = applied(_altered, stretch(distinct, start, stop), is_zero=is_zero)
            new = stored(new, start + 1, part)
    if size:
        new = stored(new, 0, applied(_altered, stretch(distinct, size - 1, size), is_zero=is_zero))
    return _with_repeats(new, array)


def _altered(values: Any, *, is_zero: bool) -> Any:
    dtype = dtype_of(values)
    if is_floating(dtype):
        return cast(0.5 * computable(values) + 0.125, dtype=dtype)
    if dtype.kind == "b":
        return ~values
    if dtype.kind not in "iu":
        return values
    if package_of(values) == "torch" and dtype.kind == "u":  # which has arithmetic only with signs
        halves = (bits_of(values) >> 1) & np.iinfo(dtype).max // 2
        return (halves + int(is_zero)).view(values.dtype)
    return values + 1 if is_zero else values // 2


def count_not_finite(answer: Mapping[str, Any]) -> int:
    floats = (array for array in answer.values() if is_floating(dtype_of(array)))
    return sum(count_of(Derived(_is_not_finite, array)) for array in floats)


def _is_not_finite(values: Any) -> Any:
    return ~namespace(values).isfinite(_workable(values))
