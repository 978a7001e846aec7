"""A cluster as the venue of a run."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import distributed

from hetbench.cluster.dispatch import Dispatcher
from hetbench.cluster.fleet import Fleet
from hetbench.cluster.hosts import devices_in
from hetbench.cluster.planning import plan_cluster
from hetbench.measure.ledger import Ledger
from hetbench.measure.plan import Case
from hetbench.measure.venue import Listener, Order
from hetbench.measure.versions import plugin_sources


@contextlib.contextmanager
def on_cluster(
    client: distributed.Client,
    order: Order,
    earlier: Mapping[str, Any],
    report: Callable[[str], None],
) -> Iterator["OnCluster"]:
    """`earlier` is the environment of a run that is being resumed."""
    sources = plugin_sources(order.plugin, order.variants)
    with contextlib.closing(
        Fleet(client, sources, order.backends, order.settings.threads)
    ) as fleet:
        fleet.assemble(report)
        yield OnCluster(fleet, order, earlier)


class OnCluster:
    def __init__(self, fleet: Fleet, order: Order, earlier: Mapping[str, Any]) -> None:
        self._fleet = fleet
        self._order = order
        self._earlier = earlier.get("hosts", ())

    def cases(self) -> list[Case]:
        missing = {host.name: host.missing() for host in self._fleet.hosts}
        devices = [(host["host"], devices_in(host)) for host in self.describe()["hosts"]]
        return plan_cluster(self._order, devices, missing)

    def describe(self) -> Mapping[str, Any]:
        """Hosts and devices that have gone stay listed, as rows name them or are owed for them."""
        hosts = {host.name: host.describe() for host in self._fleet.hosts}
        for before in self._earlier:
            now = hosts.setdefault(before["host"], dict(before))
            gone = [device for device in before["devices"] if device not in now["devices"]]
            now["devices"] = [*now["devices"], *gone]
        return {"devices": [], "hosts": list(hosts.values()), "refused": [*self._fleet.refusals]}

    def working_here(self) -> contextlib.AbstractContextManager[None]:
        return self._fleet.working_here()

    def measure(self, ledger: Ledger, listener: Listener) -> None:
        Dispatcher(self._fleet, self._order, ledger, self.describe).run(listener)
