"""The inputs of a plugin with `arrays`, as the parent has them: a recipe in each folder.

Each worker makes the problems and has the reference answer them, so no array is ever saved.
"""

from dataclasses import dataclass, field
from pathlib import Path

from hetbench.results.failures import Failure, Kind
from hetbench.session.inputs import ALTERED_SECONDS, Inputs
from hetbench.session.workers.pool import Pool
from hetbench.verification.rounding import Varied
from hetbench.verification.values import Variation
from hetbench.worker.commands import Prepare
from hetbench.worker.resident.recipe import Recipe


@dataclass(eq=False)
class Recipes(Inputs):
    _not_finite: dict[Path, int] = field(default_factory=dict)

    def count_not_finite(self, folder: Path) -> int:
        return self._not_finite.get(folder, 0)

    def ensure_other_answers(self, pool: Pool) -> None:
        """Each variant's process finds out whether the reference takes them."""

    def is_reference_at_fault(self, pool: Pool, folder: Path, failure: Failure) -> bool:
        if failure.kind in (Kind.CRASH, Kind.TIMEOUT):
            try:
                self._compute(pool, folder, ALTERED_SECONDS)
            except Failure as own:
                return own.kind.is_final
        return failure.kind is Kind.REFERENCE_FAILED

    def altered(self, pool: Pool) -> Path | None:
        Recipe.load(self.folder)._replace(is_altered=True).save(folder := self.folder / "altered")
        return folder

    def varied(self, pool: Pool, variation: Variation) -> Path | None:
        folder = self.folder / f"values-{self.variations.index(variation)}"
        Recipe.load(self.folder)._replace(variation=variation).save(folder)
        return folder

    def _compute(
        self, pool: Pool, folder: Path, timeout: float | None, varied: Varied | None = None
    ) -> set[Path]:
        outline = pool.prepare(self.reference, Prepare(folder, answers=True), timeout)
        self._not_finite[folder] = outline.not_finite
        return set()
