import re
import subprocess
import sys

import pytest

from support import ROOT, require


def test_the_python_example_runs(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/comparing.md").read_text(), re.S)
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output.count("verified") == 2
    assert (tmp_path / "run.json").exists()


def test_the_session_example_runs():
    pytest.importorskip("torch")
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/sessions.md").read_text(), re.S)
    right, wrong = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert right.startswith("verified None 0.0 ") and wrong.startswith("wrong wrong answer ")


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*$", (ROOT / "README.md").read_text(), re.M)
    assert command in (ROOT / ".ci/run").read_text()


def test_the_triton_example_is_at_most_15_lines_and_is_verified(tmp_path):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/functions.md").read_text(), re.S)[0]
    assert len(code.splitlines()) <= 15
    require("cuda")
    pytest.importorskip("triton")
    kernel = (ROOT / "examples/softmax_triton.py").read_text()
    (script := tmp_path / "softmax.py").write_text(
        f"{kernel}{code}print(hetbench.compare(softmax, quick=True))"
    )
    assert subprocess.check_output([sys.executable, script], text=True).count("verified") == 2


def test_every_link_within_the_docs_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        prose = re.sub(r"(?s)```.*?```", "", page.read_text())
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            slugs = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
            assert anchor in slugs, (page.name, name, anchor)
