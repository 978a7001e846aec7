"""What `bench align` tells the user about reads that it aligned as bwa does, but not as meant."""

import warnings
from typing import NamedTuple

import numpy as np

from align_bwamem.io.comments import first_bad_comment
from align_bwamem.io.pairs import count_lone_ends, feeding_command
from align_bwamem.pipeline.request import AlignRequest
from align_bwamem.problem import Reads
from align_bwamem.sam_problem import SINGLE, Layout
from hetbench import InputError, InputWarning

SHOWN_CHARACTERS = 100


class Remarks(NamedTuple):
    """What was noticed in one batch."""

    reads: int
    unpaired: int = 0  # reads whose mates were not beside them
    bad_comment: str = ""  # the first header whose comment is no SAM tag, with -C


def remarks_on(request: AlignRequest, reads: Reads, layout: Layout, is_unaligned: bool) -> Remarks:
    unpaired = 0
    if request.is_interleaved:
        unpaired = int(np.count_nonzero(layout.ends == SINGLE))
    elif is_unaligned:
        unpaired = count_lone_ends(reads, layout)
    if request.sam.read_comments and (bad := first_bad_comment(reads)) < reads.size:
        return Remarks(reads.size, unpaired, reads.name(bad)[:SHOWN_CHARACTERS])
    return Remarks(reads.size, unpaired)


class Tally:
    """Takes each batch's remarks in order, and gives each kind of warning once."""

    def __init__(self, request: AlignRequest, needs_tags: bool) -> None:
        self._request, self._needs_tags = request, needs_tags
        self.reads, self._unpaired, self._has_bad_comment = 0, 0, False

    def add(self, remarks: Remarks) -> None:
        self.reads += remarks.reads
        self._unpaired += remarks.unpaired
        if remarks.bad_comment and not self._has_bad_comment:
            self._has_bad_comment = True
            fault = f"-C: the comment of {remarks.bad_comment!r} is not a SAM tag such as BC:Z:ACGT"
            if self._needs_tags:
                raise InputError(f"{fault}, so only unsorted SAM can hold it")
            _warn(f"{fault}. It is appended as bwa does, so samtools may refuse the output")

    def finish(self) -> None:
        if self._unpaired:
            finder = "-p found" if self._request.is_interleaved else "has"
            _warn(
                f"{self._request.reads}: {finder} {self._unpaired:,} of {self.reads:,} reads "
                "unpaired, and aligned them as single reads. Mates must be neighbours, as "
                f"`{feeding_command('FILE.bam')}` gives them"
            )


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, 3)
