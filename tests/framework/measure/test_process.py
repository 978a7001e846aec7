import json
import os
import signal
import subprocess

import pytest

from support import BENCH, TOYS, is_dead, wait_for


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
