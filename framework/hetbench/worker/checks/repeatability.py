"""Notices a reference that is random without saying so.

The tolerance comes from how far the reference's answer moves when its inputs do. Random numbers
would pass for a vast rounding error there, and any variant would then be verified.
"""

from typing import Any

from hetbench.results.failures import ContractError
from hetbench.support.dtypes import is_floating
from hetbench.verification.arrays import Derived, dtype_of, root_mean_square, unit_of, widened
from hetbench.verification.comparisons import Answer

# Sums in another order, as from atomic additions, stay below the larger of these shares of the RMS.
LEAST_SHARE, UNITS = 1e-3, 8
IF_RANDOM = 'If it is random on purpose, declare random="seed" or random="statistics"'


def refuse_if_random(first: Answer, again: Answer) -> None:
    for name, array in first.items():
        other, dtype = again.get(name), dtype_of(array)
        if other is None or other.shape != array.shape or not is_floating(dtype):
            continue
        spread = root_mean_square(Derived(_difference, array, other))
        if spread > max(LEAST_SHARE, UNITS * unit_of(dtype)) * root_mean_square(array):
            raise ContractError(
                f"two calls disagree on {name} by {spread:.2g} (RMS), so look for random numbers, "
                f"unwritten memory and races. {IF_RANDOM}"
            )


def _difference(first: Any, again: Any) -> Any:
    return widened(first) - widened(again)
