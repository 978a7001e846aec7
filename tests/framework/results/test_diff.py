import dataclasses
import itertools
import random
from collections import Counter
from functools import partial

import numpy as np
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from hetbench import Run, diff_runs
from hetbench.results.diff import INDEPENDENT, Judge
from hetbench.results.statistics import paired_ratios
from hetbench.tools.against import LAST_LOOK
from in_process import bench_in_process
from rows import row, split_row
from support import assert_refused, bench

FAILED = replace(row("w", None), status="failed", failure="crash")
SKIPPED = replace(FAILED, status="skipped", failure="no device")
EXCLUDED = replace(SKIPPED, failure="excluded")


def change(old, new, **options):
    (only,) = diff_runs(Run([old]), Run([new]), **options)
    return only


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        (row("v", 1.02, spread=0.005, seed=1), "same"),
        (row("v", 1.2, spread=0.005, seed=1), "slower"),
        (row("v", 0.8, spread=0.005, seed=1), "faster"),
        (row("v", 1.2, spread=0.4, seed=1), "inconclusive"),
        (row("v", 3.0, processes=1), "inconclusive"),
        (row("v", None), "broken"),
    ],
)
def test_verdicts(new, verdict):
    found = change(row("v", 1.0, spread=0.005), new)
    assert found.verdict == verdict
    assert found.is_regression == (verdict in ("slower", "broken"))
    assert ("--variant v --processes" in (found.note or "")) == (verdict == "inconclusive")


@pytest.mark.parametrize("estimate", [INDEPENDENT, partial(paired_ratios, error_rate=0.01)])
@pytest.mark.parametrize("seed", range(10))
def test_slow_calls_among_unchanged_ones_are_never_called_the_same(estimate, seed):
    rng = random.Random(seed)
    period, factor = rng.choice([(2, 3), (3, 2), (10, 5), (60, 40)])

    def timed(factor):
        calls = [factor if number % period == 0 else 1 for number in range(60)]
        samples = [[call * rng.gauss(1, 0.002) for call in calls] for _ in range(6)]
        return row("v", 1.0, samples={"total": samples})

    judge = Judge(estimate=estimate)
    assert judge.change(timed(1), timed(1)).verdict == "same"
    assert judge.change(timed(1), timed(factor)).verdict == "slower"


def noisy_verdicts(judge, extra_time, period=1):
    """Of 40 runs of 30 pairs. Other work delays a third of the turns, so that the means vary."""

    def timed(rng, extra):
        turns, is_delayed = rng.normal(1, 0.005, (30, 20)), rng.random((30, 20)) < 1 / 3
        turns[is_delayed] += rng.exponential(0.5, is_delayed.sum())
        turns += extra * period * turns.mean() * (rng.random(turns.shape) < 1 / period)
        return row("v", 1.0, samples={"total": turns.tolist()})

    rngs = map(np.random.default_rng, range(40))
    return Counter(judge.change(timed(rng, 0), timed(rng, extra_time)).verdict for rng in rngs)


def test_a_last_look_calls_unchanged_noisy_code_the_same_and_no_intermittent_slowdown():
    sequential = Judge(estimate=partial(paired_ratios, error_rate=0.01))
    judge = dataclasses.replace(sequential, last_look=LAST_LOOK)
    assert noisy_verdicts(sequential, 0)["same"] == 0
    assert noisy_verdicts(judge, 0)["same"] >= 15
    assert noisy_verdicts(judge, 0.05, period=10)["same"] <= 2  # at the threshold itself
    for extra_time, period in [(0.1, 1), (0.1, 3), (0.1, 10), (0.2, 50), (0.5, 100)]:
        assert noisy_verdicts(judge, extra_time, period)["same"] == 0


def test_the_threshold_decides_what_counts():
    assert change(row("v", 1.0), row("v", 1.2), threshold=0.3).verdict == "same"


@pytest.mark.parametrize("spread", [0.01, 0.05, 0.3])
def test_no_change_is_seldom_called_one_and_ten_percent_is_caught_on_a_quiet_device(spread):
    def verdicts(total):
        pairs = (
            (row("v", 1, spread=spread, seed=n), row("v", total, spread=spread, seed=n + 999))
            for n in range(400)
        )
        return Counter(change(*pair).verdict for pair in pairs)

    assert verdicts(1)["faster"] + verdicts(1)["slower"] <= 10
    assert verdicts(1.1)["slower"] >= (396 if spread == 0.01 else 1)


def test_the_phase_that_moved_is_named():
    old = row("v", 1.0, kernels={"seed": 0.5, "chain": 0.5})
    assert change(old, row("v", 2.0, kernels={"seed": 0.6, "chain": 1.4})).moved == "kernel chain"
    new = row("v", 2.0)
    assert change(old, replace(new, seconds={**new.seconds, "kernel": 1})).moved == "host"


def test_rows_pair_across_partial_runs_and_gpus_but_never_across_inputs():
    def on_gpu(model, total):
        return row("cuda", total, "gpu", device_name=model)

    old = Run([on_gpu("A", 1), on_gpu("B", 2), row("cpu", 1), row("gone", 1)])
    new = Run([on_gpu("C", 3), on_gpu("A", 1), row("cpu", 9, input_digest="sha256:1")])
    changes = diff_runs(old, new)
    assert [(c.row.variant, c.times[0].ratio if c.times else None) for c in changes] == [
        ("cuda", 1.5), ("cuda", 1), ("cpu", None), ("cpu", None), ("gone", None),
    ]  # fmt: skip
    assert "from B to C" in changes[0].note
    assert "inputs differ" in changes[2].note
    assert changes[4].note == "only in the old run"


@pytest.mark.parametrize(("total", "status"), [(1.0, 0), (0.5, 0), (2.0, 1), (None, 1)])
def test_the_command_exits_1_on_a_regression_and_names_stay_text(tmp_path, total, status):
    name = "<b>|*x*|[a](b)\n@all"
    Run([row(name, 1.0)]).save_json(tmp_path / "old.json")
    Run([row(name, total)]).save_json(tmp_path / "new.json")
    done = bench("diff", "old.json", "new.json", "--markdown=out.md", cwd=tmp_path)
    assert done.returncode == status
    html = MarkdownIt("commonmark").enable("table").render((tmp_path / "out.md").read_text())
    assert "<td>&lt;b&gt;|*x*|[a](b)\n@all</td>" in html


def test_runs_with_nothing_in_common_are_refused(tmp_path):
    Run([row("a", 1.0)]).save_json(tmp_path / "old.json")
    Run([row("b", 1.0)]).save_json(tmp_path / "new.json")
    assert_refused(bench("diff", "old.json", "new.json", cwd=tmp_path), "nothing is compared")


@pytest.mark.parametrize(("total", "verdict"), [(300, "slower"), (1 / 300, "faster")])
def test_a_change_far_beyond_noise_is_a_verdict_from_one_sample(total, verdict):
    assert change(row("v", 1.0, spread=0.1), row("v", total, processes=1)).verdict == verdict


def test_a_slower_kernel_behind_its_transfers_is_a_regression_unless_only_total_counts():
    old, new = split_row("v", 1.0, 0.001), split_row("v", 1.001, 0.002)
    found = change(old, new)
    assert (found.verdict, found.moved) == ("slower", "kernel")
    assert [time[:2] for time in found.times] == [("total", "same"), ("kernel", "slower")]
    assert change(old, new, metric="total").verdict == "same"
    assert change(old, split_row("v", 2.0, 0.001), metric="kernel").verdict == "same"
    assert change(old, split_row("v", 0.5, 0.002)).verdict == "slower"


@pytest.mark.parametrize(
    ("old", "new", "flags", "status"),
    [
        ([row("v", None)], [row("v", None)], [], 1),
        ([row("v", 1.0)], [row("v", 1.0), row("added", None)], [], 1),
        ([row("v", None)], [row("v", 1.0)], ["--strict"], 0),
        ([row("v", 1.0)], [row("v", 1.0, processes=1)], [], 0),
        ([row("v", 1.0)], [row("v", 1.0, processes=1)], ["--strict"], 1),
        ([row("v", 1.0)], [row("v", 1.0)], ["--strict"], 0),
        ([row("v", 1.0)], [row("v", 1.0), row("added", 1.0)], ["--strict"], 0),
        ([row("v", 1.0), FAILED], [row("v", 1.0), row("w", 9.0)], [], 0),
        ([row("v", 1.0), FAILED], [row("v", 1.0), row("w", 9.0)], ["--strict"], 1),
        (
            [row("v", 1.0), row("w", 1.0, input_digest="1")],
            [row("v", 1.0), row("w", 9.0)],
            ["--strict"],
            1,
        ),
        ([row("v", 1.0), SKIPPED], [row("v", 1.0), SKIPPED], ["--strict"], 1),
        ([row("v", 1.0), EXCLUDED], [row("v", 1.0), EXCLUDED], ["--strict"], 0),
    ],
)
def test_any_wrong_new_row_fails_and_under_strict_an_inconclusive_one(
    tmp_path, old, new, flags, status
):
    Run(old).save_json(before := tmp_path / "old.json")
    Run(new).save_json(after := tmp_path / "new.json")
    assert bench_in_process("diff", before, after, *flags).returncode == status


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_rows_find_their_own_counterparts(seed):
    rng = random.Random(seed)
    kinds = itertools.product("ab", "xy", ("warm", "cold"), (1, 2), ("h1", "h2"), "AB")
    rows = [
        row(variant, 1.0 + n, input_digest=digest, cache=cache, host=host, device_name=model,
            options={"block": block}, options_given=("block",))
        for n, (variant, digest, cache, block, host, model) in enumerate(kinds)
    ]  # fmt: skip
    old, new = rng.sample(rows, 48), rng.sample(rows, 48)
    changes = diff_runs(Run(old), Run(new))
    assert all(c.old is c.new for c in changes if c.new in old)
    assert sorted(c.old.total for c in changes if c.old) == sorted(one.total for one in old)
    for found in (c for c in changes if c.old and c.new):
        for name in ("variant", "input_digest", "cache", "options"):
            assert getattr(found.old, name) == getattr(found.new, name)
