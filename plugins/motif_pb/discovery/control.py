"""Background replicates cut from the user's control sequences.

Each input sequence is matched with a piece of the control that has exactly as many windows, because
a longer piece would have closer matches by chance. No window is used twice, so a small control
gives few replicates, or only part of one.
"""

import bisect
from collections.abc import Iterator, Sequence

import numpy as np

from hetbench import Array
from motif_pb.discovery.sequence_sets import SequenceSet
from motif_pb.problem import concatenate, window_positions

POOL_FACTOR = 2  # the pool takes about this many times the windows needed from a large control


class WindowPool:
    """The control's unused windows, as runs of consecutive windows that each lie in one record."""

    def __init__(
        self, control: Sequence[Array], length: int, needed: int, random: np.random.Generator
    ) -> None:
        records = random.permutation(SequenceSet.from_sequences(control, length).records).tolist()
        self._text, bounds = concatenate([[control[record]] for record in records])
        self._length = length
        self._positions = window_positions(self._text, length)
        firsts = np.searchsorted(self._positions, bounds)
        # A run is (number of windows, index of the first), so the shortest sorts first.
        runs = zip(np.diff(firsts).tolist(), firsts[:-1].tolist(), strict=True)
        self._runs = sorted(run for run in runs if run[1] < POOL_FACTOR * needed)
        self.windows_left = sum(windows for windows, _ in self._runs)

    def take(self, wanted: int) -> Iterator[Array]:
        """Remove `wanted` windows from the pool, and yield the stretches of bases that hold them.

        They come from the shortest run that is long enough or, if none is, from the longest runs.
        """
        self.windows_left -= wanted
        while wanted:
            index = min(bisect.bisect_left(self._runs, (wanted, 0)), len(self._runs) - 1)
            windows, first = self._runs.pop(index)
            taken = min(windows, wanted)
            if taken < windows:
                bisect.insort(self._runs, (windows - taken, first + taken))
            wanted -= taken
            last = self._positions[first + taken - 1]
            yield self._text[self._positions[first] : last + self._length]


def control_replicates(
    foreground: SequenceSet, count: int, seed: int, control: Sequence[Array], length: int
) -> list[SequenceSet]:
    """Up to `count` replicates; none if every input sequence has more windows than the control."""
    random, wanted = np.random.default_rng(seed), foreground.window_counts(length).tolist()
    pool = WindowPool(control, length, count * sum(wanted), random)
    replicates: list[SequenceSet] = []
    while len(replicates) < count and pool.windows_left >= min(wanted):
        matched = {}
        for sequence in random.permutation(len(wanted)).tolist():
            if wanted[sequence] <= pool.windows_left:
                matched[sequence] = list(pool.take(wanted[sequence]))
        text, bounds = concatenate(list(matched.values()))
        replicates.append(SequenceSet(text, bounds, foreground.records[list(matched)]))
    return replicates
