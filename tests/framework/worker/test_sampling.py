import dataclasses
import itertools

import pytest

import hetbench
from hetbench.results.statistics import median_interval, time_interval
from hetbench.session.rows import measured_fields
from hetbench.session.trial import Evidence, Trial, UntilSampled
from hetbench.worker.commands import ProcessResult
from hetbench.worker.observers.clock import Sample
from hetbench.worker.sampling import BRISK, QUICK, THOROUGH, collect_samples
from support import TOYS


def sample(total, kernel=None, compiling=0.0):
    return Sample(total, total if kernel is None else kernel, 0.0, 0.0, compiling, {})


def process(samples, init=0, **fields):
    phases = ("total", "kernel", "upload", "download")
    series = {phase: [getattr(one, phase) for one in samples] for phase in phases}
    return ProcessResult(init=init, compile=0, samples=series, **fields)


def collect(samples, policy=THOROUGH, checking=0.0):
    """Sample on a fake clock. `samples` yields totals or samples, or is a function of the time."""
    elapsed = [0.0]
    source = (
        (samples(elapsed[0]) for _ in itertools.count()) if callable(samples) else iter(samples)
    )

    def take():
        one = next(source)
        one = one if isinstance(one, Sample) else sample(one)
        elapsed[0] += one.total + checking
        return one

    return collect_samples(take, policy, lambda: elapsed[0])


def collect_with_fake_clock(durations, policy=THOROUGH):
    return collect(durations, policy)[:2]


def test_a_long_call_is_the_only_sample():
    assert collect_with_fake_clock([20.0]) == ([], [sample(20.0)])


def test_slow_first_calls_are_left_out_and_steady_times_stop_early():
    warm_up, samples = collect_with_fake_clock(itertools.chain([0.9], itertools.repeat(0.02)))
    assert warm_up[0] == sample(0.9)
    assert samples == [sample(0.02)] * THOROUGH.min_samples


@pytest.mark.parametrize("ramp_seconds", [0.05, 0.15, 0.6])
@pytest.mark.parametrize("only_kernel", [False, True])
def test_the_warm_up_lasts_until_the_times_have_settled(ramp_seconds, only_kernel):
    def at(now):
        kernel = 1e-3 * (1 + 0.3 * max(1 - now / ramp_seconds, 0))
        return sample(2e-3 if only_kernel else kernel, kernel)

    sampled = collect(at)
    assert {one.kernel for one in sampled.samples} == {1e-3}
    assert sampled.has_settled
    assert sum(one.total for one in sampled.warm_up) < ramp_seconds + 0.15


def test_times_that_never_settle_end_the_warm_up_with_a_warning():
    sampled = collect(lambda now: 1e-3 * 0.5**now)
    assert sum(one.total for one in sampled.warm_up) < 1.1 * THOROUGH.max_warm_up_seconds
    result = process(sampled.samples, has_settled=sampled.has_settled)
    assert "still falling" in measured_fields([result], 1)["warnings"][0]


def test_throttled_samples_are_left_out_and_counted_unless_there_is_no_other():
    hot = dataclasses.replace(sample(0.002), is_throttled=True)
    sampled = collect(itertools.cycle([hot, hot, 0.001]), QUICK)
    assert (sampled.samples, sampled.left_out) == ([sample(0.001)] * 6, 12)
    always = collect(itertools.repeat(hot), QUICK)
    assert (always.samples[0], always.left_out) == (hot, 0)
    results = [
        process(sampled.samples, warnings={"throttle": "hot"}, left_out=sampled.left_out),
        process(always.samples, warnings={"throttle": "hot"}, throttled=len(always.samples)),
    ]
    fields = measured_fields(results, 1)
    assert fields["throttled_samples"] == 12
    assert "12 samples from that time are left out" in fields["warnings"][0]
    assert "such samples are kept" in fields["warnings"][0]


def test_the_time_that_checking_takes_does_not_use_up_the_samples():
    assert len(collect(itertools.cycle([0.02, 0.03]), checking=0.1).samples) == THOROUGH.min_samples
    assert len(collect(itertools.repeat(0.5)).samples) == 2


@pytest.mark.parametrize("variant", ["reference", "fast"])
def test_a_first_call_that_compiles_unseen_is_never_the_rows_time(tmp_path, variant):
    """The first call is long enough to be the only sample, if it counted."""
    text = (
        (TOYS / "faulty.py")
        .read_text()
        .replace("def right", "def fast")
        .replace(" right,", " fast,")
    )
    slow_start = f"    time.sleep(1.1 * (variant.name == {variant!r} and next(calls) == 1))\n"
    (tmp_path / "toy.py").write_text(
        text.replace('    return {"squares"', slow_start + '    return {"squares"')
    )
    (row,) = hetbench.compare(tmp_path / "toy.py", variants=[variant], quick=True).results
    assert row.sample_count == QUICK.max_samples


def test_noisy_times_go_on_until_the_budget_is_spent():
    _, samples = collect_with_fake_clock(itertools.cycle([0.001, 0.002]))
    assert sum(one.total for one in samples) == pytest.approx(THOROUGH.max_seconds, abs=0.02)


def test_quick_takes_just_enough_for_an_interval():
    _, samples = collect_with_fake_clock(itertools.repeat(0.001), QUICK)
    assert median_interval([one.total for one in samples]) == (0.001, 0.001)
    assert median_interval([one.total for one in samples[1:]]) is None


@pytest.mark.parametrize("seconds", [1e-4, 0.1])
def test_brisk_drops_the_first_calls_and_takes_enough_for_an_interval(seconds):
    durations = itertools.chain([3 * seconds], itertools.repeat(seconds))
    warm_up, samples = collect_with_fake_clock(durations, BRISK)
    assert median_interval([one.total for one in samples]) == (seconds, seconds)
    assert sum(one.total for one in (*warm_up, *samples)) <= max(0.12, 9.1 * seconds)


@pytest.mark.parametrize(
    ("rule", "seconds_per_process", "first_call", "count"),
    [
        (UntilSampled(THOROUGH), 1, 0.1, 5),
        (UntilSampled(THOROUGH), 20, 2, 3),
        (UntilSampled(THOROUGH), 20, 19, 1),
        (UntilSampled(QUICK), 1, 0.1, 1),
        (UntilSampled(BRISK), 20, 0.1, 2),
        (UntilSampled(THOROUGH, processes=7), 20, 19, 7),
    ],
)
def test_the_number_of_processes(rule, seconds_per_process, first_call, count):
    def trial(done):
        evidence = Evidence([process([sample(first_call)])] * done, [seconds_per_process] * done)
        return Trial(None, evidence=evidence)

    assert [rule.wants_process(trial(done)) for done in range(9)].index(False) == count


def test_each_process_has_the_same_weight_and_the_first_gives_start_up():
    energy = {"joules": 6.0, "calls": 10, "calling_seconds": 0.3}
    processes = [
        process([sample(total)] * count, total, peak_bytes=total, warnings={"a": "hot"}, **energy)
        for total, count in ((1, 100), (2, 1), (4, 1))
    ]
    times = measured_fields(processes, items=3)
    assert (times["seconds"]["total"], times["seconds"]["init"]) == (2, 1)
    low, high = time_interval(times["samples"]["total"])
    assert low < 1 and high > 4
    assert (times["peak_device_bytes"], times["joules_an_item"]) == (4, 0.2)
    assert times["warnings"] == ("hot",)
    assert measured_fields(processes[:1], items=3)["joules_an_item"] is None


def test_compiling_in_a_later_call_counts_as_compile_and_not_as_its_time():
    plugin, calls = hetbench.Benchmark("late"), itertools.count()
    plugin.inputs(lambda rng: rng.random(3))
    plugin.reference(lambda x: x + 1)

    @plugin.variant("cpu")
    def late(x, device):
        if next(calls) == 2:
            device.compile_seconds += 1000
        return x + 1

    (row,) = hetbench.compare(plugin, variants=["late"], processes=1).results
    assert row.seconds["compile"] == pytest.approx(1000) and row.total < 500


@pytest.mark.parametrize(("kernel", "phrase"), [(0.2, "disagree"), (0.001, "bypasses"), (0.09, "")])
def test_events_that_disagree_with_wall_time_give_a_warning(kernel, phrase):
    warnings = measured_fields([process([sample(0.1, kernel)])], 1)["warnings"]
    assert [phrase in warning for warning in warnings] == [True] * bool(phrase)


def test_numba_is_timed_if_a_variant_imports_it_and_is_otherwise_not_loaded(tmp_path):
    text = (TOYS / "faulty.py").read_text().replace("import os", "import os, sys")
    text = text.replace(
        '    print("a plugin\'s own chatter")', '    assert "numba" not in sys.modules'
    )
    lazy = "    import numba\n\n    numba.njit(lambda: 1)() if next(calls) == 1 else 0\n"
    (tmp_path / "toy.py").write_text(
        text.replace(
            '    if os.environ.get("FAULTY_REF', lazy + '    if os.environ.get("FAULTY_REF'
        )
    )
    run = hetbench.compare(
        tmp_path / "toy.py", variants=["reference", "right"], quick=True, threads=2, inputs=1
    )
    assert run.ok, run.results
    assert [row.seconds["compile"] > 0 for row in run.results] == [True, False]
