"""`bench devices`."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated

from typer import Option

from hetbench.devices.discovery import find_devices
from hetbench.devices.info import usable_cores
from hetbench.measure.ceilings import UNITS, measure_ceilings
from hetbench.progress import show_progress
from hetbench.report import units


def command(
    measure: Annotated[
        bool, Option("--measure", help="Also measure each device's ceilings.")
    ] = False,
) -> None:
    """List the devices found, and say what a missing back end needs."""
    from hetbench.measure.card import exclusive_use
    from hetbench.report.layout import open_console, plain_table

    inventory = find_devices()
    table = plain_table(["device", "kind", "model", "identity", "driver"], ["units", "memory"])
    for device in inventory.devices:
        table.add_row(
            device.name,
            "GPU" if device.is_gpu else "CPU",
            device.model,
            device.identity,
            device.driver,
            str(device.compute_units),
            units.memory(device.memory_bytes),
        )
    console = open_console()
    console.print(table)
    for backend, reason in inventory.missing.items():
        console.print(f"\nno {backend} device: {reason}")
    if measure:
        rates: list[Mapping[str, float]] = []
        with show_progress("measuring") as progress:
            for device in inventory.devices:
                progress(len(rates), len(inventory.devices), f"measuring {device.name}")
                waiting = f"waiting for another run to leave {device.name}"
                with exclusive_use(device, partial(progress, len(rates), None, waiting)):
                    rates.append(measure_ceilings(device, usable_cores()))
        table = plain_table(["ceiling", "a second"], [device.label for device in inventory.devices])
        for name, unit in UNITS.items():
            table.add_row(name, unit, *(units.count(own.get(name)) for own in rates))
        console.print("", table)
