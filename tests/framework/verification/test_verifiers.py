import functools

import numpy as np
import pytest

import hetbench
from hetbench import verify_close, verify_exact
from hetbench.verification.corruption import corruptions

TYPES = ["?", "i1", "u8", "f2", "f4", "f8", "c8", "S3", "i4,f4"]


def one(values, dtype=None):
    return {"y": np.array(values, dtype)}


def test_the_first_difference_is_named_and_all_are_counted():
    assert verify_exact(one([[1, 2], [3, 4]]), one([[1, 2], [0, 9]])) == (
        "2 of 4 elements of y differ, first at [1, 0]: expected 3, got 0"
    )
    assert verify_close(one([1.0, 2, 3]), one([1.001, 2.5, 4]), rtol=0.01) == (
        "2 of 3 elements of y differ by more than rtol=0.01, atol=0, first at [1]: "
        "expected 2.0, got 2.5"
    )


@pytest.mark.parametrize(
    ("expected", "actual", "phrase"),
    [
        (one([1.0, 2]), one([1, np.nan]), "got nan"),
        (one([np.nan]), one([np.nan]), "got nan"),
        (one([1e-9, 0]), one([0.0, 0]), "all zeros; 1 of 2"),
        (one([np.inf]), one([-np.inf]), "got -inf"),
        (one([1.0]), one([np.inf]), "got inf"),
        (one([10**9]), one([10**9 + 1]), "1 of 1"),
        (one([1.0]), one([1]), "has the type int64"),
        (one([1.0, 1.0]), one([1.0]), "has the shape (1,)"),
        (one([1.0]), {"z": np.ones(1)}, "has the arrays ['z']"),
    ],
)
def test_no_tolerance_lets_these_pass(expected, actual, phrase):
    assert phrase in verify_close(expected, actual, rtol=1e3, atol=1e3)


def test_what_is_close_or_equal_passes():
    assert verify_close(one([0.1, np.inf, 0]), one([0.1, np.inf, 1e-9], "f4"), atol=1e-8) is None
    assert verify_close(one([0.0]), one([0.0])) is verify_close(one([]), one([])) is None
    assert verify_exact(one(np.nan), one(np.nan)) is None
    assert "has the type" in verify_exact(one([1], "i4"), one([1], "i8"))


@pytest.mark.parametrize("tolerance", [-1, np.nan, np.inf])
def test_a_meaningless_tolerance_is_refused(tolerance):
    with pytest.raises(ValueError, match="finite"):
        verify_close(one([1.0]), one([1.0]), atol=tolerance)


@pytest.mark.parametrize("verify", [verify_exact, functools.partial(verify_close, rtol=0.01)])
@pytest.mark.parametrize("dtype", TYPES)
def test_a_copy_passes_and_every_corruption_fails(verify, dtype):
    random = np.random.default_rng(0)
    for _ in range(30):
        shape = random.integers(1, 4, random.integers(4))
        answer = one(random.integers(0, 3, shape).astype(dtype))
        assert verify(answer, one(answer["y"])) is None
        verdicts = {what: verify(answer, spoilt) for what, spoilt in corruptions(answer)}
        assert verdicts and all(verdicts.values()), verdicts


def test_equal_nan_accepts_a_nan_only_where_the_reference_has_one():
    expected = {"y": np.array([1, np.nan, np.inf])}
    assert "give equal_nan=True" in verify_close(expected, expected)
    assert verify_close(expected, expected, equal_nan=True) is None
    for wrong in ([np.nan, np.nan, np.inf], [1, 2, np.inf], [1, np.nan, 9], [1, np.nan, -np.inf]):
        assert verify_close(expected, {"y": np.array(wrong)}, equal_nan=True)


def test_a_structured_array_is_compared_field_by_field():
    right = np.ones(4, [("id", "i4"), ("at", [("xy", "f8", 2)])])
    given = right.astype([("id", "i4"), ("at", [("xy", "f4", 2)])])
    given["at"]["xy"] += 1e-6
    assert verify_close({"p": right}, {"p": given}) is None
    given["at"]["xy"][2, 1] = 3
    assert "of p.at.xy differ" in verify_close({"p": right}, {"p": given})
    given["id"][0] = 2
    assert "of p.id differ" in verify_close({"p": right}, {"p": given}, rtol=9)


@pytest.mark.parametrize("seed", range(10))
def test_rows_may_come_in_any_order_but_not_be_changed_repeated_or_torn(seed):
    random = np.random.default_rng(seed)
    points = random.integers(1, 6, (300, 2)).astype(float)  # with many ties
    expected = {"points": points, "ids": np.arange(300) % 3, "count": np.array([300])}
    order = random.permutation(300)
    noise = 1 + random.uniform(-1e-6, 1e-6, points.shape)
    actual = {**expected, "points": points[order] * noise, "ids": expected["ids"][order]}
    assert hetbench.verify_unordered(expected, actual) is None
    repeated = actual["points"].copy()
    repeated[0] = repeated[np.argmax((abs(repeated - repeated[0]) > 0.5).any(axis=1))]
    assert "1 of 300 rows" in hetbench.verify_unordered(expected, {**actual, "points": repeated})
    assert hetbench.verify_unordered(expected, {**actual, "ids": expected["ids"]})
    assert hetbench.verify_unordered(expected, {**actual, "count": np.array([299])})
    assert "shape" in hetbench.verify_unordered(expected, {**actual, "points": points[1:]})
    empty = {"pairs": np.zeros((0, 2), int)}
    assert hetbench.verify_unordered(empty, empty) is None


def test_a_masked_element_fails_even_if_the_right_value_lies_under_it():
    right = np.array([1.0, 2.0])
    masked = np.ma.array(right, mask=[False, True])
    assert verify_close({"y": right}, {"y": right.copy()}) is None
    assert "1 of 2 elements of y differ" in verify_close({"y": right}, {"y": masked})
