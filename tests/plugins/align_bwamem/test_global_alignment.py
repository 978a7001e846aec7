"""The shortcuts and the SIMD matrix of global alignment, against the reference's plain matrix."""

import numpy as np
import pytest

from align_bwamem import options
from align_bwamem.index.genome import pack
from align_bwamem.postprocess.global_alignment import align_globally
from align_bwamem.reference import global_alignment as reference


def read_only(array):
    array.flags.writeable = False
    return array


def edited(random, text):
    query = text.copy()
    for _ in range(random.choice([0, 1, 1, 1, 2, 4])):
        at, size = random.integers(len(query) + 1), random.choice([1, 1, 2, 3, 20])
        inserted = random.choice(text, size * random.integers(2))
        query = np.concatenate([query[:at], inserted, query[at + size * (not len(inserted)) :]])
    query = query if len(query) else text[:1].copy()
    changed = random.integers(len(query), size=random.choice([0, 1, 2, 3, 12]))
    query[changed] = random.integers(5, size=len(changed))
    return read_only(query)


@pytest.mark.parametrize("seed", range(3))
def test_score_and_cigar_are_those_of_the_whole_band(seed):
    random, cigar = np.random.default_rng(seed), np.empty(1000, np.int32)
    for trial in range(2000):
        if trial % 50 == 0:
            penalties = {"A": random.integers(1, 4), "B": random.integers(9)}
            penalties |= {"O": "{},{}".format(*random.integers(9, size=2))}
            penalties |= {"E": "{},{}".format(*random.integers(1, 4, size=2))}
            given = options.from_command_line(penalties if trial % 100 else {})
            scoring = options.from_params(given).scoring
        start, band = random.integers(4), random.choice([0, 1, 7, 8, 30, 400])
        genome = random.integers(random.choice([1, 2, 4]), size=random.integers(5, 120), dtype="u1")
        packed, text = np.zeros(len(genome) // 4 + 1, np.uint8), genome[start:]
        pack(read_only(genome), packed, 0, 0)
        query = edited(random, text)
        score, count = align_globally(
            scoring, query, read_only(packed), start, len(text), band, cigar
        )
        path = "".join("MDI"[step & 3] * (step >> 2) for step in cigar[:count])
        assert (score, path) == reference.align_globally(scoring, query, text.copy(), band)
