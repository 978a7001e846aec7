"""`bench tune`, with real workers."""

import json
import time
from collections import Counter
from typing import Literal

import pytest

import hetbench
from hetbench.session import screening
from hetbench.tools.tune import study
from hetbench_tuned import tuned_options
from in_process import bench_in_process
from support import ROOT, TOYS, assert_refused, require

KNOBS = TOYS / "knobs.py"


@pytest.fixture(autouse=True)
def brief_final(monkeypatch, tmp_path):
    monkeypatch.setattr(study, "ON_CPU", study.HURRIED)
    monkeypatch.chdir(tmp_path)


def tune(variant, **arguments):
    return hetbench.tune(KNOBS, variants=[variant], **arguments)


def failures(search, option):
    return {trial.options[option]: trial.failure for trial in search.trials}


def test_the_fastest_configurations_are_wrong_and_never_win(tmp_path, monkeypatch):
    monkeypatch.setenv("KNOBS_LOG", str(tmp_path / "calls"))
    arguments = ("--variant=hazards", "--timeout=3", "--json=run.json", "--html=run.html")
    done = bench_in_process("tune", "--plugin", KNOBS, *arguments)
    assert done.returncode == 1, done.stderr
    assert tuned_options("tuned.json") == {"way": "quick"}
    (search,) = hetbench.Tuning([], hetbench.load_run("run.json").environment).searches
    assert failures(search, "way") == {
        **dict.fromkeys(("plain", "quick", "slow")),
        "wrong": "wrong answer",
        "keeps": "ignored input",
        "crashes": "crash",
        "hangs": "timeout",
        "raises": "exception",
        "declines": "unsupported",
        "killed": "killed",
    }
    assert all(trial.time is None for trial in search.trials if trial.failure)
    low, high = search.gain_interval
    assert low <= search.gain == search.default.time / search.winner.time <= high
    listed = done.stdout.partition("are wrong")[2].partition("\n\n")[0]
    assert "way=wrong" in listed and "way=keeps" in listed and "way=crashes" not in listed
    # One call sets it up, and two more show that it is hopeless.
    assert Counter((tmp_path / "calls").read_text().split())["slow"] == 3
    page = (tmp_path / "run.html").read_text()
    assert "The winner is way=quick" in page and "The best time against trials" in page


def test_each_workload_gets_its_winner_and_compare_takes_the_nearest(tmp_path):
    run = tune("bowl", params={"n": [10, 10_000]}, output="tuned.json")
    assert run.ok
    assert [len(search.trials) for search in run.searches] == [5, 5]
    assert [search.winner.options["tile"] for search in run.searches] == [2, 4]
    assert [row.process_count for row in run.results] == [3] * 4
    assert all(row.inputs == 2 for row in run.results)
    arguments = {"variants": ["bowl"], "verify_only": True, "tuned": "tuned.json"}
    rows = hetbench.compare(KNOBS, params={"n": [200, 500]}, **arguments).results
    assert [row.options for row in rows] == [{"tile": 2, "unroll": 2}, {"tile": 4, "unroll": 2}]
    (row,) = hetbench.compare(KNOBS, params={"unroll": 1}, **arguments).results
    assert row.options == {"tile": 2, "unroll": 1}
    with pytest.warns(hetbench.InputWarning, match="no winner of sticky"):
        hetbench.compare(KNOBS, **arguments | {"variants": ["sticky"]})

    narrowed = tune("bowl", params={"n": 10, "tile": 4, "unroll": 1}, output="tuned.json")
    assert narrowed.options == tuned_options("tuned.json", {"n": 10}) == {"tile": 4, "unroll": 1}
    assert len(json.loads((tmp_path / "tuned.json").read_text())["winners"]) == 2


def shaped(error=0):
    benchmark = hetbench.Benchmark("shaped")
    benchmark.inputs(lambda rng, shape=(4, 8), flip=False: {"x": rng.integers(9, size=shape)})
    benchmark.reference(lambda x: x + 1)
    benchmark.variant("cpu", name="v")(lambda x, step=1: x + 1 + error)
    return benchmark


def test_a_winner_is_found_by_a_shape_or_a_flag_that_was_at_its_default():
    hetbench.tune(shaped(), params={"step": 2, "flip": True}, output="tuned.json")
    hetbench.tune(shaped(), params={"step": 3}, output="tuned.json")
    assert tuned_options("tuned.json", {"shape": (5, 8), "flip": False}) == {"step": 3}
    params = {"shape": (5, 8), "flip": [False, True]}
    run = hetbench.compare(
        shaped(), variants=["v"], params=params, tuned="tuned.json", verify_only=True
    )
    assert [row.options["step"] for row in run.results] == [3, 2]


def test_a_stored_winner_that_has_become_wrong_is_removed():
    hetbench.tune(shaped(), params={"step": 2}, output="tuned.json")
    hetbench.tune(shaped(error=1), params={"step": 3}, output="tuned.json")
    assert tuned_options("tuned.json") == {"step": 2}
    with pytest.warns(hetbench.InputWarning, match="is now wrong, and is removed"):
        hetbench.tune(shaped(error=1), params={"step": [2, 3]}, output="tuned.json")
    assert tuned_options("tuned.json", default={}) == {}


def test_a_trial_that_fails_at_once_does_not_set_the_time_limit_of_the_others(monkeypatch):
    monkeypatch.setattr(study, "MIN_PATIENCE_SECONDS", 0.001)
    (search,) = tune("hazards", params={"way": ["raises", "declines"]}).searches
    assert search.patience is None
    assert failures(search, "way") == {"raises": "exception", "declines": "unsupported"}


def test_a_finalist_that_hangs_gives_way_within_the_searchs_own_limit(monkeypatch, tmp_path):
    monkeypatch.setattr(study, "MIN_PATIENCE_SECONDS", 3.0)
    plugin, is_final = hetbench.Benchmark("late"), tmp_path / "final"
    plugin.inputs(lambda rng: rng.random(8))
    plugin.reference(lambda x: x + 1)

    @plugin.variant("cpu")
    def waits(x, way: Literal["slow", "hangs"] = "slow"):
        time.sleep(0.01 if way == "slow" else 999 if is_final.exists() else 0)
        return x + 1

    def note_final(_done, _planned, text):
        if "finalists" in text:
            is_final.touch()

    (search,) = hetbench.tune(plugin, progress=note_final).searches
    assert failures(search, "way") == {"slow": None, "hangs": "timeout"}
    assert search.winner.options == {"way": "slow"}


def test_an_answer_that_is_wrong_only_in_a_used_process_is_told_apart(monkeypatch):
    monkeypatch.setattr(screening, "usable_cores", lambda: 1)
    (search,) = tune("sticky").searches
    (suspect,) = search.wrong  # after which each trial gets a new process
    assert "right in a new one" in suspect.reason
    assert len(search.ranked) == 5 and search.winner.options != suspect.options


def test_an_interrupted_run_is_resumed_without_repeating_a_trial(tmp_path):
    def interrupt(_done, _planned, text):
        if "12 tried" in text:
            raise KeyboardInterrupt

    params = {"a": "1..100", "b": "1..100", "c": range(1, 101)}
    with pytest.raises(hetbench.Interrupted) as stop:
        tune("wide", params=params, trials=30, json="run.json", output="o.json", progress=interrupt)
    (before,) = stop.value.run.searches
    assert not (before.winner or (tmp_path / "o.json").exists())
    assert bench_in_process("report", "run.json", "-o", "run.html").returncode == 0
    assert "no winner yet" in (tmp_path / "run.html").read_text()
    with pytest.raises(
        hetbench.InputError, match="cannot be resumed, as it differs in the options"
    ):
        tune("wide", params=params | {"c": 1}, resume="run.json")
    with pytest.raises(hetbench.InputError, match="cannot be resumed"):
        hetbench.compare(KNOBS, variants=["wide"], resume="run.json")
    run = tune("wide", params=params, trials=30, resume="run.json")
    (after,) = run.searches
    assert after.trials[:12] == before.trials and after.winner
    assert len({str(trial.options) for trial in after.trials}) == len(after.trials) == 30
    again = tune("wide", params=params, trials=30, resume="run.json")
    assert (again.searches, len(again.results)) == (run.searches, len(run.results))


def test_a_budget_ends_the_search_of_a_vast_space():
    (search,) = tune("wide", params=dict.fromkeys("abc", "1..1000000"), budget=2).searches
    assert search.combinations is None and search.winner


def test_a_reference_that_fails_ends_the_search_at_once():
    broken = hetbench.Benchmark("broken")
    broken.inputs(lambda rng: rng.random(4))
    broken.reference(lambda x: x[9])
    broken.variant("cpu", name="v")(lambda x, step=1: x)
    run = hetbench.tune(broken, params={"step": range(100)})
    assert not run.ok and "no winner" in str(run)
    assert [trial.failure for trial in run.searches[0].trials] == ["reference failed"]


@pytest.mark.parametrize("backend", ["cuda", "opencl"])
def test_a_compiled_kernel_is_tuned(backend):
    require(backend)
    params = {"tile": "16..32", "rows": "4", "m": 40, "n": 40, "k": 40}
    run = hetbench.tune(ROOT / "examples/matmul.py", variants=[backend], params=params)
    assert run.ok and len(run.searches[0].ranked) == 2
    assert run.searches[0].metric == "kernel"


def test_a_search_is_spread_over_a_cluster(loopback, monkeypatch):
    monkeypatch.setattr("hetbench.tools.tune.places.MAX_LANES", 3)
    hosts, record = set(), study.Study._record
    monkeypatch.setattr(study.Study, "_record", lambda s, r: hosts.add(r.host) or record(s, r))
    loopback.start_scheduler()
    for name in ("alpha", "beta"):
        loopback.start_worker(name)
    loopback.wait_for_workers()
    ways = ["plain", "quick", "wrong", "raises", "slow", "declines"]
    run = tune("hazards", params={"way": ways}, cluster=loopback.address)
    assert run.options == {"way": "quick"} and hosts == {"alpha", "beta"}
    assert failures(run.searches[0], "way").keys() == set(ways)
    assert [trial.options for trial in run.searches[0].wrong] == [{"way": "wrong"}]
    assert len({row.host for row in run.results}) == 1


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["--variant=wide"], "has nothing to tune"),
        (["--variant=reference"], "has nothing to tune"),
        (["--variant=bowl", "-ptile=1", "-punroll=2"], "all these combinations"),
        (["--variant=bowl", "-ptile=3"], "unknown value of tile"),
        (["--variant=bowl", "-pway=plain"], "an option of hazards"),
        (["--trials=0"], "trials must be at least 1"),
        (["--budget=nan"], "budget must be more than 0"),
        (["--cache=hot"], "unknown cache"),
        (["--json=tuned.json"], "different files"),
        (["-o", KNOBS], "is also an input"),
        (["-o", "notes.txt"], "notes.txt: is cut short, or is not JSON"),
        (["--resume=notes.txt"], "notes.txt: is cut short"),
    ],
)
def test_bad_usage_is_refused_and_no_file_is_lost(arguments, phrase, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert_refused(bench_in_process("tune", "--plugin", KNOBS, *arguments), phrase)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"notes.txt": "mine"}


def test_a_variant_that_writes_to_a_librarys_own_inputs_is_tuned_and_profiled():
    torch = pytest.importorskip("torch")
    double = hetbench.Benchmark("double", arrays="torch")
    double.inputs(lambda: {"x": torch.randn(96)})
    double.reference(lambda x: 2 * x)

    @double.variant("auto", writes=["x"])
    def pieces(x, size=8):
        for first in range(0, len(x) - size + 1, size):  # wrong unless it divides the length
            x[first : first + size] *= 2
        return x

    run = hetbench.tune(double, params={"size": [8, 48, 95]}, output="tuned.json")
    assert [trial.options for trial in run.searches[0].wrong] == [{"size": 95}]
    found = hetbench.profile(double, "pieces", tuned="tuned.json", counters=False)
    assert found.limit and found.row.options == run.options != {"size": 95}
