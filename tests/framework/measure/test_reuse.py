"""One process serves a variant's successive workloads."""

import collections

import psutil
import pytest

import hetbench
from hetbench.measure import reuse

PLUGIN = """
import os, pathlib, sys
import numpy as np, psutil
import hetbench, kept

plugin = hetbench.Benchmark("sizes")
plugin.inputs(lambda n=1: {"x": np.arange(n)})
plugin.reference(lambda x, n: 2 * x + is_reused(n))

def others():
    own = psutil.Process()
    siblings = (one for one in own.parent().children() if one != own and one.status() != "zombie")
    return {one.status() for one in siblings if one.cmdline()[:4] == own.cmdline()[:4]}

@plugin.variant("cpu", setup=True)
def logged(n):
    with pathlib.Path(__file__).with_name("log").open("a") as log:
        print(n, os.getpid(), *others(), file=log)
    kept.SIZES.append(n)
    return lambda x: 2 * x[: kept.SIZES[0]]

@plugin.variant("cpu")
def crashes(x):
    return os.abort() if len(x) == 2 else 2 * x

def is_reused(n):
    return sys.__dict__.setdefault("first_size", n) != n

@plugin.variant("cpu")
def crashes_if_reused(x, n):
    return os.abort() if is_reused(n) else 2 * x

@plugin.variant("cpu")
def wrong_if_reused(x, n):
    return 2 * x + is_reused(n)

@plugin.variant("cpu")
def races_if_reused(x, n):
    kept.SIZES.append(n)
    return 2 * x + (is_reused(n) and len(kept.SIZES) == 2)

@plugin.variant("cpu")
def needs_all_memory(x):
    if others():
        raise MemoryError("out of memory")
    return 2 * x
"""


@pytest.fixture
def compare(tmp_path):
    (tmp_path / "sizes.py").write_text(PLUGIN)
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/__init__.py").write_text("SIZES = []")

    def compare(variant, **settings):
        settings = {"params": {"n": [1, 2, 3]}, "variants": [variant], "quick": True} | settings
        return hetbench.compare(tmp_path / "sizes.py", **settings).results

    before = set(psutil.Process().children())
    yield compare
    assert set(psutil.Process().children()) <= before, "a worker was left behind"


def test_each_size_has_its_own_processes_and_modules_while_the_others_are_stopped(
    compare, tmp_path
):
    assert [(r.status, r.warnings) for r in compare("logged", processes=2)] == [
        ("verified", ())
    ] * 3
    lines = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    sizes = collections.defaultdict(list)
    for size, process, *_ in lines:
        sizes[process].append(size)
    assert list(sizes.values()) == [["1", "2", "3"]] * 2
    assert {status for line in lines for status in line[2:]} == {"stopped"}


def test_a_crash_fails_only_its_row(compare):
    assert [row.status for row in compare("crashes")] == ["verified", "failed", "verified"]


@pytest.mark.parametrize(("variant", "phrase"), [("crashes", "SIGABRT"), ("wrong", "differ")])
def test_a_first_call_that_fails_is_tried_again_in_a_fresh_process(compare, variant, phrase):
    first, second = compare(f"{variant}_if_reused", params={"n": [1, 2]})
    assert (first.warnings, second.status) == ((), "verified")
    assert "served another workload" in second.warnings[0] and phrase in second.warnings[0]


def test_a_later_call_that_fails_gets_no_second_try(compare):
    assert compare("races_if_reused", params={"n": [1, 2]})[1].status == "wrong"


def test_idle_processes_give_way_to_one_that_needs_their_memory(compare):
    assert [row.status for row in compare("needs_all_memory")] == ["verified"] * 3


def test_no_process_is_kept_when_memory_is_short(compare, monkeypatch):
    monkeypatch.setattr(reuse, "available_memory", lambda: 1 << 20)
    assert [row.status for row in compare("races_if_reused")] == ["verified"] * 3
