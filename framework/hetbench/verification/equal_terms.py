"""Tells from the inputs whether a sum's terms may be equal.

Rounding errors usually have random signs, so those of n terms add up to sqrt(n) of them. But a
serial sum rounds equal terms in the same direction every time, and gathers all n.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hetbench.support.dtypes import is_floating
from hetbench.verification.arrays import dtype_of, sampled, size_of, unit_of

LEAST_TERMS = 256  # the usual bounds cover a shorter sum, however its errors add up
SAMPLE_SIZE = 1024
LEAST_CHANCE = 1 / 64  # the errors of more distinct values than this average out
NEARLY_EQUAL = 1 / 64  # a standard deviation, as a share of the mean
SINGLE_UNIT = 2.0**-24


class EqualTerms(NamedTuple):
    chance: float  # that two terms are equal
    exact_length: float  # a sum of so many such values, as of ones, needs no rounding at all


def equal_terms(inputs: Mapping[str, Any]) -> EqualTerms | None:
    """None if any large floating-point input has many values, since the terms then have too."""
    large = [a for a in inputs.values() if is_floating(dtype_of(a)) and size_of(a) >= LEAST_TERMS]
    chance, steps, unit = 1.0, 1.0, SINGLE_UNIT
    for array in large:
        places = np.unique(np.random.default_rng(0).integers(size_of(array), size=SAMPLE_SIZE))
        values = abs(sampled(array, places).astype(complex))
        values = values[np.isfinite(values) & (values > 0)]  # adding zero rounds nothing
        if len(values) < 2:
            continue
        unit = min(unit, unit_of(dtype_of(array)))
        # Terms round alike, too, if they differ by less than the running sum's last place.
        if values.std() > values.mean() * min(NEARLY_EQUAL, max(array.shape) * unit):
            counts = np.unique(values, return_counts=True)[1]
            chance *= float((counts * (counts - 1)).sum()) / (len(values) * (len(values) - 1))
        if chance < LEAST_CHANCE:
            return None
        steps *= float(values.max()) / _common_step(values)
    return EqualTerms(chance, 1 / unit / steps) if large else None


def _common_step(values: Any) -> float:
    """The largest power of two of which all these positive values are multiples."""
    fractions, exponents = np.frexp(values)
    whole = np.ldexp(fractions, 53).astype(np.int64)
    return max(float(np.ldexp((whole & -whole).astype(float), exponents - 53).min()), math.ulp(0))
