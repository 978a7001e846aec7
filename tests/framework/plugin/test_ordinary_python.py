"""Nested inputs and answers, None, and bools, tuples and files as parameters."""

import random
from pathlib import Path

import numpy as np
import pytest

import hetbench
from hetbench import Benchmark, InputError
from hetbench.history import suite
from hetbench.plugin.functions import nesting, values
from hetbench.plugin.functions.hooks import FunctionHooks
from hetbench.session.plan import plan_workloads


def random_nest(draw, depth, leaf):
    kind = draw.choice([tuple, list, dict] if depth == 3 else [None, None, tuple, list, dict])
    if not (kind and depth):
        return leaf()
    members = [random_nest(draw, depth - 1, leaf) for _ in range(draw.randint(1, 3))]
    keys = draw.sample(["w", "fc.bias", "it's", "a[0]", "\\", 7], len(members))
    return dict(zip(keys, members, strict=True)) if kind is dict else kind(members)


def with_tuples(value):
    if isinstance(value, dict):
        return {key: with_tuples(member) for key, member in value.items()}
    return tuple(map(with_tuples, value)) if isinstance(value, tuple | list) else value


@pytest.mark.parametrize("seed", range(40))
def test_any_nest_survives_as_an_input_and_as_an_answer(seed, tmp_path):
    draw = random.Random(seed)
    leaves = [lambda: None, lambda: "text", lambda: 3, lambda: np.arange(draw.randint(1, 4))]
    made = {"x": random_nest(draw, 3, lambda: draw.choice(leaves)())}
    values.problem_of(made, hetbench.Workload("any")).save(tmp_path)
    assert repr(values.values_of(hetbench.Problem.load(tmp_path))) == repr(made)
    returned = (random_nest(draw, 3, lambda: draw.choice([None, np.ones(2)])), np.zeros(1))
    answer = values.answer_of(returned, is_numpy=True)
    assert repr(values.as_returned(answer)) == repr(with_tuples(returned))


def test_members_have_the_names_that_python_gives_them():
    assert [*dict(nesting.members("x", {"w": [1, (2,)]}))] == ["x['w'][0]", "x['w'][1][0]"]


@pytest.mark.parametrize(("inputs", "arrays"), [(None, None), (None, "torch"), ("jax", "jax")])
def test_nested_inputs_and_answers_are_verified(inputs, arrays):
    benchmark = Benchmark("layers", arrays=inputs)

    @benchmark.inputs
    def make(rng):
        draw = lambda: rng.standard_normal(70, np.float32)  # noqa: E731
        return {"layers": [{"w": draw(), "bias": None}, {"w": draw(), "bias": draw()}]}

    def apply(layers):
        assert type(layers) is list
        return layers[0]["bias"], {"sums": [layers[0]["w"] + layers[1]["w"], -layers[1]["bias"]]}

    benchmark.reference(apply)
    mark = lambda name: benchmark.variant("cpu", name=name, arrays=arrays)  # noqa: E731
    mark("right")(apply)
    mark("inner")(lambda layers: (None, {"sums": [layers[0]["w"], -layers[1]["bias"]]}))
    mark("not_none")(lambda layers: (layers[0]["w"], apply(layers)[1]))
    _, right, inner, not_none = hetbench.compare(benchmark, verify_only=True).results
    assert right.status == "verified", right.reason
    assert "of output 2['sums'][0] differ" in inner.reason
    assert "output 1 is None" in not_none.reason


def flags():
    benchmark = Benchmark("flags")

    @benchmark.inputs
    def inputs(rng, n=3, negate=False, shape=(2, 5)):
        return {"x": rng.random((n, *shape))}

    benchmark.reference(lambda x, negate, shape: (-x if negate else x + 1).reshape(-1, *shape[1:]))
    return benchmark


def planned(benchmark, **params):
    hooks = FunctionHooks(benchmark)
    return hooks, plan_workloads(hooks.describe(), [], params, 0)


@pytest.mark.parametrize(
    ("given", "shapes"),
    [
        ("4x32", [(4, 32)]),
        ("4,32", [(4, 32)]),
        ("(4, 32)", [(4, 32)]),
        ("4", [(4,)]),
        ("4x32,8x1x2", [(4, 32), (8, 1, 2)]),
        ("(4,32),(8,)", [(4, 32), (8,)]),
        ((4, 32), [(4, 32)]),
        ([(4, 32), (2, 5)], [(4, 32), (2, 5)]),
    ],
)
def test_a_tuple_is_read_as_people_write_it(given, shapes):
    assert [own.params["shape"] for own in planned(flags(), shape=given)[1]] == shapes


@pytest.mark.parametrize(("name", "text"), [("shape", "4x"), ("shape", "{}"), ("negate", "maybe")])
def test_a_bad_value_is_refused(name, text):
    with pytest.raises(InputError, match=f"{name} must be (a tuple|true or false)"):
        planned(flags(), **{name: text})


def test_at_their_defaults_they_change_no_digest_and_no_asv_name():
    without = Benchmark("flags")
    without.inputs(lambda rng, n=3: {"x": rng.random((n, 2, 5))})
    without.reference(lambda x: x + 1)
    hooks, (plain,) = planned(without)
    new_hooks, (default,) = planned(flags(), negate="false", shape="2x5")
    _, swept = planned(flags(), negate="False,True")
    digests = [new_hooks.prepare(workload).digest() for workload in (default, *swept)]
    assert default.params == plain.params
    assert digests[:2] == [hooks.prepare(plain).digest()] * 2 != digests[1:]
    plugins = [own.describe() for own in (hooks, new_hooks)]
    assert len({tuple(suite._classes("m", "flags", "flags", p, p.variants)) for p in plugins}) == 1


def test_they_reach_every_function_and_the_result_file(tmp_path):
    benchmark = flags()
    benchmark.variant("cpu", name="never")(lambda x, shape: (x + 1).reshape(-1, *shape[1:]))
    params = {"negate": [False, True], "shape": (3, 4)}
    run = hetbench.compare(benchmark, params=params, verify_only=True, json=tmp_path / "run.json")
    assert [row.status for row in run.results] == ["verified"] * 3 + ["wrong"]
    assert [r.params for r in hetbench.load_run(tmp_path / "run.json").results] == [
        row.params for row in run.results
    ]


def test_files_of_captured_tensors_are_swept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, size in (("a.npy", 3), ("b.npy", 4), ("c,d.npy", 5)):
        np.save(name, np.arange(size))
    benchmark = Benchmark("captured")
    benchmark.inputs(lambda file=Path("a.npy"): {"x": np.load(file)})
    benchmark.reference(lambda x: x + 1)

    def sizes(text):
        hooks, workloads = planned(benchmark, file=text)
        return [hooks.prepare(workload).items for workload in workloads]

    assert [sizes(text) for text in ("b.npy,a.npy", "*.npy", "c,d.npy")] == [[4, 3], [3, 4, 5], [5]]
    with pytest.raises(FileNotFoundError, match=r"'e\.npy'"):
        sizes("a.npy,e.npy")
