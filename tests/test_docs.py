"""The manual's examples run, and its links lead somewhere. CI also builds it as a site."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hetbench
from support import ROOT, git, require, require_program

# .ci/check-install follows the tutorial, which installs packages.
GUIDES = [
    "align_bwamem",
    "cluster",
    "comparing",
    "continuous",
    "evaluating",
    "functions",
    "gate",
    "kernels",
    "libraries",
    "motif_pb",
    "motif_ranking",
    "plugins",
    "profiling",
    "real_size",
    "sessions",
    "tuning",
]
GENERATED = {"api.md", "commands.md"}  # only the site has their headings, and checks links to them


def follow(page, folder):
    variables = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [sys.executable, ROOT / ".ci/follow_guide.py", page]
    options = {"cwd": folder, "env": os.environ | variables, "capture_output": True, "text": True}
    return subprocess.run(command, check=False, **options)


@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_can_be_followed(guide, tmp_path):
    require("opencl")
    if guide in ("evaluating", "libraries", "real_size", "sessions"):
        pytest.importorskip("torch")
    if guide == "align_bwamem":
        pytest.importorskip("pysam")
        require_program("samtools")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Add the examples"]):
        git(tmp_path, *arguments)
    for inputs in ROOT.glob("tests/plugins/*/inputs"):
        shutil.copytree(inputs, tmp_path / inputs.relative_to(ROOT))
    done = follow(ROOT / f"docs/{guide}.md", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "form", ["```sh\n{}\n```\n```text\nyes\n```", "```console\n$ {}\nyes\n```"]
)
@pytest.mark.parametrize(
    ("command", "complaint"),
    [("false", "exited with status 1"), ("true  # exits 1", "exited"), ("echo no", "not printed")],
)
def test_a_guide_that_is_untrue_fails(form, command, complaint, tmp_path):
    (tmp_path / "guide.md").write_text(form.format(command))
    done = follow(tmp_path / "guide.md", tmp_path)
    assert done.returncode == 1 and complaint in done.stderr


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*$", (ROOT / "README.md").read_text(), re.M)
    assert command in (ROOT / ".ci/run").read_text()


def test_the_readmes_example_is_at_most_15_lines_and_gives_its_verdicts(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    assert len(code.splitlines()) <= 15
    require("cuda")
    pytest.importorskip("triton")
    shutil.copy(ROOT / "examples/softmax_triton.py", tmp_path)
    (tmp_path / "mine.py").write_text(code)
    run = hetbench.compare(tmp_path / "mine.py", params={"block": [512, 1024]}, quick=True)
    assert [row.status for row in run.results] == ["verified", "verified", "wrong", "verified"]


def test_every_link_within_the_docs_leads_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        prose = re.sub(r"(?s)```.*?```", "", page.read_text())
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if target.name in GENERATED:
                continue
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            slugs = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
            assert anchor in slugs, (page.name, name, anchor)
