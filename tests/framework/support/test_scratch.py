import os
import subprocess
import sys

from hetbench import write_whole
from hetbench.support import scratch
from hetbench.support.scratch import scratch_folder

WRITER = """
import os, sys
from hetbench import write_whole
from hetbench.support.scratch import scratch_folder

with scratch_folder(sys.argv[1]) as folder, write_whole(f"{sys.argv[1]}/out"):
    (folder / "input").touch()
    if os.fork() == 0:
        sys.exit()  # which unwinds both blocks in the child
    os.wait()
    print(folder, flush=True)
    sys.stdin.read()
"""


def test_a_scratch_folder_is_private_and_is_deleted(tmp_path):
    with scratch_folder(tmp_path) as folder:
        assert (folder.stat().st_mode & 0o777, list(folder.iterdir())) == (0o700, [])
        (folder / "file").touch()
    assert not list(tmp_path.iterdir())


def test_the_next_run_deletes_what_a_killed_one_left_and_nothing_of_a_live_one(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline()
        with scratch_folder(tmp_path):
            pass
        assert len(list(tmp_path.rglob("*"))) == 4  # a folder, its file and its lock, and a draft
        writer.kill()
    with write_whole(tmp_path / "other"):
        pass
    assert list(tmp_path.iterdir()) == [tmp_path / "other"]


def test_another_hosts_draft_is_deleted_only_when_it_is_old(tmp_path):
    (draft := tmp_path / ".hetbench-elsewhere.part").touch()
    scratch.sweep(tmp_path)
    assert draft.exists()
    os.utime(draft, (1, 1))
    scratch.sweep(tmp_path)
    assert not draft.exists()
