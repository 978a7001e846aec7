"""The shell steps of a scaffolded plugin's workflow, run as GitHub Actions runs them."""

import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import yaml

from hetbench.scaffold import write_plugin
from support import git, require_program

# In place of the scaffold's kernel, so that a commit can choose its time and its answer.
HOOKS = """
import time
from hetbench import Benchmark
benchmark = Benchmark("my-plugin")
benchmark.inputs(lambda rng: rng.random(5))
benchmark.reference(lambda x: 2 * x)
benchmark.variant("cpu", name="work")(lambda x: time.sleep({}) or {} * x)
"""
GOOD, SLOW, WRONG = (HOOKS.format(*settings) for settings in [(0.002, 2), (0.05, 2), (0.002, 3)])
OTHER_JOB = """#!/bin/sh
rm "$0"
tree=$(printf '100644 blob %s\\tother.txt' "$(git hash-object -w README.md)" | git mktree)
git push origin "$(git commit-tree -m other "$tree"):refs/heads/bench-results"
"""
WORKFLOW = ".github/workflows/hetbench.yml"


class Runner:
    """A clone, and an environment that has hetbench and its libraries from this one."""

    def __init__(self, folder):
        self.folder, self.clone, self.summary = folder, folder / "clone", folder / "summary.md"
        write_plugin("my-plugin", self.clone)
        self.workflow = yaml.safe_load((self.clone / WORKFLOW).read_text())
        jobs = self.workflow["jobs"]
        steps = [step for job in jobs.values() for step in job["steps"] if "run" in step]
        self.scripts = [step["run"] for step in steps]
        self.steps = {step["name"]: step for step in steps}
        git(folder, "init", "--bare", "origin")
        git(self.clone, "init")
        git(self.clone, "remote", "add", "origin", folder / "origin")
        venv.create(folder / "venv", symlinks=True)
        site = sysconfig.get_path("purelib", "venv", {"base": folder / "venv"})
        Path(site, "outer.pth").write_text("\n".join(sys.path))
        for command, module in {"bench": "hetbench", "asv": "asv"}.items():
            (script := folder / "venv/bin" / command).touch(0o755)
            script.write_text(f'#!/bin/sh\nexec python -m {module} "$@"\n')
        self.commit(GOOD)

    def commit(self, hooks):
        (self.clone / "src/my_plugin/hooks.py").write_text(hooks)
        git(self.clone, "add", ".")
        git(self.clone, "commit", "--allow-empty", "--message=change")
        return git(self.clone, "rev-parse", "HEAD")

    def run(self, step, status=0, **variables):
        self.summary.write_text("")
        variables = self.workflow["env"] | self.steps[step].get("env", {}) | variables
        variables |= {
            "PATH": f"{self.folder}/venv/bin{os.pathsep}{os.environ['PATH']}",
            "GITHUB_STEP_SUMMARY": str(self.summary),
            "HOME": str(self.folder),
            "HETBENCH_ASV_PROCESSES": "1",
            "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this as --no-build-isolation
            "PIP_NO_INDEX": "1",
        }
        options = {"cwd": self.clone, "env": os.environ | variables, "stdin": subprocess.DEVNULL}
        command = ["bash", "-e", "-c", self.steps[step]["run"]]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return self.summary.read_text() + done.stderr


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)


def test_the_steps_are_plain_bash(runner):
    assert not any("${{" in script for script in runner.scripts)  # which would let text in as code


def test_actionlint_accepts_the_workflow(runner):
    command = [require_program("actionlint"), WORKFLOW]
    done = subprocess.run(command, cwd=runner.clone, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_a_fork_gets_the_same_settings_and_no_measurement_waits_in_a_group(runner):
    assert not re.search(r"\b(vars|secrets)\.", (runner.clone / WORKFLOW).read_text())
    jobs = runner.workflow["jobs"]
    assert not any("concurrency" in one for one in (runner.workflow, jobs["gate"], jobs["history"]))


def test_pull_requests_are_gated_and_the_main_branch_keeps_its_history(runner):
    runner.run("Install")
    runner.run("Check the plugin")

    def gate(before, after, status, **variables):
        """The target moves on to `before`, after the pull request has branched off."""
        start, target = runner.commit(GOOD), runner.commit(before)
        git(runner.clone, "checkout", "--detach", start)
        tip = runner.commit(after)
        merge = git(runner.clone, "commit-tree", "-p", target, "-p", tip, "-m.", "HEAD^{tree}")
        git(runner.clone, "checkout", merge)
        variables = {"BENCH_FLAGS": "--inputs 1", **variables}
        return runner.run("Compare with the base", status, **variables)

    assert "**1 slower**" in gate(GOOD, SLOW, 1)
    assert "**1 broken**" in gate(GOOD, WRONG, 1)
    assert "**1 mended**" in gate("a syntax error", GOOD, 0)
    assert "no such commit" in gate(GOOD, GOOD, 2, BASE="0" * 40)
    assert "| work |" in gate(GOOD, GOOD, 0, BENCH_FLAGS="--quick")
    assert git(runner.clone, "status", "--porcelain") == ""

    # Just before the first push, another job starts the history.
    (hook := runner.clone / ".git/hooks/pre-push").write_text(OTHER_JOB)
    hook.chmod(0o755)
    commits = []
    for _ in range(2):
        commits.append(runner.commit(GOOD))
        git(runner.clone, "clean", "-ffdx", ".asv/results")  # as a new checkout
        runner.run("Add this commit to the history")
    git(runner.clone, "clean", "-ffdx", ".asv/results")
    runner.run("Build the site")
    stored = git(runner.folder / "origin", "ls-tree", "-r", "--name-only", "bench-results")
    site = (runner.clone / ".asv/html/index.json").read_text()
    assert "other.txt" in stored and "pyproject.toml" not in stored
    assert all(commit[:8] in stored and commit in site for commit in commits)
