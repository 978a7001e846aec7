"""The cache is private, keeps to its limit, and never evicts what is in use or is not ours."""

import os
import random
import stat
import subprocess
import sys

import pytest

import hetbench
from hetbench import InputError, cache_folder, cache_path
from hetbench.support.cache_entries import cache_limit, cache_session, evict
from in_process import bench_in_process
from support import ROOT, assert_refused, bench, require, wait_for

DIGEST = "ab" * 32
PLUGIN = """
import numpy as np
import hetbench

toy = hetbench.Benchmark("toy", cache_answers=True)
toy.inputs(lambda rng: rng.random(100_000))
toy.reference(lambda x: 2 * x)
toy.variant("cpu", name="add")(lambda x: x + x)
"""
# The parent ends at once. Its child waits until standard input is closed.
FORKED_USER = """
import os, sys, hetbench
hetbench.cache_path("answers", "kept.npz").write_text("x")
(hetbench.cache_folder("whole") / "file").write_text("x")
ready, signal = os.pipe()
if os.fork() == 0:
    os.write(signal, b"x")
    sys.stdin.read()
    os._exit(0)
os.read(ready, 1)
"""


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def write(path, size=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    return path


def open_to_all(folder):
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)


def test_a_new_cache_is_private(empty_cache):
    folder = cache_folder("plugin", "key")
    assert {mode(path) for path in (empty_cache, folder.parent, folder)} == {0o700}


def test_an_open_cache_is_closed_by_any_use(empty_cache):
    answer = write(empty_cache / "answers" / f"{DIGEST}.npz")
    open_to_all(empty_cache)
    cache_folder("numba", "key")
    assert mode(empty_cache) == mode(answer.parent) == 0o700


def test_the_users_own_files_beside_the_cache_are_left_alone(empty_cache):
    names = ("notes.txt", "c/main.c", f"store/{DIGEST}")
    own = [write(empty_cache / name) for name in names]
    old = write(empty_cache / "answers" / f"{DIGEST}.npz")
    open_to_all(empty_cache)
    with cache_session():
        new = write(cache_path("plugin", "file"))
    assert mode(old.parent) == mode(new.parent) == 0o700
    assert {mode(path.parent) & 0o005 for path in own} == {0o005}
    assert bench_in_process("cache", "--clear").returncode == 0
    assert [path.exists() for path in (*own, old, new)] == [True] * 3 + [False] * 2


@pytest.mark.parametrize("parts", [("..",), ("a", "..", ".."), ("/tmp",), ("",)])
def test_nothing_outside_the_cache_becomes_an_entry(empty_cache, parts):
    with pytest.raises(InputError, match="inside the cache"):
        cache_folder(*parts)


@pytest.mark.parametrize("seed", range(5))
def test_what_was_used_longest_ago_goes_first(empty_cache, monkeypatch, seed):
    rng, uses = random.Random(seed), []
    monkeypatch.setenv("HETBENCH_CACHE_LIMIT", "4kB")
    for moment in range(30):
        name = rng.choice("abcdefg")
        uses = [*(used for used in uses if used != name), name][-4:]
        with cache_session():
            write(cache_path("kind", f"{name}.one"), 500)
            write(cache_path("kind", f"{name}.two"), 500)
            os.utime(empty_cache / ".hetbench" / f"kind%2F{name}", (moment, moment))
        assert sorted(path.stem for path in empty_cache.glob("kind/*")) == sorted(uses * 2)


def test_asking_for_an_entry_renews_it(empty_cache):
    with cache_session():
        first, second = (write(cache_path("kind", name), 100) for name in "ab")
    os.utime(empty_cache / ".hetbench/kind%2Fa", (1, 1))
    os.utime(empty_cache / ".hetbench/kind%2Fb", (2, 2))
    with cache_session():
        cache_path("kind", "a")
    evict(empty_cache, 100)
    assert (first.exists(), second.exists()) == (True, False)


def test_an_entry_over_the_limit_lasts_while_in_use_and_pushes_out_nothing(
    empty_cache, monkeypatch
):
    monkeypatch.setenv("HETBENCH_CACHE_LIMIT", "1000")
    with cache_session():
        huge = write(cache_path("kind", "huge"), 2000)
        with cache_session():
            cache_path("kind", "huge")
        assert "in use" in bench("cache", "--clear").stdout
        evict(empty_cache, 0)
        assert huge.exists()
        small = write(cache_path("kind", "small"))
        os.utime(empty_cache / ".hetbench/kind%2Fsmall", (1, 1))
    assert (small.exists(), huge.exists()) == (True, False)


def test_a_forked_child_keeps_its_entries_after_its_parent_has_ended(empty_cache):
    def files_after_clearing():
        evict(empty_cache, 0)
        return sorted(path.name for path in empty_cache.glob("[!.]*/*"))

    with subprocess.Popen([sys.executable, "-c", FORKED_USER], stdin=subprocess.PIPE) as parent:
        assert parent.wait() == 0
        assert files_after_clearing() == ["file", "kept.npz"]
    wait_for(lambda: not files_after_clearing())


def test_comparisons_keep_to_the_limit_and_the_command_shows_and_clears_it(
    empty_cache, tmp_path, monkeypatch
):
    (plugin := tmp_path / "toy.py").write_text(PLUGIN)
    monkeypatch.setenv("HETBENCH_CACHE_LIMIT", "2MB")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or bytecode may fill the cache
    for seed in (0, 10):
        assert hetbench.compare(plugin, quick=True, seed=seed).ok
    assert len(list(empty_cache.glob("answers/*"))) == 2  # of 0.8 MB each
    shown = bench_in_process("cache").stdout
    assert shown.startswith(f"{empty_cache}: ")
    assert "limit of 2.0 MB" in shown
    assert "1.6 MB  answers" in shown
    assert "answers" not in bench_in_process("cache", "--clear").stdout
    assert not list(empty_cache.glob("answers/*"))


def test_limits_are_read_as_people_write_them(monkeypatch):
    for text, size in {"0": 0, "500M": 5e8, "1.5 GB": 1.5e9, "2gib": 2 << 30, "": 2e10}.items():
        monkeypatch.setenv("HETBENCH_CACHE_LIMIT", text)
        assert cache_limit() == size
    for text in ("lots", "-1", "1,5GB"):
        monkeypatch.setenv("HETBENCH_CACHE_LIMIT", text)
        assert_refused(bench_in_process("list"), f"HETBENCH_CACHE_LIMIT={text}", "500MB")


def test_the_commands_run_with_a_home_that_cannot_be_written(tmp_path):
    require("opencl")
    hidden = ("HETBENCH_CACHE", "XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    (tmp_path / "file").touch()  # not even root can make a folder in a file
    environment |= {"HOME": str(tmp_path / "file/home"), "TMPDIR": str(tmp_path)}
    (cache := tmp_path / f"hetbench-cache-{os.geteuid()}").mkdir()
    (cache / "numba").symlink_to(cache_path("numba", "any").parent)  # saves compiling
    reads, sequences = (
        ROOT / "tests/plugins" / name / "inputs" for name in ("align_bwamem", "motif_pb")
    )
    for command in (
        ("align", reads / "ref.fa", reads / "ok.fq", "--variant=cpu"),
        ("index", reads / "ref.fa", "-p", tmp_path / "index"),
        ("motif", sequences / "clean.fa", "-l8", "--variant=cpu"),
        ("compare", "--plugin=motif_pb", "-pbases=60", "--variant=opencl", "--quick"),
    ):
        done = bench(*command, env=environment, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
    assert list(cache.glob("answers/*"))
    assert mode(cache) == 0o700


def test_another_users_folder_in_tmpdir_is_not_taken_as_the_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("HETBENCH_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(InputError, match="another user's"):
        cache_folder("numba", "key")
