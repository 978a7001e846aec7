"""Chooses the GPU that an asv run measures. Each GPU has a history of its own."""

import os

from hetbench.devices.info import DeviceInfo, Inventory

DEVICE_VARIABLE = "HETBENCH_ASV_DEVICE"


def chosen_card(inventory: Inventory) -> DeviceInfo | None:
    """The device that `HETBENCH_ASV_DEVICE` names, or else the first GPU if there is one."""
    if name := os.environ.get(DEVICE_VARIABLE):
        return inventory.named(name)
    return next((device for device in inventory.devices if device.is_gpu), None)
