import numpy as np
import pytest

from hetbench.results.statistics import median_interval, ratio_interval, time_interval


def processes(random, count, level=1.0, spread=0.1):
    """Each process has its own level, about which its samples scatter far less."""
    levels = level * random.lognormal(sigma=spread, size=(count, 1))
    return (levels * random.lognormal(sigma=0.001, size=(count, 9))).tolist()


@pytest.mark.parametrize("count", [6, 20, 101])
def test_the_interval_within_a_process_covers_the_median_of_a_skewed_distribution(count):
    draws = np.random.default_rng(count).lognormal(size=(2000, count))
    covered = np.mean([low <= 1 <= high for low, high in map(median_interval, draws.tolist())])
    assert 0.94 <= covered <= 0.985


@pytest.mark.parametrize("count", [2, 5, 12])
def test_intervals_cover_the_spread_between_processes(count):
    random = np.random.default_rng(count)
    times = [time_interval(processes(random, count)) for _ in range(1000)]
    ratios = [
        ratio_interval(processes(random, count, 3), processes(random, 5, 1, 0.15))
        for _ in range(1000)
    ]
    assert 0.925 <= np.mean([low <= 1 <= high for low, high in times]) <= 0.975
    assert 0.925 <= np.mean([low <= 3 <= high for low, high in ratios]) <= 0.975


def test_one_process_gives_no_ratio_interval_and_no_spread_gives_a_point():
    assert ratio_interval([[1.0] * 99], [[1.0], [1.0]]) is None
    assert ratio_interval([[2.0]] * 2, [[1.0]] * 2) == pytest.approx((2, 2))
