import json
import re

import numpy as np
import pytest

import hetbench
from hetbench.worker.gate import ContractError, Gate, WrongAnswerError
from support import TOYS, bench, require

FAULTS = {
    "one_wrong": ("wrong", "element 37 differs"),
    "unwritten": ("wrong", "3 of 100 elements of 'squares' were left unwritten"),
    "written_once": ("wrong", "wrong on call 2"),
    "keeps_answer": ("wrong", "wrong on call 2"),
    "fifth_call": ("wrong", "wrong on call 5"),
    "writes_input": ("failed", "must not change its input"),
    "forces_input": ("failed", "changed its input: array 'numbers'"),
    "raises": ("failed", "raised ValueError: [bold]out of luck (faulty.py:"),
    "segfaults": ("failed", "crashed with SIGSEGV"),
    "exits": ("failed", "exited with status 0"),
    "hangs": ("failed", "--timeout"),
    "returns_list": ("failed", "not as an array"),
}


@pytest.fixture(scope="module")
def faulty_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("faulty") / "run.json"
    done = bench(
        "compare", "--plugin", TOYS / "faulty.py", "--quick", "--timeout=6", "--json", path
    )
    return done, {row["variant"]: row for row in json.loads(path.read_text())["results"]}


@pytest.mark.parametrize("variant", FAULTS)
def test_each_fault_is_named_and_has_no_time(faulty_run, variant):
    done, rows = faulty_run
    status, phrase = FAULTS[variant]
    assert rows[variant]["status"] == status
    assert phrase in rows[variant]["reason"]
    assert not {"seconds", "samples", "kernels", "interval"} & rows[variant].keys()
    assert len(re.findall(rf"^{variant} +cpu", done.stdout, re.MULTILINE)) == 1
    assert re.search(rf"^{variant} +cpu +{status} *$", done.stdout, re.MULTILINE)


def test_faults_give_exit_1_and_leave_other_rows_intact(faulty_run):
    done, rows = faulty_run
    assert done.returncode == 1
    for variant in ("reference", "right"):
        assert rows[variant]["status"] == "verified"
        assert rows[variant]["seconds"]["total"] > 0


def test_standard_output_holds_only_the_report(faulty_run):
    done, _ = faulty_run
    assert "chatter" in done.stderr
    assert "chatter" not in done.stdout
    assert "[bold]out of luck" in done.stdout


@pytest.mark.parametrize("variants", [["reference", "right"], ["right"]])
def test_without_a_reference_nothing_is_verified(monkeypatch, empty_cache, variants):
    monkeypatch.setenv("FAULTY_REFERENCE", "1")
    run = hetbench.compare(TOYS / "faulty.py", variants=variants, quick=True)
    assert [row.status for row in run.results] == ["failed"] * len(variants)
    assert re.match("unverifiable.*no reference today", run.results[-1].reason)
    assert not run.ok


@pytest.mark.parametrize("backend", ["cuda", "opencl"])
def test_device_memory_is_poisoned_and_phases_are_recorded(backend):
    require(backend)
    variants = [backend, f"{backend}_short"]
    run = hetbench.compare(TOYS / "on_device.py", variants=variants, quick=True)
    right, short = run.results[0], run.results[-1]
    assert right.status == "verified"
    assert all(seconds > 0 for seconds in right.seconds.values())
    assert right.kernels == {"square": right.seconds["kernel"]}
    assert short.status == "wrong"
    assert "1 of 1,000 elements of 'squares' were left unwritten" in short.reason


def test_a_verify_that_accepts_anything_verifies_nothing():
    problem = hetbench.Problem({}, 1)
    with pytest.raises(ContractError, match="must `return` the difference"):
        Gate(problem, {"y": np.arange(3.0)}, lambda expected, actual: None)
    Gate(problem, {"y": np.empty(0)}, hetbench.verify_exact).check_answer({"y": np.empty(0)})


def test_a_misnamed_array_is_a_wrong_answer():
    gate = Gate(hetbench.Problem({}, 1), {"out": np.ones(3)}, hetbench.verify_exact)
    with pytest.raises(WrongAnswerError, match=r"\['res'\]; the reference returns \['out'\]"):
        gate.check_answer({"res": np.ones(3)})
