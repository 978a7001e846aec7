"""Peaks as BED or narrowPeak, and the background from their genome."""

import gzip
import json
import re

import numpy as np
import pytest
from Bio.Seq import reverse_complement

from hetbench import InputError, InputWarning
from hetbench.sequences import AMBIGUOUS, decode, encode
from in_process import bench_in_process
from motif_pb import format_motifs
from motif_pb.discovery.gc_background import GenomePool
from motif_pb.discovery.genome import Genome
from motif_pb.discovery.sequence_sets import SequenceSet
from support import assert_refused

MOTIF, DECOY = "ACGGTCATGC", "ATCCGATTGG"
SUMMITS = range(1000, 40_000, 1000)


@pytest.fixture(scope="module")
def chromosomes(trials):
    """The motif lies 3 bases past each summit of chr2. The decoy is everywhere."""
    random = np.random.default_rng(0)
    pieces = [trials.random_dna(random, [50], share)[0] for share in np.tile([0.4, 0.6], 2000)]
    trials.plant(random, pieces, DECOY, 0)
    first, second = np.split(np.concatenate(pieces), [160_000])
    for summit in SUMMITS:
        second[summit - 2 : summit + 8] = encode(MOTIF.encode())
    return {"chr1": decode(first), "chr2": decode(second)}


@pytest.fixture(scope="module")
def genome(chromosomes, tmp_path_factory):
    path = tmp_path_factory.mktemp("genome") / "genome.fa.gz"
    text = "".join(f">{name} a note\n{letters}\n" for name, letters in chromosomes.items())
    path.write_bytes(gzip.compress(text.encode(), 1))
    return path


def narrow_peaks(strand="."):
    return [
        f"chr2\t{summit - n}\t{summit + 300}\tpeak {n}\t0\t{strand}\t1.5\t2\t-1\t{n}"
        for n, summit in enumerate(SUMMITS)
    ]


@pytest.fixture
def find_peaks(find, genome, tmp_path):
    def run(text, centre=60, **options):
        (path := tmp_path / "peaks.bed").write_text(text, newline="")
        return find(path, 10, genome=genome, centre=centre, top=2, **options)

    return run


@pytest.mark.parametrize("strand", ".-")
def test_sites_lie_at_the_summits_and_what_the_genome_shares_is_no_motif(
    find_peaks, chromosomes, strand
):
    found = find_peaks("\n".join(narrow_peaks(strand)))
    assert [motif.consensus for motif in found.motifs if motif.stands_out] == [MOTIF]
    assert "genome with the same GC content" in format_motifs(found)
    rows = format_motifs(found, "bed").splitlines()
    assert rows == [f"chr2\t{at - 2}\t{at + 8}\t{MOTIF}\t0\t+" for at in SUMMITS]
    assert set(found.motifs[0].offsets) == {-3 if strand == "-" else 3}
    for site in found.motifs[1].sites:
        cut = chromosomes[site.name][site.start : site.end]
        assert site.bases == (cut if site.strand == "+" else reverse_complement(cut))


def test_shuffles_or_a_control_may_replace_the_genomes_background(find_peaks, tmp_path):
    text = "\n".join(narrow_peaks())
    found = find_peaks(text, background="shuffle")
    assert [motif.consensus for motif in found.motifs if motif.stands_out] == [MOTIF, DECOY]
    control = tmp_path / "control.bed"
    control.write_text("".join(f"chr1 {at} {at + 60}\n" for at in range(0, 30_000, 100)))
    found = find_peaks(text, control=control)
    assert (found.background, found.motifs[1].stands_out) == ("control", False)


@pytest.mark.parametrize(
    "saved",
    [
        lambda lines: "\ufeff" + "\r\n".join(lines) + "\r\n\r\n",
        lambda lines: "\n".join(["# a comment", "track name=a", "browser hide all", *lines]),
        lambda lines: "\n".join(["chrom\tchromStart\tchromEnd", *lines]),
        lambda lines: "\n".join(line.replace(" ", "_").replace("\t", " ") for line in lines),
        lambda _: "\n".join(f"chr2\t{at}\t{at + 1}" for at in SUMMITS),
        lambda _: "\n".join(f"chr2\t{at - 99}\t{at + 99}\t.\t0\t.\t1\t1\t1\t-1" for at in SUMMITS),
        lambda _: "\n".join(f"chr2 {at - 9} {at + 9} . 0 + 0 0 0 1 18, 0," for at in SUMMITS),
    ],
)
def test_peaks_as_people_save_them(find_peaks, saved):
    assert find_peaks(saved(narrow_peaks())).motifs == find_peaks("\n".join(narrow_peaks())).motifs


@pytest.mark.filterwarnings("ignore::hetbench.InputWarning")
def test_a_summit_gets_200_bases_and_a_plain_interval_stays_whole(find_peaks, chromosomes):
    with pytest.warns(InputWarning, match="too few sequences"):
        found = find_peaks("chr2 5 6\n", centre=None, background="shuffle")
    assert sum(found.base_counts) == 2 * 105  # the rest lies before the chromosome's start
    (site,) = found.motifs[0].sites
    assert 0 <= site.start < site.end <= 105
    found = find_peaks("chr1 0 70\nchr2 39900 40000\nchr2 39999 40000", centre=None)
    assert sum(found.base_counts) == 2 * (70 + 100 + 101)


def test_the_command_takes_fasta_with_a_genome_too(genome, chromosomes, tmp_path):
    path = tmp_path / "in.fa"
    path.write_text("".join(f">\n{chromosomes['chr2'][at - 30 : at + 30]}\n" for at in SUMMITS))
    command = ("motif", path, "-l10", "--variant=cpu", "--genome", genome)
    found = json.loads(bench_in_process(*command, "--format=json").stdout)
    assert [motif["consensus"] for motif in found["motifs"] if motif["stands_out"]] == [MOTIF]
    assert (found["background"], found["genome"]) == ("genome", str(genome))
    assert_refused(bench_in_process(*command, "-o", genome), "is also an input")
    path.write_text("chr1\t0\t50\n")
    assert_refused(bench_in_process(*command[:4]), "name their --genome")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2\t0\t50", "no sequence named '2'; its names begin with 'chr1', 'chr2'"),
        ("chr2\t39990\t40001", "ends at 40,001, but chr2 has 40,000 bases"),
        ("chr2\t50\t10", "before its start"),
        ("chr2\t-5\t10", "a BED line begins with"),
        ("chr2\t5\t1e3", "a BED line begins with"),
        ("chr2 0 50 . 0 . 1 1 1 51", "the summit's offset, from 0 to 50"),
        ("chr2 0 99999999999", "past the limit of 50,000,000 bases"),
    ],
)
def test_a_bad_line_is_named(find_peaks, line, cause):
    with pytest.raises(InputError, match=f"peaks.bed, line 2: .*{re.escape(cause)}"):
        find_peaks(f"chr1\t0\t50\n{line}\n", centre=None)


def test_a_genome_with_no_room_for_a_background_is_refused(find_peaks):
    with pytest.raises(InputError, match="use --background shuffle"):
        find_peaks("chr1 0 160000", centre=None)


@pytest.mark.parametrize("seed", range(6))
def test_replicates_match_length_and_gc_and_use_no_base_twice(trials, tmp_path, seed):
    random = np.random.default_rng(seed)
    regions = [trials.random_dna(random, [500], at)[0] for at in random.uniform(0.25, 0.75, 400)]
    genome = Genome(trials.save(tmp_path / "genome.fa", regions), False)
    peaks = trials.random_dna(random, random.integers(80, 200, 40), (0.35, 0.65)[seed % 2])
    foreground = SequenceSet.of_all(trials.with_gaps(random, peaks))
    pool = GenomePool.draw(genome, genome.survey([], 100)[1], foreground, 64, 20, seed)
    replicates = pool.replicates(foreground, 64)
    assert 2 <= len(replicates) < 64
    texts = [replicate.text for replicate in replicates]
    assert all(((text == AMBIGUOUS) == (foreground.text == AMBIGUOUS)).all() for text in texts)
    windows = re.findall("(?=([ACGT]{24}))", decode(np.concatenate(texts)))
    assert len(windows) == len(set(windows))
    peak_gc, pool_gc = (
        np.isin(t[t < 4], [1, 2]).mean() for t in (foreground.text, np.array(texts))
    )
    assert pool_gc == pytest.approx(peak_gc, abs=0.015)


def test_a_genome_without_the_peaks_gc_content_is_said(trials, find_in, genome):
    peaks = trials.random_dna(np.random.default_rng(0), [60] * 40, 0.1)
    with pytest.warns(InputWarning, match="too little sequence like the peaks"):
        find_in(peaks, 10, genome=genome)
