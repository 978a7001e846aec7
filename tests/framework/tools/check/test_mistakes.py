"""The mistakes that kernel authors make, on each back end and in each library."""

import shlex

import pytest

import hetbench
from in_process import bench_in_process
from support import TOYS, assert_refused, require, require_program

IN_EVERY_RUN = {
    "past_the_end": "bytes past the end of",
    "unwritten_flags": "left unwritten",
    "unset_minimum": "read before they were set",
    "counter_not_reset": "a counter or an output that is not reset",
    "kept_answer": "an answer that is kept",
}
IN_CHECK = {
    "whole_blocks_only": "-p n=1 ",
    "reads_past_the_end": "read of size 4",
    "missing_barrier": "missing barrier",
}
KINDS = ["opencl", "cuda", "torch", "cupy", "triton"]


@pytest.fixture(autouse=True)
def own_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("HETBENCH_LOCKS", str(tmp_path))  # nothing here is timed


def plugin_for(kind):
    require("opencl" if kind == "opencl" else "cuda")
    if kind in ("opencl", "cuda"):
        return TOYS / "mistakes.py"
    pytest.importorskip(kind)
    return TOYS / "twins.py"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("case", IN_EVERY_RUN)
def test_compare_catches(kind, case):
    variants = [f"right_{kind}", f"faulty_{kind}"]
    run = hetbench.compare(plugin_for(kind), params={"case": case}, variants=variants, quick=True)
    right, faulty = run.results
    assert (right.status, right.inputs) == ("verified", 2), right.reason
    assert (run.ok, faulty.seconds) == (False, None)
    assert IN_EVERY_RUN[case] in faulty.reason


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("case", IN_CHECK | IN_EVERY_RUN)
def test_check_catches(kind, case, few_sizes):
    plugin = plugin_for(kind)
    if (kind, case) == ("triton", "missing_barrier"):
        pytest.skip("Triton places its own barriers")
    require_program("oclgrind" if kind == "opencl" else "compute-sanitizer")
    params = {"case": case} | ({"n": 1000} if case in IN_EVERY_RUN else {})  # to be quick
    report = hetbench.check(plugin, params=params, variants=[f"right_{kind}", f"faulty_{kind}"])
    print(report)
    right = [one for one in report.findings if one.message.startswith("right_")]
    assert [(f.check, f.outcome) for f in right] == [("variant", "passed"), ("sanitizer", "passed")]
    (failure,) = report.failures
    assert (IN_EVERY_RUN | IN_CHECK)[case] in failure.message
    if failure.check == "sanitizer":
        assert "in kernel k, at " in failure.message and "not compiled in" not in failure.message
    if case in IN_CHECK and kind in ("opencl", "cuda"):
        command = shlex.split(failure.message.rpartition("found: ")[2])
        assert bench_in_process(*command[1:]).returncode == 1


def test_a_missing_tool_is_not_checked_in_check_and_refused_in_compare(monkeypatch):
    arguments = ("--plugin", plugin_for("opencl"), "--variant=right_opencl", "-p", "n=9")
    require_program("oclgrind")
    done = bench_in_process("compare", *arguments, "--quick", "--sanitize")
    assert (done.returncode, "right_opencl: nothing found by Oclgrind" in done.stdout) == (0, True)
    monkeypatch.setattr("hetbench.session.checks.sanitizers.shutil.which", lambda _: None)
    done = bench_in_process("check", *arguments)
    assert done.returncode == 0
    assert "not checked sanitizer" in done.stdout and "apt install oclgrind" in done.stdout
    assert_refused(bench_in_process("compare", *arguments, "--sanitize"), "apt install oclgrind")


def test_what_a_loose_tolerance_lets_pass_is_caught_on_other_values():
    run = hetbench.compare(TOYS / "loose_tolerance.py", variants=["right", "uniform"], quick=True)
    assert [row.status for row in run.results] == ["verified", "wrong"]
    assert "with other values (x=" in run.results[1].reason
