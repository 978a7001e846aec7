"""The lanes in which a tuner's trials run."""

import os
import time
from dataclasses import replace
from pathlib import Path

import pytest

import hetbench
from hetbench.session import screening
from hetbench.session.screening import Screening


@pytest.fixture
def screen(tmp_path, monkeypatch):
    """Screens a set-up function's values of `number` in two lanes, and gives the rows in order."""
    monkeypatch.setattr(screening, "usable_cores", lambda: 2)
    monkeypatch.setattr(screening, "HOPELESS_FACTOR", 1e9)
    monkeypatch.chdir(tmp_path)

    def run(set_up, numbers, *, as_gpu=False):
        plugin = hetbench.Benchmark("same")
        plugin.inputs(lambda rng: {"x": rng.integers(9, size=9)})
        plugin.reference(lambda x: x + 0)
        plugin.variant("cpu", name="v", setup=True)(set_up)
        rows = []
        with hetbench.Session(timeout=60) as session:
            task = session.load(plugin)
            candidates = [task.add("v", options={"number": number}) for number in numbers]
            for trial in (candidate.trial for candidate in candidates):
                device = replace(trial.opening.device, is_gpu=as_gpu)
                trial.opening = replace(trial.opening, device=device)
            rule = Screening("total")
            task.screen(iter(candidates), rule, lambda c: rows.append(c.to_row()), lambda: False)
        return [(row.options["number"], row.failure) for row in rows]

    return run


def test_a_lane_compiles_beside_the_others_and_is_stopped_while_they_are_timed(screen, tmp_path):
    def set_up(number=0):
        def note(text):
            with Path("log").open("a") as log:
                log.write(text)

        while number == 1 and not Path("last").exists():  # as long as all the other trials take
            note(".")
            time.sleep(0.0005)
        while number > 1 and "." not in Path("log").read_text():
            time.sleep(0.01)
        if number == 4:
            Path("last").touch()

        def call(x):
            time.sleep(0.003)
            note(str(number))
            return x + 0

        return call

    assert sorted(screen(set_up, range(5))) == [(number, None) for number in range(5)]
    log = (tmp_path / "log").read_text()
    for number in "23":
        # The first call is part of the set-up, and the signal may still be on its way in the next.
        third = [place for place, mark in enumerate(log) if mark == number][2:]
        assert "." not in log[third[0] : third[-1]]


def test_on_a_gpu_a_trial_is_repeated_if_a_long_kernel_may_have_run_meanwhile(screen):
    def set_up(number=0):
        Path(f"begun-{number}").touch()
        while number == 1 and not Path("begun-3").exists():
            time.sleep(0.01)
        while number == 2 and not Path("begun-1").exists():
            time.sleep(0.01)
        return lambda x: time.sleep(0.03 if number == 1 else 0) or x + 0

    numbers = [number for number, _ in screen(set_up, range(4), as_gpu=True)]
    assert numbers[:2] == [0, 2] and 2 in numbers[numbers.index(1) :]


def test_a_trial_that_lacks_memory_beside_another_lane_runs_again_alone(screen):
    def set_up(number=0):
        import psutil

        siblings = psutil.Process(os.getppid()).children()
        if number == 2 or (number == 1 and len(siblings) > 1):
            raise MemoryError
        return lambda x: x + 0

    assert dict(screen(set_up, range(4))) == {0: None, 1: None, 2: "out of memory", 3: None}


def test_a_process_that_one_trial_has_spoiled_fails_no_other(screen):
    def set_up(number=0):
        if number == 1 or "SPOILED" in os.environ:  # as after a fault on a GPU
            os.environ["SPOILED"] = "1"
            raise RuntimeError("the context is lost")
        return lambda x: x + 0

    assert dict(screen(set_up, range(8))) == dict.fromkeys(range(8)) | {1: "exception"}
