"""Where the cases of a prepared workload take their turns."""

import dataclasses
import platform
from collections.abc import Sequence
from typing import Protocol

from hetbench.measure import reference_cache
from hetbench.measure.plan import Case
from hetbench.measure.prepared import Prepared
from hetbench.measure.process import VariantError
from hetbench.measure.summary import Measured
from hetbench.measure.turn import Report, Turn, run_untimed, take_turn
from hetbench.plugin.declarations import REFERENCE
from hetbench.results.row import Row
from hetbench.worker.sampling import Policy


class Site(Protocol):
    def take_turn(self, case: Case, policy: Policy, timeout: float, report: Report) -> Turn:
        """Or raise `VariantError`. If there is no answer yet, the reference's turn gives it."""

    def ensure_answer(self, timeout: float, report: Report) -> None:
        """Have the reference's answer, from a turn, the cache or an untimed run; or raise."""

    def row(self, case: Case, outcome: Sequence[Measured] | VariantError) -> Row: ...


class Here:
    """This machine."""

    def __init__(self, prepared: Prepared) -> None:
        self._prepared = prepared
        self._has_answer = False

    def take_turn(self, case: Case, policy: Policy, timeout: float, report: Report) -> Turn:
        writes = case.variant.name == REFERENCE and not self._has_answer
        turn = take_turn(self._prepared.job(case, writes=writes), policy, timeout, report)
        self._has_answer = True
        return turn

    def ensure_answer(self, timeout: float, report: Report) -> None:
        if not self._has_answer and not reference_cache.is_current(self._prepared.answer_file):
            run_untimed(self._prepared.answer_job(), 1, timeout, report)
        self._prepared.describe_answer()

    def row(self, case: Case, outcome: Sequence[Measured] | VariantError) -> Row:
        return dataclasses.replace(self._prepared.row(case, outcome), host=platform.node())
