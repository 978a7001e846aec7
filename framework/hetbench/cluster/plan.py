"""The cases of a run on a cluster, each variant once on each class of device, and their batches.

Devices are of one class if they have the same back end, model, compute units and driver and, for
GPUs, the same memory. A case is one variant with one set of options on one workload. A workload's
cases of one class are one Dask task, or several if there are fewer workloads than hosts. The cases
of a task run in shuffled rounds, and all of a row's samples are of one device. Rows of different
tasks share no rounds.
"""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence

from hetbench.devices.info import Backend, DeviceInfo, Inventory, device_class
from hetbench.results.grouping import grouped
from hetbench.session.plan import Case, Request, plan_cases
from hetbench.support.errors import unknown


class _DeviceClasses(Inventory):
    def preferred(self, backend: Backend) -> list[DeviceInfo]:
        """All of the back end's classes, since `chosen_on` has already chosen for each host."""
        return [device for device in self.devices if device.backend == backend]


def chosen_on(host: str, inventory: Inventory, names: Sequence[str]) -> list[DeviceInfo]:
    """The devices that a host uses: its CPU, and the named or else the preferred accelerators."""
    chosen = [*inventory.preferred("cuda"), *inventory.preferred("opencl")]
    if names:
        chosen = [
            device
            for device in inventory.devices
            if {device.name, f"{host}/{device.name}"} & {*names}
        ]
    return [device for device in inventory.devices if device.backend == "cpu" or device in chosen]


def plan_cluster(request: Request, hosts: Mapping[str, Inventory]) -> list[Case]:
    """Each case's device is named for its class, since any device of that class may run it."""
    short_names = {
        f"{host}/{device.name}": device.name
        for host, inventory in hosts.items()
        for device in inventory.devices
    }
    for name in request.devices:
        if name not in short_names and name not in short_names.values():
            raise unknown("device", name, short_names)
    classes = {
        device_class(device): dataclasses.replace(device, name=device_class(device))
        for host, inventory in hosts.items()
        for device in chosen_on(host, inventory, request.devices)
    }
    reasons = {
        backend: f"no host has one; on {host}, {reason}"
        for host, inventory in reversed(list(hosts.items()))
        for backend, reason in inventory.missing.items()
    }
    inventory = _DeviceClasses(list(classes.values()), reasons)
    named_devices = list(classes) if request.devices else []
    return plan_cases(request.variants, inventory, named_devices, named=request.named)


def class_of(case: Case) -> str | None:
    return case.device.name if case.device else None


def split_cases(
    pending: Sequence[Sequence[Case]], host_counts: Mapping[str | None, int]
) -> Iterator[tuple[int, str | None, list[Case]]]:
    """Batches: each workload's cases of one class, split further if hosts would otherwise idle."""
    for number, cases in enumerate(pending):
        for name, alike in grouped(cases, class_of).items():
            count = math.ceil(host_counts.get(name, 1) / sum(map(bool, pending)))
            size = math.ceil(len(alike) / count)
            for start in range(0, len(alike), size):
                yield number, name, alike[start : start + size]
