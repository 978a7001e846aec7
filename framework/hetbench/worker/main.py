"""The worker process: a loop that receives a command, carries it out and sends the reply."""

import contextlib
import faulthandler
import gc
import os
import pickle
import signal
import sys
import time
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import psutil

from hetbench.devices.discovery import open_device
from hetbench.devices.libraries.opening import open_library
from hetbench.plugin.loading import load_origin
from hetbench.plugin.problem import save_calibration
from hetbench.results.failures import Failure, Kind
from hetbench.support.errors import CacheError
from hetbench.worker import commands
from hetbench.worker.caller import Caller, Parent, open_maker
from hetbench.worker.checks.audit import Auditor
from hetbench.worker.checks.other_inputs import follows_altered_input, try_input
from hetbench.worker.checks.verifier import try_corruptions
from hetbench.worker.exceptions import failure_of
from hetbench.worker.measuring import Measurement
from hetbench.worker.observers.gpu_monitor import start_nvml
from hetbench.worker.observers.tracing import call_for_profiler, describe_launches
from hetbench.worker.resident.recipe import Outline, Recipe, sizes_in_words
from hetbench.worker.restart import Restart
from hetbench.worker.usage import list_usage

# A message wakes the parent, which could disturb the next sample, so few are sent.
HEARTBEAT_SECONDS = 0.1


class Worker:
    # `SetUp` makes these.
    _caller: Caller
    _auditor: Auditor
    _measurement: Measurement

    def __init__(self, connection: Connection, restart: Restart | None) -> None:
        self._connection, self._restart = connection, restart
        self._last_heartbeat = time.monotonic()
        self._has_served, self._opening_seconds = False, 0.0
        self._recipe: Recipe | None = None  # of the latest problem, if this process makes it

    def obey(self, command: commands.Command[Any]) -> object:
        match command:
            case commands.Open():
                self._open(command)
            case commands.Prepare():
                return self._prepare(command)
            case commands.SetUp():
                return self._set_up(command)
            case commands.Calibrate(folder, widths):
                calibration = self._new_caller(commands.SetUp(folder, {})).calibrate(widths)
                if self._restart and self._restart.is_needed(self._opening):
                    self._restart.begin_again(self._opening, command)
                save_calibration(folder / commands.CALIBRATION, calibration)
            case commands.Repeat():
                self._measurement.repeat()
            case commands.TakeSamples(policy, neighbours):
                self._measurement.take_samples(policy, neighbours)
            case commands.TakeTurn(neighbours, core):
                if core is not None:
                    _move_to(core)
                self._measurement.take_turn(neighbours)
            case commands.Summarize(names_kernels):
                return self._measurement.summarize(names_kernels)
            case commands.DescribeLaunches():
                return describe_launches(self._caller)
            case commands.CallForProfiler():
                call_for_profiler(self._caller)
            case commands.ListUsage():
                return list_usage(self._device.files)
            case commands.Audit(other):
                return self._auditor.run(other)
            case commands.FindShortcuts(other):
                return self._auditor.find_shortcuts(other)
            case commands.TryInput(folder, set_up_for):
                return try_input(self._caller, folder, set_up_for, self._measurement.samples)
            case commands.TryCorruptions():
                is_statistical = self._caller.plugin.random == "statistics"
                return try_corruptions(self._caller.first.gate, is_statistical=is_statistical)
            case commands.TryAltered():
                return follows_altered_input(self._caller)
        return None

    def _open(self, command: commands.Open) -> None:
        self._opening, info, arrays = command, command.device, command.code.arrays
        self._forget_variant()
        if command.old_tree:
            command.old_tree.enter()
        if command.threads == 1 and info.backend == "cpu" and sys.platform == "linux":
            # This also holds the threads that a variant starts itself.
            os.sched_setaffinity(0, [psutil.Process().cpu_num()])
        if command.home and command.code.home_arrays and command.home != info:
            open_library(command.code.home_arrays, command.home.name)  # not part of `init`
        start = time.perf_counter()
        self._library = open_library(arrays, info.name) if arrays else None
        self._device = open_device(info, command.threads, for_library=bool(arrays))
        self._opening_seconds += time.perf_counter() - start
        if self._library:
            self._library.release_memory()  # of the reference, if that has handed this process over
        if info.is_gpu:
            start_nvml()  # now, while other workers are opening too
        # Before the plugin is imported, to see any queues that it creates while it loads.
        self._device.watch_other_libraries()

    def failure_of(self, error: Exception) -> Failure:
        """If the plugin's inputs lie on the device, a lack of memory is told with their sizes."""
        failure = failure_of(error)
        if failure.kind is Kind.OUT_OF_MEMORY and self._recipe and self._recipe.shapes:
            home = self._opening.home
            assert home
            failure.reason = (
                f"does not fit in the {home.memory_bytes:,} bytes of {home.name}: the inputs take "
                f"{sizes_in_words(self._recipe.shapes)}, and beside them lie the reference's "
                f"answer, the variant's and, if they differ, the tolerance's scales; {failure}"
            )
        return failure

    def _prepare(self, command: commands.Prepare) -> Outline:
        self._recipe = Recipe.load(command.folder)
        plugin = load_origin(self._opening.code.plugin_origin)
        maker = open_maker(self._opening, plugin, self._heartbeat)
        outline = maker.outline(self._recipe, describes=command.describes, answers=command.answers)
        maker.home.release_memory()
        return outline

    def _set_up(self, command: commands.SetUp) -> float:
        self._recipe = Recipe.load(command.folder) if self._opening.home else None
        self._forget_variant()
        self._has_served = True
        if command.varied:  # overflows are to be expected, and the answer tells if they matter
            warnings.simplefilter("ignore", RuntimeWarning)
        opening, answer_file = self._opening, command.folder / commands.ANSWER
        had_answer = answer_file.exists()
        try:
            self._caller = self._new_caller(command)
            self._auditor = Auditor(self._caller)
            self._measurement = Measurement(self._caller, self._opening_seconds, self._auditor)
        finally:
            if self._restart and self._restart.is_needed(opening):
                if not had_answer:
                    answer_file.unlink(missing_ok=True)
                self._restart.begin_again(opening, command)
        return self._measurement.first_call.total

    def _forget_variant(self) -> None:
        if self._has_served:
            for name in ("_caller", "_auditor", "_measurement"):
                vars(self).pop(name, None)  # a variant that declined the last input has only some
            self._device.reset()
            gc.collect()
        self._has_served = False

    def _new_caller(self, command: commands.SetUp) -> Caller:
        parent = Parent(self._heartbeat, self._await_calibration, self._connection.send)
        return Caller(self._opening, command, self._device, self._library, parent)

    def _await_calibration(self, folder: Path) -> None:
        self._connection.send(commands.NeedsCalibration(folder))
        self._connection.recv()

    def _heartbeat(self) -> None:
        if time.monotonic() - self._last_heartbeat >= HEARTBEAT_SECONDS:
            self._connection.send(commands.HEARTBEAT)
            self._last_heartbeat = time.monotonic()


def serve(descriptor: int, repeated: list[commands.Command[Any]] | None = None) -> NoReturn:
    """Obey commands until the parent kills this process. A driver's exit handlers can hang.

    A new interpreter begins with the `repeated` commands, if any, and replies only to the last.
    """
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # so that it is not taken for the variant's error
    faulthandler.enable()
    os.set_inheritable(descriptor, False)
    restart = Restart(main, descriptor) if repeated is None else None
    worker = Worker(connection := Connection(descriptor), restart)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            received, repeated = repeated or [connection.recv()], None
            try:
                for command in received:
                    reply = worker.obey(command)
            except CacheError as error:
                reply = error
            except Exception as error:
                reply = worker.failure_of(error)
            sys.stdout.flush()
            connection.send(reply)
    os._exit(0)


def main() -> None:
    """The entry of a worker that is a new interpreter."""
    descriptor, *pickled = sys.argv[1:]
    serve(int(descriptor), pickle.loads(bytes.fromhex(pickled[0])) if pickled else [])


def _move_to(core: int) -> None:
    """A process that keeps to one core stays on the new one. Any other may leave it again."""
    allowed = os.sched_getaffinity(0)
    for thread in [0] if len(allowed) > 1 else [one.id for one in psutil.Process().threads()]:
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(thread, [core])
    if len(allowed) > 1:
        os.sched_setaffinity(0, allowed)
