"""The devices of this machine or of a cluster's hosts, and the way to their ceilings."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from hetbench.cluster import Cluster, connect
from hetbench.devices.discovery import find_devices
from hetbench.devices.info import DeviceInfo, Inventory, usable_cores
from hetbench.measure.card import exclusive_use
from hetbench.measure.ceilings import measure_ceilings


class Counted(NamedTuple):
    """One host. This machine, outside a cluster, needs no name.

    `measure` gives a device's ceilings. Its second argument may be called while it waits.
    """

    name: str | None
    inventory: Inventory
    measure: Callable[[DeviceInfo, Callable[[], None]], Mapping[str, float]]

    def qualified(self, device: str) -> str:
        return f"{self.name}/{device}" if self.name else device


@contextlib.contextmanager
def take_census(cluster: "Cluster | None") -> Iterator[list[Counted]]:
    if cluster is None:
        yield [Counted(None, find_devices(), _measure_here)]
        return
    with connect(cluster) as client:
        from hetbench.cluster.fleet import Fleet

        with contextlib.closing(Fleet(client, [], ["cuda", "opencl"], None)) as fleet:
            fleet.assemble(lambda _: None)
            yield [
                Counted(
                    host.name,
                    Inventory(host.devices(), host.missing()),
                    partial(lambda own, device, _: fleet.measure_ceilings(own, device), host),
                )
                for host in fleet.hosts
            ]


def _measure_here(device: DeviceInfo, on_wait: Callable[[], None]) -> Mapping[str, float]:
    with exclusive_use(device, on_wait):
        return measure_ceilings(device, usable_cores())
