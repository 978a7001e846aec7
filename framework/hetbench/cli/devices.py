"""`bench devices`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hetbench.cli.options import ClusterAddress
from hetbench.measure.ceilings import UNITS
from hetbench.report import units
from hetbench.support.progress import show_progress

if TYPE_CHECKING:
    from rich.table import Table

    from hetbench.measure.census import Counted


def command(
    measure: Annotated[
        bool, Option("--measure", help="Also measure each device's ceilings.")
    ] = False,
    cluster: ClusterAddress = None,
) -> None:
    """List the devices found, and say what a missing back end needs."""
    from hetbench.measure.census import take_census
    from hetbench.report.layout import open_console

    with take_census(cluster) as hosts:
        console = open_console()
        if not console.is_terminal:
            console.width += max(len(host.qualified("")) for host in hosts)
        console.print(_devices(hosts))
        for host in hosts:
            for backend, reason in host.inventory.missing.items():
                place = f" on {host.name}" if host.name else ""
                console.print(f"\nno {backend} device{place}: {reason}")
        for host in hosts if measure else ():
            console.print("", _ceilings(host))


def _devices(hosts: Sequence["Counted"]) -> "Table":
    from hetbench.report.layout import plain_table

    table = plain_table(["device", "kind", "model", "identity", "driver"], ["units", "memory"])
    for host in hosts:
        for device in host.inventory.devices:
            table.add_row(
                host.qualified(device.name),
                "GPU" if device.is_gpu else "CPU",
                device.model,
                device.identity,
                device.driver,
                str(device.compute_units),
                units.memory(device.memory_bytes),
            )
    return table


def _ceilings(host: "Counted") -> "Table":
    from hetbench.report.layout import plain_table

    devices = host.inventory.devices
    rates: list[Mapping[str, float]] = []
    with show_progress("measuring") as progress:
        for device in devices:
            progress(len(rates), len(devices), f"measuring {host.qualified(device.name)}")
            waiting = f"waiting for another run to leave {device.name}"
            rates.append(host.measure(device, partial(progress, len(rates), None, waiting)))
    table = plain_table(["ceiling", "a second"], [host.qualified(one.label) for one in devices])
    for name, unit in UNITS.items():
        table.add_row(name, unit, *(units.count(own.get(name)) for own in rates))
    return table
