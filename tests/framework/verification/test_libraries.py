"""Every library's arrays get the results that NumPy's get, wherever they lie."""

import functools

import ml_dtypes
import numpy as np
import pytest

from array_libraries import scrambled
from hetbench import (
    Domain,
    Indexes,
    Output,
    Quantised,
    verify_close,
    verify_exact,
    verify_rounding,
    verify_unordered,
)
from hetbench.verification.arrays import cast, dtype_of, on_host, widened
from hetbench.verification.calibration import calibrate
from hetbench.verification.comparisons import recording_accuracy
from hetbench.verification.corruption import corruptions
from hetbench.verification.layout import namespace, package_of
from hetbench.verification.rounding import Setting, judging
from hetbench.verification.tolerance import (
    estimate_accuracy,
    largest_error,
    passing_shortcuts,
    precision_shown,
)
from hetbench.verification.values import KINDS, altered, vary

pytestmark = pytest.mark.usefixtures("small_pieces")

BF16, FP8 = np.dtype(ml_dtypes.bfloat16), np.dtype(ml_dtypes.float8_e4m3fn)
FLOATS = ["f2", "f4", "c8", BF16, FP8]
SHAPE = (3, 2, 300)  # a row is longer than a piece
PLACES = [np.s_[1], np.s_[:, :, 290:], np.s_[..., 1::5], np.s_[2, 1, 299], np.s_[:], np.s_[:0]]


def normal(shape=SHAPE, dtype="f4", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def on_both(move, function, *answers):
    """The function's results for dicts of NumPy's arrays, and for the same in the library."""
    random = np.random.default_rng(0)
    moved = [{k: move(scrambled(array, random)) for k, array in own.items()} for own in answers]
    return function(*answers), function(*moved)


@pytest.mark.parametrize("dtype", [*FLOATS, "i1", "u2"], ids=str)
def test_the_same_differences_are_described_in_the_same_words(move, dtype):
    right = (2 + abs(normal())).astype(dtype)
    declared = [Output(), Output(rtol=0.1), *[Quantised()] * (right.itemsize == 1)]
    verifiers = [
        verify_exact,
        functools.partial(verify_close, rtol=0.1),
        *(functools.partial(verify_rounding, inputs={}, outputs={"y": own}) for own in declared),
        largest_error,
    ]
    for number, place in enumerate(PLACES):
        given = right.copy()
        given[place] = np.nan if number % 2 and dtype in FLOATS else 0
        for verify in verifiers:
            plain, moved = on_both(move, verify, {"y": right}, {"y": given})
            assert moved == (pytest.approx(plain) if verify is largest_error else plain)
            assert bool(plain) == bool(given[place].size) or verify is largest_error


@pytest.mark.parametrize("dtype", ["f4", BF16], ids=str)
def test_an_accepted_answer_has_the_same_accuracy(move, dtype):
    def accuracy(expected, actual):
        def accepts(answer):
            return not verify_close(expected, answer, rtol=0.1)

        with recording_accuracy() as found:
            assert accepts(actual)
            assert not verify_rounding(expected, actual, {}, outputs={"y": Output(dtype)})
        found.append(estimate_accuracy(expected, actual, accepts))
        return [number for own in found for number in own], precision_shown(expected, actual)

    right = normal()
    plain, moved = on_both(move, accuracy, {"y": right}, {"y": (right * 1.000001).astype(dtype)})
    assert moved == (pytest.approx(plain[0], rel=0.1), plain[1])


def calibrated_verdict(formula, inputs, answer):
    def reference(given):
        return {"y": formula(**given)}

    expected = reference(inputs)
    calibration = calibrate(reference, inputs, expected)
    assert package_of(calibration["y"].wide) == package_of(answer)
    with judging(Setting(lambda: calibration)):
        return verify_rounding(expected, {"y": answer}, inputs)


def test_a_calibration_is_made_where_the_arrays_lie(move):
    x = normal()
    inputs = {"x": move(scrambled(x, np.random.default_rng(0))), "offset": np.arange(100)}
    verdict = functools.partial(calibrated_verdict, lambda x, offset: x.cumsum(2), inputs)
    other_order = 7 * (x / 7).cumsum(2)
    assert verdict(move(other_order)) is None
    assert "TF32 or float16" in verdict(move(other_order.astype("f2").astype("f4")))


@pytest.mark.parametrize("dtype", [BF16, FP8], ids=str)
def test_narrow_inputs_are_widened_only_to_float32_and_huge_values_open_no_hole(move, dtype):
    def formula(x):
        seen.add(dtype_of(x))
        sums = widened(x, 32).cumsum(2) * 2.0**100
        return sums if dtype_of(x) != dtype else cast(sums, dtype=BF16)

    seen, x = set(), normal(dtype=dtype)
    sums = x.astype("f8").cumsum(2) * 2.0**100
    assert calibrated_verdict(formula, {"x": move(x)}, move(sums.astype(BF16))) is None
    assert calibrated_verdict(formula, {"x": move(x)}, move((sums * 1.5).astype(BF16)))
    assert seen == {dtype, np.dtype("f4")}


def test_a_serial_sum_of_equal_terms_passes(move):
    x = np.full((2, 30_000), 0.1, "f4")
    verdict = functools.partial(calibrated_verdict, lambda x: x.sum(1), {"x": move(x)})
    assert verdict(move(x.cumsum(1)[:, -1].copy())) is None
    assert verdict(move(x[:, 100:].sum(1)))


def test_a_formula_that_magnifies_its_own_errors_by_a_large_mean_gets_room(move):
    def weighted(x, w):
        return ((w - w.sum(2)[..., None] / 300) * x).sum(2)

    x, w = 1000 + normal(), normal(seed=1)
    verdict = functools.partial(calibrated_verdict, weighted, {"x": move(x), "w": move(w)})
    right = weighted(x.astype("f8"), w.astype("f8"))
    assert verdict(move((right * 1.03).astype("f4"))) is None
    assert verdict(move((right + 1000).astype("f4")))


def test_a_stray_write_beside_what_is_written_in_place_is_found(move):
    def append(y, new):
        return namespace(y).concatenate([y[:1], new, y[2:]])

    y, new = normal(), normal((1, 2, 300), seed=1)
    inputs, answer = {"y": move(y), "new": move(new)}, append(y, new)
    answer[1] *= np.float32(1.000001)
    assert calibrated_verdict(append, inputs, move(answer)) is None
    answer[2, 0, 0] *= np.float32(1.000001)
    assert "writes nothing, first at [2, 0, 0]" in calibrated_verdict(append, inputs, move(answer))


@pytest.mark.parametrize("dtype", ["f4", BF16, FP8, "i4"], ids=str)
@pytest.mark.parametrize("axis", [0, -1, None])
def test_indexes_among_ties_are_judged_alike(move, axis, dtype):
    x = np.round(normal((30, 40))).astype(dtype)
    numbers = x.astype("f8")
    right = np.argsort(-numbers, axis, "stable").take(range(5), axis or 0).astype("i4")
    other = np.argsort(0.01 * normal(x.shape, seed=1) - numbers, axis).take(range(5), axis or 0)
    for given in (other, other + 1, other * 0, other - 2000):
        for own in (Indexes("x", axis), Indexes(lambda x: 2 * x, axis, ordered=False), Output()):
            verify = functools.partial(verify_rounding, outputs={"y": own})
            plain, moved = on_both(move, verify, {"y": right}, {"y": given.astype("i4")}, {"x": x})
            assert plain == moved
            assert (plain is None) == (given is other and own != Output())


def test_rows_may_come_in_any_order(move):
    rows = normal((40, 3))
    assert on_both(move, verify_unordered, {"y": rows}, {"y": rows[::-1]}) == (None, None)
    plain, moved = on_both(move, verify_unordered, {"y": rows}, {"y": -rows})
    assert plain and plain == moved


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_other_values_are_the_same_and_keep_the_strides(move, dtype):
    plain = normal(dtype=dtype)
    plain[0, 0, 0] = 100  # which is too large for an 8-bit float once it is magnified
    array = move(scrambled(plain, np.random.default_rng(1)))
    for kind in KINDS:
        expected, found = vary(plain, kind, Domain()), vary(array, kind, Domain())
        assert (expected is None) == (found is None)
        if found is not None:
            assert verify_exact({"y": expected}, {"y": on_host(found)}) is None
            assert strides(found) == strides(array)
    assert vary(array, "negated", Domain(minimum=0)) is None
    drawn = on_host(vary(move(np.ones(SHAPE, dtype)), "random", Domain())).astype(complex).real
    assert 0.5 <= drawn.min() < drawn.max() <= 1.5 and 0.25 < drawn.std() < 0.33


def strides(array):
    return array.stride() if package_of(array) == "torch" else getattr(array, "strides", None)


def test_a_broadcast_input_stays_one(move):
    array = namespace(row := move(normal(300))).broadcast_to(row, SHAPE)
    negated = vary(array, "negated", Domain())
    assert strides(negated) == strides(altered(array)) == strides(array)
    assert np.array_equal(on_host(negated), -on_host(array))


@pytest.mark.parametrize("dtype", [*FLOATS, "?", "i1", "u2"], ids=str)
def test_altered_inputs_and_corrupted_answers_are_the_same(move, dtype):
    def spoilt(answer):
        found = {what: own["y"] for what, own in corruptions(answer)}
        return {k: on_host(a) for k, a in {**found, "altered": altered(answer["y"])}.items()}

    for array in (np.floor(abs(9 * normal())), np.zeros(SHAPE), np.ones(())):
        assert verify_exact(*on_both(move, spoilt, {"y": array.astype(dtype)})) is None


@pytest.mark.parametrize("dtype", ["f4", BF16], ids=str)
def test_the_same_shortcuts_are_found(move, dtype):
    def shortcuts(expected, inputs):
        def accepts(answer):
            return not verify_close(expected, answer, atol=0.5)

        found = passing_shortcuts(expected, {**inputs, "on_host": x}, None, accepts)
        return {own.source: own.warning for own in found}

    x = (1 + normal() / 20).astype(dtype)
    plain, moved = on_both(move, shortcuts, {"y": x}, {"x": -x, "y": x})
    assert plain == moved
    assert [*plain] == ["the values from before the call", "the input 'on_host'", "a constant"]
    assert "a kernel that never writes it passes" in plain["the values from before the call"]
