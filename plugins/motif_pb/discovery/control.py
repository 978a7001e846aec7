"""Copies of the input cut from the user's control sequences.

Each input sequence gets a stand-in with just as many windows, as a longer one would hold closer
matches by chance. No window is used twice, so a small control gives few copies, or part of one.
"""

import bisect
from collections.abc import Iterator, Sequence

import numpy as np

from hetbench import Array
from motif_pb.discovery.panel import Copy
from motif_pb.problem import join, window_positions

SURPLUS = 2  # of a large control, about this many times what is needed is put in stock


class Stock:
    """The control's unused windows, in runs that lie within one record, shortest first."""

    def __init__(
        self, control: Sequence[Array], length: int, needed: int, random: np.random.Generator
    ) -> None:
        records = random.permutation(Copy.of_input(control, length).records).tolist()
        self._text, bounds = join([[control[record]] for record in records])
        self._length = length
        self._positions = window_positions(self._text, length)
        firsts = np.searchsorted(self._positions, bounds)
        runs = zip(np.diff(firsts).tolist(), firsts[:-1].tolist(), strict=True)
        self._runs = sorted(run for run in runs if run[1] < SURPLUS * needed)
        self.windows = sum(windows for windows, _ in self._runs)

    def take(self, wanted: int) -> Iterator[Array]:
        """Bases with that many windows: from the shortest run that will do, else the longest."""
        self.windows -= wanted
        while wanted:
            place = min(bisect.bisect_left(self._runs, (wanted, 0)), len(self._runs) - 1)
            windows, first = self._runs.pop(place)
            taken = min(windows, wanted)
            if taken < windows:
                bisect.insort(self._runs, (windows - taken, first + taken))
            wanted -= taken
            last = self._positions[first + taken - 1]
            yield self._text[self._positions[first] : last + self._length]


def control_copies(
    real: Copy, count: int, seed: int, control: Sequence[Array], length: int
) -> list[Copy]:
    """Up to `count` copies, or none if the control has fewer windows than any input sequence."""
    random, wanted = np.random.default_rng(seed), real.window_counts(length).tolist()
    stock = Stock(control, length, count * sum(wanted), random)
    copies: list[Copy] = []
    while len(copies) < count and stock.windows >= min(wanted):
        stand_ins = {}
        for source in random.permutation(len(wanted)).tolist():
            if wanted[source] <= stock.windows:
                stand_ins[source] = list(stock.take(wanted[source]))
        copies.append(Copy(*join(list(stand_ins.values())), real.records[list(stand_ins)]))
    return copies
