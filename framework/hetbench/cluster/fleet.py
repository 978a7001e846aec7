"""The workers of a cluster, as they come and go."""

import collections
import contextlib
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence

import distributed

from hetbench.cluster import tasks
from hetbench.cluster.hosts import Host
from hetbench.cluster.link import LOOK_EVERY_SECONDS, Link, StoppedError, WorkerLostError
from hetbench.cluster.member import Member, admit
from hetbench.devices.info import DeviceInfo
from hetbench.measure.card import exclusive_host
from hetbench.measure.versions import Source, own_source
from hetbench.support.errors import ClusterError, InputError, InputWarning

FIRST_WORKER_SECONDS = 5.0
SCHEDULER_SECONDS = 15.0


class Fleet:
    """One thread calls `assemble` and then `refresh`; only those change `hosts`."""

    def __init__(
        self,
        client: distributed.Client,
        sources: Sequence[Source],
        backends: Sequence[str],
        threads: int | None,
    ) -> None:
        self.hosts: list[Host] = []
        self.refusals: list[str] = []
        self.stop = threading.Event()
        self._client = client
        self._address = client.scheduler.address
        self._terms = (own_source(), sources, backends, threads)
        self._links: dict[tuple[str, str], Link] = {}
        self._applicants: dict[Link, threading.Thread] = {}
        self._admitted: dict[Link, Member] = {}
        self._quiet: dict[str, threading.Lock] = collections.defaultdict(threading.Lock)
        self._warned: set[Link] = set()

    @property
    def is_admitting(self) -> bool:
        return bool(self._applicants)

    def assemble(self, report: Callable[[str], None]) -> None:
        """Admit the workers that are there, or raise `InputError` if none will do."""
        deadline = time.monotonic() + FIRST_WORKER_SECONDS
        self._look()
        while self._applicants or (not self._links and time.monotonic() < deadline):
            report("asking the workers for their devices")
            time.sleep(LOOK_EVERY_SECONDS / 5)
            self._look()
        if not self._links:
            raise InputError(
                f"the scheduler at {self._address} has no workers; start one on each host with "
                f"`dask worker {self._address}`"
            )
        if not self.hosts:
            raise InputError("\n".join(["no worker can be used:", *self.refusals]))
        self.hosts.sort(key=lambda host: host.name)
        self._warn()

    def refresh(self) -> None:
        self._look()
        self._warn()

    def measure_ceilings(self, host: Host, device: DeviceInfo) -> Mapping[str, float]:
        """Through each worker that has the device, since each keeps them in its own cache."""
        rates: Mapping[str, float] = {}
        for seat in [seat for seat in host.seats if seat.shown == device]:
            link = seat.member.link
            try:
                rates = link.wait(link.start(tasks.ceilings_of, seat.device), on_wait=self._look)
            except (WorkerLostError, StoppedError):
                raise ClusterError(f"lost worker {link.address}: {link.fault}") from None
        return rates

    @contextlib.contextmanager
    def quiet(self, kernel: str) -> Iterator[None]:
        """Keep this run's other work off a machine, even if its workers share no lock file."""
        lock = self._quiet[kernel]
        while not lock.acquire(timeout=LOOK_EVERY_SECONDS):
            self.check_running()
        try:
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def working_here(self) -> Iterator[None]:
        """For the client's own heavy work, as a worker may be measuring on the same machine."""
        with self.quiet(tasks.running_kernel()), exclusive_host(self.check_running):
            self.check_running()
            yield

    def check_running(self) -> None:
        if self.stop.is_set():
            raise StoppedError

    def close(self) -> None:
        self.stop.set()
        for thread in self._applicants.values():
            thread.join(2 * LOOK_EVERY_SECONDS)
        for member in list(self._admitted.values()):
            member.lease.release()

    def _look(self) -> None:
        present = self._workers()
        for key, link in self._links.items():
            if key not in present:
                link.lost("it left the cluster")
        for key in sorted(present - self._links.keys()):
            link = self._links[key] = Link(self._client, key[0], self.stop)
            self._applicants[link] = threading.Thread(target=self._admit, args=[link], daemon=True)
            self._applicants[link].start()
        for link in [link for link, thread in self._applicants.items() if not thread.is_alive()]:
            del self._applicants[link]
            if link in self._admitted:
                self._host_of(self._admitted[link]).add(self._admitted[link])
            else:
                self.refusals.append(_refusal(link))

    def _workers(self) -> set[tuple[str, str]]:
        """Each one's address, with its folder, which tells it from an earlier one there."""
        try:
            if self._client.status != "running":
                raise OSError
            about = self._client.sync(
                self._client.scheduler.identity, n_workers=-1, callback_timeout=SCHEDULER_SECONDS
            )
        except (OSError, RuntimeError):
            raise ClusterError(
                f"lost the scheduler at {self._address}; --resume continues from the result file"
            ) from None
        return {(address, one["local_directory"]) for address, one in about["workers"].items()}

    def _admit(self, link: Link) -> None:
        try:
            self._admitted[link] = admit(link, *self._terms)
        except Exception as error:  # a link that knows its fault keeps it
            link.lost(repr(error))

    def _host_of(self, member: Member) -> Host:
        name = member.survey.machine["host"]
        if any(host.name == name and host.kernel != member.kernel for host in self.hosts):
            name += f"-{member.kernel[:8]}"  # two machines with one name
        if all(host.name != name for host in self.hosts):
            self.hosts.append(Host(name, member.kernel))
        return next(host for host in self.hosts if host.name == name)

    def _warn(self) -> None:
        for link in self._links.values():
            if link.fault and link not in self._warned and link not in self._applicants:
                self._warned.add(link)
                lost = f"lost worker {link.address}: {link.fault}"
                message = lost if link in self._admitted else _refusal(link)
                warnings.warn(message, InputWarning, stacklevel=2)


def _refusal(link: Link) -> str:
    return f"refused worker {link.address}: {link.fault}"
