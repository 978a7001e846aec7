"""Simple repeats: where sequences have them, and whether a motif is one."""

import numpy as np

from hetbench import Array
from hetbench.sequences import AMBIGUOUS, decode, encode

MAX_UNIT = 6  # bases, as in the usual definition of a microsatellite
# A simple repeat has at least this many bases in a row that each equal the base one unit earlier.
# Random DNA has about one per 90,000 bases for each size of unit.
MIN_REPEAT_RUN = 8
# A motif that is a repeat goes on for this many bases after its first unit, and for more than one
# unit if that is longer: two equal half-sites, as nuclear receptors bind, are not a simple repeat.
MIN_BASES_AFTER_UNIT = 4
BASES_PER_EXCEPTION = 10


def in_simple_repeat(text: Array, max_unit: int) -> Array:
    """A mask of the positions that are inside a simple repeat whose unit has up to that size."""
    is_inside, is_base = np.zeros(len(text), np.bool_), text != AMBIGUOUS
    for unit in range(1, max_unit + 1):
        # This doubles the length of the run that a flag stands for, until it is long enough.
        begins_run, run = (text[unit:] == text[:-unit]) & is_base[unit:], 1
        while run < MIN_REPEAT_RUN:
            begins_run, run = begins_run[run:] & begins_run[:-run], 2 * run
        begins = np.flatnonzero(begins_run)
        for offset in range(run + unit):
            is_inside[begins + offset] = True
    return is_inside


def repeat_unit(consensus: str) -> str | None:
    """The shortest unit that the consensus repeats, with one exception in ten bases at most."""
    bases = encode(consensus.encode())
    for size in range(1, MAX_UNIT + 1):
        after_unit = MIN_BASES_AFTER_UNIT if size <= MIN_BASES_AFTER_UNIT else size + 2
        if len(bases) < size + after_unit:
            break
        unit = np.array([np.bincount(bases[phase::size]).argmax() for phase in range(size)])
        if (np.resize(unit, len(bases)) != bases).sum() <= len(bases) // BASES_PER_EXCEPTION:
            return decode(unit)
    return None
