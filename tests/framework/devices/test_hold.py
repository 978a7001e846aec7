"""The clock of `kernel`: its arithmetic on a simulated queue, and awkward calls on real ones."""

import numpy as np
import pytest

import hetbench
from hetbench.devices import hold
from hetbench.devices.arguments import Geometry
from support import TOYS, require

EVENT_COST, STEP_SECONDS = 2e-6, 4e-9


class SimulatedQueue:
    """An in-order queue. A start event fires as soon as it is queued and the device is free."""

    def __init__(self, host_seconds):
        self.host_seconds, self.now, self.free_at = host_seconds, 0.0, 0.0

    def launch(self, seconds):
        start = max(self.now, self.free_at)
        self.now += self.host_seconds
        self.free_at = max(self.now, start) + seconds + EVENT_COST
        return start, self.free_at

    def wait(self, event):
        self.now = max(self.now, event[1])
        return event[1] - event[0]

    def is_complete(self, event):
        self.now += 1e-6
        return event[1] <= self.now

    def access(self):
        return hold.QueueAccess(
            hold=lambda steps: self.launch(steps * STEP_SECONDS),
            empty=lambda: self.launch(hold.EMPTY_KERNEL_SECONDS),
            submit=lambda: None,
            is_complete=self.is_complete,
            seconds=self.wait,
        )


@pytest.mark.parametrize("seed", range(10))
def test_neither_the_host_nor_the_events_are_in_a_kernels_time(seed):
    random = np.random.default_rng(seed)
    queue, seconds = SimulatedQueue(random.uniform(5e-6, 30e-6)), 10 ** random.uniform(-6, -2)
    assert queue.wait(queue.launch(seconds)) > seconds + queue.host_seconds
    clock = hold.Hold(queue.access())
    assert clock.kernel_seconds(clock.launch(lambda: queue.launch(seconds))) == pytest.approx(
        seconds
    )
    assert clock.late == 0


def test_a_late_host_is_noticed_and_the_hold_grows_only_to_its_limit():
    queue = SimulatedQueue(10e-6)
    clock, lateness = hold.Hold(queue.access()), []
    queue.host_seconds = 250e-6
    while True:
        clock.reset()
        seconds = clock.kernel_seconds(clock.launch(lambda: queue.launch(1e-6)))
        lateness.append(clock.late)
        if not clock.lengthen():
            break
    assert lateness == [1, 1, 0, 0]
    assert seconds == pytest.approx(1e-6)


def test_a_kernel_that_never_ends_does_not_block_the_next_launch(monkeypatch):
    monkeypatch.setattr(hold, "MAX_WAIT_SECONDS", 0.01)
    queue = SimulatedQueue(10e-6)
    clock = hold.Hold(queue.access())
    first, second = (clock.launch(lambda: queue.launch(1e9)) for _ in range(2))
    assert queue.now < first[1] < second[0]


def test_held_launches_give_the_same_answer_and_only_the_variants_own_spans(accelerator):
    program = accelerator.compile(TOYS / "square.h", {"SKIPPED": 0})
    numbers, squares = accelerator.upload(np.arange(9)), accelerator.empty(9, np.int64)
    accelerator.take_spans()
    peak = accelerator.peak_bytes()
    with accelerator.holding_launches(cold=False):
        for _ in range(2):
            accelerator.launch(
                program, "square", numbers, np.uint32(9), squares, threads=9, block=9
            )
            assert accelerator.download(squares).tolist() == [n * n for n in range(9)]
    assert [span.name for span in accelerator.take_spans()] == ["square", ""] * 2
    assert accelerator.peak_bytes() == peak


@pytest.mark.parametrize("backend", ["cuda", "opencl"])
def test_a_call_that_waits_launches_very_often_or_raises_does_not_hang(backend):
    require(backend)
    variants = [f"{backend}_{kind}" for kind in ("waits", "many", "raises", "timed")]
    run = hetbench.compare(TOYS / "awkward.py", variants=variants, quick=True, timeout=120)
    waits, many, raises, timed = run.results[:4]
    assert [row.status for row in (waits, many, timed)] == ["verified"] * 3
    assert "between two launches" in raises.reason
    assert list(many.kernels) == list(waits.kernels) == ["square"]
    assert list(timed.kernels) == ["block"], "a launch inside `timed` is counted twice"
    assert waits.clock == ("held events" if waits.device_kind == "gpu" else "events")


def test_timed_waits_for_what_was_queued_inside_it(accelerator):
    program = accelerator.compile(hold.KERNELS)
    sink = accelerator.empty(1, np.uint32)
    for _ in range(2):  # PoCL waits for a kernel's first launch anyway
        with accelerator.timed("block"):
            event = accelerator._launch(
                program, "hold", [np.uint32(10**7), sink], Geometry((1,), (1,))
            )
    assert accelerator._is_complete(event)
