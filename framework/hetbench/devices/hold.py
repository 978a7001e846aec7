"""Times a kernel with no host time in the reading, by the same method on CUDA and OpenCL.

On an idle queue, a launch's events also measure the host's work to queue it, which takes far longer
than a short kernel. So each launch is queued behind a *hold*, a kernel that spins while the host
does that work. A hold ends by itself, so a variant that waits for the device cannot deadlock. What
remains is the events' own constant cost, which an empty kernel shows and which is subtracted.

- A hold spins for 100 µs. If a launch is queued after its hold has ended, the call is repeated with
  a longer hold. If 800 µs is not enough in half of the samples, a warning says that `kernel`
  includes host time.
- The events cost about 2 µs. The empty kernel's own duration is taken as 0.75 µs, as CUPTI reads
  0.6 on an H200 and 0.9 on an H100.
- If every launch takes 10 ms or more, the host's share is under 0.25%, and the held call is left
  out.
- A quarter of the samples, at random, repeat the undisturbed call, so that a kernel that is slow in
  every second call shows in both `total` and `kernel`.
"""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

KERNELS = Path(__file__).parent / "include" / "hold.h"
# The host needs 10 to 30 µs for a launch. If it is late, the hold doubles, up to the maximum.
HOLD_SECONDS, MAX_HOLD_SECONDS = 100e-6, 800e-6
# A hold for a library's whole call also covers that call's host time, with this margin. The limit
# keeps a hold well within a display's watchdog.
HOST_TIME_MARGIN, LONGEST_HOLD_SECONDS = 1.5, 0.5
# Events cost up to 1 µs more in a deep queue, so a hold waits for the previous kernel. The wait has
# a limit, since that kernel could itself be waiting for something that the host does later.
MAX_WAIT_SECONDS = 1.0
TRIAL_STEPS = 10_000  # of the hold that measures how long a step takes
CALIBRATION_LAUNCHES, OUTLIERS = 100, 10  # this many readings are dropped at each end
# An empty kernel's reading is the events' cost plus this, its own duration. CUPTI gives 0.6 µs for
# that on an H200 and 0.9 µs on an H100.
EMPTY_KERNEL_SECONDS = 0.75e-6
MIN_SECONDS = 32e-9  # the resolution of the events. No kernel is reported as shorter.


class QueueAccess(NamedTuple):
    """What a hold needs of a back end. The first two queue a kernel, and return its event."""

    hold: Callable[[int], Any]  # takes the number of steps
    empty: Callable[[], Any]
    submit: Callable[[], None]  # sends what is queued to the device
    is_complete: Callable[[Any], bool]
    seconds: Callable[[Any], float]  # waits for an event, and releases it


class Hold:
    """Calibrates itself on creation. `late` counts the launches queued after their hold ended."""

    def __init__(self, queue: QueueAccess) -> None:
        self.late = 0
        self._queue = queue
        self._holds: list[Any] = []
        self._previous: Any = None
        self._seconds = HOLD_SECONDS
        trials = [queue.seconds(queue.hold(TRIAL_STEPS)) for _ in range(3)]
        self._steps_per_second = TRIAL_STEPS / min(trials)
        events = [self.launch(queue.empty) for _ in range(CALIBRATION_LAUNCHES)]
        readings = sorted(map(queue.seconds, events))[OUTLIERS:-OUTLIERS]
        self._event_cost = fmean(readings) - EMPTY_KERNEL_SECONDS
        self.reset()

    def launch(self, queue_kernel: Callable[[], Any], host_seconds: float = 0.0) -> Any:
        """Queue a hold and then the kernel, and return the kernel's event.

        `host_seconds` is how long `queue_kernel` should take, if that is more than one launch.
        """
        deadline = time.monotonic() + MAX_WAIT_SECONDS
        while self._previous is not None and time.monotonic() < deadline:
            if self._queue.is_complete(self._previous):
                break
        seconds = self._seconds * (1 + HOST_TIME_MARGIN * host_seconds / HOLD_SECONDS)
        steps = min(seconds, LONGEST_HOLD_SECONDS) * self._steps_per_second
        self._holds.append(self._queue.hold(int(steps)))
        self._queue.submit()
        event = self._previous = queue_kernel()
        self._queue.submit()
        if self._queue.is_complete(self._holds[-1]):
            self.late += 1
        return event

    def kernel_seconds(self, event: Any) -> float:
        """The duration of a kernel that `launch` queued."""
        return max(self._queue.seconds(event) - self._event_cost, MIN_SECONDS)

    def lengthen(self) -> bool:
        """Double the hold, unless it is at its maximum. Return whether it changed."""
        before, self._seconds = self._seconds, min(2 * self._seconds, MAX_HOLD_SECONDS)
        return self._seconds > before

    def reset(self) -> None:
        """Release the holds' events, and start counting late launches again."""
        for event in self._holds:
            self._queue.seconds(event)
        self._holds, self._previous, self.late = [], None, 0
