"""What is found. `benchmarks/motif_recovery.py` runs these trials in full."""

import math

import numpy as np
import pytest

from hetbench import InputError, InputWarning
from hetbench.sequences import decode
from motif_pb import patterns
from motif_pb.discovery.settings import default_mutations
from motif_pb.fasta import Fasta
from motif_pb.problem import from_sequences
from support import runner, shared


@pytest.mark.filterwarnings("ignore::hetbench.InputWarning")
@pytest.mark.parametrize("name", ["CRP", "LexA", "Klf1", "Puf3p", "CTCF", "p73"])
def test_the_published_motif_comes_first_and_stands_out(trials, find_in, name):
    file, length, mutations, strands, published = trials.REAL_SETS[name]
    sequences = Fasta.read(shared(f"data/motif/{file}")).sequences[: 200 if length < 10 else 100]
    (first,) = find_in(sequences, length, mutations, strands=strands, top=1).motifs
    assert trials.is_match(first.consensus, published)
    assert first.stands_out
    assert default_mutations(length) == mutations


def test_the_rule_for_a_match(trials):
    assert trials.is_match("TATTTACG", "TGTAHATA")
    assert trials.is_match("GGTGTACA", "TGTAHATA")
    assert not trials.is_match("GGGTGTAC", "TGTAHATA")
    assert not trials.is_match("TGCAGATA", "TGTAHATA")


def test_a_planted_15_4_motif_is_found(trials, find_in):
    sequences, motif = trials.planted_15_4(0)
    found = find_in(sequences, 15, 4)
    assert trials.is_match(found.motifs[0].consensus, motif)
    assert [listed.stands_out for listed in found.motifs] == [True, False, False, False, False]


@pytest.mark.parametrize("name", ["80% A/T", "simple repeats", "runs of N", "30 to 1,000 bases"])
def test_a_hard_background_hides_no_motif_and_makes_none(trials, find_in, name):
    random = np.random.default_rng(1)
    sequences = trials.BACKGROUNDS[name](random)[::2]
    assert find_in(sequences, 10).stands_out is False
    trials.plant(random, sequences, "ACGGTCATGC", 1)
    first = find_in(sequences, 10).motifs[0]
    assert (first.consensus, first.stands_out) == ("ACGGTCATGC", True)


def test_a_range_finds_the_length_and_pays_for_the_choice(trials, find_in):
    random, reports = np.random.default_rng(2), []
    sequences = trials.random_dna(random, [60] * 25)
    assert find_in(sequences, "9-12").stands_out is False
    trials.plant(random, sequences, "ACGGTCATGCA", 1)
    found = find_in(sequences, range(9, 13), progress=lambda *report: reports.append(report))
    assert [listed.consensus for listed in found.motifs if listed.stands_out] == ["ACGGTCATGCA"]
    assert found.motifs[0].mutations == 3
    alone = find_in(sequences, 11).motifs[0]
    assert found.motifs[0].bits == pytest.approx(alone.bits - math.log2(4), abs=0.02)
    assert reports == sorted(reports)
    assert reports[-1] == (4, 4)


def test_forms_of_a_strong_motif_do_not_crowd_out_a_weak_one(trials, find_in):
    random, strong, weak = np.random.default_rng(3), "ATGACGTCCGGATC", "CCATTAGGCAGTTA"
    lefts, rights = (trials.random_dna(random, [30] * 150) for _ in range(2))
    trials.plant(random, lefts, strong, 2)
    trials.plant(random, rights[:30], weak, 0)
    found = find_in([np.concatenate(pair) for pair in zip(lefts, rights, strict=True)], 14, top=2)
    assert [listed.consensus for listed in found.motifs if listed.stands_out] == [strong, weak]


@pytest.mark.parametrize("count", [20, 200])
def test_a_control_cancels_what_it_shares_with_the_input(trials, find_in, count):
    random, decoy, motif = np.random.default_rng(count), "ATCCGATTGG", "ACGGTCATGC"
    sequences = trials.random_dna(random, random.integers(60, 100, 40 + count))
    trials.plant(random, sequences, decoy, 0)
    real, control = sequences[:40], sequences[40:]
    assert find_in(real, 10).motifs[0].consensus == decoy
    assert find_in(real, 10, control=control).stands_out is False
    trials.plant(random, real, motif, 1)
    found = find_in(real, 10, control=control)
    assert [listed.consensus for listed in found.motifs if listed.stands_out] == [motif]


def test_the_input_as_its_own_control_has_no_margin(trials, find_in):
    sequences = trials.random_dna(np.random.default_rng(4), range(12, 100, 4))
    assert {listed.margin for listed in find_in(sequences, 8, control=sequences).motifs} == {0}


def test_too_little_to_test_is_said(trials, find_in):
    sequences = trials.random_dna(np.random.default_rng(5), [30, 30, 30, 200])
    with pytest.warns(InputWarning, match="too few sequences for any motif of 12 bases"):
        assert find_in(sequences[:1], 12).stands_out is False
    with pytest.warns(InputWarning) as caught:
        find_in(sequences, 12, control=sequences[:2])
    assert "the ranking leaves out 1 of the input's" in str(caught[-1].message)
    for size in (5, 20):
        with pytest.raises(InputError, match=r"control\.fa: too small for a control"):
            find_in(sequences, 12, control=[sequences[0][:size]])


@pytest.mark.parametrize("strands", ["forward", "both"])
def test_no_background_gives_the_papers_ranking(trials, find_in, strands):
    sequences = trials.random_dna(np.random.default_rng(6), [80] * 12, 0.8)
    answer = runner("motif_pb", "cpu").run(from_sequences(sequences, 9, 2, strands))
    best = patterns.best_result(answer, 9)
    motifs = find_in(sequences, 9, 2, strands=strands, background="none", top=8).motifs
    assert (motifs[0].consensus, motifs[0].score) == best
    ranks = [(listed.score, listed.consensus) for listed in motifs]
    assert ranks == sorted(set(ranks))
    assert len(ranks) == 8
    assert {(listed.margin, listed.bits, listed.stands_out) for listed in motifs} == {
        (None, None, None)
    }


@pytest.mark.parametrize("variant", ["reference", "cuda", "opencl", "cuda_paper", "opencl_paper"])
def test_every_variant_finds_the_same(find, inputs, variant):
    settings = (inputs / "iupac.fa", 10, 1)
    assert find(*settings, runner=runner("motif_pb", variant)) == find(*settings)


def test_the_seed_changes_the_background_alone(find, inputs):
    first, other = (find(inputs / "clean.fa", 10, 1, seed=seed).motifs[0] for seed in (0, 1))
    assert (first.consensus, first.sites) == (other.consensus, other.sites)
    assert first.margin != other.margin


@pytest.mark.filterwarnings("ignore::hetbench.InputWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("length", [1, 2, 3, 31, 32])
@pytest.mark.parametrize("kind", ["poly-A", "copies", "one window each"])
def test_degenerate_inputs_give_a_motif_with_true_sites(trials, find_in, length, kind):
    random = np.random.default_rng(length)
    sequences = {
        "poly-A": [np.zeros(40, np.uint8)] * 70,
        "copies": trials.random_dna(random, [length + 4]) * 70,
        "one window each": trials.random_dna(random, [length] * 70),
    }[kind]
    (motif,) = find_in(sequences, length, 0, strands="forward", top=1).motifs
    assert [decode(sequences[s.record][s.start : s.end]) for s in motif.sites] == [
        site.bases for site in motif.sites
    ]
    assert math.isfinite(motif.bits)
    assert motif.counts.sum(axis=1).min() >= 1
