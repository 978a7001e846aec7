"""`--format starts`: the search's answer as text."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

import hetbench
from motif_pb import patterns
from motif_pb.problem import locate_start

LINES_PER_WRITE = 1 << 16


def write_starts(
    stream: BinaryIO,
    problem: hetbench.Problem,
    answer: hetbench.Answer,
    trimmed: Sequence[int] = (),
) -> None:
    """Write `--format starts`: a line for each start, with its record, offset, pattern and score.

    `trimmed` has the bases that were cut from the left of each record, if any were.
    """
    shifts = np.array(trimmed, np.uint32)
    for first in range(0, problem.items, LINES_PER_WRITE):
        chunk = slice(first, first + LINES_PER_WRITE)
        decoded = patterns.decode_all(answer["patterns"][chunk], problem.params["l"])
        records, offsets = locate_start(problem, chunk)
        if trimmed:
            offsets = offsets + shifts[records]
        columns = (records, offsets, decoded, answer["scores"][chunk])
        lines = zip(*(column.tolist() for column in columns), strict=True)
        stream.write(b"".join(b"%d\t%d\t%s\t%d\n" % line for line in lines))
