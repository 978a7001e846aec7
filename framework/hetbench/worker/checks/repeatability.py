"""Keeps a random reference from widening the tolerance, whether or not it is declared.

The tolerance comes from how far the reference's answer moves when its inputs do. Random numbers
would pass for a vast rounding error there, and any variant would then be verified.
"""

import warnings
from typing import Any

from hetbench.plugin.declarations import Plugin
from hetbench.results.failures import ContractError
from hetbench.support.dtypes import is_floating
from hetbench.verification.arrays import Derived, dtype_of, root_mean_square, unit_of, widened
from hetbench.verification.calibration import WIDTHS, Calibration, Reference, calibrate
from hetbench.verification.comparisons import Answer

# Sums in another order, as from atomic additions, stay below the larger of these shares of the RMS.
LEAST_SHARE, UNITS = 1e-3, 8
IF_RANDOM = 'If it is random on purpose, declare random="seed" or random="statistics"'


def calibration_for(
    plugin: Plugin,
    reference: Reference,
    inputs: Answer,
    expected: Answer,
    widths: tuple[int | None, ...] = WIDTHS,
) -> Calibration:
    """`calibrate`, as far as the plugin's random numbers allow."""
    if plugin.random == "statistics":
        return {}
    if plugin.random:  # with wider inputs, a library draws other numbers from the same seed
        widths = tuple(bits for bits in widths if bits is None)
    with warnings.catch_warnings(action="ignore"):
        return calibrate(reference, inputs, expected, widths)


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
