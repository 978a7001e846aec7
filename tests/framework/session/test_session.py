"""`hetbench.Session`: one candidate after another, each in processes of its own."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from multiprocessing.connection import Connection

import numpy as np
import psutil
import pytest

import hetbench
from hetbench import Benchmark, InputError, Session
from hetbench.support import cache_entries
from support import TOYS, absent, require


def doubling(log=None):
    plugin = Benchmark("double")
    plugin.inputs(lambda rng, n=50: {"x": rng.random(n)})

    @plugin.reference
    def reference(x):
        if log:
            with log.open("a") as stream:
                print("reference", file=stream)
        return 2 * x

    return plugin


@pytest.fixture
def session():
    before = set(psutil.Process().children(recursive=True))
    with Session(timeout=30) as session:
        yield session
    assert set(psutil.Process().children(recursive=True)) <= before, "a process was left behind"


def test_candidates_share_the_answers_and_fail_alone(session, tmp_path):
    task = session.load(doubling(tmp_path / "log"), params={"n": 70})
    kinds = {
        "wrong answer": lambda x: 2 * x + 0.5,
        "crash": lambda x: ctypes.string_at(0),
        "exception": lambda x: 1 / 0,
        "out of memory": lambda x: np.empty(1 << 60, np.uint8),
        "compile error": lambda x, device: device.compile_source("not C"),
        "stray write": lambda x, device: ctypes.memset(
            device.host_array(1, x.dtype).ctypes.data, 1, 9
        ),
        "changed input": lambda x: x.sort(),
        None: lambda x: x + x,
    }
    rows, calls = {}, []
    for kind, function in kinds.items():
        rows[kind] = task.add(function, "cpu").verify()
        calls.append(len((tmp_path / "log").read_text().split()))
    assert {kind: row.failure for kind, row in rows.items()} == {kind: kind for kind in kinds}
    assert rows["wrong answer"].largest_error == pytest.approx(0.5)
    right = rows[None]
    assert (right.status, right.items, right.inputs, right.total) == ("verified", 70, 2, None)
    # Two answers, and one calibration for the wrong answer.
    assert calls == [2 + 27] * len(kinds)


def test_a_hang_fails_only_its_candidate():
    with Session(timeout=3) as session:
        task = session.load(doubling())
        assert task.add(lambda x: time.sleep(999), "cpu").sample().failure == "timeout"
        assert task.add(lambda x: x + x, "cpu").sample().total > 0


def test_sampling_verifies_and_each_call_adds_processes(session):
    task = session.load(doubling())
    candidate = task.add(lambda x: x + x, "cpu", name="sum")
    first, second = candidate.sample(), candidate.sample(2, quick=True)
    assert (first.variant, first.inputs, first.process_count) == ("sum", 2, 1)
    assert second.process_count == 3 and second.samples["total"][0] == first.samples["total"][0]
    baseline = task.add("reference").sample(2, quick=True)
    run = hetbench.Run([baseline, second])
    assert run.ok and run.speedup_interval(second, baseline)


def test_a_variant_may_be_marked_after_loading_or_be_a_plugins_own(session):
    task = session.load(plugin := doubling())

    @plugin.variant("cpu")
    def later(x, factor=2):
        return factor * x

    assert task.add(later).verify().status == "verified"
    assert task.add("later", options={"factor": 3}).verify().status == "wrong"
    hooks = session.load(TOYS / "tunable.py")
    assert hooks.add("sliced", options={"step": 7}).verify().status == "wrong"
    assert hooks.add(lambda numbers: {"squares": numbers**2}, "cpu").verify().status == "verified"


def test_bad_usage_is_refused(session):
    task = session.load(TOYS / "tunable.py")
    for call, cause in (
        (lambda: session.load(TOYS / "tunable.py", params={"n": [60, 70]}), "one value"),
        (lambda: task.add("absent"), "unknown variant"),
        (lambda: task.add(lambda x: x), "a back end"),
        (lambda: task.add("sliced", options={"stop": 1}), "unknown option"),
        (lambda: task.add("sliced", options={"step": [1, 2]}), "one value"),
        (lambda: task.add("sliced").sample(0), "at least 1"),
    ):
        with pytest.raises(InputError, match=cause):
            call()


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_workers_are_forked_with_their_library_and_share_nothing_else(session, backend, tmp_path):
    require(backend)
    if not find_spec("torch"):
        absent("torch is not installed")

    def setup():
        torch = sys.modules["torch"]
        was_patched, torch.patched = hasattr(torch, "patched"), True
        facts = (
            id(torch),
            was_patched,
            torch.rand(1).item(),
            np.random.rand(),
            np.empty(99).ctypes.data,
        )
        with (tmp_path / "log").open("a") as log:
            print(*facts, file=log)
        return lambda x: x + x

    task = session.load(doubling())
    for _ in range(2):
        row = task.add(setup, backend, arrays="torch", setup=True).sample(2, quick=True)
        assert row.status == "verified", row.reason
    lines = map(str.split, (tmp_path / "log").read_text().splitlines())
    library, was_patched, from_torch, from_numpy, addresses = map(set, zip(*lines, strict=True))
    assert (len(library), was_patched, len(from_torch), len(from_numpy)) == (1, {"False"}, 4, 4)
    assert len(addresses) > 1


def test_a_library_that_makes_forking_unsafe_is_left_to_the_workers(session, tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    (site / "pandas.py").write_text(
        "import threading, time\n"
        "THREAD = threading.Thread(target=time.sleep, args=[999], daemon=True)\n"
        "THREAD.start()"
    )
    monkeypatch.syspath_prepend(site)
    candidate = session.load(doubling()).add(
        lambda x: x * (1 + __import__("pandas").THREAD.is_alive()), "cpu"
    )
    assert candidate.sample(3, quick=True).process_count == 3


def test_a_variant_may_set_a_librarys_variable_before_it_imports_it(session, tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    (site / "scipy.py").write_text("import os; FACTOR = int(os.environ.get('SCIPY_FACTOR', 1))")
    monkeypatch.syspath_prepend(site)

    def sets_and_imports(x):
        os.environ["SCIPY_FACTOR"] = "2"
        return x * __import__("scipy").FACTOR

    plugin = Benchmark("double")
    plugin.inputs(lambda rng: rng.random(5))
    plugin.reference(sets_and_imports)
    task = session.load(plugin)
    for function in (sets_and_imports, lambda x: x + x):
        row = task.add(function, "cpu").sample(2, quick=True)
        assert (row.status, row.inputs) == ("verified", 2), row.reason


def test_a_worker_serves_on_after_its_variant_has_declined_an_input(session):
    def declines(x):
        raise hetbench.UnsupportedError("not this one")

    task = session.load(doubling())
    trial = task.add(declines, "cpu").trial
    with session.pool.worker(trial.opening) as worker:
        for _ in range(2):
            with pytest.raises(hetbench.HetbenchError, match="not this one"):
                worker.ask(trial.set_up(task.prepared.inputs.folder))


def test_earlier_candidates_leave_no_zombies_and_no_work(empty_cache, session, monkeypatch):
    def starts_a_child():
        subprocess.Popen(["sleep", "999"])
        return lambda x: x + x

    monkeypatch.setattr(cache_entries, "TRIM_SECONDS", 999)
    monkeypatch.setattr(cache_entries, "evict", lambda *_: pytest.fail("it read the whole cache"))
    task = session.load(doubling())
    for _ in range(8):
        assert task.add(starts_a_child, "cpu", setup=True).verify().status == "verified"
    (server,) = (child for child in psutil.Process().children() if child.children())
    assert len(server.children()) <= 4  # the last workers and their children may still be there


def test_a_killed_fork_server_costs_only_the_running_process(session, tmp_path):
    def kills_once(x):
        if not (tmp_path / "done").exists():
            (tmp_path / "done").touch()
            os.kill(os.getppid(), 9)
            time.sleep(999)
        return x + x

    candidate = session.load(doubling()).add(kills_once, "cpu")
    assert [candidate.verify().status for _ in range(2)] == ["unfinished", "verified"]


def test_processes_run_one_at_a_time_in_shuffled_rounds(tmp_path):
    plugin, names = doubling(), list("abcde")

    def logged(name):
        with (tmp_path / "log").open("a") as log:
            running = [p for p in psutil.Process().parent().children() if p.status() != "zombie"]
            print(name, len(running), file=log)
        return lambda x: x + x

    for name in names:
        plugin.variant("cpu", name=name, setup=True)(lambda *, own=[name]: logged(*own))
    assert hetbench.compare(plugin, variants=names, processes=5, quick=True).ok
    order, counts = zip(*map(str.split, (tmp_path / "log").read_text().splitlines()), strict=True)
    rounds = [order[first : first + 5] for first in range(0, 25, 5)]
    assert [sorted(one) for one in rounds] == [names] * 5 and len(set(rounds)) > 1
    assert set(counts) == {"1"}


def test_a_session_closes_while_a_forked_child_of_the_script_lives_on():
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60], daemon=True)
    with Session() as session:
        assert session.load(doubling()).add(lambda x: x + x, "cpu").verify().status == "verified"
        child.start()
    assert child.is_alive(), "closing waited for it"
    child.kill()
    child.join()


@pytest.mark.parametrize("request_name", ["fork", "await_stop", "reap"])
def test_a_session_goes_on_after_ctrl_c_in_a_request_to_the_server(
    session, monkeypatch, request_name
):
    send, task = Connection.send, session.load(doubling())

    def send_and_interrupt(connection, message):
        send(connection, message)
        if isinstance(message, tuple) and message[0] == request_name:
            monkeypatch.setattr(Connection, "send", send)
            raise KeyboardInterrupt

    def checked(send_signal):
        def send_to_a_worker(pid, number):
            assert pid > 1, "the reply to another request was taken for a process's number"
            send_signal(pid, number)

        return send_to_a_worker

    monkeypatch.setattr(os, "kill", checked(os.kill))
    monkeypatch.setattr(os, "killpg", checked(os.killpg))
    monkeypatch.setattr(Connection, "send", send_and_interrupt)
    candidate = task.add(lambda x: x + x, "cpu")
    with pytest.raises(KeyboardInterrupt):
        candidate.verify()
    assert candidate.verify().status == "verified"


def test_ctrl_c_while_a_worker_opens_its_device_ends_that_worker():
    stops = [KeyboardInterrupt]

    def on_activity(activity):
        if activity == "sum on cpu" and stops:
            raise stops.pop()

    with Session(on_activity=on_activity) as session:
        candidate = session.load(doubling()).add(lambda x: x + x, "cpu", name="sum")
        with pytest.raises(KeyboardInterrupt):
            candidate.verify()
        with session.pool.worker(candidate.trial.opening) as worker:
            assert session.pool.neighbours(worker) == 0


def test_a_closed_task_or_session_gives_no_verdict(session):
    for close in (hetbench.Task.close, lambda _: session.close()):
        task = session.load(doubling())
        candidate = task.add(lambda x: x + x, "cpu")
        close(task)
        with pytest.raises(InputError, match="closed"):
            candidate.verify()


def test_only_a_signal_that_a_fault_raises_is_a_crash(session):
    task = session.load(doubling())
    kinds = {signal.SIGBUS: "crash", signal.SIGUSR1: "killed", signal.SIGRTMIN + 1: "killed"}
    for number, kind in kinds.items():
        candidate = task.add(lambda x, *, own=[number]: os.kill(os.getpid(), *own), "cpu")
        assert candidate.verify().failure == kind
