"""What each release offered is still there. Each folder here is named for a release's commit."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import hetbench
from hetbench.history.environment import Borrowing
from in_process import bench_in_process
from record import surface
from support import install, require, with_path

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.txt"))


def test_every_name_flag_field_and_digest_is_kept():
    facts = set(surface())
    required = dict(fact.split(" requires ") for fact in facts if " requires " in fact)

    def holds(fact):
        """An argument may become optional, and never the other way round."""
        name, _, before = fact.partition(" requires ")
        if before and name in required:
            return {*required[name].split(", ")} <= {*before.split(", "), "nothing"}
        return fact in facts

    assert RELEASES
    for release in RELEASES:
        recorded = (release / "surface.txt").read_text().splitlines()
        assert [fact for fact in recorded if not holds(fact)] == [], release.name


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_result_file_of_the_release_opens_whole_and_pairs_with_a_new_run(release):
    """`run.json` is from `bench compare --plugin motif_pb -p bases=60`, after `--measure`."""
    require("opencl")
    old = hetbench.load_run(release / "run.json")
    stored = json.loads((release / "run.json").read_text())["results"]
    for before, now in zip(stored, json.loads(json.dumps(old.to_dict()))["results"], strict=True):
        for name, value in before.items():
            is_derived = name.endswith("interval") and value
            assert now[name] == (pytest.approx(value) if is_derived else value), name
    new = hetbench.compare("motif_pb", params={"bases": 60}, variants=["cpu", "opencl"], quick=True)
    compared = {change.row.variant for change in hetbench.diff_runs(old, new) if change.times}
    assert compared == {"cpu", "opencl"}


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_plugin_that_the_release_scaffolded_still_works(
    release, tmp_path, monkeypatch, brief_check
):
    """`scaffold.json` has the files that its `bench new-plugin old` wrote."""
    require("opencl")
    for name, text in json.loads((release / "scaffold.json").read_text()).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    install(tmp_path / "src", "old", old="old.hooks")
    environment = with_path(tmp_path / "src")
    environment |= {"HOME": str(tmp_path), "ASV_PYTHONPATH": environment["PYTHONPATH"]}
    options = {"cwd": tmp_path, "env": environment}
    monkeypatch.syspath_prepend(tmp_path / "src")
    for module in ("old", "old.hooks"):  # of another release's scaffold
        sys.modules.pop(module, None)
    done = bench_in_process("check", "--plugin=old")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "opencl on" in done.stdout

    conf = json.loads((tmp_path / "asv.conf.json").read_text())
    assert conf["environment_type"] == Borrowing.tool_name
    discover = [sys.executable, "-m", "asv", "run", "-E", "existing", "-b", "just-discover"]
    subprocess.run(discover, check=True, stdin=subprocess.DEVNULL, **options)
    names = json.loads((tmp_path / ".asv/results/benchmarks.json").read_text())
    assert set(json.loads((release / "scaffold_benchmarks.json").read_text())) <= set(names)
