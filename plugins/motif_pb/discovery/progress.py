"""Reports the stages of `find_motifs` as one rising count, whose total is the number of lengths."""

from collections.abc import Callable

SEARCH_SHARE = 0.5  # roughly, of the time; the rest is ranking
# The number of scoring batches is unknown, so each counts as this share of what remains at one
# length.
BATCH_SHARE = 0.1


class Progress:
    def __init__(self, report: Callable[[float, float], None] | None, total: int) -> None:
        self._report, self._total, self._fraction = report, total, 0.0

    def of_search(self, index: int, count: int) -> Callable[[float, float], None]:
        """The callback for one of `count` searches."""
        return lambda done, total: self._reach(SEARCH_SHARE * (index + done / total) / count)

    def on_batch(self) -> None:
        self._reach(self._fraction + (1 - self._fraction) * BATCH_SHARE / self._total)

    def finish(self) -> None:
        self._reach(1)

    def _reach(self, fraction: float) -> None:
        self._fraction = fraction
        if self._report:
            self._report(fraction * self._total, self._total)
