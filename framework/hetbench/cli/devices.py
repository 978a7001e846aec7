"""`bench devices`."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Annotated

from rich.table import Table
from typer import Option

from hetbench.cli.options import ClusterAddress
from hetbench.cluster.connection import open_hosts
from hetbench.devices.discovery import find_devices
from hetbench.devices.info import Inventory
from hetbench.report import units
from hetbench.report.terminal import open_console, plain_table, print_table
from hetbench.session.ceilings import UNITS, measure_ceilings
from hetbench.support.progress import show_progress


def command(
    measure: Annotated[
        bool, Option("--measure", help="Also measure each device's ceilings.")
    ] = False,
    cluster: ClusterAddress = None,
) -> None:
    """List the devices found, and say what a missing back end needs."""
    console = open_console()
    with contextlib.ExitStack() as stack:
        # Both are keyed by host name. Without a cluster, the only host's name is empty.
        inventories: dict[str, Inventory]
        measurers: dict[str, Callable[..., Mapping[str, float]]]
        if cluster is None:
            inventories, measurers = {"": find_devices(for_libraries=True)}, {"": measure_ceilings}
        else:
            pool = stack.enter_context(open_hosts(cluster, [], ["cuda", "opencl"]))
            inventories = {host.name: host.inventory() for host in pool.hosts}
            measurers = {host.name: host.measure_ceilings for host in pool.hosts}
        print_table(console, _devices(inventories))
        for host, inventory in inventories.items():
            for note in _obstacles(host, inventory):
                console.print(f"\n{note}")
        for host, inventory in inventories.items() if measure else ():
            ceilings = _ceilings(host, inventory, measurers[host])
            console.print()
            print_table(console, ceilings)


def _obstacles(host: str, inventory: Inventory) -> Iterator[str]:
    """Why a back end has no device, or a device serves only the array libraries."""
    for backend, reason in inventory.missing.items():
        place = f"{backend} device on {host}" if host else f"{backend} device"
        if any(device.backend == backend for device in inventory.devices):
            yield f"only PyTorch, CuPy and JAX can use a {place}: {reason}"
        else:
            yield f"no {place}: {reason}"
    for device in inventory.devices:
        if device.obstacle not in ("", inventory.missing.get(device.backend)):
            place = _qualified(host, device.name)
            yield f"only PyTorch, CuPy and JAX can use {place}: {device.obstacle}"


def _qualified(host: str, device: str) -> str:
    return f"{host}/{device}" if host else device


def _devices(inventories: Mapping[str, Inventory]) -> Table:
    table = plain_table(["device", "kind", "model", "identity", "driver"], ["units", "memory"])
    for host, inventory in inventories.items():
        for device in inventory.devices:
            table.add_row(
                _qualified(host, device.name),
                "GPU" if device.is_gpu else "CPU",
                device.model,
                device.identity,
                device.driver,
                str(device.compute_units),
                units.memory(device.memory_bytes),
            )
    return table


def _ceilings(
    host: str, inventory: Inventory, measure: Callable[..., Mapping[str, float]]
) -> Table:
    devices = [device for device in inventory.devices if not device.is_library_only]
    rates: list[Mapping[str, float]] = []
    with show_progress("measuring") as progress:
        for device in devices:
            progress(len(rates), len(devices), f"measuring {_qualified(host, device.name)}")
            rates.append(measure(device, partial(progress, len(rates), None)))
    labels = [_qualified(host, device.label) for device in devices]
    table = plain_table(["ceiling", "per second"], labels)
    for name, unit in UNITS.items():
        if any(name in measured for measured in rates):
            table.add_row(name, unit, *(units.count(measured.get(name)) for measured in rates))
    return table
