"""The worker process: it receives one `Job`, runs it, and sends back a `ProcessResult`."""

import ctypes
import faulthandler
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from types import MappingProxyType
from typing import Any

import psutil

from hetbench.devices.discovery import open_device
from hetbench.devices.info import DeviceInfo
from hetbench.plugin.loading import describe_exception, load_origin
from hetbench.plugin.problem import Answer, Problem, load_answer, save_answer
from hetbench.plugin.sources import fingerprints_around, only_imported
from hetbench.support.errors import UnsupportedError
from hetbench.worker.clock import (
    Sample,
    StartUp,
    time_opening,
    time_sample,
    time_setup,
    with_held_kernels,
)
from hetbench.worker.gate import Gate, WrongAnswerError
from hetbench.worker.gpu_monitor import GpuMonitor
from hetbench.worker.sampling import Policy, Sampled, collect_samples

PR_SET_PDEATHSIG = 1  # from <sys/prctl.h>
# A message wakes the parent, which could disturb the next sample, so few are sent.
HEARTBEAT_SECONDS = 0.1


@dataclass(frozen=True)
class Job:
    """All that a worker process needs to run one variant on one device.

    An origin is a module's name or a `.py` file's path. The variant's origin differs from the
    plugin's if an extension added the variant.
    """

    plugin_origin: str
    plugin_file: Path
    variant_origin: str
    variant_file: Path
    variant: str
    options: Mapping[str, Any]
    device: DeviceInfo
    threads: int
    cold_cache: bool
    problem_folder: Path
    answer_file: Path  # the reference's answer
    writes_answer: bool  # this job is the reference, and writes `answer_file` instead of reading it
    timeout: float  # seconds for the set-up, and for each call
    policy: Policy | None  # with None, the job is only verified, in `untimed_calls` calls
    untimed_calls: int = 1


@dataclass(frozen=True)
class ProcessResult:
    """What one worker process measured. Every one of its calls passed the gate."""

    start_up: StartUp
    warm_up: Sequence[Sample]
    samples: Sequence[Sample]
    peak_bytes: int | None = None  # of device memory
    joules: float | None = None  # the GPU's energy over all `calls`, which took `sampling_seconds`
    calls: int = 0
    sampling_seconds: float = 0.0
    warnings: Sequence[tuple[str, str]] = ()  # each a kind and its text
    left_out: int = 0  # samples that were taken while the GPU was throttled
    has_settled: bool = True  # False if the times were still falling when the warm-up ended
    process_seconds: float = 0.0  # the life of the whole process, which the parent fills in


def run_job(job: Job, heartbeat: Callable[[], None]) -> ProcessResult:
    """Set the variant up and sample it. `heartbeat` is called after the set-up and each call."""
    if job.threads == 1 and job.device.backend == "cpu":
        _confine_to_one_core()
    # Fingerprinted before the plugin is imported, so that a file edited during the run is not
    # recorded as the source of this answer.
    fingerprints = fingerprints_around(job.plugin_file)
    # Opened before the import too, to see any queues that the plugin creates while it loads.
    device, opening_seconds = time_opening(lambda: open_device(job.device, job.threads))
    device.watch_other_libraries()
    plugin = load_origin(job.plugin_origin)
    is_extension = job.variant_origin != job.plugin_origin
    provider = load_origin(job.variant_origin) if is_extension else plugin
    problem = Problem.load(job.problem_folder)

    def verify(expected: Answer, actual: Answer) -> Any:
        return plugin.hooks.verify(problem=problem, expected=expected, actual=actual)

    gate = Gate(
        problem, None if job.writes_answer else load_answer(job.answer_file), verify, device
    )
    arguments = {
        "variant": next(one for one in provider.description.variants if one.name == job.variant),
        "problem": problem,
        "device": device,
        "options": MappingProxyType(job.options),
    }
    arguments["state"], start_up = time_setup(
        device, lambda: provider.hooks.setup(**arguments), opening_seconds
    )
    monitor = GpuMonitor(job.device)
    is_throttled = monitor.poll()
    heartbeat()

    def call_once() -> Sample:
        device.begin_sample(gate.next_poison())
        if job.cold_cache:
            device.flush_cache()
        answer, sample = time_sample(device, lambda: provider.hooks.run_kernel(**arguments))
        gate.check_answer(answer)
        heartbeat()
        return sample

    def take_sample() -> Sample:
        nonlocal is_throttled
        sample = with_held_kernels(device, call_once(), call_once, cold=job.cold_cache)
        was_throttled, is_throttled = is_throttled, monitor.poll()
        return replace(sample, is_throttled=was_throttled or is_throttled)

    start = time.monotonic()
    # The first call may compile in ways that no clock can tell from its work, so it is no sample.
    first_calls = [call_once() for _ in range(1 if job.policy else job.untimed_calls)]
    sampled = collect_samples(take_sample, job.policy) if job.policy else Sampled([], [])
    seconds, joules = time.monotonic() - start, monitor.joules_used()
    gate.check_input()
    if job.writes_answer and gate.expected is not None:
        save_answer(job.answer_file, gate.expected, only_imported(fingerprints))
    return ProcessResult(
        start_up,
        warm_up=[*first_calls, *sampled.warm_up],
        samples=sampled.samples,
        peak_bytes=device.peak_bytes(),
        joules=joules,
        calls=gate.calls,
        sampling_seconds=seconds,
        warnings=list(monitor.warnings.items()),
        left_out=sampled.left_out,
        has_settled=sampled.has_settled,
    )


def main() -> None:
    """Run the job that the parent sends, and reply with (status, result or reason).

    Until then, ("running", None) tells the parent that a step has ended, and restarts the timeout.
    """
    descriptor, parent = map(int, sys.argv[1:])
    _die_with(parent)
    faulthandler.enable()
    os.set_inheritable(descriptor, False)
    connection, last_heartbeat = Connection(descriptor), time.monotonic()

    def heartbeat() -> None:
        nonlocal last_heartbeat
        if time.monotonic() - last_heartbeat >= HEARTBEAT_SECONDS:
            connection.send(("running", None))
            last_heartbeat = time.monotonic()

    try:
        reply: tuple[str, object] = ("verified", run_job(connection.recv(), heartbeat))
    except WrongAnswerError as error:
        reply = ("wrong", str(error))
    except UnsupportedError as error:
        reply = ("skipped", str(error))
    except Exception as error:
        reply = ("failed", describe_exception(error))
    sys.stdout.flush()
    connection.send(reply)
    signal.pause()  # until the parent kills us: a driver's exit handlers can hang or print


def _confine_to_one_core() -> None:
    """Hold even the threads that a variant starts itself to the core that this process is on."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, [psutil.Process().cpu_num()])


def _die_with(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        sys.exit("the parent process has gone")
