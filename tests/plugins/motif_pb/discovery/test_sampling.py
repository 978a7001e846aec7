"""Large inputs, which are searched from a sample. The limits are lowered to keep these quick."""

import json

import numpy as np
import pytest

from hetbench.sequences import decode
from in_process import bench_in_process
from motif_pb import Sample, format_motifs, patterns
from motif_pb.discovery import sampling
from motif_pb.discovery.sampling import SampleSize
from motif_pb.discovery.sequence_sets import SequenceSet
from support import runner

MOTIF = "ACGGTCATGCAT"


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(sampling, "SEARCHED", SampleSize(2000, 100))
    monkeypatch.setattr(sampling, "RANKED", SampleSize(5000, 250))


@pytest.fixture
def sequences(trials):
    random = np.random.default_rng(0)
    originals = trials.random_dna(random, [50] * 200)
    # A sample from the file's start would miss these.
    trials.plant(random, originals[120:], MOTIF, 1)
    return originals


def test_the_length_is_found_between_those_searched_and_figures_are_of_all(find_in, sequences):
    reports = []
    found = find_in(sequences, progress=lambda *report: reports.append(report))
    assert (found.lengths, found.sample) == (range(8, 21), Sample(40, 2000))
    assert [listed.consensus for listed in found.motifs if listed.stands_out] == [MOTIF]
    assert reports == sorted(reports)
    assert reports[-1] == (13, 13)
    sampled, whole = (find_in(sequences, 12, search_all=is_all) for is_all in (False, True))
    assert (sampled.motifs[0], whole.sample) == (whole.motifs[0], None)
    assert len(whole.motifs[0].sites) == 200


def test_with_nothing_planted_nothing_stands_out(trials, find_in):
    for seed in range(3):
        found = find_in(trials.random_dna(np.random.default_rng(seed), [50] * 200), "9-12")
        assert found.sample and found.stands_out is False


def test_a_control_and_no_background(trials, find_in, sequences):
    control = trials.random_dna(np.random.default_rng(1), [70] * 200)
    first = find_in(sequences, "11-13", control=control).motifs[0]
    assert trials.is_match(first.consensus, MOTIF) and first.stands_out
    found = find_in(sequences, 12, background="none", strands="forward")
    assert trials.is_match(found.motifs[0].consensus, MOTIF)
    assert found.sample and sorted(found.motifs, key=lambda listed: listed.score) == list(
        found.motifs
    )


@pytest.mark.parametrize("variant", ["cuda", "opencl"])
def test_the_variant_does_not_matter(find_in, sequences, variant):
    assert find_in(sequences, 10, runner=runner("motif_pb", variant)) == find_in(sequences, 10)


def test_the_command_says_when_it_samples_and_starts_never_do(trials, sequences, tmp_path):
    path = trials.save(tmp_path / "in.fa", [*sequences, sequences[0]])
    command = ("motif", path, "-l12", "--top=1", "--variant=cpu", "-t1")
    said = "sample of 2,000 bases in 40 sequences"
    assert said in bench_in_process(*command).stdout
    done = bench_in_process(*command, "--format=json")
    assert said in done.stderr
    assert json.loads(done.stdout)["sample"] == {"sequences": 40, "bases": 2000}
    assert "sample" not in bench_in_process(*command, "--search-all").stdout
    done = bench_in_process(*command, "--format=starts")
    assert (len(done.stdout.splitlines()), "warning" in done.stderr) == (201 * 39, False)


def test_one_long_sequence_is_cut(trials, find_in):
    found = find_in(trials.random_dna(np.random.default_rng(0), [9000]), 8, background="none")
    assert "2,000 bases in 1 sequence;" in format_motifs(found)


@pytest.mark.parametrize("seed", range(30))
def test_a_sample_has_pieces_with_windows_within_its_limits(seed):
    random, size = np.random.default_rng(seed), SampleSize(700, 30)
    sizes = random.geometric(random.choice([0.002, 0.03, 0.1]), random.integers(1, 99))
    originals = [random.choice(5, n, p=[0.22] * 4 + [0.12]).astype(np.uint8) for n in sizes]
    whole = SequenceSet.from_sequences([*originals, np.zeros(900, np.uint8)], 12)
    drawn, again = (sampling.sample(whole, 12, size, seed) for _ in range(2))
    assert size.holds(drawn) and drawn.records.size >= min(20, whole.records.size)
    assert drawn.window_counts(12).all() and (np.diff(drawn.records) > 0).all()
    assert drawn.text.tobytes() == again.text.tobytes()
    by_record = dict(zip(whole.records, whole.split(), strict=True))
    for record, piece in zip(drawn.records, drawn.split(), strict=True):
        assert decode(piece) in decode(by_record[record])


def test_resized_patterns():
    def resized(length):
        found = patterns.resized(np.array([0b00011011], np.uint64), 4, length)
        return {patterns.decode(pattern, length) for pattern in found}

    assert resized(2) == {"AC", "CG", "GT"}
    everything = (patterns.decode(pattern, 6) for pattern in range(4**6))
    assert resized(6) == {text for text in everything if "ACGT" in text}
