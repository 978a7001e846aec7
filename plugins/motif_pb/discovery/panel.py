"""The sequences that patterns are scored on: the input, then copies of it from a background."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from hetbench import Array
from motif_pb.problem import join, window_positions

# Longer sequences hold closer matches by chance, so each is compared only with those of its class,
# in which the numbers of windows differ by less than this factor.
CLASS_RATIO = 4


class Copy(NamedTuple):
    """Forward strands, laid out as a problem's are, and the input record that each stands for."""

    text: Array
    bounds: Array
    records: Array

    @classmethod
    def of_input(cls, sequences: Sequence[Array], length: int) -> Self:
        """The sequences that have a window."""
        whole = cls(*join([[sequence] for sequence in sequences]), np.arange(len(sequences)))
        records = np.flatnonzero(whole.window_counts(length))
        return cls(*join([[sequences[record]] for record in records.tolist()]), records)

    def window_counts(self, length: int) -> Array:
        return np.diff(np.searchsorted(window_positions(self.text, length), self.bounds))


class Panel(NamedTuple):
    """A sequence's bin is twice its class, plus one if it is of the background."""

    text: Array
    bounds: Array
    bins: Array
    classes: int
    copy_ends: list[int]  # the sequences in the input, in that and one copy, and so on

    @classmethod
    def of(cls, real: Copy, background: Sequence[Copy], length: int) -> Self:
        classes = np.zeros(real.records[-1] + 1, np.int64)
        classes[real.records] = length_classes(real.window_counts(length))
        copies = [real, *background]
        sizes = np.concatenate([[0], *(np.diff(copy.bounds) for copy in copies)])
        bins = np.concatenate([2 * classes[copy.records] + (copy is not real) for copy in copies])
        return cls(
            text=np.concatenate([copy.text for copy in copies]),
            bounds=sizes.cumsum().astype(np.uint32),
            bins=bins.astype(np.uint32),
            classes=int(classes.max()) + 1,
            copy_ends=np.cumsum([len(copy.records) for copy in copies]).tolist(),
        )

    def first(self, copies: int) -> Self:
        """The input with no more than this many copies."""
        ends = self.copy_ends[: copies + 1]
        return self._replace(
            text=self.text[: self.bounds[ends[-1]]],
            bounds=self.bounds[: ends[-1] + 1],
            bins=self.bins[: ends[-1]],
            copy_ends=ends,
        )


def length_classes(windows: Array) -> Array:
    limits = [CLASS_RATIO * windows.min()]
    while (longer := windows[windows >= limits[-1]]).size:
        limits.append(CLASS_RATIO * longer.min())
    return np.searchsorted(limits, windows, side="right")
