import dataclasses
import itertools

import pytest

from hetbench.measure.rounds import shuffled_rounds
from hetbench.measure.rows import measured_fields
from hetbench.results.statistics import median_interval
from hetbench.worker.clock import Sample, StartUp
from hetbench.worker.main import ProcessResult
from hetbench.worker.sampling import QUICK, THOROUGH, collect_samples


def sample(total, kernel=None, compiling=0.0):
    return Sample(total, total if kernel is None else kernel, 0.0, 0.0, compiling, {})


def collect_with_fake_clock(durations, policy=THOROUGH):
    durations, elapsed = iter(durations), [0.0]

    def take():
        seconds = next(durations)
        elapsed[0] += seconds
        return sample(seconds)

    return collect_samples(take, policy, lambda: elapsed[0])


def test_a_long_run_is_taken_once():
    assert collect_with_fake_clock([20.0]) == ([], [sample(20.0)])


def test_the_first_run_is_left_out_and_steady_times_stop_early():
    warm_up, samples = collect_with_fake_clock(itertools.chain([0.9], itertools.repeat(0.02)))
    assert warm_up == [sample(0.9)]
    assert samples == [sample(0.02)] * THOROUGH.min_samples


def test_noisy_times_go_on_until_the_budget_is_spent():
    _, samples = collect_with_fake_clock(itertools.cycle([0.005, 0.01]))
    assert sum(one.total for one in samples) == pytest.approx(THOROUGH.max_seconds, abs=0.02)


def test_quick_takes_just_enough_for_an_interval():
    _, samples = collect_with_fake_clock(itertools.repeat(0.001), QUICK)
    assert median_interval([one.total for one in samples]) == (0.001, 0.001)
    assert median_interval([one.total for one in samples[1:]]) is None


@pytest.mark.parametrize(
    ("policy", "seconds_per_process", "first_call", "count"),
    [
        (THOROUGH, 1, 0.1, 5),
        (THOROUGH, 20, 2, 3),
        (THOROUGH, 20, 19, 1),
        (QUICK, 1, 0.1, 1),
        (dataclasses.replace(THOROUGH, processes=7, exact_processes=True), 20, 19, 7),
    ],
)
def test_the_number_of_processes(policy, seconds_per_process, first_call, count):
    wants = (
        policy.wants_another_process(n, n * seconds_per_process, first_call) for n in range(1, 9)
    )
    assert list(wants).index(False) + 1 == count


def test_processes_run_in_shuffled_rounds():
    taken = []
    for number in shuffled_rounds(
        8, lambda number: taken.count(number) < (1 if number == 7 else 6)
    ):
        taken.append(number)
    rounds = [tuple(taken[first : first + 7]) for first in range(8, len(taken), 7)]
    assert sorted(taken[:8]) == list(range(8))
    assert [sorted(one) for one in rounds] == [list(range(7))] * 5
    assert len(set(rounds)) > 1


def test_each_process_has_the_same_weight_and_the_first_gives_start_up():
    processes = [
        ProcessResult(
            StartUp(total, 0), [], [sample(total)] * count, total, 6.0, 10, 0.3, [("a", "hot")]
        )
        for total, count in ((1, 100), (2, 1), (4, 1))
    ]
    times = measured_fields(processes, items=3)
    assert (times["seconds"]["total"], times["seconds"]["init"]) == (2, 1)
    assert times["interval"][0] < 1 and times["interval"][1] > 4
    assert (times["peak_device_bytes"], times["joules_an_item"]) == (4, 0.2)
    assert times["warnings"] == ("hot",)
    assert measured_fields(processes[:1], items=3)["joules_an_item"] is None


def test_compiling_during_the_warm_up_counts_as_compile():
    times = measured_fields(
        [ProcessResult(StartUp(0.5, 1.0), [sample(0.1, compiling=2.0)], [sample(0.1)])], 1
    )
    assert (times["seconds"]["init"], times["seconds"]["compile"]) == (0.5, 3.0)


@pytest.mark.parametrize(("kernel", "phrase"), [(0.2, "disagree"), (0.001, "bypasses"), (0.09, "")])
def test_events_that_disagree_with_wall_time_give_a_warning(kernel, phrase):
    warnings = measured_fields([ProcessResult(StartUp(0, 0), [], [sample(0.1, kernel)])], 1)[
        "warnings"
    ]
    assert [phrase in warning for warning in warnings] == [True] * bool(phrase)
