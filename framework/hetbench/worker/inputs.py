"""Opens the problems that one variant is called on, each with its feed and its gate."""

import functools
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from hetbench.plugin.loading import HookModule
from hetbench.plugin.problem import Problem, load_answer, load_calibration
from hetbench.verification.arrays import is_out_of_memory
from hetbench.verification.calibration import Calibration
from hetbench.verification.comparisons import Answer
from hetbench.verification.rounding import Setting
from hetbench.worker.checks.gate import Gate, Verify
from hetbench.worker.checks.host_gate import HostGate
from hetbench.worker.checks.resident_gate import ResidentGate
from hetbench.worker.commands import ANSWER, CALIBRATION
from hetbench.worker.feeds.base import Feed, Recipient
from hetbench.worker.feeds.library import LibraryFeed
from hetbench.worker.feeds.resident import ResidentFeed
from hetbench.worker.feeds.slots import Slots
from hetbench.worker.resident.maker import Maker
from hetbench.worker.resident.recipe import Recipe


class Input(NamedTuple):
    feed: Feed
    gate: Gate


class SavedInputs:
    """The problems that the parent has saved, with the reference's answers."""

    def __init__(
        self,
        plugin: HookModule,
        recipient: Recipient,
        setting: Setting,
        await_calibration: Callable[[Path], None],
    ) -> None:
        self._plugin, self._recipient, self._setting = plugin, recipient, setting
        self._await_calibration = await_calibration

    def open(self, folder: Path, *, tests_verify: bool, receipt: str | None) -> Input:
        problem = Problem.load(folder)
        expected = load_answer(folder / ANSWER) if (folder / ANSWER).exists() else None
        setting = self._setting._replace(calibration=functools.partial(self._calibration, folder))
        verify, device = _verifier(self._plugin, lambda: problem), self._recipient.device
        gate = HostGate(problem, expected, verify, device, setting, tests_verify=tests_verify)
        return Input(self.feed_for(problem), gate)

    def feed_for(self, problem: Problem) -> Feed:
        return (LibraryFeed if self._recipient.library else Feed)(self._recipient, problem)

    def focus(self, given: Input) -> None:
        """Get this input ready for a call."""

    def answer_to(self, folder: Path) -> Answer | None:
        return load_answer(folder / ANSWER)

    def stray_write(self) -> str | None:
        return None

    def _calibration(self, folder: Path) -> Calibration | None:
        if not (file := folder / CALIBRATION).exists():
            self._await_calibration(folder)
        return load_calibration(file) if file.exists() else None


class MadeInputs:
    """The problems that this process makes. Of those that are large, it holds one at a time."""

    def __init__(
        self, plugin: HookModule, recipient: Recipient, setting: Setting, maker: Maker
    ) -> None:
        self._plugin, self._recipient, self._setting = plugin, recipient, setting
        self._maker, self._slots = maker, Slots(maker.home, recipient.device)
        self._gates: weakref.WeakSet[ResidentGate] = weakref.WeakSet()

    def open(self, folder: Path, *, tests_verify: bool, receipt: str | None) -> Input:
        recipe = Recipe.load(folder)
        feed = ResidentFeed(self._recipient, self._slots, lambda: self._maker.make(recipe))
        verify = _verifier(self._plugin, lambda: feed.problem)
        gate = ResidentGate(
            self._maker,
            folder,
            feed,
            verify,
            self._setting,
            tests_verify=tests_verify,
            receipt=receipt,
        )
        self._gates.add(gate)
        return Input(feed, gate)

    def feed_for(self, problem: Problem) -> Feed:
        return ResidentFeed(self._recipient, self._slots, lambda: problem)

    def focus(self, given: Input) -> None:
        assert isinstance(given.gate, ResidentGate)
        self._make_room(given.gate)
        given.gate.begin()

    def answer_to(self, folder: Path) -> Answer | None:
        """None if the reference has none, which shows when the variant is tried on that input."""
        self._make_room(None)
        try:
            return self._maker.answer(self._maker.make(Recipe.load(folder)))
        except Exception as error:
            if is_out_of_memory(error):
                raise
            return None

    def stray_write(self) -> str | None:
        return self._slots.pool.damage()

    def _make_room(self, wanted: ResidentGate | None) -> None:
        for gate in list(self._gates):
            if gate is not wanted:
                gate.release_if_large()


def _verifier(plugin: HookModule, problem: Callable[[], Problem]) -> Verify:
    def verify(expected: Answer, actual: Answer) -> Any:
        return plugin.hooks.verify(problem=problem(), expected=expected, actual=actual)

    return verify
