"""A session's worker processes, and the fork servers that start them."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from hetbench.devices.info import DeviceInfo
from hetbench.results.failures import Failure, Kind
from hetbench.session.workers.locks import lock_gpu
from hetbench.session.workers.process import WorkerProcess
from hetbench.session.workers.server import ForkServer, Report
from hetbench.verification.calibration import WIDTHS
from hetbench.worker.commands import CALIBRATION, Calibrate, ListUsage, Open, Prepare
from hetbench.worker.resident.recipe import Outline
from hetbench.worker.usage import is_fork_safe

# How a device refuses a second process: it is full, or in exclusive use.
CROWDING = (Kind.OUT_OF_MEMORY, Kind.EXCEPTION)
MAX_SPARES = 8  # each holds a GPU context of about half a gigabyte

ServerKey = tuple[int, str | None]  # the threads, and the array library


class Pool:
    """Hands out workers that have opened their device. Each serves one case, and is then killed.

    Opening a GPU and closing it take longer than most measurements. So spare workers open side by
    side, and a killed one is not waited for, until `quieten` is called before a measurement.
    """

    def __init__(
        self,
        timeout: float,
        report: Report,
        host_lock: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext,
    ) -> None:
        self.timeout, self.report, self._host_lock = timeout, report, host_lock
        self.references: dict[Path, Open] = {}  # by the folder that holds a workload's problems
        self.upcoming: Open | None = None  # for a spare, which opens once `take` has its worker
        self._servers: dict[ServerKey, ForkServer] = {}
        self._libraries: dict[ServerKey, dict[str, None]] = defaultdict(dict)
        self._spoiled = Counter[ServerKey]()  # servers that a library killed, or made unsafe
        self._cleanup = contextlib.ExitStack()
        self._live: list[WorkerProcess] = []
        self._spares: list[WorkerProcess] = []
        self._dying: list[WorkerProcess] = []
        self._handed_over: list[WorkerProcess] = []
        self._keeps_spares = True
        self._kept: WorkerProcess | None = None  # the spare that has prepared a problem
        self._locked: set[str | None] = set()  # the devices' identities, and None for the host

    def preload(self, openings: Iterable[Open]) -> None:
        """Start importing the libraries that these workers will need."""
        for opening in openings:
            self._server(opening)

    def preload_modules(self, threads: int, library: str, modules: Sequence[str]) -> None:
        """The same, before the plugin is loaded, for workers that will take this library."""
        self._started((threads, library)).preload(["numpy", library, *modules])

    def open_spares(self, openings: Sequence[Open]) -> None:
        """Have a spare for each of these, as far as there is room."""
        missing = list(openings)
        for spare in self._spares:
            if spare.opening in missing:
                missing.remove(spare.opening)
        for opening in missing[: MAX_SPARES - len(self._spares)] if self._keeps_spares else ():
            self._spares.append(self.start(opening))

    def hand_over(self, worker: WorkerProcess, opening: Open) -> None:
        """Make a reference's worker a spare for a variant of its problem, if it is still fit."""
        if worker in self._live and worker.is_idle and self._keeps_spares:
            worker.open(opening)
            self._spares.insert(0, worker)
            self._handed_over.append(worker)
        else:
            self.retire(worker)

    def drop_handed_over(self) -> None:
        """One problem's code must not reach another's processes."""
        while self._handed_over:
            self.retire(self._handed_over.pop())

    def drop_spares(self) -> None:
        for spare in list(self._spares):
            self.retire(spare)

    def start(self, opening: Open, launcher: Sequence[str] | None = None) -> WorkerProcess:
        """A worker that has begun to open its device. `take` also waits for that."""
        while not (server := self._server(opening)).wait():
            if not server.was_interrupted:
                self._spoiled[_key(opening)] += 1
            del self._servers[_key(opening)]
            if self._spoiled[_key(opening)] > 3:
                raise Failure(Kind.KILLED, "the process that starts the workers keeps dying")
        worker = WorkerProcess(
            server, opening, launcher, self.timeout, self.report, self._calibrate
        )
        self._live.append(worker)
        return worker

    def prepare(self, opening: Open, command: Prepare, timeout: float | None = None) -> Outline:
        """The worker that obeys this stays as a spare, for the next problem or the reference."""
        if self._kept in self._spares and self._kept.opening != opening:
            self.retire(self._kept)
        with self.exclusive(opening.devices):
            worker = self._kept = self.take(opening)
            try:
                outline = worker.ask(command, timeout)
            except BaseException:
                self.retire(worker)
                raise
        if self._keeps_spares:
            self._spares.insert(0, worker)
        else:
            self.retire(worker)
        return outline

    def take(self, opening: Open, launcher: Sequence[str] | None = None) -> WorkerProcess:
        """A worker with its device open. `launcher` is as in `ForkServer.fork`."""
        is_crowded = bool(self._spares or self._dying)
        spares = (spare for spare in self._spares if spare.opening == opening and launcher is None)
        if worker := next(spares, None):
            self._spares.remove(worker)
        else:
            worker = self.start(opening, launcher)
            self._reap()  # the new worker may need the old ones' memory
        try:
            self.report(worker.activity)
            if not worker.is_idle:
                worker.receive()
        except Failure as failure:
            self.retire(worker)
            if not (is_crowded and failure.kind in CROWDING):
                raise
            self._stop_keeping_spares()
            return self.take(opening, launcher)
        except KeyboardInterrupt:  # after which a script may go on with its session
            self.retire(worker)
            raise
        upcoming, self.upcoming = self.upcoming, None
        if upcoming:
            self.open_spares([upcoming])
        return worker

    @contextlib.contextmanager
    def worker(
        self, opening: Open, launcher: Sequence[str] | None = None
    ) -> Iterator[WorkerProcess]:
        worker = self.take(opening, launcher)
        try:
            yield worker
        finally:
            self.retire(worker)

    def retire(self, worker: WorkerProcess) -> None:
        if worker in self._live:
            worker.kill()
            self._live.remove(worker)
            self._spares = [spare for spare in self._spares if spare is not worker]
            self._dying.append(worker)

    def files_used(self, worker: WorkerProcess) -> set[Path]:
        """The code that a worker has used. Later workers are forked with its libraries loaded."""
        with contextlib.suppress(Failure):
            if worker.is_idle:
                files, libraries = worker.ask(ListUsage())
                self._libraries[_key(worker.opening)] |= dict.fromkeys(libraries)
                return files
        return set()

    def quieten(self) -> None:
        """Wait until no server, spare or killed worker is running."""
        try:
            for spare in self._spares:
                if not spare.is_idle:
                    spare.receive()
                spare.pause()
        except Failure:
            self._stop_keeping_spares()
        for server in self._servers.values():
            server.wait()
        self._reap()

    def neighbours(self, worker: WorkerProcess) -> int:
        """How many other workers have this one's device open."""
        identity = worker.opening.device.identity
        opened = ({device.identity for device in other.opening.devices} for other in self._live)
        return sum(identity in identities for identities in opened) - 1

    @contextlib.contextmanager
    def exclusive(self, devices: Iterable[DeviceInfo]) -> Iterator[None]:
        """A block in which no other run works on these devices. It may lie within another."""
        by_identity = {device.identity: device for device in devices}
        with contextlib.ExitStack() as locks:
            for identity in (None, *sorted(by_identity)):
                if identity not in self._locked:
                    device = by_identity.get(identity or "")
                    locks.enter_context(
                        lock_gpu(device, self.report) if device else self._host_lock()
                    )
                    self._locked.add(identity)
                    locks.callback(self._locked.remove, identity)
            yield

    def close(self) -> None:
        for worker in list(self._live):
            self.retire(worker)
        self._cleanup.close()
        self._reap()
        self._servers.clear()

    def _calibrate(self, folder: Path) -> None:
        """A reference may crash on wider inputs, or on any others. It is then given fewer."""
        if (folder / CALIBRATION).exists():  # several workers asked at once
            return
        reference = self.references.get(folder) or self.references[folder.parent]
        for widths in (WIDTHS, (None,), ()):
            try:
                with self.worker(reference) as worker:
                    worker.ask(Calibrate(folder, widths))
                return
            except Failure as failure:
                if not failure.kind.is_final:
                    raise

    def _server(self, opening: Open) -> ForkServer:
        """After one spoiled server, only the array library is preloaded; after two, nothing."""
        key, code = _key(opening), opening.code
        self._started(key)
        known = [*filter(is_fork_safe, code.imports), *self._libraries[key]]
        libraries = [library for library in (code.arrays, code.home_arrays) if library]
        wanted = libraries if self._spoiled[key] < 2 else []
        self._servers[key].preload(wanted if self._spoiled[key] else ["numpy", *wanted, *known])
        return self._servers[key]

    def _started(self, key: ServerKey) -> ForkServer:
        if key not in self._servers:
            self._servers[key] = ForkServer(key[0], self.report)
            self._cleanup.callback(self._servers[key].close)
        return self._servers[key]

    def _stop_keeping_spares(self) -> None:
        self._keeps_spares = False
        self.drop_spares()
        self._reap()

    def _reap(self) -> None:
        while self._dying:
            self._dying.pop().close()


def _key(opening: Open) -> ServerKey:
    return opening.threads, opening.code.arrays or opening.code.home_arrays
