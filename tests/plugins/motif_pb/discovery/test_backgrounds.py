"""Shuffles of the input, and replicates cut from a control."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from hetbench.sequences import decode, encode
from motif_pb.discovery.control import control_replicates
from motif_pb.discovery.sequence_sets import SequenceSet
from motif_pb.discovery.shuffle import MAX_KEPT_UNIT, shuffled_replicates
from motif_pb.discovery.simple_repeats import in_simple_repeat
from support import runner


def shuffles(text, count, seed=0):
    real = SequenceSet.from_sequences([encode(text.encode())], 1)
    copies = shuffled_replicates(real, count, seed, runner("motif_pb", "cpu").device)
    return [decode(copy.text[:-1]) for copy in copies]


def pairs(text):
    return Counter(itertools.pairwise(text))


def windows(text, length):
    pieces = (text[offset : offset + length] for offset in range(len(text) - length + 1))
    return Counter(piece for piece in pieces if "N" not in piece)


@pytest.mark.parametrize("seed", range(20))
def test_a_shuffle_keeps_the_pairs_of_each_stretch(seed):
    random = np.random.default_rng(seed)
    text = "A" + decode(random.choice(5, 300, p=random.dirichlet([3, 3, 3, 3, 0.3])))
    for shuffled in shuffles(text, 3, seed):
        assert shuffled != text
        assert list(map(pairs, shuffled.split("N"))) == list(map(pairs, text.split("N")))


def test_every_arrangement_is_equally_likely():
    text = "ACAGTCAAGC"
    middles = {"".join(middle) for middle in itertools.permutations(text[1:-1])}
    possible = {f"A{middle}C" for middle in middles if pairs(f"A{middle}C") == pairs(text)}
    drawn = Counter(shuffles(text, 3000))
    assert set(drawn) == possible
    assert len(possible) > 10
    assert stats.chisquare(list(drawn.values())).pvalue > 0.001


def test_the_seed_decides():
    text = decode(np.random.default_rng(0).integers(4, size=80))
    assert shuffles(text, 4, seed=1) == shuffles(text, 4, seed=1)
    assert len({*shuffles(text, 4, seed=1), *shuffles(text, 4, seed=2)}) == 8


@pytest.mark.parametrize(
    "marked",
    ["gctAAAAAAAAAgct", "gctaaaaaaaagct", "tgCACACACACAtg", "ttCAGCAGCAGCAttc", "nnnnnnnnnnnnacg"],
)
def test_simple_repeats_are_found_and_stay_in_place(marked):
    is_repeat = [letter.isupper() for letter in marked]
    assert in_simple_repeat(encode(marked.encode()), MAX_KEPT_UNIT).tolist() == is_repeat
    for shuffled in shuffles(marked, 5):
        assert list(itertools.compress(shuffled, is_repeat)) == [c for c in marked if c.isupper()]


@pytest.mark.parametrize(("records", "size"), [(3, 60), (12, 90), (300, 25), (1, 5000)])
def test_control_replicates_have_as_many_windows_and_use_none_twice(records, size):
    random, length = np.random.default_rng(records), 16
    sizes = [20, 3, 45, 60, 130, 131]
    real = SequenceSet.from_sequences(
        [random.integers(4, size=n, dtype=np.uint8) for n in sizes], length
    )
    control = list(random.choice(5, (records, size), p=[0.248] * 4 + [0.008]).astype(np.uint8))
    copies = control_replicates(real, 4, 0, control, length)
    assert 1 <= len(copies) <= 4
    for copy in copies:
        assert copy.window_counts(length).tolist() == [sizes[r] - length + 1 for r in copy.records]
    used = windows("".join(decode(copy.text) for copy in copies), length)
    stock = windows("N".join(map(decode, control)), length)
    assert used <= stock
    assert used.total() == 4 * real.window_counts(length).sum() or (stock - used).total() < 116
