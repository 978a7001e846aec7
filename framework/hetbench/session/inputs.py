"""A workload's saved problems, and the reference's answers to them."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hetbench.plugin.problem import Problem, load_answer
from hetbench.results.failures import Failure
from hetbench.session.workers.pool import Pool
from hetbench.verification.calibration import split_fields
from hetbench.verification.rounding import Varied
from hetbench.verification.values import Domain, Variation, altered, count_not_finite
from hetbench.worker.commands import ANSWER, Open, SetUp

ALTERED_SECONDS = 60.0  # the reference may never end on values that no user would give it


@dataclass(eq=False)
class Inputs:
    """Each folder holds one problem and, once it is in `answered`, its `ANSWER`."""

    folder: Path  # of the problem that is timed
    others: dict[int, Path]  # by seed
    reference: Open  # untimed, it may use every thread
    # Receives the folder of each new answer, with the code that computed it.
    on_answer: Callable[[Path, set[Path]], None] | None = None
    answered: set[Path] = field(default_factory=set)
    shortfall: str | None = None  # why there are fewer other inputs than were asked for
    leaves_room: bool = False  # they lie on a GPU, and are known to take little of its memory
    variations: Sequence[Variation] = ()  # the other values that may be tried
    tries_all_values: bool = False  # and not only those that rule a shortcut out
    domains: Mapping[str, Domain] = field(default_factory=dict)

    def note_answer(self, folder: Path, files: set[Path]) -> None:
        self.answered.add(folder)
        if self.on_answer:
            self.on_answer(folder, files)

    def ensure_answer(self, pool: Pool, folder: Path, timeout: float | None = None) -> None:
        """If the answer is not known, compute it untimed. The reference's `Failure` is raised."""
        pool.references[self.folder] = self.reference
        if folder not in self.answered:
            with pool.exclusive([]):
                files = self._compute(pool, folder, timeout)
            self.note_answer(folder, files)

    def ensure_other_answers(self, pool: Pool) -> None:
        """An input on which the reference fails is dropped, with those after it."""
        for seed, folder in self.others.items():
            try:
                self.ensure_answer(pool, folder)
            except Failure as failure:
                if not failure.kind.is_final:
                    raise
                self.keep_seeds_below(seed, f"on seed {seed}, the reference failed: {failure}")
                return

    def is_reference_at_fault(self, pool: Pool, folder: Path, failure: Failure) -> bool:
        """Whether a variant's process failed on this input only because the reference does."""
        return False

    def count_not_finite(self, folder: Path) -> int:
        """Of the elements of the answer that `ensure_answer` gave."""
        return count_not_finite(split_fields(load_answer(folder / ANSWER)))

    def keep_seeds_below(self, seed: int, cause: str) -> None:
        self.others = {other: folder for other, folder in self.others.items() if other < seed}
        self.shortfall = f"only {len(self.others) + 1} inputs: {cause}"
        if not self.others:
            self.shortfall = f"no second input, so a kept answer may pass: {cause}"

    def altered(self, pool: Pool) -> Path | None:
        """The problem with all its arrays altered, if the reference has an answer to that."""
        folder = self.folder / "altered"
        if not folder.exists():
            folder.mkdir()
            problem = Problem.load(self.folder)
            arrays = {name: altered(array) for name, array in problem.arrays.items()}
            with contextlib.suppress(Failure, OSError):
                replace(problem, arrays=arrays).save(folder)
                self._compute(pool, folder, ALTERED_SECONDS)
                self.answered.add(folder)
        return folder if folder in self.answered else None

    def varied(self, pool: Pool, variation: Variation) -> Path | None:
        """The problem with one input varied, if the reference's answer to that is as finite."""
        folder, (name, kind) = self.folder / f"values-{self.variations.index(variation)}", variation
        if not folder.exists():
            folder.mkdir()
            problem = Problem.load(self.folder)
            if varied := variation.applied(problem.arrays, self.domains.get(name, Domain())):
                shared = dict.fromkeys(problem.arrays.keys() - varied.keys(), self.folder)
                with contextlib.suppress(Failure, OSError):
                    replace(problem, arrays={**problem.arrays, **varied}).save(folder, shared)
                    self._compute(pool, folder, ALTERED_SECONDS, Varied(None))
                    if kind == "nan" or self.count_not_finite(folder) <= self.count_not_finite(
                        self.folder
                    ):
                        self.answered.add(folder)
        return folder if folder in self.answered else None

    def _compute(
        self, pool: Pool, folder: Path, timeout: float | None, varied: Varied | None = None
    ) -> set[Path]:
        """Each answer comes from a process of its own, so that no earlier input can affect it."""
        (folder / ANSWER).unlink(missing_ok=True)  # from a process that failed later
        with pool.worker(self.reference) as worker:
            worker.ask(SetUp(folder, {}, varied=varied), timeout)
            return pool.files_used(worker)
