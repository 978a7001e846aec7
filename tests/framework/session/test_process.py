import json
import os
import signal
import subprocess

import pytest

from support import BENCH, TOYS, is_dead, wait_for

STARTS_CHILDREN = """
import hetbench, pathlib, subprocess, time
toy = hetbench.Benchmark("toy")
toy.inputs(lambda rng: rng.random(3))
toy.reference(lambda x: x + 1)

@toy.variant("cpu")
def hangs(x):
    pids = [subprocess.Popen(["sleep", "999"], start_new_session=own).pid for own in (0, 1)]
    pids.append(int(subprocess.check_output("setsid sleep 999 >&- & echo $!", shell=True)))
    pathlib.Path("draft").write_text(" ".join(map(str, pids)))
    pathlib.Path("draft").rename("children")
    time.sleep(999)
"""


@pytest.fixture
def hung(tmp_path):
    """A comparison that has finished one row and whose second hangs, with that worker's pid."""
    marker = tmp_path / "pid"
    arguments = [
        "--variant=reference",
        "--variant=hangs",
        "--quick",
        "--json",
        tmp_path / "run.json",
    ]
    with subprocess.Popen(
        [*BENCH, "compare", "--plugin", TOYS / "faulty.py", *arguments],
        env={**os.environ, "FAULTY_PID_FILE": str(marker), "TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as parent:
        wait_for(lambda: marker.exists() and marker.read_text().endswith("\n"))
        yield parent, int(marker.read_text())
        parent.kill()


def test_a_worker_dies_with_its_killed_parent(hung):
    parent, worker = hung
    assert not is_dead(worker)
    parent.kill()
    wait_for(lambda: is_dead(worker))


def test_a_killed_parent_leaves_no_child_of_a_variant_running(tmp_path):
    (tmp_path / "toy.py").write_text(STARTS_CHILDREN)
    with subprocess.Popen([*BENCH, "compare", "--plugin=toy.py"], cwd=tmp_path) as parent:
        wait_for((tmp_path / "children").exists)
        children = (tmp_path / "children").read_text().split()
        assert [is_dead(pid) for pid in children] == [False] * 3
        parent.kill()
    wait_for(lambda: all(map(is_dead, children)))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_someone_elses_signal_leaves_the_row_unfinished(hung, tmp_path, stop):
    parent, worker = hung
    os.kill(worker, stop)
    assert parent.wait() == 1
    row = json.loads((tmp_path / "run.json").read_text())["results"][-1]
    assert (row["status"], row["failure"], row["finished"]) == ("unfinished", "killed", False)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_stops_the_worker_and_keeps_finished_rows(hung, tmp_path, stop):
    parent, worker = hung
    parent.send_signal(stop)
    output, _ = parent.communicate()
    assert parent.returncode == 130
    assert is_dead(worker)
    assert "verified" in output
    assert not list(tmp_path.glob("hetbench-*"))
    saved = json.loads((tmp_path / "run.json").read_text())
    assert saved["interrupted"]
    assert [(row["variant"], row["status"]) for row in saved["results"]] == [
        ("reference", "verified")
    ]
