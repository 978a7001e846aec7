"""The process in which one variant runs. It serves calls to `Session` until it is stopped."""

import ctypes
import faulthandler
import os
import signal
import sys
import time
import traceback
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from hetbench.devices.discovery import open_device
from hetbench.devices.info import DeviceInfo
from hetbench.errors import HetbenchError, UnsupportedError
from hetbench.measure import reference_cache
from hetbench.measure.gate import Gate, WrongAnswerError
from hetbench.measure.timing import Sample, StartUp, time_sample, time_start_up
from hetbench.problem import Answer, Problem
from hetbench.registry import load_origin
from hetbench.sources import PACKAGE, fingerprint, source_files

PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Job:
    """`answer_file` holds the reference's answer, unless this job is the one that `writes` it."""

    origin: str
    origin_file: Path
    variant: str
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
        plugin = load_origin(job.origin)
        self._hooks = plugin.hooks
        self._problem = Problem.load(job.problem_folder)
        expected = None if job.writes else reference_cache.load(job.answer_file)
        self._gate = Gate(self._problem, expected, self._verify)
        self._arguments: dict[str, Any] = {
            "variant": plugin.description.variant(job.variant),
            "problem": self._problem,
        }
        self._device, state, start_up = time_start_up(
            lambda: open_device(job.device, job.threads),
            lambda device: self._hooks.setup(**self._arguments, device=device),
        )
        self._arguments |= {"device": self._device, "state": state}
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
        return self._hooks.verify(problem=self._problem, expected=expected, actual=actual)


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


def describe_exception(error: Exception) -> str:
    """An exception in a line, with the last place in a plugin's own code that it passed."""
    if isinstance(error, HetbenchError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    ours = [f for f in frames if Path(f.filename).resolve().is_relative_to(PACKAGE)]
    callers = [f for f in frames if f not in ours and "pluggy" not in Path(f.filename).parts]
    own = [f for f in callers if Path(f.filename).parent == Path(callers[0].filename).parent]
    frame = (own or frames)[-1]
    text = f"raised {type(error).__name__}: {error} ({Path(frame.filename).name}:{frame.lineno})"
    return f"{text}; a variant must not change its input" if "read-only" in text else text


def _die_with(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        sys.exit("the parent process has gone")
