"""The process in which one variant runs. It serves calls to `Session` until it is stopped."""

import ctypes
import faulthandler
import os
import signal
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from types import MappingProxyType
from typing import Any

from hetbench.devices.discovery import open_device
from hetbench.devices.info import DeviceInfo
from hetbench.measure import reference_cache
from hetbench.plugin.loading import load_origin
from hetbench.plugin.problem import Answer, Problem
from hetbench.plugin.sources import fingerprint, source_files
from hetbench.plugin.tracebacks import describe_exception
from hetbench.support.errors import UnsupportedError
from hetbench.worker.clock import Sample, StartUp, time_opening, time_sample, time_setup
from hetbench.worker.gate import Gate, WrongAnswerError

PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Job:
    """`answer_file` holds the reference's answer, unless this job is the one that `writes` it.

    `origin` is the plugin's module, and `variant_origin` the one that declared the variant.
    """

    origin: str
    origin_file: Path
    variant_origin: str
    variant_file: Path
    variant: str
    options: Mapping[str, Any]
    device: DeviceInfo
    threads: int
    is_cold: bool
    problem_folder: Path
    answer_file: Path
    writes: bool


class Session:
    """A variant that is set up on its device, behind the gate."""

    def start(self, job: Job) -> StartUp:
        self._job = job
        # Taken before any import, so that an edit during the run cannot claim this answer.
        self._sources = {file: fingerprint([file]) for file in source_files(job.origin_file)}
        # Opened before any import too, so that it sees the queues that a module makes as it loads.
        self._device, opening = time_opening(lambda: open_device(job.device, job.threads))
        self._device.watch_other_libraries()
        owner = load_origin(job.origin)
        provider = owner if job.variant_origin == job.origin else load_origin(job.variant_origin)
        self._owner_hooks, self._hooks = owner.hooks, provider.hooks
        self._problem = Problem.load(job.problem_folder)
        expected = None if job.writes else reference_cache.load(job.answer_file)
        self._gate = Gate(self._problem, expected, self._verify)
        self._arguments: dict[str, Any] = {
            "variant": next(v for v in provider.description.variants if v.name == job.variant),
            "problem": self._problem,
            "device": self._device,
            "options": MappingProxyType(job.options),
        }
        state, start_up = time_setup(
            self._device, lambda: self._hooks.setup(**self._arguments), opening
        )
        self._arguments["state"] = state
        return start_up

    def burst(self, seconds: float) -> list[Sample]:
        """Samples back to back, at least one, for about so long."""
        end = time.monotonic() + seconds
        samples = [self._sample()]
        while time.monotonic() < end:
            samples.append(self._sample())
        return samples

    def _sample(self) -> Sample:
        self._device.begin_sample(self._gate.next_poison())
        if self._job.is_cold:
            self._device.flush_cache()
        answer, sample = time_sample(
            self._device, lambda: self._hooks.run_kernel(**self._arguments)
        )
        self._gate.judge(answer)
        return sample

    def finish(self) -> tuple[int | None, int]:
        """Return the peak of device memory, and the number of runs."""
        self._gate.check_input()
        if self._job.writes and self._gate.expected is not None:
            used = reference_cache.imported_among(list(self._sources))
            fingerprints = {file: self._sources[file] for file in used}
            reference_cache.store(self._job.answer_file, self._gate.expected, fingerprints)
        return self._device.peak_bytes(), self._gate.calls

    def _verify(self, expected: Answer, actual: Answer) -> Any:
        return self._owner_hooks.verify(problem=self._problem, expected=expected, actual=actual)


def serve() -> None:
    """Answer each (method, arguments) with (status, result or reason)."""
    descriptor, parent = map(int, sys.argv[1:])
    _die_with(parent)
    faulthandler.enable()
    os.set_inheritable(descriptor, False)
    connection, session = Connection(descriptor), Session()
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            reply = ("ok", getattr(session, method)(*arguments))
        except WrongAnswerError as error:
            reply = ("wrong", str(error))
        except UnsupportedError as error:
            reply = ("skipped", str(error))
        except Exception as error:
            reply = ("failed", describe_exception(error))
        sys.stdout.flush()
        connection.send(reply)


def _die_with(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        sys.exit("the parent process has gone")
