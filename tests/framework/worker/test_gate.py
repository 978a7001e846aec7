import json
import re

import numpy as np
import pytest

import hetbench
from hetbench.devices.base import PIECE_BYTES
from hetbench.devices.discovery import open_device
from hetbench.devices.info import cpu_info
from hetbench.devices.memory.poison import poisoned
from hetbench.results.failures import ContractError
from hetbench.worker.checks.gate import WrongAnswerError
from hetbench.worker.checks.host_gate import HostGate
from support import TOYS, bench, require

CPU = open_device(cpu_info())
FAULTS = {
    "one_wrong": ("wrong", "wrong answer", "element 37 differs"),
    "unwritten": ("wrong", "wrong answer", "3 of 100 elements of 'squares' were left unwritten"),
    "written_once": ("wrong", "wrong answer", "wrong on call 2"),
    "keeps_answer": ("wrong", "wrong answer", "wrong on call 2"),
    "fifth_call": ("wrong", "wrong answer", "wrong on call 5"),
    "writes_input": ("failed", "changed input", "must not change its input"),
    "forces_input": ("failed", "changed input", "changed its input: array 'numbers'"),
    "raises": ("failed", "exception", "raised ValueError: [bold]out of luck (faulty.py:"),
    "segfaults": ("failed", "crash", "crashed with SIGSEGV"),
    "exits": ("failed", "crash", "exited with status 0"),
    "hangs": ("failed", "timeout", "--timeout"),
    "returns_list": ("failed", "broken contract", "not as an array"),
}


def test_each_fault_is_named_and_has_no_time_and_other_rows_stay_intact(tmp_path):
    path = tmp_path / "run.json"
    done = bench(
        "compare", "--plugin", TOYS / "faulty.py", "--quick", "--timeout=6", "--json", path
    )
    rows = {row["variant"]: row for row in json.loads(path.read_text())["results"]}
    assert done.returncode == 1
    for variant, (status, kind, phrase) in FAULTS.items():
        assert (rows[variant]["status"], rows[variant]["failure"]) == (status, kind), variant
        assert phrase in rows[variant]["reason"]
        assert not {"seconds", "samples", "kernels", "interval"} & rows[variant].keys()
        assert len(re.findall(rf"^{variant} +cpu", done.stdout, re.MULTILINE)) == 1
        assert re.search(rf"^{variant} +cpu +{status} *$", done.stdout, re.MULTILINE)
    assert rows["one_wrong"]["largest_error"] == 1
    for variant in ("reference", "right"):
        assert rows[variant]["status"] == "verified"
        assert rows[variant]["seconds"]["total"] > 0
    assert "chatter" in done.stderr
    assert "chatter" not in done.stdout, "standard output holds only the report"
    assert "[bold]out of luck" in done.stdout


@pytest.mark.parametrize("variants", [["reference", "right"], ["right"]])
def test_without_a_reference_nothing_is_verified(monkeypatch, empty_cache, variants):
    monkeypatch.setenv("FAULTY_REFERENCE", "1")
    run = hetbench.compare(TOYS / "faulty.py", variants=variants, quick=True)
    assert [row.status for row in run.results] == ["failed"] * len(variants)
    assert re.match("unverifiable.*no reference today", run.results[-1].reason)
    assert (run.results[-1].failure, run.ok) == ("reference failed", False)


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
        HostGate(problem, {"y": np.arange(3.0)}, lambda expected, actual: None, CPU)
    HostGate(problem, {"y": np.empty(0)}, hetbench.verify_exact, CPU).check_answer(
        {"y": np.empty(0)}
    )


def test_a_misnamed_array_is_a_wrong_answer():
    gate = HostGate(hetbench.Problem({}, 1), {"out": np.ones(3)}, hetbench.verify_exact, CPU)
    with pytest.raises(WrongAnswerError, match=r"\['res'\]; the reference returns \['out'\]"):
        gate.check_answer({"res": np.ones(3)})


@pytest.mark.parametrize("seed", range(6))
def test_one_wrong_element_of_a_large_answer_is_caught_in_a_late_call(seed):
    random, verified = np.random.default_rng(seed), []
    exact = random.random(3 * PIECE_BYTES // 8 + 5) + 1
    answer = exact.astype(np.float32) if seed % 2 else exact

    def verify(expected, actual):
        verified.append(gate_calls())
        return hetbench.verify_close(expected, actual)

    gate, gate_calls = None, lambda: gate and gate.calls
    gate = HostGate(hetbench.Problem({}, 1), {"y": exact}, verify, CPU)
    for _ in range(49):
        gate.check_answer({"y": (returned := answer.copy())})
        assert returned[[0, -1]].tobytes() == poisoned((2,), answer.dtype, gate.poison).tobytes()
    gate.check_answer({"y": np.nextafter(answer, 9)})  # other bytes, but within the tolerance
    wrong, index = answer.copy(), [0, -1, random.integers(len(answer))][seed % 3]
    wrong[index] += 1
    with pytest.raises(WrongAnswerError, match="wrong on call 51: 1 of"):
        gate.check_answer({"y": wrong})
    assert verified == [None, 1, 50, 51], "a repeat of the verified bytes needs no `verify`"


@pytest.mark.parametrize("disguise", [lambda y: y.view(np.float64), lambda y: y.reshape(2, 2)])
def test_the_same_bytes_in_another_type_or_shape_are_verified_again(disguise):
    gate = HostGate(hetbench.Problem({}, 1), {"y": np.arange(4)}, hetbench.verify_exact, CPU)
    gate.check_answer({"y": np.arange(4).repeat(2)[::2]})
    with pytest.raises(WrongAnswerError):
        gate.check_answer({"y": disguise(np.arange(4))})


def test_what_verify_does_to_an_answer_does_not_become_the_verified_bytes():
    def verify(expected, actual):
        actual["y"] -= expected["y"]
        return "differs" if actual["y"].any() else None

    gate = HostGate(hetbench.Problem({}, 1), {"y": np.arange(4)}, verify, CPU)
    gate.check_answer({"y": np.arange(4)})
    with pytest.raises(WrongAnswerError):
        gate.check_answer({"y": np.zeros(4, int)})
