"""Each check passes on a sound plugin, and fails on one with that fault."""

import pytest

import hetbench
from support import assert_refused, bench

SOUND = """
import os
import numpy as np
from hetbench import *

@hookimpl
def describe():
    variants = [Variant("reference", "cpu"), Variant("fast", "cpu")]
    workloads = [Workload("big", {"n": 10**9}), Workload("small", {"n": 50})]
    return Plugin("toy", variants, workloads, parameters=[Parameter("n", int, minimum=2)])

@hookimpl
def prepare(workload):
    x = np.random.default_rng(workload.seed).random(workload.params["n"])
    return Problem({"x": x}, len(x))

@hookimpl
def run_kernel(variant, problem):
    x = problem.arrays["x"]
    return {"y": x + x if variant.name == "fast" else 2 * x}

@hookimpl
def verify(expected, actual):
    return verify_close(expected, actual)
"""
VERDICT = "return verify_close(expected, actual)"
# Faults that do not hide each other share a plugin, since each check starts processes.
FAULTY = {
    "unseeded, lax and unmarked": (
        {
            "default_rng(workload.seed)": "default_rng()",
            "else 2 * x": "else 2 * x + os.getpid() * 1e-15",
            VERDICT: "return 'differs' if (abs(expected['y'][:9] - actual['y'][:9]) > 0.1).any() "
            "else None\n\ndef setup(): pass",
            "x + x if": "x + 9 if",
            "minimum=2)": "minimum=60), Parameter('unused', int), Parameter('flag', complex)",
        },
        [
            ("declarations", "setup is never called; mark it with @hetbench.hookimpl"),
            ("declarations", "in workload small, n must be at least 60"),
            ("declarations", "no workload takes unused"),
            ("declarations", "use int, float, str, bool, tuple or Path"),
            ("prepare", "a second call gave another array 'x'; draw random numbers from"),
            ("reference", "two runs disagree: 50 of 50 elements"),
            ("verify", "accepts 'y' with its middle element changed (and 3 more of 6); compare"),
            ("variant", "fast on cpu: differs; fix the variant"),
        ],
    ),
    "hashed, raising and blind to NaN": (
        {
            "default_rng(workload.seed)": "default_rng(abs(hash('a')))",
            VERDICT: "return 'differs' if abs(expected['y'] - actual['y']).max() > 0 else None",
            "x + x if": "1 / 0 if",
            "@hookimpl\ndef prepare": "@hookimpl\ndef work(): return 7\n@hookimpl\ndef prepare",
        },
        [
            ("prepare", "another process gave another array 'x'"),
            ("declarations", "work returned int, not Work"),
            ("verify", "accepts 'y' with a NaN in it (and 1 more of 6)"),
            ("variant", "raised ZeroDivisionError: division by zero (toy.py:"),
        ],
    ),
    "rejects all": ({VERDICT: "return 'no'"}, [("reference", "against its own answer: no")]),
    "no problem": ({'Problem({"x": x}, len(x))': "x"}, [("prepare", "ndarray, not Problem")]),
    "no JSON": ({"len(x))": "1, {'a': x})"}, [("prepare", "JSON values in params")]),
    "unmarked setup": (
        {"(variant, problem)": "(variant, problem, state)", "import os": "def setup(): pass"},
        [("declarations", "mark setup with @hetbench.hookimpl")],
    ),
    "misspelt": ({"def verify": "def verfy"}, [("declarations", "rename it to verify")]),
}


def written(folder, edits):
    text = SOUND
    for before, after in edits.items():
        assert before in text
        text = text.replace(before, after)
    (folder / "toy.py").write_text(text)
    return folder / "toy.py"


@pytest.mark.parametrize("fault", FAULTY)
def test_each_fault_fails_its_check_and_says_what_to_change(tmp_path, fault):
    edits, wanted = FAULTY[fault]
    report = hetbench.check(written(tmp_path, edits))
    assert not report and not report.ok
    assert [failure.check for failure in report.failures] == [name for name, _ in wanted], report
    for failure, (_, phrase) in zip(report.failures, wanted, strict=True):
        assert phrase in failure.message


def test_the_command(tmp_path):
    done = bench("check", "--plugin", written(tmp_path, {}))
    assert done.returncode == 0, done.stdout + done.stderr
    checks = ["declarations", "prepare", "reference", "verify", "variant", "values"]
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [
        ["passed", c] for c in checks
    ]
    done = bench("check", "--plugin", written(tmp_path, FAULTY["misspelt"][0]))
    assert (done.returncode, done.stdout.split()[0]) == (1, "failed")
    assert_refused(bench("check", "--plugin", "nope"), "unknown plugin 'nope'", "pip install -e")
    listed = bench("list", "--plugin", written(tmp_path, {})).stdout
    assert "fast" in listed and "motif_pb" not in listed


@pytest.mark.parametrize(
    ("plugin", "params"),
    [
        # Each `l` and each count of sequences would be compiled by itself.
        ("motif_pb", {"l": 15, "sequences": 20, "bases": 17}),
        ("align_bwamem", {"genome_length": 5000, "n_reads": 40}),
    ],
)
def test_the_built_in_plugins_conform(plugin, params, brief_check):
    report = hetbench.check(plugin, params=params)
    assert report.ok, report
    assert sum(f.check == "variant" and f.outcome == "passed" for f in report.findings) >= 2
