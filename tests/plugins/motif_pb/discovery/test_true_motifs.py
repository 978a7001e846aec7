"""What looks like a motif and is none, and motifs that are hard to see."""

import itertools
import json

import numpy as np
import pytest

from hetbench import InputWarning
from hetbench.sequences import AMBIGUOUS, decode, encode, reverse_complement
from in_process import bench_in_process
from motif_pb import format_motifs
from motif_pb.discovery import sampling
from motif_pb.discovery.sequence_sets import SequenceSet
from motif_pb.discovery.shared_stretches import without_shared_stretches
from motif_pb.discovery.simple_repeats import repeat_unit
from motif_peaks import shared_share


def standing_out(found):
    return [motif.consensus for motif in found.motifs if motif.stands_out]


def mutated(random, bases, share):
    redrawn = random.integers(4, size=len(bases), dtype=np.uint8)
    return np.where(random.random(len(bases)) < share, redrawn, bases)


def test_overlapping_peaks_make_no_motif_and_are_counted(trials, tmp_path):
    regions = trials.random_dna(np.random.default_rng(0), [70] * 40)
    peaks = [peak for bases in regions for peak in (bases[:60], reverse_complement(bases[10:]))]
    command = ("motif", trials.save(tmp_path / "in.fa", peaks), "-l14", "--variant=cpu")
    table = bench_in_process(*command).stdout
    assert "No motif stands out" in table and "40 shared stretches were set aside" in table
    done = bench_in_process(*command, "--format=json")
    assert json.loads(done.stdout)["shared_stretches"] == 40
    assert "40 shared stretches" in done.stderr


def test_an_interspersed_repeat_is_no_motif_and_hides_none(trials, find_in):
    random = np.random.default_rng(1)
    element, *sequences = trials.random_dna(random, [120] * 81)
    for sequence in sequences[::2]:
        first = random.integers(20)
        trials.overwrite(random, sequence, mutated(random, element[first : first + 100], 0.12))
    assert find_in(sequences, 12).stands_out is False
    trials.plant(random, sequences, "ACGGTCATGCAT", 0)
    found = find_in(sequences, 12)
    assert standing_out(found) == ["ACGGTCATGCAT"]
    assert len(found.motifs[0].aligned_sites) == 80  # also those in the stretches set aside


@pytest.mark.parametrize("seed", range(10))
def test_only_the_later_copy_of_a_long_stretch_is_set_aside(trials, seed):
    random = np.random.default_rng(seed)
    sequences = trials.random_dna(random, random.integers(100, 900, 30))
    trials.plant(random, sequences, decode(random.integers(4, size=20)), 0)
    for sequence in sequences[10:]:
        trials.overwrite(random, sequence, encode(b"GGAA" * 15))
    assert without_shared_stretches(SequenceSet.of_all(sequences), 20)[1] == 0
    size = random.integers(40, 90)
    copy = sequences[0][:size]
    sequences[5][5 : 5 + size] = reverse_complement(copy) if seed % 2 else copy
    masked, count = without_shared_stretches(SequenceSet.of_all(sequences), 20)
    lost = [np.count_nonzero(bases == AMBIGUOUS) for bases in masked.split()]
    assert count == 1 and size <= lost[5] == sum(lost) < size + 20
    assert without_shared_stretches(SequenceSet.of_all(sequences), 20, batch_bases=1)[1] == 0


def test_a_spaced_motif_is_listed_once_and_bed_has_its_sites(trials, find_in):
    random = np.random.default_rng(2)
    sequences, planted = trials.random_dna(random, [50] * 100), []
    for record, sequence in enumerate(sequences[:80]):
        start = random.integers(34)
        sequence[start : start + 4], sequence[start + 13 : start + 17] = [1, 2, 2, 0], [3, 1, 1, 2]
        planted.append(f"s{record}\t{start}\t{start + 17}")
    found = find_in(sequences, "14-18")
    (consensus,) = standing_out(found)
    assert (consensus[:4], consensus[13:]) == ("CGGA", "TCCG")
    rows = [line.rsplit("\t", 3)[0] for line in format_motifs(found, "bed").splitlines()]
    assert len({*rows} ^ {*planted}) <= 2
    assert format_motifs(found, "bed", closest_windows=True).count("\n") == 100


def test_a_second_motif_keeps_its_own_matrix_and_a_variant_is_not_listed(trials, find_in):
    random, first, second = np.random.default_rng(3), "TAAGTAAACA", "CAAAGTCCAG"
    sequences = trials.random_dna(random, [40] * 500)
    trials.plant(random, sequences[:330], first, 1)
    trials.plant(random, sequences[330:400], "AAAGCAAACA", 0)
    trials.plant(random, sequences[440:], second, 1)
    found = find_in(sequences, 10, 3)
    assert standing_out(found) == [first, second]
    assert decode(found.motifs[1].counts.argmax(axis=1)) == second
    assert np.mean([site.record >= 440 for site in found.motifs[1].aligned_sites]) > 0.75


@pytest.mark.parametrize("seed", range(3))
def test_no_two_listed_motifs_share_most_of_their_sites(trials, find_in, seed):
    random = np.random.default_rng(seed)
    sequences = trials.random_dna(random, [30] * 80, 0.7)
    trials.plant(random, sequences[:40], "ACGGTCATGC", 1)
    motifs = find_in(sequences, "8-12").motifs
    assert len(motifs) > 1
    assert max(itertools.starmap(shared_share, itertools.permutations(motifs, 2))) < 0.5


def test_a_motif_too_rare_for_the_sample_is_found_whole(trials, find_in, monkeypatch):
    monkeypatch.setattr(sampling, "SEARCHED", sampling.SampleSize(1000, 100))
    monkeypatch.setattr(sampling, "RANKED", sampling.SampleSize(2000, 100))
    random, common, rare = np.random.default_rng(4), "TAAGTAAACA", "AGCTCGGATCCGTGACCT"
    sequences = trials.random_dna(random, [40] * 4000)
    trials.plant(random, sequences[40:], common, 1)
    trials.plant(random, sequences[:40], rare, 1)
    assert standing_out(find_in(sequences, top=2)) == [common, rare]


@pytest.mark.parametrize(("unit", "stands_out"), [("GGAA", True), ("AGATC", True), ("CAG", False)])
def test_a_repeat_of_four_bases_or_more_stands_out(trials, find_in, unit, stands_out):
    random = np.random.default_rng(5)
    sequences = trials.random_dna(random, [60] * 40)
    trials.plant(random, sequences, (unit * 7)[:20], 0)
    found = find_in(sequences, 12)
    assert found.stands_out is stands_out
    if stands_out:
        assert len(found.motifs[0].repeat_unit) == len(unit)
        assert "Motif 1 is a simple repeat" in format_motifs(found)
        assert "motif_1_simple_repeat" in format_motifs(found, "meme")


@pytest.mark.parametrize(
    ("consensus", "unit"),
    [
        ("GGAAGGAA", "GGAA"),
        ("GGAAGGCAGGAA", "GGAA"),
        ("ACACACAC", "AC"),
        ("TTAGGGTTAGGGTTAG", "TTAGGG"),
        ("AGGTCAAGGTCA", None),
        ("TGTTTACTTA", None),
        ("A", None),
    ],
)
def test_the_unit_of_a_consensus(consensus, unit):
    assert repeat_unit(consensus) == unit


@pytest.mark.parametrize("gap", "-.")
def test_gaps_break_no_site(find, inputs, tmp_path, gap):
    lines = (inputs / "clean.fa").read_text().splitlines()
    gapped = [line if line.startswith(">") else gap.join(line) for line in lines]
    (path := tmp_path / "in.fa").write_text("\n".join(gapped))
    with pytest.warns(InputWarning, match="has gaps .* line 1; they are removed"):
        assert find(path, 10, 1).motifs == find(inputs / "clean.fa", 10, 1).motifs
