"""The cases of a cluster: each variant once on each class of device."""

from collections.abc import Mapping, Sequence

from hetbench.cluster.hosts import as_class, chosen_on
from hetbench.devices.info import Backend, DeviceInfo, Inventory
from hetbench.measure.plan import Case, plan_cases
from hetbench.measure.venue import Order
from hetbench.support.errors import unknown


class _Classes(Inventory):
    def preferred(self, backend: Backend) -> list[DeviceInfo]:
        """All of them, as each host has already made its choice."""
        return [device for device in self.devices if device.backend == backend]


def plan_cluster(
    order: Order,
    devices: Sequence[tuple[str, Sequence[DeviceInfo]]],
    missing: Mapping[str, Mapping[str, str]],
) -> list[Case]:
    """`devices` and the reasons for `missing` back ends are by host."""
    names = [(f"{host}/{one.name}", one.name) for host, own in devices for one in own]
    for name in order.devices:
        if not any(name in pair for pair in names):
            raise unknown("device", name, dict.fromkeys(full for full, _ in names))
    chosen = (as_class(one) for host, own in devices for one in chosen_on(host, own, order.devices))
    classes = {device.name: device for device in chosen}
    reasons = {
        backend: f"no host has one; on {host}, {reason}"
        for host, own in reversed(list(missing.items()))
        for backend, reason in own.items()
    }
    inventory = _Classes(list(classes.values()), reasons)
    named = list(classes) if order.devices else []
    return plan_cases(order.variants, inventory, named, named=order.named)
