import threading

import pytest

from hetbench import DeviceInfo
from hetbench.session.workers import locks


def gpu(backend, identity="0000:01:00"):
    return DeviceInfo(f"{backend}:0", backend, "a GPU", identity, True, 1, 1)


def test_a_gpu_has_one_lock_through_either_back_end(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LOCK_FOLDER", tmp_path)
    events, is_waiting = [], threading.Event()

    def second_run():
        with locks.lock_gpu(gpu("opencl"), lambda _: is_waiting.set()):
            events.append("second")

    with locks.lock_gpu(gpu("cuda"), pytest.fail):
        with locks.lock_gpu(gpu("cuda", "0000:02:00"), pytest.fail):
            events.append("another GPU")
        (thread := threading.Thread(target=second_run)).start()
        assert is_waiting.wait(60)
        events.append("first")
    thread.join()
    assert events == ["another GPU", "first", "second"]
