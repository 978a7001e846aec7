"""The sequences that patterns are scored on: the input, and background replicates of it.

A replicate has one background sequence for each input sequence, with the same number of windows.
`shuffle`, `control` and `gc_background` make replicates.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from hetbench import Array
from hetbench.sequences import AMBIGUOUS
from motif_pb.problem import concatenate

# Longer sequences have closer matches by chance, so a sequence is compared only with those of its
# length class. Within a class, the numbers of windows differ by less than this factor.
LENGTH_CLASS_RATIO = 4


class SequenceSet(NamedTuple):
    """The input or one replicate. `text` and `bounds` are as in a problem, forward strands only."""

    text: Array
    bounds: Array
    records: Array  # the input record that each sequence is, or is the background for

    @classmethod
    def from_sequences(cls, sequences: Sequence[Array], length: int) -> Self:
        """The set of those sequences that have a window of this length."""
        return cls.of_all(sequences).with_windows(length)

    @classmethod
    def of_all(cls, sequences: Sequence[Array]) -> Self:
        return cls(*concatenate([[sequence] for sequence in sequences]), np.arange(len(sequences)))

    @classmethod
    def of_rows(cls, rows: Array) -> Self:
        text = np.pad(rows, ((0, 0), (0, 1)), constant_values=AMBIGUOUS)
        return cls(text.ravel(), np.arange(len(rows) + 1) * text.shape[1], np.arange(len(rows)))

    @property
    def base_count(self) -> int:
        return len(self.text) - len(self.records)

    def split(self) -> list[Array]:
        """Each sequence's bases."""
        return [self.text[begin : end - 1] for begin, end in pairwise(self.bounds.tolist())]

    def sequence_at(self, positions: Array) -> Array:
        """The index of the sequence that each of these positions of the text lies in."""
        return np.searchsorted(self.bounds, positions, "right") - 1

    def positions_in(self, whole: "SequenceSet", positions: Array) -> Array:
        """Where these positions of the text are in that of a set that this was selected from."""
        indexes = self.sequence_at(positions)
        indexes_in_whole = np.searchsorted(whole.records, self.records[indexes])
        moved: Array = positions - self.bounds[indexes] + whole.bounds[indexes_in_whole]
        return moved

    def window_counts(self, length: int) -> Array:
        ends = np.flatnonzero(self.text == AMBIGUOUS)  # of the runs of unambiguous bases
        windows_before = np.append(0, (np.diff(ends, prepend=-1) - length).clip(0).cumsum())
        return np.diff(windows_before[np.searchsorted(ends, self.bounds)])

    def with_windows(self, length: int) -> Self:
        return self.select(self.window_counts(length) > 0)

    def select(self, is_kept: Array) -> Self:
        if is_kept.all():
            return self
        sizes = np.diff(self.bounds)
        bounds = np.append(0, sizes[is_kept].cumsum())
        return type(self)(self.text[np.repeat(is_kept, sizes)], bounds, self.records[is_kept])


class ScoringSet(NamedTuple):
    """The input followed by its background replicates, as one text."""

    text: Array
    bounds: Array
    groups: Array  # for each sequence, 2 * its length class, plus 1 if it is background
    class_count: int
    set_ends: list[int]  # the number of sequences up to the end of the input and of each replicate

    @classmethod
    def combine(
        cls, foreground: SequenceSet, replicates: Sequence[SequenceSet], length: int
    ) -> Self:
        classes = np.zeros(foreground.records[-1] + 1, np.int64)
        classes[foreground.records] = length_classes(foreground.window_counts(length))
        parts = [foreground, *replicates]
        sizes = np.concatenate([[0], *(np.diff(part.bounds) for part in parts)])
        groups = [2 * classes[foreground.records]]
        groups += [2 * classes[replicate.records] + 1 for replicate in replicates]
        return cls(
            text=np.concatenate([part.text for part in parts]),
            bounds=sizes.cumsum().astype(np.uint32),
            groups=np.concatenate(groups).astype(np.uint32),
            class_count=int(classes.max()) + 1,
            set_ends=np.cumsum([len(part.records) for part in parts]).tolist(),
        )

    def with_replicates(self, count: int) -> Self:
        """The input with at most the first `count` replicates."""
        ends = self.set_ends[: count + 1]
        return self._replace(
            text=self.text[: self.bounds[ends[-1]]],
            bounds=self.bounds[: ends[-1] + 1],
            groups=self.groups[: ends[-1]],
            set_ends=ends,
        )


def length_classes(window_counts: Array) -> Array:
    """Each sequence's length class, numbered from 0 for the shortest."""
    limits = [LENGTH_CLASS_RATIO * window_counts.min()]
    while (longer := window_counts[window_counts >= limits[-1]]).size:
        limits.append(LENGTH_CLASS_RATIO * longer.min())
    return np.searchsorted(limits, window_counts, side="right")


def runs(flags: Array) -> Array:
    """One row for each run of true flags, with its begin and end."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
