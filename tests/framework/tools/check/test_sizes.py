"""The awkward sizes keep within their limits, and a plugin may decline them."""

import random

import numpy as np
import pytest

import hetbench
from hetbench import Parameter, UnsupportedError
from hetbench.tools.check import other_sizes, sizes


@pytest.mark.parametrize("seed", range(20))
def test_points_stay_within_the_limits_and_reach_each_least_value(seed):
    draw, ladders, defaults, limits = random.Random(seed), {}, {}, {}
    for name in "abcd"[: draw.randint(1, 4)]:
        least = draw.choice([0, 1, 5, 1000])
        defaults[name] = least + draw.choice([0, 9, 700, 10**6])
        limits[name] = range(least, defaults[name] + draw.choice([1, 40, 10**9]))
        parameter = Parameter(name, int, minimum=least, maximum=limits[name][-1])
        ladders[name] = sizes.awkward_values(parameter, defaults[name])
    points = sizes.together(ladders, defaults)
    assert len(points) <= 40
    assert all(value in limits[name] for point in points for name, value in point.items())
    assert {name: limits[name][0] for name in limits} in points


def test_the_values_of_a_size_and_of_what_may_be_an_exponent():
    values = sizes.awkward_values(Parameter("n", int), 1000, blocks=[96])
    assert {1, 33, 95, 97, 997, 1001, 1023, 1025} <= set(values) and max(values) == 1025
    assert max(sizes.awkward_values(Parameter("log2_n", int), 20)) == 21


def test_a_size_that_prepare_the_reference_or_the_variant_declines_is_skipped(monkeypatch):
    monkeypatch.setattr(other_sizes, "SLOW_SECONDS", 0.2)
    monkeypatch.setattr(other_sizes, "SLOW_FACTOR", 20)
    plugin = hetbench.Benchmark("picky")

    @plugin.inputs
    def made(rng, n=8):
        while n == 1:
            pass
        return rng.random(n)[n // (n - 2) * 0 :]

    @plugin.reference
    def reference(x):
        assert len(x) != 3
        return 2 * x

    @plugin.variant("cpu")
    def fast(x):
        if len(x) == 5:
            raise UnsupportedError("not five")
        return np.add(x, x)

    report = hetbench.check(plugin)
    assert report.ok, report
    assert "on 3 seeds and 2 other sizes (4 declined)" in report.findings[-2].message
