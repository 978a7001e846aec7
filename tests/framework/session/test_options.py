import csv

import pytest

import hetbench
from hetbench import InputError, Inventory, Option, Plugin, PluginError, Variant, Workload
from hetbench.devices.info import cpu_info
from hetbench.plugin.registry import load_plugin
from hetbench.session.plan import plan_cases, with_options
from support import TOYS, bench, require

TUNABLE = TOYS / "tunable.py"


def test_each_value_is_verified_and_an_invalid_one_fails_alone(tmp_path):
    files = [f"--{kind}={tmp_path}/run.{kind}" for kind in ("json", "csv", "html")]
    done = bench("compare", "--plugin", TUNABLE, "-pstep=5,7,13,20,60", "--quick", *files)
    assert done.returncode == 1, done.stderr
    run = hetbench.load_run(tmp_path / "run.json")
    assert [(row.variant_label, row.status) for row in run.results] == [
        ("reference", "verified"),
        ("sliced step=5", "verified"),
        ("sliced step=7", "wrong"),
        ("sliced step=13", "failed"),
        ("sliced step=20", "verified"),
        ("sliced step=60", "failed"),
    ]
    assert run.results[1].options == {"step": 5, "order": "up"}
    assert "sliced step=60 failed: step must be at most 50" in done.stdout
    best = f"best of sliced on cpu: {run.sweeps()[0].best.options_label}; the next"
    assert best in done.stdout
    assert best in (tmp_path / "run.html").read_text()
    lines = csv.DictReader((tmp_path / "run.csv").read_text().splitlines())
    assert [line["option_step"] for line in lines] == ["", "5", "7", "13", "20", "60"]


def test_options_leave_the_references_answer_cached(empty_cache, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(TOYS)
    declared = TUNABLE.read_text().replace('name="tunable",', 'name="tunable", cache_answers=True,')
    (plugin := tmp_path / "declared.py").write_text(declared)
    stamps = []
    for step in (5, 10):
        assert hetbench.compare(plugin, params={"step": step}, variants=["sliced"], quick=True).ok
        stamps.append([(path, path.stat().st_mtime_ns) for path in empty_cache.glob("answers/*")])
    assert stamps[0] == stamps[1] != []


def test_options_sweep_together_and_only_the_variants_that_have_them():
    variants = [*load_plugin(TUNABLE).description.variants]
    variants.append(Variant("absent", "cuda", options=variants[1].options))
    cases = plan_cases(variants, Inventory([cpu_info()], {"cuda": "none"}), [], named=())
    swept = with_options(cases, {"order": "up,down", "step": "1,2"})
    points = [{"step": step, "order": order} for step in (1, 2) for order in ("up", "down")]
    assert [dict(case.given) for case in swept] == [{}, *points, {}]


@pytest.mark.parametrize(
    ("params", "variants", "phrase"),
    [
        ({"step": "x"}, [], "step must be a whole number"),
        ({"stop": 1}, [], "choose from: n, step, order"),
        ({"step": 1}, ["reference"], "step is an option of sliced"),
    ],
)
def test_bad_usage_is_refused(params, variants, phrase):
    with pytest.raises(InputError, match=phrase):
        hetbench.compare(TUNABLE, params=params, variants=variants)


@pytest.mark.parametrize(
    ("name", "option", "phrase"),
    [
        ("reference", Option("a", 1), "takes no options"),
        ("fast", Option("n", 1), "names a parameter and an option"),
        ("fast", Option("a", 0, minimum=1), "default past its limits"),
    ],
)
def test_bad_declarations_are_refused(name, option, phrase):
    variants = {"reference": Variant("reference", "cpu"), name: Variant(name, "cpu", "", [option])}
    with pytest.raises(PluginError, match=phrase):
        parameters = [hetbench.Parameter("n", int)]
        Plugin("p", list(variants.values()), [Workload("w")], parameters=parameters)


def test_a_runner_takes_options():
    problem = load_plugin(TUNABLE).owner.hooks.prepare(workload=Workload("w", {"n": 100}))
    answer = hetbench.Runner(TUNABLE, variant="sliced", options={"step": "30"}).run(problem)
    assert list(answer["squares"] == 0) == [False] * 90 + [True] * 10


@pytest.mark.parametrize("backend", ["cuda", "opencl"])
def test_the_options_of_motif_pb(backend):
    require(backend)
    params = {"bases": 300, "sequences": 3, "l": 7, "k": 2, "block": [100, 256], "tile_rows": 1}
    variants = [backend, f"{backend}_paper"]
    rows = hetbench.compare("motif_pb", params=params, variants=variants, quick=True).results
    assert [row.reason for row in rows] == ["block must be a multiple of 32, not 100", *[None] * 3]
