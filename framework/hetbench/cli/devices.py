"""`bench devices`."""

from hetbench.devices.discovery import find_devices
from hetbench.report import units


def command() -> None:
    """List the devices found, and say what a missing back end needs."""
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
