"""asv on a repository whose plugin is one file, set up as docs/continuous.md says."""

import json
import os
import re
import subprocess
import sys

from support import ROOT

PLUGIN = """
import hetbench
plugin = hetbench.Benchmark("double")
plugin.inputs(lambda rng: rng.random(5))
plugin.reference(lambda x: 2 * x)
plugin.variant("cpu", name="fast")(lambda x: {} * x)
"""
SUITE = "from hetbench.history.suite import add_benchmarks\nadd_benchmarks(globals(), 'double.py')"


def test_each_commits_own_file_is_measured(tmp_path):
    def run(*command):
        variables = {"HOME": str(tmp_path), "HETBENCH_ASV_PROCESSES": "1"}
        options = {"cwd": tmp_path, "env": os.environ | variables, "stdin": subprocess.DEVNULL}
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    (conf,) = re.findall(r"```json\n(.*?)```", (ROOT / "docs/continuous.md").read_text(), re.S)
    (tmp_path / "asv.conf.json").write_text(conf)
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks/__init__.py").touch()
    (tmp_path / "benchmarks/kernels.py").write_text(SUITE)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.org")
    run(*git, "init")
    for factor in (None, 3, 2):  # no plugin yet, a wrong variant, and a right one
        if factor:
            (tmp_path / "double.py").write_text(PLUGIN.format(factor))
        run(*git, "add", ".")
        run(*git, "commit", "--message=change")
    (tmp_path / "double.py").write_text("an uncommitted edit")
    done = run(sys.executable, "-m", "asv", "run", "ALL", "-b", "double__fast.*total")
    assert done.returncode == 2, done.stdout + done.stderr
    assert done.stdout.count("uncommitted edits") == 1
    times = []
    for commit in run(*git, "rev-list", "--reverse", "HEAD").stdout.split():
        (path,) = tmp_path.glob(f".asv/results/*/{commit[:8]}-*.json")
        (columns,) = json.loads(path.read_text())["results"].values()
        times.append(str(columns[0] and columns[0][0]))
    assert times[:2] == ["nan", "None"] and float(times[2]) > 0, done.stdout + done.stderr
