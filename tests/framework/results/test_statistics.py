import numpy as np
import pytest

from hetbench.results.statistics import (
    median_interval,
    paired_ratios,
    ratio_interval,
    time_interval,
)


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


def first_verdict(rng, new_over_old, pairs=25):
    """Look after each pair of processes, with luck in each process and drift common to both."""
    shape = (2, pairs, 10)
    luck, drift = rng.normal(0, 0.01, (2, pairs, 1)), rng.normal(0, 0.3, shape[1:])
    new, old = np.exp(luck + drift + rng.exponential(0.03, shape))
    new, old = (new * new_over_old).tolist(), old.tolist()
    for count in range(3, pairs + 1):
        _, (low, high) = paired_ratios(new[:count], old[:count], 0.05).typical
        if not low <= 1 <= high:
            return "slower" if low > 1 else "faster"
    return None


def test_looking_after_every_pair_keeps_the_error_rate_and_drift_cancels():
    rng = np.random.default_rng(0)
    assert sum(bool(first_verdict(rng, 1.0, pairs=12)) for _ in range(200)) <= 10
    assert {first_verdict(rng, 1.05) for _ in range(20)} == {"slower"}


def test_the_fastest_samples_see_through_other_work_but_hide_no_change_in_most_calls():
    rng = np.random.default_rng(0)

    def disturbed(seconds):
        return (seconds + rng.choice([0, 2, 4], (8, 30))).tolist()

    assert paired_ratios(disturbed(1.1), disturbed(1), 0.01).typical[1] == pytest.approx((1.1, 1.1))
    mostly_slow = [[1.0, *rng.normal(2, 0.1, 9)] for _ in range(8)]
    assert paired_ratios(mostly_slow, [[1.0] * 10] * 8, 0.01).typical[1][0] > 1.5
