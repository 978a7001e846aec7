"""Dropout and sampling, from a shared seed or by their statistics."""

import numpy as np
import pytest

import hetbench
from hetbench import Benchmark, PluginError
from toys.resident import assert_fails, assert_verified


def dropout(x, rate=0.25):
    return __import__("torch").nn.functional.dropout(x, rate)


@pytest.mark.parametrize("arrays", [None, "torch"])
def test_a_shared_seed_gives_both_sides_one_mask(session, arrays):
    benchmark = Benchmark("dropout", arrays=arrays, random="seed")
    benchmark.inputs(lambda rng: {"x": rng.standard_normal((50, 40), np.float32)})
    backend = "auto" if arrays else "cpu"
    benchmark.reference(backend, arrays="torch")(lambda x: dropout(x * x * x))
    task, place = session.load(benchmark), {"backend": backend, "arrays": "torch"}
    assert_verified(task, lambda x: dropout(x.double().pow(3).float()), **place)
    assert_fails(task, lambda x: dropout(x**3) * 0.75, "wrong answer", **place)
    assert_fails(task, lambda x: dropout(x**3, 0.26) * 0.74 / 0.75, "wrong answer", **place)


def test_the_seed_is_an_argument_and_check_accepts_it():
    benchmark = Benchmark("noise", random="seed")
    benchmark.inputs(lambda rng: {"x": rng.random(99)})
    benchmark.reference(lambda x: x + np.random.random(99))
    benchmark.variant("cpu", name="own")(lambda x, seed: x + np.random.RandomState(seed).rand(99))
    report = hetbench.check(benchmark)
    assert report.ok, report


def statistical(arrays, **declared):
    benchmark = Benchmark("dropout", arrays=arrays, **declared)
    benchmark.inputs(lambda rng: {"x": rng.random(20_000, np.float32) + 1})
    benchmark.reference(arrays="torch")(lambda x: dropout(x))

    @benchmark.verify
    def verify(x, actual):
        is_kept = actual != 0
        assert abs(float(is_kept.sum()) / len(x) - 0.75) < 0.02, "the share that is kept is off"
        assert (abs(actual - x / 0.75)[is_kept] <= 1e-5 * abs(x)[is_kept]).all(), "badly scaled"

    benchmark.variant("auto", arrays="torch", name="right")(lambda x: dropout(x))
    return benchmark


@pytest.mark.parametrize("arrays", [None, "torch"])
def test_statistics_judge_answers_that_differ(session, arrays):
    benchmark = statistical(arrays, random="statistics", domains={"x": hetbench.Domain(minimum=1)})
    report = hetbench.check(benchmark)
    assert report.ok, report
    task = session.load(benchmark)
    assert_fails(task, lambda x: dropout(x, 0.3), "wrong answer", "share", arrays="torch")


def test_an_undeclared_random_reference_is_told_what_to_declare():
    assert 'random="statistics"' in str(hetbench.check(statistical(None)).failures[0])
    benchmark = statistical(None, random="statistics")
    del benchmark.functions["verify"]
    with pytest.raises(PluginError, match=r"mark a function with its \.verify"):
        hetbench.compare(benchmark)


@pytest.mark.parametrize("arrays", [None, "torch"])
def test_undeclared_random_numbers_never_widen_the_tolerance(arrays):
    benchmark = Benchmark("dropout", arrays=arrays)
    benchmark.inputs(lambda rng: {"x": rng.standard_normal(2000, np.float32)})
    benchmark.reference(arrays="torch")(lambda x: dropout(x))
    benchmark.variant("auto", arrays="torch", name="half")(lambda x: x / 2)
    reference, half = hetbench.compare(benchmark, quick=True).results
    assert 'random="seed"' in reference.reason
    assert half.failure == "reference failed"
    (alone,) = hetbench.compare(benchmark, variants=["half"], verify_only=True).results
    assert alone.failure in ("reference failed", "wrong answer")


def test_statistics_cannot_verify_gradients():
    with pytest.raises(PluginError, match="only the same random numbers"):
        hetbench.compare(statistical("torch", random="statistics", gradients=["x"]))
