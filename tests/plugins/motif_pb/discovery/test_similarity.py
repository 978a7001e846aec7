"""Which motifs are too similar to be reported separately."""

import numpy as np
import pytest

from hetbench.sequences import decode
from motif_pb import patterns
from motif_pb.discovery.similarity import dissimilar
from motif_pb.discovery.sites import Placement, share_sites


def are_similar(pattern, other, strands="both"):
    first, second = (
        np.array([int(text.translate(str.maketrans("ACGT", "0123")), 4)], np.uint64)
        for text in (pattern, other)
    )
    (forms,) = patterns.orientations(first, len(pattern), strands)
    return not dissimilar(forms, len(pattern), second, len(other))[0]


@pytest.mark.parametrize(
    ("pattern", "other", "expected"),
    [
        ("CCACACCC", "CACACCCA", True),
        ("CCACACCC", "GGGTGTGG", True),
        ("CCACACCC", "TTGCCACGCCCTT", True),
        ("CCACACCC", "AGATAAGA", False),
        ("GCCACCAGGGGGCGC", "GGGGGCGCTATTACA", True),
        ("GCCACCAGGGGGCGC", "GCGCTATTACATTAA", False),
        ("ACGT" * 8, "CGTA" * 8, True),
        ("A", "T", True),
        ("A", "C", False),
    ],
)
def test_examples(pattern, other, expected):
    assert are_similar(pattern, other) == are_similar(other, pattern) == expected


def test_on_one_strand_a_reverse_complement_is_another_motif():
    assert not are_similar("CCACACCC", "GGGTGTGG", "forward")


def test_a_shift_with_one_change_is_similar_and_random_patterns_seldom_are():
    random, by_chance = np.random.default_rng(0), 0
    for length in random.integers(8, 33, 300):
        text, shift = random.integers(4, size=2 * length), random.integers(length // 4 + 1)
        shifted = text[shift : shift + length].copy()
        shifted[random.integers(length)] ^= 1
        assert are_similar(decode(text[:length]), decode(shifted))
        by_chance += are_similar(decode(text[:length]), decode(text[length:]))
    assert by_chance < 30


def placed(places, length=10):
    starts, strands = map(np.array, zip(*places, strict=True))
    return Placement(length, np.arange(len(places)), starts, strands == "+", np.zeros(len(places)))


def test_motifs_are_one_if_their_sites_overlap_in_one_way():
    earlier = placed([(20, "+"), (20, "-")] * 2)
    assert share_sites(earlier, placed([(28, "+"), (12, "-")] * 2), 2)
    assert share_sites(earlier, placed([(28, "+"), (14, "-")] * 2, length=8), 2)
    assert not share_sites(earlier, placed([(30, "+"), (10, "-")] * 2), 2)
    assert not share_sites(earlier, placed([(28, "+"), (27, "-"), (15, "+"), (24, "+")]), 2)
