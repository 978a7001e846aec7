from hetbench.support import progress


def test_in_a_pipe_no_line_is_printed_twice(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0)
    with progress.show_progress("starting") as report:
        for done, activity in [(1, "a"), (1, "a"), (1, "b"), (1, "a"), (2, "a")]:
            report(done, 4, activity)
    assert capsys.readouterr().err.splitlines() == ["a: 25% done", "b: 25% done", "a: 50% done"]
