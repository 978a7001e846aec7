"""A run on a cluster. Each host has a thread, which measures one batch after another."""

import collections
import dataclasses
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hetbench.cluster.board import MOST_LOSSES, Batch, Board, class_of
from hetbench.cluster.fleet import Fleet
from hetbench.cluster.hosts import Host, Seat, chosen_on, devices_in
from hetbench.cluster.link import LOOK_EVERY_SECONDS, StoppedError, WorkerLostError
from hetbench.cluster.shipment import Shipment
from hetbench.cluster.visit import Visit
from hetbench.devices.info import DeviceInfo, device_class
from hetbench.measure.comparison import Comparison
from hetbench.measure.ledger import Ledger
from hetbench.measure.plan import Case
from hetbench.measure.process import VariantError
from hetbench.measure.venue import Listener, Order
from hetbench.plugin.sources import fingerprint, source_files
from hetbench.results.row import Row

# Long enough for Dask's nanny to replace a worker that died.
REPLACEMENT_SECONDS = 15.0
# For a thread to record its rows. One that is inside the plugin's `prepare` is not waited for.
PARTING_SECONDS = 3.0


class Dispatcher:
    """The caller's thread watches the fleet and tells the listener, and raises what others did."""

    def __init__(
        self, fleet: Fleet, order: Order, ledger: Ledger, describe: Callable[[], Mapping[str, Any]]
    ) -> None:
        self._fleet = fleet
        self._order = order
        self._ledger = ledger
        self._describe = describe
        self._fingerprints = {file: fingerprint([file]) for file in source_files(order.plugin.file)}
        self._changed = threading.Condition()  # guards the board
        self._board = Board([ledger.wanted(workload) for workload in ledger.workloads])
        self._shipments: dict[int, Shipment] = {}
        self._threads: dict[Host | None, threading.Thread] = {}
        self._errors: list[BaseException] = []
        self._activities: dict[Host, tuple[float, str]] = {}
        self._uses: collections.Counter[Seat] = collections.Counter()
        self._absent_since: dict[str | None, float] = {}
        self._last_seats: dict[tuple[int, Case], tuple[Host, Seat]] = {}

    def run(self, listener: Listener) -> None:
        left = list(range(len(self._ledger.workloads)))
        try:
            self._start(None)
            while left:
                self._fleet.refresh()
                self._ledger.environment = {**self._ledger.environment, **self._describe()}
                for host in self._fleet.hosts:
                    self._start(host)
                shares, activities = zip(
                    *self._activities.values() or [(0, "waiting")], strict=True
                )
                listener.on_activity(sum(shares), "; ".join(activities))
                with self._changed:
                    if not any(map(self._board.is_done, left)):
                        self._changed.wait(LOOK_EVERY_SECONDS)
                    done = list(filter(self._board.is_done, left))
                if self._errors:
                    raise self._errors[0]
                for number in done:
                    left.remove(number)
                    if shipment := self._shipments.pop(number, None):
                        shipment.close()
                    listener.on_workload(self._ledger.workloads[number])
        finally:
            self._end()
            for number in left:
                listener.on_workload(self._ledger.workloads[number])

    def _end(self) -> None:
        self._fleet.stop.set()
        with self._changed:
            self._changed.notify_all()
        deadline = time.monotonic() + PARTING_SECONDS
        for thread in self._threads.values():
            thread.join(max(deadline - time.monotonic(), 0))
        for shipment in list(self._shipments.values()):
            shipment.close()

    def _start(self, host: Host | None) -> None:
        """The thread of no host fails the cases that none can take."""
        if host not in self._threads:
            self._threads[host] = threading.Thread(target=self._serve, args=[host], daemon=True)
            self._threads[host].start()

    def _serve(self, host: Host | None) -> None:
        try:
            while True:
                with self._changed:
                    while not (batch := self._claim(host)):
                        self._changed.wait(LOOK_EVERY_SECONDS)
                unfinished = self._measure(host, batch) if host else self._fail(batch)
                with self._changed:
                    self._board.release(batch, unfinished)
                    self._changed.notify_all()
        except StoppedError:
            return
        except BaseException as error:
            self._errors.append(error)

    def _claim(self, host: Host | None) -> Batch | None:
        self._fleet.check_running()
        classes = {
            one.name: own
            for one in self._fleet.hosts
            if (own := {device_class(seat.device) for seat in self._seats(one)})
        }
        if host:
            return self._board.claim(host.name, classes) if host.name in classes else None
        present = {name for own in classes.values() for name in (*own, None)}
        now = time.monotonic()
        self._absent_since = {
            name: self._absent_since.get(name, now)
            for name in self._board.classes_waiting() - present
        }
        late = [n for n, since in self._absent_since.items() if now - since > REPLACEMENT_SECONDS]
        return None if self._fleet.is_admitting else self._board.claim_stranded(late)

    def _seats(self, host: Host) -> list[Seat]:
        chosen = chosen_on(host.name, host.devices(), self._order.devices)
        return [seat for seat in host.seats if seat.shown in chosen and not seat.member.link.fault]

    def _measure(self, host: Host, batch: Batch) -> Sequence[Case]:
        """Return the cases that a lost worker left unfinished."""
        workload = self._ledger.workloads[batch.workload]

        def on_activity(under_way: float, activity: str) -> None:
            self._activities[host] = under_way, f"{workload.name}: {activity}"

        def on_answer() -> None:
            with self._changed:
                self._board.answered(batch.workload)
                self._changed.notify_all()

        on_activity(0, "preparing")
        shipment = self._shipment(batch.workload)
        if not (seats := self._take_seats(host, batch)):
            del self._activities[host]
            return batch.cases
        keep = {digest for one in list(self._shipments.values()) for digest in one.files.values()}
        visit = Visit(self._fleet, host, shipment, seats, keep, on_answer)
        try:
            comparison = Comparison(visit, self._order.settings, self._ledger.record, on_activity)
            comparison.measure(batch.cases)
        except WorkerLostError:
            return self._after_loss(batch.workload, shipment, visit.running)
        finally:
            del self._activities[host]
        return ()

    def _after_loss(self, number: int, shipment: Shipment, running: Case | None) -> Sequence[Case]:
        unfinished = self._ledger.wanted(self._ledger.workloads[number])
        suspect = running if shipment.has_answer else None
        with self._changed:
            if not (running and self._board.is_fatal(number, suspect)):
                return unfinished
        given_up = [suspect] if suspect else unfinished
        cause = (
            f"{MOST_LOSSES} workers were lost while they ran {'it' if suspect else 'the reference'}"
        )
        self._ledger.record([self._lost_row(number, shipment, case, cause) for case in given_up])
        return [case for case in unfinished if case not in given_up]

    def _take_seats(self, host: Host, batch: Batch) -> dict[Case, Seat] | None:
        """Like devices take the cases in rotation. None if one has gone since the claim."""
        seats, live = {}, self._seats(host)
        for case in batch.cases:
            like = [one for one in live if class_of(case) in (None, device_class(one.device))]
            if not like:
                return None
            seats[case] = min(like, key=self._uses.__getitem__)
            self._uses[seats[case]] += bool(case.device)
            self._last_seats[batch.workload, case] = host, seats[case]
        return seats

    def _shipment(self, number: int) -> Shipment:
        if number not in self._shipments:
            with self._fleet.working_here():
                if number not in self._shipments:
                    self._shipments[number] = self._prepare(number)
        return self._shipments[number]

    def _prepare(self, number: int) -> Shipment:
        return Shipment(self._order.plugin, self._ledger.workloads[number], self._fingerprints)

    def _fail(self, batch: Batch) -> Sequence[Case]:
        number, cause = batch.workload, "no worker with a like device is left"
        if not (shipment := self._shipments.get(number)):
            with self._fleet.working_here():
                shipment = self._prepare(number)
            shipment.close()  # rows need none of its files, and its turn may be far off
        self._ledger.record([self._lost_row(number, shipment, case, cause) for case in batch.cases])
        return ()

    def _lost_row(self, number: int, shipment: Shipment, case: Case, cause: str) -> Row:
        """It names the device that last had the case or, if none did, one that would have."""
        host, device = self._owner(case)
        if last := self._last_seats.get((number, case)):
            host, device, link = last[0].name, case.device and last[1].shown, last[1].member.link
            if link.fault:
                cause = f"lost worker {link.address} on {host}, as {link.fault}; {cause}"
        error = VariantError("failed", f"{cause}; --resume tries it again")
        if case.skip_reason:
            error = VariantError("skipped", case.skip_reason)
        row = shipment.prepared.row(case._replace(device=device), error)
        return dataclasses.replace(row, host=host, device_class=class_of(case), finished=False)

    def _owner(self, case: Case) -> tuple[str, DeviceInfo | None]:
        return next(
            (host["host"], case.device and device)
            for host in self._ledger.environment["hosts"]
            for device in devices_in(host)
            if class_of(case) in (None, device_class(device))
        )
