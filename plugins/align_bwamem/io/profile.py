"""`bench align --profile`: how busy the threads of each stage were."""

import collections
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

READING, PARSING, MATCHING = "reading and inflating", "parsing", "matching mates' names"
STAGING, VARIANT, POSTPROCESSING, WRITING = "staging", "the variant", "post-processing", "writing"
STAGES = (READING, PARSING, MATCHING, STAGING, VARIANT, POSTPROCESSING, WRITING)
LIMITING_SHARE = 0.6  # a stage whose threads are less busy than this is not the bottleneck


class Profile:
    """The seconds that threads spent in each stage since start-up ended."""

    def __init__(self) -> None:
        self._lock, self._start = threading.Lock(), time.perf_counter()
        self._seconds: dict[str, float] = collections.defaultdict(float)
        self._ready: float | None = None
        self._cpu_when_ready = 0.0

    def end_start_up(self) -> None:
        if not self._ready:
            self._ready, self._cpu_when_ready = time.perf_counter(), time.process_time()

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if self._ready:
            with self._lock:
                self._seconds[stage] += time.perf_counter() - max(start, self._ready)

    def timed(self, stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        return self.timing(stage)(function)

    def report(self, threads: Mapping[str, int]) -> str:
        """A table. `threads` has the stages that have more than one."""
        self.end_start_up()
        ready = self._ready or 0.0
        elapsed = time.perf_counter() - ready
        cores = (time.process_time() - self._cpu_when_ready) / elapsed
        seconds = {stage: self._seconds[stage] for stage in STAGES if self._seconds[stage]}
        busy = {stage: spent / elapsed / threads.get(stage, 1) for stage, spent in seconds.items()}
        lines = [
            f"start-up took {ready - self._start:.2f} s, and the rest {elapsed:.2f} s, in which "
            f"{cores:.1f} cores were busy",
            f"{'stage':22} {'seconds':>8} {'share':>6} {'threads':>8} {'busy':>5}",
            *(
                f"{stage:22} {spent:8.2f} {spent / sum(seconds.values()):6.0%} "
                f"{threads.get(stage, 1):8} {busy[stage]:5.0%}"
                for stage, spent in seconds.items()
            ),
        ]
        busiest = max(busy, key=busy.__getitem__, default="")
        if busy.get(busiest, 0) >= LIMITING_SHARE:
            return "\n".join([*lines, f"the run was limited by {busiest}"])
        cause = "start-up" if ready - self._start > elapsed else "stages that waited for each other"
        return "\n".join([*lines, f"the run was limited by {cause}"])
