"""The local alignments of mate rescue, with SIMD. reference/local_alignment.py defines them.

Each lane has a search of its own, so no value crosses lanes. Scores are unsigned, and of the
narrowest type that holds them: a subtraction that stops at 0 is what makes the alignment local.
"""

from typing import NamedTuple

import numpy as np

from align_bwamem.index.genome import forward_base
from align_bwamem.options import AMBIGUOUS_PENALTY, Scoring
from align_bwamem.postprocess.hits import PackedGenome
from align_bwamem.postprocess.slices import Batch
from hetbench import Array, lanes
from hetbench.jit import bare, inline
from hetbench.sequences import AMBIGUOUS

LANES = 64
ALIGNMENT = 64  # bytes, so that no vector spans two cache lines
# These are the structs of kernels/mate_search.h, which describes their fields.
SEARCH = np.dtype(
    [("first_base", np.int64), ("window_begin", np.int64)]
    + [(name, np.int32) for name in ("length", "rows", "is_reverse", "blocks")]
)
MATCH = np.dtype(
    [(name, np.int32) for name in ("score", "tandem_score", "begin", "end", "first_row", "end_row")]
)
_PASS = np.dtype([(name, np.int64) for name in ("length", "rows", "flipped_rows")])


class _Matrix(NamedTuple):
    """The working arrays. Each has LANES elements for every column, or for every row."""

    codes: Array  # each column's base
    mismatches: Array  # what the column costs against another base
    uncut: Array  # 0 where a free insertion is cut, and all ones elsewhere
    cells: Array  # the best score of each cell of the row (H)
    deletions: Array  # the best score that enters the next row in a deletion (E)
    text: Array  # each row's base
    maxima: Array  # each row's best score,
    best_columns: Array  # and the first column that has it


def search_mates(batch: Batch, searches: Array) -> Array:
    """A match for each search. It is fastest if neighbours have reads of about one length."""
    scoring, matches = batch.options.scoring, np.zeros(len(searches), MATCH)
    length, rows = (int(searches[name].max(initial=1)) for name in ("length", "rows"))
    columns, highest = -(-length // 16) * 16, scoring.match * length + scoring.mismatch
    dtype = np.min_scalar_type(max(highest + 1, columns - 1))
    sizes = LANES * np.repeat([columns, rows], [5, 3])
    memory = np.empty(sizes.sum() + ALIGNMENT, dtype)
    memory = memory[-memory.ctypes.data % ALIGNMENT // dtype.itemsize :]
    matrix = _Matrix(*np.split(memory, sizes.cumsum())[:-1])
    min_score, passes = scoring.match * batch.options.min_seed_length, np.empty(LANES, _PASS)
    _search(batch.genome, scoring, min_score, batch.reads.bases, searches, passes, matrix, matches)
    return matches


@bare
def _search(
    genome: PackedGenome,
    scoring: Scoring,
    min_score: int,
    bases: Array,
    all_searches: Array,
    passes: Array,
    matrix: _Matrix,
    all_matches: Array,
) -> None:
    """The first pass finds each match's end, and the second runs backwards from it to its start."""
    for first in range(0, len(all_searches), LANES):
        searches, matches = all_searches[first : first + LANES], all_matches[first : first + LANES]
        for lane in range(len(searches)):
            current, search = passes[lane], searches[lane]
            current["length"], current["rows"], current["flipped_rows"] = (
                search["length"],
                search["rows"],
                0,
            )
        _fill_rows(genome, scoring, bases, searches, passes, matrix)
        for lane in range(len(searches)):
            _find_end(scoring, min_score, matrix, lane, passes[lane], matches[lane])
        _fill_rows(genome, scoring, bases, searches, passes, matrix)
        for lane in range(len(searches)):
            _find_start(matrix, lane, passes[lane]["rows"], matches[lane])


@inline
def _find_end(
    scoring: Scoring, min_score: int, matrix: _Matrix, lane: int, current: np.void, match: np.void
) -> None:
    """Read the first pass's result into `match`, and make `current` the second pass."""
    maxima, score, last_row = matrix.maxima[lane : current["rows"] * LANES : LANES], 0, 0
    for row in range(len(maxima)):
        if maxima[row] > score:
            score, last_row = maxima[row], row
    if score < min_score:
        current["length"] = current["rows"] = 0
        return
    match["score"], match["end_row"] = score, last_row + 1
    match["end"] = np.int64(matrix.best_columns[last_row * LANES + lane]) + 1
    match["tandem_score"] = _tandem_score(scoring, min_score, maxima, score, last_row)
    current["length"], current["flipped_rows"] = match["end"], match["end_row"]
    if scoring.insertion_open:  # then the match can afford only this many deleted bases
        deleted = (scoring.match * match["end"] - score) // scoring.deletion_extend
        current["rows"] = min(match["end_row"], match["end"] + deleted)


@inline
def _find_start(matrix: _Matrix, lane: int, rows: int, match: np.void) -> None:
    """Complete the match from the first row that reaches its score, or else withdraw it."""
    score, match["score"] = match["score"], 0
    for row in range(rows):
        highest = matrix.maxima[row * LANES + lane]
        if highest >= score:
            match["begin"] = match["end"] - 1 - np.int64(matrix.best_columns[row * LANES + lane])
            match["first_row"] = match["end_row"] - 1 - row
            match["score"] = score if highest == score else 0
            return


@inline
def _tandem_score(
    scoring: Scoring, min_score: int, maxima: Array, score: int, last_row: int
) -> int:
    """The highest peak among the rows' scores that is not near the match's last row, or -1."""
    reach, tandem, peak, peak_row = -(-score // scoring.match), -1, -1, -2
    for row in range(len(maxima)):
        if maxima[row] < min_score:
            continue
        if row != peak_row + 1 and abs(peak_row - last_row) > reach:
            tandem = max(tandem, peak)
        if row != peak_row + 1 or maxima[row] > peak:
            peak, peak_row = maxima[row], row
    return max(tandem, peak) if abs(peak_row - last_row) > reach else tandem


@bare
def _fill_rows(
    genome: PackedGenome,
    scoring: Scoring,
    bases: Array,
    searches: Array,
    passes: Array,
    matrix: _Matrix,
) -> None:
    """Make one pass for each search. A lane's rows past those of its pass mean nothing."""
    highest = np.iinfo(matrix.cells.dtype).max
    matrix.codes[:], matrix.mismatches[:], matrix.uncut[:] = AMBIGUOUS, highest, highest
    matrix.cells[:] = matrix.deletions[:] = 0
    columns = rows = 0
    for lane in range(len(searches)):
        padded = _load_read(scoring, bases, searches[lane], passes[lane], matrix, lane)
        _load_window(genome, searches[lane], passes[lane], matrix, lane)
        columns, rows = max(columns, padded), max(rows, passes[lane]["rows"])
    for row in range(rows):
        _fill_row(scoring, matrix, row, columns)


@inline
def _load_read(
    scoring: Scoring, bases: Array, search: np.void, current: np.void, matrix: _Matrix, lane: int
) -> int:
    """Return the number of columns, with their padding."""
    block = -(-current["length"] // search["blocks"])
    for column in range(block * search["blocks"]):
        slot, cost = np.uint64(column * LANES + lane), 0
        if column < current["length"]:
            at = current["length"] - 1 - column if current["flipped_rows"] else column
            at = search["length"] - 1 - at if search["is_reverse"] else at
            code = bases[np.uint64(search["first_base"] + at)]
            matrix.codes[slot] = code ^ 3 * search["is_reverse"]
            cost = AMBIGUOUS_PENALTY if code == AMBIGUOUS else scoring.mismatch
        matrix.mismatches[slot] = cost
    for number in range(search["blocks"] if block else 0):
        matrix.uncut[number * block * LANES + lane] = 0
    return int(block * search["blocks"])


@inline
def _load_window(
    genome: PackedGenome, search: np.void, current: np.void, matrix: _Matrix, lane: int
) -> None:
    flipped_rows, last = current["flipped_rows"], 2 * genome.bounds[-1] - 1
    for row in range(current["rows"]):
        position = search["window_begin"] + (flipped_rows - 1 - row if row < flipped_rows else row)
        forward = min(position, last - position)
        base = forward_base(genome.packed, forward) ^ 3 * (forward != position)
        matrix.text[np.uint64(row * LANES + lane)] = base


@inline
def _fill_row(scoring: Scoring, matrix: _Matrix, row: int, columns: int) -> None:
    highest, lower = np.iinfo(matrix.cells.dtype).max, lanes.subtract_saturating
    deletion_open = min(scoring.deletion_open, highest)
    deletion_extend = min(scoring.deletion_extend, highest)
    insertion_open = min(scoring.insertion_open, highest)
    insertion_extend = min(scoring.insertion_extend, highest)
    text, zero = lanes.load(matrix.text, row * LANES, LANES), matrix.cells.dtype.type(0)
    diagonals = insertions = maxima = best_columns = numbers = lanes.splat(zero, LANES)
    for slot in range(0, columns * LANES, LANES):
        is_match = lanes.equal(lanes.load(matrix.codes, slot, LANES), text)
        cells = lanes.add(diagonals, lanes.both(is_match, scoring.match + scoring.mismatch))
        deletions, entering = lanes.load(matrix.deletions, slot, LANES), insertions
        cells = lanes.maximum(lower(cells, lanes.load(matrix.mismatches, slot, LANES)), deletions)
        if not insertion_open:
            insertions = lanes.both(insertions, lanes.load(matrix.uncut, slot, LANES))
        diagonals = lanes.load(matrix.cells, slot, LANES)
        lanes.store(matrix.cells, slot, lanes.maximum(cells, entering))
        opened, cells = lower(cells, insertion_open), lanes.maximum(cells, insertions)
        insertions = lower(lanes.maximum(insertions, opened), insertion_extend)
        deletions = lanes.maximum(deletions, lower(cells, deletion_open))
        lanes.store(matrix.deletions, slot, lower(deletions, deletion_extend))
        raised = lanes.maximum(maxima, cells)
        best_columns = lanes.maximum(best_columns, lower(numbers, lanes.equal(raised, maxima)))
        maxima, numbers = raised, lanes.add(numbers, 1)
    lanes.store(matrix.maxima, row * LANES, maxima)
    lanes.store(matrix.best_columns, row * LANES, best_columns)
