"""A verifier for answers whose rows may come in any order, such as a list of pairs."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from hetbench.devices.base import Array
from hetbench.support.dtypes import is_floating
from hetbench.verification.arrays import on_host
from hetbench.verification.comparisons import Answer, check_tolerances, verify_close

CANDIDATES = 16  # the nearest rows that are tried, for a row that sorting did not pair up


def verify_unordered(
    expected: Answer,
    actual: Answer,
    *,
    arrays: Sequence[str] = (),
    rtol: float = 1e-5,
    atol: float = 0.0,
    equal_nan: bool = False,
) -> str | None:
    """`verify_close`, but the rows of `arrays` may come in any order, the same in all of them.

    By default those are the longest arrays, and any others are compared in order. A row must occur
    as often as in the reference's answer. Arrays on a GPU are copied to the host.
    """
    check_tolerances(rtol, atol)
    expected, actual = ({k: on_host(a) for k, a in own.items()} for own in (expected, actual))
    lengths = {name: len(array) for name, array in expected.items() if array.ndim}
    longest = [name for name in lengths if lengths[name] == max(lengths.values())]
    names = [arrays] if isinstance(arrays, str) else list(arrays) or longest
    if len({lengths.get(name) for name in names}) > 1 or not lengths.keys() >= {*names}:
        raise ValueError(f"arrays must name equally long arrays of the answer, not {names}")
    in_order = dict(actual)
    if any(expected[name].size for name in names) and all(
        name in actual and _are_alike(expected[name], actual[name]) for name in names
    ):
        right, given = ([*_columns(one[name] for name in names)] for one in (expected, actual))
        partners = _pair_rows(right, given, rtol, atol, equal_nan)
        if (missing := np.flatnonzero(partners < 0)).size:
            extra = np.setdiff1d(np.arange(len(partners)), partners)[0]
            lacks, has = (
                ", ".join(f"{name}={one[name][row]}" for name in names)
                for one, row in ((expected, missing[0]), (actual, extra))
            )
            return (
                f"{missing.size:,} of {len(partners):,} rows are missing in any order, first "
                f"{lacks}; among the rows in their place is {has}"
            )
        in_order |= {name: actual[name][partners] for name in names}
    return verify_close(expected, in_order, rtol=rtol, atol=atol, equal_nan=equal_nan)


def _are_alike(right: Array, given: Array) -> bool:
    kinds = [
        [column.dtype for column in _columns([array[:0]])] for array in (right, given) if array.ndim
    ]
    return right.shape == given.shape and kinds[0] == kinds[1]


def _columns(arrays: Iterable[Array]) -> Iterator[Array]:
    """One flat array for each number of a row. Floating-point ones are widened to float64."""
    for array in arrays:
        if array.dtype.names:
            yield from _columns([array[field] for field in array.dtype.names])
        elif array.dtype.kind == "c":
            yield from _columns([array.real, array.imag])
        else:
            table = array.reshape(len(array), math.prod(array.shape[1:]))
            yield from (table.astype(float) if is_floating(table.dtype) else table).T


def _pair_rows(
    right: Sequence[Array], given: Sequence[Array], rtol: float, atol: float, equal_nan: bool
) -> Array:
    """For each row of `right`, the index of a row of `given` that is close to it, or else -1."""

    def are_close(rows: Array, others: Array) -> Array:
        is_close: Array = np.all(
            [
                np.isclose(other[others], own[rows], rtol, atol, equal_nan)
                if own.dtype.kind == "f"
                else other[others] == own[rows]
                for own, other in zip(right, given, strict=True)
            ],
            axis=0,
        )
        return is_close

    rows, others = (  # the last key comes first, and exact columns are the reliable ones
        np.lexsort(sorted(columns, key=lambda column: column.dtype.kind == "f")[::-1])
        for columns in (right, given)
    )
    is_paired, partners = are_close(rows, others), np.full(len(rows), -1)
    partners[rows[is_paired]] = others[is_paired]
    rows, others = rows[~is_paired], others[~is_paired]
    if rows.size:  # rounding has swapped rows that nearly tie, or a wrong row has shifted the rest
        from scipy import sparse, spatial

        points = np.column_stack(
            [
                _coordinates(np.concatenate([own[rows], other[others]]))
                for own, other in zip(right, given, strict=True)
            ]
        )
        tree, count = spatial.KDTree(points[len(rows) :]), min(CANDIDATES, len(rows))
        near = tree.query(points[: len(rows)], count)[1].ravel()
        own = np.arange(len(rows)).repeat(count)
        edges = are_close(rows[own], others[near])
        graph = sparse.csr_matrix((edges[edges], (own[edges], near[edges])), (len(rows),) * 2)
        found = sparse.csgraph.maximum_bipartite_matching(graph, perm_type="column")
        partners[rows] = np.where(found < 0, -1, others[found])
    return partners


def _coordinates(column: Array) -> Array:
    """Finite numbers that are near each other where the values may be close."""
    if column.dtype.kind != "f":
        return np.unique(column, return_inverse=True)[1].astype(float)
    finite = np.nan_to_num(column, posinf=0, neginf=0)
    return np.where(np.isfinite(column), finite / (np.abs(finite).max() or 1), 3.0)
