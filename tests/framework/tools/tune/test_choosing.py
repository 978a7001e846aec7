"""The space and the search, with made-up times and no processes."""

import itertools
import json
import math
import random
import subprocess
import sys
import tracemalloc

import pytest

from hetbench import InputError, Option, Variant
from hetbench.report.tuning.effects import effects
from hetbench.results.tuning import Outcome, Search
from hetbench.tools.tune import chooser
from hetbench.tools.tune.chooser import Chooser
from hetbench.tools.tune.space import Space, space_of
from support import ROOT, shared


def axis(given=None, default=1, **limits):
    variant = Variant("v", "cpu", options=[Option("x", default, **limits)])
    return list(space_of(variant, {} if given is None else {"x": given}).axes["x"])


def search(space, time_of, trials, seed=0):
    found, times = Chooser(space, seed), {}
    for point in itertools.islice(found, trials):
        assert point not in times and space.is_valid(point)
        times[point] = time_of(**space.options(point))
        found.tell(point, times[point])
    return times


def test_an_options_values_come_from_its_choices_its_limits_or_a_range():
    assert axis(choices=(4, 1, 2)) == [4, 1, 2]
    assert axis() == axis(minimum=1) == [1]
    assert axis(minimum=1, maximum=4) == [1, 2, 3, 4]
    assert axis(default=128, minimum=32, maximum=1024) == list(range(32, 1025, 32))
    assert axis(default=5, minimum=1, maximum=100) == [1, 2, 4, 5, 8, 16, 32, 64]
    assert axis(default=-100, minimum=-200, maximum=-100) == [-100]
    assert axis("2..5") == axis(range(2, 6)) == axis("2,3..5") == [2, 3, 4, 5]
    assert axis("32..100:32") == [32, 64, 96]
    assert axis("16..100:x2") == [16, 32, 64]
    assert axis("2..40", choices=(1, 8, 32, 64)) == [8, 32]
    assert axis("a..b", default="c") == ["a..b"]


@pytest.mark.parametrize(
    ("given", "limits", "phrase"),
    [
        ("5..2", {}, "has no value"),
        ("1..8:0", {}, "has no value"),
        ("0..8:x2", {}, "has no value"),
        ("1..8:x1", {}, "has no value"),
        ("1..", {}, "whole number"),
        ("2..7", {"choices": (1, 8)}, "no value among 1, 8"),
        ("3", {"choices": (1, 8)}, "unknown value"),
        ("1..9", {"maximum": 8}, "at most 8"),
    ],
)
def test_bad_values_are_refused(given, limits, phrase):
    with pytest.raises(InputError, match=phrase):
        axis(given, **limits)


@pytest.mark.parametrize("seed", range(8))
def test_every_valid_point_comes_exactly_once_even_if_the_pool_cannot_hold_them(seed, monkeypatch):
    monkeypatch.setattr(chooser, "POOL", 8)
    monkeypatch.setattr(chooser, "RENEWED", 4)
    rng = random.Random(seed)
    axes = {"a": range(rng.randint(1, 40)), "b": ["x", "y", "z"][: rng.randint(2, 3)], "c": [0.5]}
    space = Space(axes, lambda options: options["a"] % 3 != 1 or options["b"] == "x")
    times = search(space, lambda **_: rng.choice([None, rng.random() + 1]), 1000, seed)
    assert len(times) == space.count()


def test_the_model_finds_the_best_of_a_million_among_failures():
    def time_of(tile, unroll, block, layout, unused):
        if block * unroll > 4096:
            return None
        shape = math.log2(tile / 24) ** 2 + math.log2(unroll / 4) ** 2 + abs(block - 256) / 500
        return (1 + shape) * {"rows": 1.5, "columns": 2, "tiles": 1}[layout]

    axes = {"tile": range(1, 65), "unroll": range(1, 17), "block": range(32, 1025, 32)}
    axes |= {"layout": ["rows", "columns", "tiles"], "unused": range(11)}
    space = Space(axes, lambda options: options["unroll"] <= options["tile"])
    assert math.prod(space.sizes) > 1e6 and space.count() is None
    assert min(filter(None, search(space, time_of, 120).values())) < 1.03


def test_a_vast_space_takes_no_more_memory_than_a_small_one():
    def peak(size):
        options = [Option(name, 1) for name in "abc"]
        given = dict.fromkeys("abc", f"1..{size}")
        tracemalloc.start()
        search(space_of(Variant("v", "cpu", options=options), given), lambda a, b, c: a + b + c, 24)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(10**9) < peak(10) + (4 << 20)


def test_an_option_gets_no_credit_for_those_that_it_was_tried_with():
    rng = random.Random(0)
    tiles = [rng.choice([1, 2]) for _ in range(200)]
    options = [{"tile": t, "bystander": t if rng.random() < 0.8 else 3 - t} for t in tiles]
    trials = [Outcome(own, 3.0 if own["tile"] == 1 else 1.0) for own in options]
    names = dict.fromkeys(("plugin", "variant", "device", "workload", "input_digest"), "")
    found = Search(
        **names,
        params={},
        metric="total",
        defaults={},
        searched=["bystander", "tile"],
        trials=trials,
    )
    assert list(effects(found).items()) == [
        ("tile", pytest.approx(3, rel=0.01)),
        ("bystander", pytest.approx(1, rel=0.01)),
    ]


def test_the_replay_of_a_recorded_space_beats_random_search():
    command = [sys.executable, ROOT / "benchmarks/tuning_replay.py", "--seeds=2", "--no-optuna"]
    output = subprocess.check_output([*command, shared("data/tuning/convolution_MI250X.csv")])
    result = json.loads(output.splitlines()[-1])
    assert 1 <= result["mean_ratio"] <= 1.03 < result["peers"]["random"]["mean_ratio"]
    assert result["share_within_5_percent"] == 1
