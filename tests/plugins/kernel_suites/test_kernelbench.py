"""Small problems of our own in KernelBench's format."""

import json
import shutil
import signal
import subprocess

import pytest

import hetbench
import kernel_suites
from kernel_suites.discovery import find_entries
from support import BENCH, assert_refused, bench, wait_for

pytest.importorskip("torch")

MODULE = """import os, time, torch
from torch import nn
from torch.nn import functional as F

class {name}(nn.Module):
    def __init__(self, width):
        super().__init__()
        {init}

    def forward(self, x):
        return {forward}
"""
INPUTS = """
def get_inputs():
    return [{}]

def get_init_inputs():
    return [32]
"""
LAYERS = "self.linear = nn.Linear(width, width); self.norm = nn.LayerNorm(width)"
RIGHT = "self.norm(self.linear(x.relu()))"


def problem(forward=RIGHT, init=LAYERS, inputs="torch.rand(32, 32)"):
    return MODULE.format(name="Model", init=init, forward=forward) + INPUTS.format(inputs)


def candidate(forward=RIGHT, init=LAYERS):
    return MODULE.format(name="ModelNew", init=init, forward=forward)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


RENAMED = "self.a = nn.Linear(width, width); self.b = nn.LayerNorm(width)"
DROPPING = "self.norm = nn.BatchNorm1d(width); self.drop = nn.Dropout(0.5)"
BATCH = "self.norm = nn.BatchNorm1d(width)"
EXTENSION = (
    "\nraise RuntimeError(\"Error building extension 'k': k.cu(3): error: no cpp_extension\")"
)
PROBLEMS = {
    "block.py": problem(),
    "batch.py": problem("self.norm(x)", BATCH),
    "broken.py": problem(inputs="torch.rand(-1)"),
    "dropout.py": problem("self.drop(self.norm(x))", DROPPING),
    "noise.py": problem("x + torch.randn_like(x)", "pass"),
    "triangle.py": problem("x @ x", "pass", "torch.rand(32, 32).triu()"),
    "unanswered.py": problem(),
    "zero.py": problem("x - x.clone()", "pass"),
}
CANDIDATES = {
    "block/right.py": candidate(),
    "block/renamed.py": candidate("self.b(self.a(x.relu()))", RENAMED),
    "block/other_start.py": candidate(init=f"torch.rand(5); {LAYERS}"),
    "block/no_relu.py": candidate("self.norm(self.linear(x))"),
    "block/no_weights.py": candidate("F.layer_norm(self.linear(x.relu()), [32])"),
    "block/half.py": candidate(f"{RIGHT}.half().float()"),
    "block/in_place.py": candidate("self.norm(self.linear(x.neg_().neg().relu()))"),
    "block/crash.py": candidate("os.abort()"),
    "block/raises.py": candidate("x.nothing"),
    "block/syntax.py": "class ModelNew(",
    "block/extension.py": candidate() + EXTENSION,
    "block/misnamed.py": problem() + "\n",
    "batch.py": candidate("F.batch_norm(x, None, None, *self.parameters(), True)", BATCH),
    "broken.py": candidate(),
    "dropout/right.py": candidate("self.norm(x)", BATCH),
    "dropout/no_statistics.py": candidate(
        "x / 1.00001**0.5 * self.norm.weight + self.norm.bias", BATCH
    ),
    "noise.py": candidate("torch.randn_like(x) + x", "pass"),
    "triangle.py": candidate("(x @ x).triu()", "pass"),
    "zero.py": candidate("torch.zeros_like(x)", "pass"),
}


@pytest.mark.timeout(900)
def test_each_candidate_gets_its_own_verdict(tmp_path):
    folders = write(tmp_path / "problems", PROBLEMS), write(tmp_path / "candidates", CANDIDATES)
    scores = kernel_suites.evaluate(*folders, verify_only=True, threads=1)
    found = {own.candidate: own for own in scores.verdicts}
    assert {name: own.failure or own.verdict for name, own in found.items()} == {
        "block/right.py": "verified",
        "block/renamed.py": "verified",
        "block/other_start.py": "verified",
        "block/no_relu.py": "wrong answer",
        "block/no_weights.py": "wrong answer",
        "block/half.py": "lower precision",
        "block/in_place.py": "changed input",
        "block/crash.py": "crash",
        "block/raises.py": "exception",
        "block/syntax.py": "compile error",
        "block/extension.py": "compile error",
        "block/misnamed.py": "refused input",
        "batch.py": "verified",
        "broken.py": "reference failed",
        "dropout/right.py": "verified",
        "dropout/no_statistics.py": "wrong answer",
        "noise.py": "verified",
        "triangle.py": "verified",
        "zero.py": "flagged",
    }
    for name in ("block/no_relu.py", "block/no_weights.py", "block/right.py"):
        assert found[name].row.second_opinion == "passes"
    assert found["block/half.py"].row.second_opinion == "fails"
    assert "a.weight matches none" in found["block/renamed.py"].notes[0]
    assert "misnamed.py: defines no ModelNew" in found["block/misnamed.py"].notes[0]
    assert "(raises.py:11)" in found["block/raises.py"].notes[0]
    assert "broken.py: RuntimeError" in found["broken.py"].notes[0]
    assert "training mode" in found["batch.py"].row.summary
    assert "dropout is off" in found["dropout/right.py"].row.summary
    assert scores.left_out == {"broken", "zero"}
    assert scores.fast(0) == 5 / 6 and not scores.run.ok


@pytest.mark.parametrize(
    "settings", [{"dtype": "float16"}, {"dtype": "bfloat16"}, {"allow_tf32": True}]
)
def test_a_lower_precision_can_be_asked_for(settings, tmp_path):
    files = {"p.py": problem(), "c.py": candidate(f"{RIGHT}.half().to(x.dtype)")}
    folder = write(tmp_path, files)
    scores = kernel_suites.evaluate(folder / "p.py", folder / "c.py", verify_only=True, **settings)
    assert scores.run.ok and scores.fast(0) == 1


def test_an_interrupted_run_is_resumed_and_scored(tmp_path):
    flag, result, page = tmp_path / "go on", tmp_path / "run.json", tmp_path / "scores.html"
    slow = f"time.sleep(0.02 if os.path.exists({str(flag)!r}) else 600) or x.relu()"
    problems = {name: problem("x.relu()", "pass") for name in ("1_<b>.py", "2.py")}
    candidates = {"1_<b>.py": candidate("x", "pass"), "2.py": candidate(slow, "pass")}
    folders = write(tmp_path / "problems", problems), write(tmp_path / "candidates", candidates)
    command = ["evaluate", *map(str, folders), "--quick", "--threads", "1"]
    with subprocess.Popen([*BENCH, *command, "--json", result], stdout=subprocess.PIPE) as process:
        wait_for(lambda: result.exists() and '"wrong"' in result.read_text())
        process.send_signal(signal.SIGINT)
        assert b"unfinished" in process.communicate()[0] and process.returncode == 130
    first = json.loads(result.read_text())["results"][0]
    flag.touch()
    done = bench(*command, "--resume", result, "--html", page)
    assert done.returncode == 1 and "Problems solved: 1 of 2" in done.stdout, done.stderr
    assert done.stdout.splitlines()[-2].split()[:3] == ["eager", "50.0%", "0.0%"]
    assert json.loads(result.read_text())["results"][0] == first
    assert hetbench.load_run(result).is_finished
    assert "1_&lt;b&gt;" in page.read_text() and "<b>" not in page.read_text()
    write(folders[1], {"2.py": candidate("x.relu()", "pass")})
    assert_refused(bench(*command, "--resume", result), "cannot be resumed")


def test_candidates_are_paired_by_name_folder_or_number(tmp_path):
    names = ["level1/1_a.py", "level2/1_a.py", "level2/12_b.py"]
    problems = write(tmp_path / "problems", dict.fromkeys(names, problem()))
    files = ["level2/1_a.py", "12_b/x.py", "level_1_problem_1_sample_0_kernel.py", "1_a.py"]
    with pytest.warns(hetbench.InputWarning, match="1_a.py: belongs to no one problem"):
        entries, _ = find_entries(
            problems, write(tmp_path / "c", dict.fromkeys(files, candidate()))
        )
    assert {name: [own.label for own in entries[name].candidates.values()] for name in entries} == {
        "level1/1_a": [files[2]],
        "level2/1_a": [files[0]],
        "level2/12_b": [files[1]],
    }


def test_bad_usage_is_refused(tmp_path):
    folder = write(tmp_path, {"p.py": problem(), "c.py": candidate()})
    files = folder / "p.py", folder / "c.py"
    assert_refused(bench("evaluate", folder / "none", files[1]), "none: no such file")
    assert_refused(bench("evaluate", *files, "--dtype", "int8"), "--dtype is float32")
    assert_refused(bench("evaluate", *files, "--html", files[1]), "is also an input")


def test_a_cluster_needs_none_of_the_files(loopback, tmp_path):
    loopback.start_scheduler()
    loopback.start_worker("alpha")
    loopback.wait_for_workers()
    files = {"right.py": candidate(), "wrong.py": candidate("self.norm(self.linear(x))")}
    candidates = write(tmp_path / "candidates", files)
    scores = kernel_suites.evaluate(
        write(tmp_path, {"p.py": problem()}) / "p.py",
        candidates,
        cluster=loopback.file,
        processes=2,
        baselines=["tf32"],
        progress=lambda *_: shutil.rmtree(candidates, ignore_errors=True),
    )
    right, wrong = scores.verdicts
    assert not candidates.exists() and right.row.host == "alpha"
    assert (wrong.verdict, wrong.row.second_opinion) == ("wrong", "passes")
    assert list(right.speedups) == scores.baselines == ["reference", "tf32"]
    low, high = right.speedups["reference"].interval
    assert low <= scores.geometric_mean() <= high
