"""Serial sums of equal terms: their drift, and the answers that it excuses."""

import numpy as np
import pytest

from hetbench.verification.arrays import Derived, built, on_host
from hetbench.verification.rounding.serial_sums import _serial_sum, drifted_truths
from hetbench.verification.tolerance import precision_shown
from rounding_verdicts import judge, normal


@pytest.mark.parametrize("seed", range(3))
@np.errstate(all="ignore")
def test_the_computed_sum_is_the_real_one(seed):
    random = np.random.default_rng(seed)
    term = (random.standard_normal(200) * 10.0 ** random.integers(-6, 3, 200)).astype("f4")
    term[:50] = np.round(term[:50] * 4096) / 4096  # short numbers, which round at ties
    start = (random.standard_normal(200) * random.choice([0, 1, 1e4], 200)).astype("f4")
    counts = random.integers(0, 50_000, 200)
    sums = np.vstack([start, np.tile(term, (50_000, 1))]).cumsum(0)
    computed = _serial_sum(start.astype(float), term.astype(float), counts.astype(float))
    assert (computed == sums[counts, np.arange(200)]).all()


def test_every_library_finds_the_same_drift(move):
    truth, given = 0.1 * np.arange(1, 20_001), np.full(20_000, 0.1, "f4").cumsum()
    errors = move(abs(truth - given).astype("f4"))
    found = next(drifted_truths(move(truth.astype("f4")), move(given), errors, {}, ()))
    assert isinstance(found, Derived)
    assert abs(on_host(built(found)) - given).max() < abs(truth - given).max() / 100


@pytest.mark.parametrize("count", [3000, 100_000, 1 << 20])
@pytest.mark.parametrize("values", [[0.1], [1 / 3], [7.7], [0.1, 0.3, 0.0], None])
def test_a_serial_sum_of_equal_terms_passes(values, count):
    random = np.random.default_rng(0)
    x = random.choice(values, count) if values else 1000 + random.random(count) / 10
    x = x.astype("f4")
    for formula, serial in ((np.sum, x.cumsum()[-1]), (np.cumsum, x.cumsum())):
        verdict = judge(lambda x, formula=formula: formula(x, dtype="f8"), x=x)
        assert verdict(serial) is None
        assert verdict(serial * np.float32(1 + count / 2**24))


def test_equal_terms_may_be_summed_inside_a_formula():
    def softmax(x, w, total=np.sum):
        return np.exp(x) / total(np.exp(x), 1)[:, None] * w

    for x in (np.full((4, 30_000), 0.3, "f4"), np.round(normal(4, 30_000))):
        w = normal(30_000)
        verdict = judge(lambda x, w: softmax(x.astype("f8"), w), x=x, w=w)
        assert verdict(softmax(x, w, lambda terms, axis: terms.cumsum(axis)[:, -1])) is None
        assert verdict(softmax(x, w, lambda terms, axis: terms[:, 100:].sum(axis)))


def test_the_drift_of_a_constant_is_not_taken_for_a_lower_precision():
    x = np.full(200_000, 0.1, "f4")
    answers = {"y": np.asarray(x.sum(dtype="f8"))}, {"y": np.asarray(x.cumsum()[-1])}
    assert precision_shown(*answers, {"x": x}) is None
    assert precision_shown(*answers, {"x": normal(200_000)}) == "tf32"


def test_only_equal_terms_that_need_rounding_get_that_room():
    ones, varied = np.ones(1 << 20, "f4"), np.random.default_rng(0).random(1 << 20, "f4")
    for x in (ones, varied):
        assert judge(lambda x: x.sum(dtype="f8"), x=x)(x[1024:].sum())
    tenths = ones / np.float32(10)
    assert judge(lambda x: np.exp(x), x=tenths)(np.exp(tenths) * np.float32(1.00003))
    dot = judge(lambda a, b: a.astype("f8") @ b.astype("f8"), a=tenths, b=varied)
    assert dot(tenths[1024:] @ varied[1024:])


def added(start, term, count):
    for _ in range(count):
        start = start + term
    return start


@pytest.mark.parametrize("count", [3000, 20_000])
def test_a_time_step_may_be_added_again_and_again(count):
    x, v, dt = normal(2000), normal(2000, seed=1), 0.001
    for start, formula in ((0, lambda x, v: count * dt * v), (x, lambda x, v: x + count * dt * v)):
        verdict, step = judge(formula, x=x, v=v), v * np.float32(dt)
        right = added(start, step, count)
        assert verdict(right, numbers=[7, count]) is None
        assert verdict(right - step, numbers=[count])
        assert verdict(right.astype("f2").astype("f4"), numbers=[count])


@pytest.mark.parametrize("divisor", [1, 8000])
def test_a_serial_sum_of_a_function_of_zeros_passes(divisor):
    x = normal(16, 8000)
    x[:5] = 0
    verdict = judge(lambda x: np.logaddexp(x, 0).sum(1) / divisor, x=x)
    sums = np.logaddexp(x, 0).cumsum(1) / np.float32(divisor)
    assert verdict(sums[:, -1]) is None
    assert verdict(sums[:, -2])


def test_a_clock_may_be_advanced_by_its_step():
    times = np.full((30_000, 2), 0.01, "f4").cumsum(0)
    verdict = judge(lambda dt: np.outer(np.arange(1, 30_001), dt), dt=times[0])
    assert verdict(times) is None
    assert verdict(times - np.float32(0.01))
