"""The usable workers of a cluster, grouped into hosts, as they join and leave.

A scheduler that does not answer in five seconds, or has no worker after five more, is an error. The
classes of device are those present at the start, and a worker that joins later shares their cases.

hetbench, the plugin and each extension are identified by a digest of their Python and kernel files.
A worker whose source differs from the client's is refused with a warning, and the run goes on with
the others. Libraries may differ, and the result file has each host's versions. The source of a
plugin that is a `.py` file is the Python and kernel files in its folder, the packages there, and
the kernels one folder down. They are sent to a worker that does not have the same at that path.
"""

import dataclasses
import itertools
import secrets
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import distributed
import msgspec

from hetbench.cluster import tasks
from hetbench.cluster.member import Member
from hetbench.cluster.plan import plan_cluster
from hetbench.devices.info import DeviceInfo, Inventory, device_class
from hetbench.plugin.sources import Source, hetbench_source
from hetbench.session.plan import Case, DeviceSlot, Request
from hetbench.support.errors import ClusterError, InputError, InputWarning

FIRST_WORKER_SECONDS = 5.0
SCHEDULER_SECONDS = 15.0


@dataclass(frozen=True, eq=False, kw_only=True)
class RemoteSlot(DeviceSlot):
    """A device reached through one worker. The name of `device` is unique within the host."""

    member: Member
    worker_device: DeviceInfo  # the same device, under the name that the worker gives it


@dataclass(eq=False)
class Host:
    name: str
    members: list[Member] = field(default_factory=list)
    slots: list[RemoteSlot] = field(default_factory=list)

    def add(self, member: Member) -> None:
        """Add a worker. Workers that each see one GPU all call it cuda:0, so we renumber them."""
        self.members.append(member)
        for device in member.details.inventory.devices:
            known = {(seen.backend, seen.identity): seen.name for seen in self.inventory().devices}
            numbered = (f"{device.backend}:{number}" for number in itertools.count())
            free = (n for n in itertools.chain([device.name], numbered) if n not in known.values())
            name = known.get((device.backend, device.identity)) or next(free)
            slot = RemoteSlot(
                host=self.name,
                device=dataclasses.replace(device, name=name),
                threads=member.details.threads,
                ceilings=member.details.ceilings[device.name],
                device_class=device_class(device),
                member=member,
                worker_device=device,
            )
            self.slots.append(slot)

    def inventory(self) -> Inventory:
        devices = list(dict.fromkeys(slot.device for slot in self.slots))
        present = {device.backend for device in devices if not device.is_library_only}
        reasons = (
            pair for member in self.members for pair in member.details.inventory.missing.items()
        )
        return Inventory(devices, {name: reason for name, reason in reasons if name not in present})

    def describe(self) -> dict[str, Any]:
        return {
            **self.members[0].details.machine,
            "host": self.name,
            "workers": [member.address for member in self.members],
            "devices": [dataclasses.asdict(device) for device in self.inventory().devices],
        }

    def measure_ceilings(self, device: DeviceInfo, _report: object) -> Mapping[str, float]:
        """Like `ceilings.measure_ceilings`, through each worker, since each has its own cache."""
        for slot in (slot for slot in self.slots if slot.device == device):
            member = slot.member
            rates = member.call(tasks.measure_ceilings, slot.worker_device, member.has_nanny)
        return rates


class Hosts:
    """Admits the workers that have our `sources`, and lists their devices of `backends`."""

    def __init__(
        self,
        client: distributed.Client,
        sources: Sequence[Source],
        backends: Sequence[str],
        threads: int | None,
    ) -> None:
        self.client, self.run = client, secrets.token_hex(8)
        self.hosts: list[Host] = []
        self.refusals: list[str] = []
        self.former: Sequence[Mapping[str, Any]] = ()  # as a resumed run's file describes them
        self.being_admitted: dict[Member, Future[None]] = {}
        self._address = client.scheduler.address
        self._admit_arguments = (self.run, [hetbench_source(), *sources], backends, threads)
        # By address and scratch folder: a restarted worker may have the old address.
        self._members: dict[tuple[str, str], Member] = {}
        self._warned: set[Member] = set()

    def wait_for_workers(self, report: Callable[[str], None]) -> None:
        """Admit the workers that are present, or raise `InputError` if none can be used."""
        deadline = time.monotonic() + FIRST_WORKER_SECONDS
        self._update()
        while self.being_admitted or (not self._members and time.monotonic() < deadline):
            report("asking the workers for their devices")
            time.sleep(tasks.POLL_SECONDS / 5)
            self._update()
        if not self._members:
            raise InputError(
                f"the scheduler at {self._address} has no workers; start one on each host with "
                f"`dask worker {self._address}`"
            )
        if not self.hosts:
            raise InputError("\n".join(["no worker can be used:", *self.refusals]))
        self.hosts.sort(key=lambda host: host.name)
        self.refresh()

    def refresh(self) -> None:
        """Admit new workers, and warn once of each that was refused or lost."""
        self._update()
        admitted = {member for host in self.hosts for member in host.members}
        for member in self._members.values():
            if member.fault and member not in self._warned and member not in self.being_admitted:
                self._warned.add(member)
                message = _describe_fault("lost" if member in admitted else "refused", member)
                warnings.warn(message, InputWarning, stacklevel=1)

    def describe(self) -> dict[str, Any]:
        """Hosts and devices that have gone stay listed, since rows or pending cases name them."""
        hosts = {host.name: host.describe() for host in self.hosts}
        for before in self.former:
            now = hosts.setdefault(before["host"], dict(before))
            gone = [device for device in before["devices"] if device not in now["devices"]]
            now["devices"] = [*now["devices"], *gone]
        return {"devices": [], "hosts": list(hosts.values()), "refused": list(self.refusals)}

    def plan_cases(self, request: Request) -> list[Case]:
        missing = {host.name: host.inventory().missing for host in self.hosts}
        inventories = {}
        for host in self.describe()["hosts"]:
            devices = msgspec.convert(host["devices"], list[DeviceInfo])
            inventories[host["host"]] = Inventory(devices, missing.get(host["host"], {}))
        return plan_cluster(request, inventories)

    def close(self) -> None:
        """Release the leases, at which the workers stop and delete our files."""
        for member in self._members.values():
            member.lose("the run has ended")

    def _update(self) -> None:
        try:  # in a thread, since Dask would wait for ever on a scheduler that hangs
            info = _in_background(self.client.scheduler_info, -1).result(SCHEDULER_SECONDS)
        except (OSError, RuntimeError):
            info = None
        if not info or self.client.status != "running":  # `scheduler_info` hides a lost connection
            advice = "--resume continues from the result file"
            raise ClusterError(f"lost the scheduler at {self._address}; {advice}")
        present = {
            (name, worker["local_directory"]): worker for name, worker in info["workers"].items()
        }
        for key in self._members.keys() - present.keys():
            self._members[key].lose("it left the cluster")
        for key in sorted(present.keys() - self._members.keys()):
            member = self._members[key] = Member(self.client, key[0], bool(present[key]["nanny"]))
            self.being_admitted[member] = _in_background(member.admit, *self._admit_arguments)
        for member in [member for member, future in self.being_admitted.items() if future.done()]:
            if error := self.being_admitted.pop(member).exception():
                member.lose(repr(error))
                self.refusals.append(_describe_fault("refused", member))
            else:
                self._host_of(member).add(member)

    def _host_of(self, member: Member) -> Host:
        name = member.details.machine["host"]
        if any(h.name == name and h.members[0].boot_id != member.boot_id for h in self.hosts):
            name += f"-{member.boot_id[:8]}"  # two machines have the same name
        if all(host.name != name for host in self.hosts):
            self.hosts.append(Host(name))
        return next(host for host in self.hosts if host.name == name)


def _in_background(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    """Call the function in a daemon thread. Python waits at exit for a `ThreadPoolExecutor`."""
    future = Future[Any]()

    def call() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


def _describe_fault(verb: str, member: Member) -> str:
    return f"{verb} worker {member.address}: {member.fault}"
