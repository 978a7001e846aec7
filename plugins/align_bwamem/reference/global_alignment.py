"""Banded global alignment, with all three matrices kept for the traceback."""

from typing import NamedTuple

import numpy as np

from align_bwamem.options import Scoring
from align_bwamem.reference.local_alignment import pair_score
from hetbench import Array
from hetbench.jit import jit
from hetbench.sequences import reverse_complement

UNREACHED = -(1 << 30)
MATCH, DELETION, INSERTION = range(3)


class Text(NamedTuple):
    """The genome followed by its reverse complement."""

    packed: Array
    contig_bounds: Array

    @property
    def genome_length(self) -> int:
        return int(self.contig_bounds[-1])

    def is_reverse(self, position: int) -> bool:
        return position >= self.genome_length

    def forward(self, position: int) -> int:
        """The position of the same base pair on the forward strand."""
        return min(position, 2 * self.genome_length - 1 - position)

    def contig(self, position: int) -> int:
        return int(np.searchsorted(self.contig_bounds, self.forward(position), side="right")) - 1

    def bases(self, begin: int, end: int) -> Array:
        """Of a range on one strand."""
        if self.is_reverse(begin):
            return 3 - self.bases(self.forward(end - 1), self.forward(begin) + 1)[::-1]
        positions = np.arange(begin, end)
        bases: Array = self.packed[positions // 4] >> (6 - 2 * (positions % 4)) & 3
        return bases

    def forward_pieces(self, query: Array, begin: int, end: int) -> tuple[Array, Array]:
        """Part of a read and the range that it aligns with, as the forward strand has them."""
        if self.is_reverse(begin):
            return reverse_complement(query), 3 - self.bases(begin, end)[::-1]
        return query.copy(), self.bases(begin, end)


def align_globally(scoring: Scoring, query: Array, text: Array, band: int) -> tuple[int, str]:
    """The score, and the best path as a letter M, D or I for each step."""
    difference, half = abs(len(query) - len(text)), scoring.match * -(-len(query) // 2)
    longest_gap = max(
        1,
        int((half - scoring.insertion_open) / scoring.insertion_extend + 1),
        int((half - scoring.deletion_open) / scoring.deletion_extend + 1),
    )
    if difference or band:
        band = max(difference + 3, min(band, (longest_gap + difference + 1) // 2))
    scores = fill(scoring, query, text, band)
    row, column, steps = len(text), len(query), []

    def at(row: int, column: int) -> list[int]:
        return list(scores[row, column - row + band + 1].tolist())

    score, kind = max(at(row, column)), None
    while row and column:
        if kind is None:  # of equal scores, the first kind wins
            kind = at(row, column).index(max(at(row, column)))
        steps.append("MDI"[kind])
        row, column = row - (kind != INSERTION), column - (kind != DELETION)
        if kind == MATCH:
            kind = None
            continue
        # A gap opens only after a match or mismatch, and opening wins a tie with extending.
        opening = scoring.deletion_open if kind == DELETION else scoring.insertion_open
        if at(row, column)[MATCH] - opening >= at(row, column)[kind]:
            kind = MATCH
    return score, "D" * row + "I" * column + "".join(reversed(steps))


@jit
def fill(scoring: Scoring, query: Array, text: Array, band: int) -> Array:
    """For each row and each diagonal of the band, the best scores that end in each kind of step."""
    scores = np.empty((len(text) + 1, 2 * band + 3, 3), np.int32)
    scores.fill(UNREACHED)
    for row in range(1, len(text) + 1):
        for column in range(max(row - band, 1), min(row + band, len(query)) + 1):
            slot = column - row + band + 1
            before = scores[row - 1, slot].max()
            if column == 1:
                before = -(scoring.deletion_open + (row - 1) * scoring.deletion_extend)
            if row == 1:
                before = -(scoring.insertion_open + (column - 1) * scoring.insertion_extend)
            if row == column == 1:
                before = 0
            above, left, cell = scores[row - 1, slot + 1], scores[row, slot - 1], scores[row, slot]
            cell[MATCH] = before + pair_score(scoring, query[column - 1], text[row - 1])
            deletion = max(above[MATCH] - scoring.deletion_open, above[DELETION])
            cell[DELETION] = deletion - scoring.deletion_extend
            insertion = max(left[MATCH] - scoring.insertion_open, left[INSERTION])
            cell[INSERTION] = insertion - scoring.insertion_extend
    return scores
