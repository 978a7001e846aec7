import threading

import pytest

from hetbench import hold_lock
from hetbench.support import locks, progress


def test_a_wait_is_shown_as_progress_and_a_free_lock_shows_nothing(tmp_path, monkeypatch):
    shown, events = threading.Event(), []
    monkeypatch.setattr(locks, "WAIT_SECONDS", 0.01)
    monkeypatch.setattr(progress.Progress, "__call__", lambda *_: shown.set())

    def second():
        with hold_lock(tmp_path / "lock", "waiting"):
            events.append("second")

    with pytest.raises(KeyError), hold_lock(tmp_path / "lock", pytest.fail):
        (thread := threading.Thread(target=second)).start()
        assert shown.wait(60)
        events.append("first")
        raise KeyError
    thread.join()
    assert events == ["first", "second"]
