import itertools

import numpy as np
import pytest

from hetbench.measure.sampling import QUICK, THOROUGH, collect, row_times
from hetbench.measure.statistics import median_interval
from hetbench.measure.timing import Sample, StartUp


def sample(total, kernel=None, compiling=0.0):
    return Sample(total, total if kernel is None else kernel, 0.0, 0.0, compiling, {})


def collect_with_fake_clock(durations, policy=THOROUGH):
    durations, elapsed = iter(durations), [0.0]

    def take():
        seconds = next(durations)
        elapsed[0] += seconds
        return sample(seconds)

    return collect(take, policy, lambda: elapsed[0])


def test_a_long_run_is_taken_once():
    assert collect_with_fake_clock([20.0]) == ([], [sample(20.0)])


def test_the_first_run_is_left_out_and_steady_times_stop_early():
    warm_up, samples = collect_with_fake_clock(itertools.chain([0.9], itertools.repeat(0.05)))
    assert warm_up == [sample(0.9)]
    assert samples == [sample(0.05)] * THOROUGH.least_samples


def test_noisy_times_go_on_until_the_budget_is_spent():
    _, samples = collect_with_fake_clock(itertools.cycle([0.05, 0.1]))
    assert sum(one.total for one in samples) == pytest.approx(THOROUGH.budget_seconds, abs=0.2)


def test_quick_takes_just_enough_for_an_interval():
    _, samples = collect_with_fake_clock(itertools.repeat(0.001), QUICK)
    assert median_interval([one.total for one in samples]) == (0.001, 0.001)
    assert median_interval([one.total for one in samples[1:]]) is None


@pytest.mark.parametrize("count", [6, 20, 101])
def test_the_interval_covers_the_median_of_a_skewed_distribution(count):
    draws = np.random.default_rng(count).lognormal(size=(2000, count))
    covered = np.mean([low <= 1 <= high for low, high in map(median_interval, draws.tolist())])
    assert 0.94 <= covered <= 0.985


def test_compiling_during_the_warm_up_counts_as_compile():
    times = row_times(StartUp(0.5, 1.0), [sample(0.1, compiling=2.0)], [sample(0.1)])
    assert (times["seconds"]["init"], times["seconds"]["compile"]) == (0.5, 3.0)


@pytest.mark.parametrize(("kernel", "phrase"), [(0.2, "disagree"), (0.001, "bypasses"), (0.09, "")])
def test_events_that_disagree_with_wall_time_give_a_warning(kernel, phrase):
    warnings = row_times(StartUp(0, 0), [], [sample(0.1, kernel)])["warnings"]
    assert [phrase in warning for warning in warnings] == [True] * bool(phrase)
