"""Plugins that are written as plain functions."""

import threading
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from jupyter_client.manager import start_new_kernel
from msgspec.structs import replace

import hetbench
from hetbench import Benchmark, Option, Parameter, PluginError, Work
from hetbench.devices.discovery import open_device
from hetbench.devices.info import cpu_info
from hetbench.plugin.functions.hooks import FunctionHooks
from hetbench.session import plan
from in_process import bench_in_process
from support import assert_refused

CELLS = [
    """
import hetbench
double = hetbench.Benchmark("<double>")
@double.inputs
def inputs(rng, n=10): return rng.random(n)
@double.reference
def reference(x): return 2 * x
@double.variant("cpu")
def added(x): return x + x + 1
""",
    "@double.variant('cpu')\ndef added(x): return x + x",
    "hetbench.compare(double, params={'n': [5, 6]}, quick=True)",
]


def doubling(**settings):
    plugin = Benchmark("double", **settings)
    plugin.inputs(lambda rng, n=5: {"x": rng.random(n)})
    plugin.reference(lambda x: 2 * x)
    return plugin


def answer_of(plugin, variant):
    """Through the hooks, in this process."""
    hooks = FunctionHooks(plugin)
    own = (description := hooks.describe()).variant(variant)
    problem = hooks.prepare(description.workloads[0])
    state = hooks.setup(own, problem, open_device(cpu_info(), 1), own.defaults)
    return hooks.run_kernel(own, problem, state)


def test_defaults_declare_the_parameters_and_the_options():
    limit = Parameter("n", int, minimum=1)
    plugin = Benchmark("p", workloads={"small": {"n": 3}, "large": {"n": 9}}, parameters=[limit])

    @plugin.inputs
    def inputs(n, seed, kind: "Literal['a', 'b']" = "a", file=Path("f"), flag=False): ...

    plugin.reference(lambda x, step=1: x)

    @plugin.variant("cpu", options=[Option("rows", 1, maximum=4)])
    def tiled(x, rows, n=0, tile: Literal[8, 16] = 8, scale=0.5, cache=None):
        """one line

        and more"""

    description = FunctionHooks(plugin).describe()
    kind, file = Parameter("kind", str, choices=("a", "b")), Parameter("file", Path)
    assert description.parameters == [kind, file, Parameter("flag", bool), limit]
    assert description.workloads[1].params == {"kind": "a", "file": Path("f"), "n": 9}
    reference, variant = description.variants
    assert (reference.options, variant.summary) == ([], "one line")
    assert variant.defaults == {"tile": 8, "rows": 1}
    assert variant.option("tile").choices == (8, 16)


def test_functions_get_what_they_name_and_unnamed_inputs_in_order():
    plugin = Benchmark("p")
    plugin.inputs(lambda n=3: (np.arange(n), np.float32(2), "text"))
    plugin.reference(lambda a, b, c: (a * b, len(c)))

    @plugin.variant("cpu")
    def mixed(device, values, n, /, factor, block=7, *, label):
        return {"seen": np.array([device.threads, *values, n, factor.itemsize, block, len(label)])}

    plugin.variant("cpu", name="prepared", setup=True)(lambda n: lambda *given: given[0] + n)
    plugin.variant("cpu", name="greedy")(lambda a, b, c, d: a)
    plugin.variant("cpu", name="modest")(lambda a, b, c="other": a)
    plugin.variant("cpu", name="forgetful")(lambda a, b, c: None)
    assert {k: v.tolist() for k, v in answer_of(plugin, "reference").items()} == {
        "output 1": [0, 2, 4],
        "output 2": 4,
    }
    assert answer_of(plugin, "mixed")["seen"].tolist() == [1, 0, 1, 2, 3, 4, 7, 4]
    assert answer_of(plugin, "prepared")["output"].tolist() == [3, 4, 5]
    with pytest.raises(PluginError, match=r"takes 'd', and there is no such input.*device, n"):
        answer_of(plugin, "greedy")
    with pytest.raises(PluginError, match="takes only 2 of the 3 unnamed inputs"):
        answer_of(plugin, "modest")
    with pytest.raises(PluginError, match="forgetful returned None"):
        answer_of(plugin, "forgetful")


def test_a_tests_own_functions_are_compared_checked_and_printed():
    plugin, factor = doubling(items=lambda n: 10 * n), 2
    plugin.variant("cpu", name="closure")(lambda x: factor * x)
    plugin.variant("cpu", name="ufunc", setup=True)(lambda: lambda x: np.negative(x))
    plugin.work(lambda x: Work("memory", 2 * x.nbytes))
    plugin.verify(lambda expected, actual: hetbench.verify_exact({"y": expected}, {"y": actual}))
    run = hetbench.compare(plugin, variants=["closure", "ufunc"], quick=True)
    assert [(row.status, row.items) for row in run.results] == [("verified", 50), ("wrong", 50)]
    assert run.results[0].work == 80
    assert "ufunc wrong: 5 of 5 elements of y differ" in str(run)
    warned = hetbench.Run([replace(run.results[0], warnings=["<hot>"])])
    assert "warning: closure: <hot>" in str(warned)
    assert "closure: &lt;hot&gt;" in warned._repr_mimebundle_()["text/html"]
    assert hetbench.check(plugin, variants=["closure"]).ok


def test_a_helper_module_that_is_edited_changes_the_answer(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    plugin = Benchmark("p")
    plugin.inputs(lambda: {})
    plugin.reference(lambda: __import__("edited_helper").VALUE)
    plugin.variant("cpu", name="one")(lambda: 1)
    for value, status in ((1, "verified"), (20, "wrong")):
        (tmp_path / "edited_helper.py").write_text(f"VALUE = {value}")
        assert hetbench.compare(plugin, variants=["one"], quick=True).results[0].status == status


def test_a_run_displays_as_a_table_in_a_jupyter_kernel():
    manager, client = start_new_kernel()
    shown = []
    try:
        for cell in CELLS:
            reply = client.execute_interactive(cell, timeout=120, output_hook=shown.append)
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    (data,) = (one["content"]["data"] for one in shown if "data" in one["content"])
    assert data["text/html"].count('<td class="verified">verified</td>') == 4
    assert "&lt;double&gt;" in data["text/html"] and "<double>" not in data["text/html"]
    assert "<double> summary" in data["text/plain"]


@pytest.mark.parametrize(
    ("lines", "phrase"),
    [
        ("", "has no function marked with its .reference"),
        ("p.reference(abs); q = hetbench.Benchmark('q')", "the benchmarks p and q"),
        ("p.reference(abs); p.reference(abs)", "two variants named reference"),
        ("p.reference(abs); p.variant(abs)", "variant needs a back end"),
        ("p.reference(abs); p.variant('gpu')(abs)", "has the back end 'gpu'"),
        ("p.reference(abs); p.variant('cpu')(lambda x: x)", "give this cpu variant a name="),
        ("p.reference(abs); p.variant('cpu', valid=lambda: 0)(abs)", "default options invalid"),
        (
            "p.reference(abs); p.variant('cpu', valid=lambda t: t)(abs)",
            "valid of variant abs raised",
        ),
        ("p.reference(abs); hetbench.compare(p)", 'if __name__ == "__main__"'),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, lines, phrase):
    head = "import hetbench\np = hetbench.Benchmark('p')\np.inputs(lambda: 1)\n"
    (path := tmp_path / "mistake.py").write_text(head + lines)
    assert_refused(bench_in_process("compare", "--plugin", path), phrase)


def test_what_cannot_be_sent_to_a_worker_is_named():
    plugin, lock = doubling(), threading.Lock()
    plugin.variant("cpu", name="locked")(lambda x: lock and x)
    with pytest.raises(PluginError, match=r"cannot be sent to a worker process .*lock"):
        hetbench.compare(plugin)


def test_a_parameter_with_choices_sweeps_at_commas():
    def values(choices, given):
        plugin = doubling(
            parameters=[Parameter("k", str, choices=choices)], workloads={"w": {"k": "a"}}
        )
        workloads = plan.plan_workloads(FunctionHooks(plugin).describe(), [], {"k": given}, 0)
        return [workload.params["k"] for workload in workloads]

    assert values(("a", "b"), "b,a") == ["b", "a"]
    assert values(("a", "b", "a,b"), "a,b") == values((), "a,b") == ["a,b"]
    with pytest.raises(hetbench.InputError, match="unknown value of k 'c'"):
        values(("a", "b"), "a,c")


def test_a_given_tolerance_keeps_its_meaning_unless_an_output_has_its_own():
    def verdict(error, **settings):
        hooks, right = FunctionHooks(doubling(**settings)), np.array([1.0, -1, 100])
        return hooks.verify(hetbench.Problem({}, 3), {"y": right}, {"y": right + error})

    assert verdict(0.09, rtol=0, atol=0.1) is verdict(0.19, rtol=0.1) is None
    assert "rtol=0, atol=0.1" in verdict(0.11, rtol=0, atol=0.1)
    assert "2 of 3" in verdict(0.21, rtol=0.1)
    assert verdict(0.11, atol=0.1, outputs={"y": hetbench.Output(atol=0.2)}) is None


def test_a_checked_sweep_shows_its_values_and_keeps_the_workloads_name():
    report = hetbench.check(doubling(), params={"n": [3, 4]})
    assert {finding.workload for finding in report.findings} == {None, "default"}
    assert "default n=3: " in str(report) and "default n=4: " in str(report)
