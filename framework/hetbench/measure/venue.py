"""What a whole run is measured on: this machine, or a cluster."""

import dataclasses
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from hetbench.devices.discovery import find_devices
from hetbench.devices.info import usable_cores
from hetbench.measure.comparison import Comparison, Settings
from hetbench.measure.ledger import Ledger
from hetbench.measure.plan import Case, plan_cases
from hetbench.measure.prepared import Prepared
from hetbench.measure.site import Here
from hetbench.plugin.declarations import Variant, Workload
from hetbench.plugin.registry import LoadedPlugin


class Order(NamedTuple):
    """What the user asked to measure, and how. `named` is whether the variants were."""

    plugin: LoadedPlugin
    variants: Sequence[Variant]
    named: bool
    options: Mapping[str, object]
    devices: Sequence[str]
    caches: Sequence[str]
    settings: Settings

    @property
    def backends(self) -> list[str]:
        return ["cuda", "opencl"] if self.devices else [one.backend for one in self.variants]


class Listener(NamedTuple):
    """`on_activity` is as `Comparison`'s. `on_workload` hears of each that is done with."""

    on_activity: Callable[[float, str], None]
    on_workload: Callable[[Workload], None]


class Venue(Protocol):
    def cases(self) -> list[Case]: ...

    def describe(self) -> Mapping[str, Any]:
        """Its part of the result file's environment."""

    def working_here(self) -> AbstractContextManager[None]:
        """A block in which heavy work disturbs none of its measurements."""

    def measure(self, ledger: Ledger, listener: Listener) -> None:
        """Give each case that the ledger wants a row."""


class ThisMachine:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._inventory = find_devices(order.backends)

    def cases(self) -> list[Case]:
        order = self._order
        return plan_cases(order.variants, self._inventory, order.devices, named=order.named)

    def describe(self) -> Mapping[str, Any]:
        return {"devices": [dataclasses.asdict(device) for device in self._inventory.devices]}

    def working_here(self) -> AbstractContextManager[None]:
        return nullcontext()

    def measure(self, ledger: Ledger, listener: Listener) -> None:
        for workload in ledger.workloads:
            try:
                if cases := ledger.wanted(workload):
                    self._measure(workload, cases, ledger, listener)
            finally:
                listener.on_workload(workload)

    def _measure(
        self, workload: Workload, cases: Sequence[Case], ledger: Ledger, listener: Listener
    ) -> None:
        def on_activity(under_way: float, activity: str) -> None:
            listener.on_activity(under_way, f"{workload.name}: {activity}")

        settings = self._order.settings
        on_activity(0, "preparing")
        with tempfile.TemporaryDirectory(prefix="hetbench-") as folder:
            threads = settings.threads or usable_cores()
            site = Here(Prepared(self._order.plugin, workload, threads, Path(folder)))
            Comparison(site, settings, ledger.record, on_activity).measure(cases)
