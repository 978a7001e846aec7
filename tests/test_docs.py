import re
import subprocess
import sys

from support import ROOT


def test_the_python_example_runs(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/comparing.md").read_text(), re.S)
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output.count("verified") == 2
    assert (tmp_path / "run.json").exists()


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*$", (ROOT / "README.md").read_text(), re.M)
    assert command in (ROOT / ".ci/run").read_text()
