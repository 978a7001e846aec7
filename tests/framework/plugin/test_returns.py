"""A hook that returns the wrong thing is told so, and no measured row is lost."""

import json

import numpy as np
import pytest

from hetbench import Parameter, Plugin, PluginError, Variant, Workload
from hetbench.devices.discovery import open_device
from hetbench.devices.info import cpu_info
from hetbench.plugin.problem import Problem, save_answer
from hetbench.plugin.registry import load_plugin
from hetbench.results.failures import ContractError
from hetbench.session.prepared import PreparedWorkload
from hetbench.worker.checks.host_gate import HostGate
from in_process import bench_in_process
from support import assert_refused

PLUGIN = """
import sys
import numpy as np
from hetbench import *

@hookimpl
def describe():
    params = dict(n=np.int64(1), limit=float("inf"), kinds={{1}})
    parameters = [Parameter(name, int) for name in params]
    workloads = [Workload("a", params), Workload("b", params)]
    return Plugin("toy", [Variant("reference", "cpu")], workloads, parameters=parameters)

@hookimpl
def prepare(workload):
    x = np.arange(3)
    return {prepare}

@hookimpl
def run_kernel(problem): return dict(problem.arrays)

@hookimpl
def verify(expected, actual): return verify_exact(expected, actual)

@hookimpl
def summarize(problem): return {summarize}

@hookimpl
def work(): return {work}
"""
SOUND = {
    "prepare": "Problem(dict(x=x), 3, info=dict(name=workload.name))",
    "summarize": "''",
    "work": "None",
}


def plugin_with(folder, **returned):
    (folder / "toy.py").write_text(PLUGIN.format(**SOUND | returned))
    return folder / "toy.py"


@pytest.mark.parametrize(
    ("hook", "returned", "phrase"),
    [
        ("prepare", "x", "prepare returned ndarray"),
        ("prepare", "Problem({1: x}, 3)", "prepare returned the array 1"),
        ("prepare", "Problem(dict(x=x), -3)", "of -3 items"),
        ("prepare", "Problem(dict(x=x), np.nan)", "prepare of toy raised ValueError"),
        ("prepare", "Problem(dict(x=x), 3, {1: 1, 'a': 1})", "cannot be saved"),
        ("summarize", "3.5", "summarize returned float"),
        ("summarize", "sys.exit(0)", "summarize of toy raised SystemExit"),
        ("work", "3", "work returned int"),
        ("work", "Work(3, 'copy')", "gives 'copy' as an amount"),
        ("work", "Work(['copy'], 3)", "as a ceiling"),
        *[
            ("work", f"Work('copy', {amount})", "as an amount")
            for amount in ("np.nan", "-1", "10**400", "1j", "np.ones(2)", "None")
        ],
    ],
)
def test_the_message_names_the_hook(tmp_path, hook, returned, phrase):
    plugin = load_plugin(plugin_with(tmp_path, **{hook: returned}), with_extensions=False)
    with pytest.raises(PluginError, match=phrase):
        options = {"count": 1, "threads": 1, "uses_cache": False}
        prepared = PreparedWorkload(plugin, Workload("a"), tmp_path, **options)
        save_answer(tmp_path / "answer.npz", {"x": np.ones(1)})
        prepared.inputs.note_answer(tmp_path, set())


def test_rows_are_printed_and_saved_whatever_a_later_hook_returns(tmp_path):
    plugin = plugin_with(tmp_path, summarize="np.nan if problem.info['name'] == 'b' else 'fine'")
    flags = ("--workload=a", "--workload=b", "--quick", "--json", tmp_path / "run.json")
    done = bench_in_process("compare", "--plugin", plugin, *flags)
    assert_refused(done, "summarize returned float")
    rows = json.loads((tmp_path / "run.json").read_text())["results"]
    assert [(row["status"], row["summary"]) for row in rows] == [
        ("verified", "fine"),
        ("verified", None),
    ]
    assert rows[0]["params"] == {"n": 1, "limit": "inf", "kinds": "{1}"}
    assert "fine" in done.stdout


@pytest.mark.parametrize("key", [1, ("a", 1), b"a", None, "a\0"])
def test_an_answers_keys_are_text(key):
    gate = HostGate(Problem({}, 1), None, lambda *_: None, open_device(cpu_info()))
    with pytest.raises(ContractError, match="run_kernel returned the key"):
        gate.check_answer({"x": np.ones(1), key: np.ones(1)})


@pytest.mark.parametrize(
    ("fields", "phrase"),
    [
        ({"unit": 3}, "unit of Plugin toy cannot be 3"),
        ({"summary": 3}, "summary of Plugin toy"),
        ({"commands": [print]}, "commands of Plugin toy"),
        ({"workloads": [Workload(1)]}, "name of Workload 1"),
        ({"workloads": [Workload("w", ["n"])]}, "params of Workload w"),
        ({"parameters": [Parameter("n", "int")]}, "type of Parameter n"),
        ({"parameters": [Parameter("n", int, minimum="1")]}, "minimum of Parameter n"),
    ],
)
def test_a_declaration_of_the_wrong_type_is_named(fields, phrase):
    sound = {"variants": [Variant("reference", "cpu")], "workloads": [Workload("w")]}
    with pytest.raises(PluginError, match=phrase):
        Plugin("toy", **sound | fields)
