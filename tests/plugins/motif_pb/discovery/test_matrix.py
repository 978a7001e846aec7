"""A motif's refined matrix and its IUPAC consensus."""

import numpy as np
import pytest

from hetbench.sequences import decode, encode, reverse_complement
from motif_pb import Motif, Site
from motif_pb.discovery.scanning import best_windows
from motif_pb.discovery.sequence_sets import SequenceSet
from motif_pb.fasta import Fasta
from support import shared


def test_sites_far_from_the_consensus_are_in_the_matrix(trials, find_in):
    random, degenerate = np.random.default_rng(0), "RRCAWGYYRRCWTGYY"
    sequences, planted = trials.random_dna(random, [60] * 200), set()
    for record, sequence in enumerate(sequences[:120]):
        site = "".join(random.choice(list(trials.IUPAC.get(code, code))) for code in degenerate)
        start = random.integers(45)
        sequence[start : start + 16] = encode(site.encode())
        planted.add((record, start))
    (motif,) = find_in(sequences, 16, 3, strands="forward", top=1).motifs
    found = {(site.record, site.start) for site in motif.aligned_sites}
    assert motif.matches < 60
    assert len(found ^ planted) <= 3
    assert motif.iupac == degenerate
    assert (motif.counts.sum(axis=1) == len(found)).all()
    for site in motif.aligned_sites:
        assert decode(sequences[site.record][site.start : site.end]) == site.bases
        assert site.distance == sum(map(str.__ne__, site.bases, motif.consensus))


def test_chance_matches_are_not_in_the_matrix(trials, find_in):
    random = np.random.default_rng(1)
    sequences = trials.random_dna(random, [100] * 150)
    trials.plant(random, sequences[:50], "ACGGTCAT", 0)
    first, second = find_in(sequences, 8, top=2).motifs
    assert first.matches > 100
    assert 50 <= len(first.aligned_sites) <= 53
    assert second.stands_out is False
    assert max(site.distance for site in second.aligned_sites) <= second.mutations


def test_the_matrix_of_p73_rests_on_most_peaks(find_in):
    (motif,) = find_in(
        Fasta.read(shared("data/motif/p73_1000.fa")).sequences[:200], 20, top=1
    ).motifs
    assert motif.matches < 40 < 120 < len(motif.aligned_sites)


@pytest.mark.parametrize(
    ("column", "code"),
    [("A", "A"), ("CCCT", "C"), ("CCCTT", "Y"), ("AG", "R"), ("ACT", "H"), ("ACGT", "N")],
)
def test_iupac_codes(column, code):
    sites = tuple(Site(0, "", 0, 1, "+", 0, base) for base in column)
    assert Motif("A", 0, 0, None, None, None, sites).iupac == code


@pytest.mark.parametrize("strands", ["forward", "both"])
@pytest.mark.parametrize("length", [1, 4, 5, 19, 32])
def test_the_best_window_by_definition(length, strands):
    random = np.random.default_rng(length)
    weights = random.integers(-2, 2, (length, 4)) * 9000
    originals = [
        random.choice(5, n, p=[0.245] * 4 + [0.02]).astype(np.uint8) for n in range(1, 90, 4)
    ]
    sequences = SequenceSet.from_sequences(originals, length)
    hits = best_windows(weights, strands, sequences)
    for index, bases in enumerate(sequences.split()):
        windows = enumerate(np.lib.stride_tricks.sliding_window_view(bases, length))
        score, start, is_forward = max(
            (weights[np.arange(length), form].sum(), -start, form is window)
            for start, window in windows
            if (window < 4).all()
            for form in (window, reverse_complement(window))[: 2 if strands == "both" else 1]
        )
        expected = (sequences.bounds[index] - start, score, is_forward)
        assert tuple(column[index] for column in hits) == expected
