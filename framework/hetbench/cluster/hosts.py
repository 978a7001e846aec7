"""A host of a cluster: its workers, and its devices under names that are unique within it."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hetbench.cluster.member import Member
from hetbench.devices.info import DeviceInfo, Inventory, device_class


class Seat(NamedTuple):
    """A device through one worker. `shown` is `device` under its name within the host."""

    member: Member
    device: DeviceInfo
    shown: DeviceInfo


@dataclass(eq=False)
class Host:
    name: str
    kernel: str
    members: list[Member] = field(default_factory=list)
    seats: list[Seat] = field(default_factory=list)

    def add(self, member: Member) -> None:
        """Workers that each see one card all call it cuda:0, so a later one gets a free number."""
        self.members.append(member)
        for device in member.survey.inventory.devices:
            known = {(one.backend, one.identity): one.name for one in self.devices()}
            numbered = (f"{device.backend}:{number}" for number in itertools.count())
            free = (n for n in itertools.chain([device.name], numbered) if n not in known.values())
            name = known.get((device.backend, device.identity)) or next(free)
            self.seats.append(Seat(member, device, dataclasses.replace(device, name=name)))

    def devices(self) -> list[DeviceInfo]:
        return list(dict.fromkeys(seat.shown for seat in self.seats))

    def missing(self) -> dict[str, str]:
        """For each back end that none of its workers has, why."""
        reasons = (pair for one in self.members for pair in one.survey.inventory.missing.items())
        present = {device.backend for device in self.devices()}
        return {backend: reason for backend, reason in reasons if backend not in present}

    def describe(self) -> dict[str, Any]:
        return {
            **self.members[0].survey.machine,
            "host": self.name,
            "workers": [member.link.address for member in self.members],
            "devices": [dataclasses.asdict(device) for device in self.devices()],
        }


def devices_in(described: Mapping[str, Any]) -> list[DeviceInfo]:
    """Those of a host that `describe` described."""
    return [DeviceInfo(**fields) for fields in described["devices"]]


def chosen_on(host: str, devices: Sequence[DeviceInfo], names: Sequence[str]) -> list[DeviceInfo]:
    """As on one machine: the CPU, and the accelerators that are named or else preferred."""
    inventory = Inventory(devices)
    preferred = [*inventory.preferred("cuda"), *inventory.preferred("opencl")]
    named = [one for one in devices if one.name in names or f"{host}/{one.name}" in names]
    return [
        one for one in devices if one.backend == "cpu" or one in (named if names else preferred)
    ]


def as_class(device: DeviceInfo) -> DeviceInfo:
    """The device of a case that any of its class may take."""
    return dataclasses.replace(device, name=device_class(device))
