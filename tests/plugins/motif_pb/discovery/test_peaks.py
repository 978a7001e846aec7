"""Peaks as people save them: repeated, soft-masked, wide, and named for their place."""

import gzip
import json
import subprocess

import numpy as np
import pytest
from Bio.Seq import reverse_complement

from hetbench import InputError, InputWarning
from hetbench.sequences import decode
from in_process import bench_in_process
from motif_pb import format_motifs
from motif_pb.fasta import Fasta
from support import BENCH, assert_refused, bench

MOTIF = "GATGACGTCA"


@pytest.fixture
def motif(inputs):
    def run(name, *arguments):
        done = bench_in_process("motif", inputs / "peaks" / name, "--variant=cpu", *arguments)
        assert done.returncode == 0, done.stderr
        return done

    return run


def standing_out(done):
    return [line.split()[1] for line in done.stdout.splitlines() if line.endswith("  yes")]


def letters_of(path):
    return [decode(sequence) for sequence in Fasta.read(path).sequences]


def write(path, records):
    path.write_text("".join(f">{name}\n{letters}\n" for name, letters in records))
    return path


@pytest.mark.parametrize(("name", "repeats"), [("none", 0), ("dups", 9), ("twice", 40)])
def test_repeated_sequences_make_no_motif(motif, name, repeats):
    done = motif(f"{name}.fa", "-l12")
    assert "No motif stands out" in done.stdout
    assert done.stderr.count("warning") == bool(repeats)
    assert (f"left out {repeats} repeated sequences" in done.stderr) == bool(repeats)


@pytest.mark.filterwarnings("ignore:.*too few sequences")
def test_a_repeat_may_differ_in_case_strand_or_flanks(find, inputs, tmp_path):
    originals = letters_of(inputs / "clean.fa")
    copies = [
        originals[0].lower(),
        reverse_complement(originals[1]),
        originals[2].replace("T", "U"),
    ]
    path = write(tmp_path / "in.fa", enumerate([*originals, *copies]))
    with pytest.warns(InputWarning, match=r"3 repeated sequences.* '8' \(line 17\)"):
        assert [site.record for site in find(path, 10, 1).motifs[0].sites] == list(range(8))
    with pytest.warns(InputWarning, match="2 repeated sequences"):
        find(path, 10, 1, strands="forward")
    with pytest.warns(InputWarning, match=r"in\.fa: left out 3 repeated"):
        find(inputs / "iupac.fa", 10, 1, control=path)
    write(path, enumerate([*originals, f"AC{originals[0]}GG", reverse_complement(originals[1])]))
    with pytest.warns(InputWarning, match="2 repeated sequences"):
        find(path, 10, 1, centre=51)


def test_lower_case_is_masked_on_request(motif):
    masked = motif("soft.fa", "-l10", "--mask-lower-case")
    assert standing_out(masked) == [MOTIF]
    assert "shared stretches" not in masked.stdout
    assert "shared stretches" in motif("soft.fa", "-l10").stdout


def test_masking_everything_is_refused(find, tmp_path):
    with pytest.raises(InputError, match="has no base in upper case"):
        find(write(tmp_path / "in.fa", [("a", "acgtacgtNN")]), 4, mask_lower_case=True)


def test_trimming_keeps_the_records_coordinates(find, inputs, tmp_path):
    random, originals = np.random.default_rng(0), letters_of(inputs / "clean.fa")
    flanks = [decode(random.integers(4, size=size)) for size in range(8)]
    wide = [f"{flank}{letters}{flank}T" for flank, letters in zip(flanks, originals, strict=True)]
    path = write(tmp_path / "in.fa", enumerate(wide))
    trimmed, clean = find(path, 10, 1, centre=60), find(inputs / "clean.fa", 10, 1)
    assert format_motifs(trimmed) == format_motifs(clean)
    for sites in ("sites", "aligned_sites"):
        pairs = zip(*(getattr(found.motifs[0], sites) for found in (trimmed, clean)), strict=True)
        assert [site.start - other.start for site, other in pairs] == list(range(8))
    arguments = ("-l10", "-k1", "--strands=forward", "--format=starts", "--variant=cpu")
    lines = bench_in_process("motif", path, *arguments, "--center=60").stdout.splitlines()
    expected = map(str.split, (inputs / "clean.starts.tsv").read_text().splitlines())
    assert lines == [f"{n}\t{int(at) + int(n)}\t{found}\t{d}" for n, at, found, d in expected]


def test_sites_in_genome_coordinates(motif, inputs):
    done = motif("getfasta.fa", "-l10", "--top=1", "--format=bed", "--genome-coordinates")
    sites = [line.split("\t") for line in done.stdout.splitlines()]
    assert (len(sites), sites[0][:4], done.stderr) == (30, ["chr1", "1052", "1062", MOTIF], "")
    for site, line in zip(sites, (inputs / "peaks/p.bed").read_text().splitlines(), strict=True):
        chromosome, start, end, *_ = line.split()
        assert site[0] == chromosome and int(start) <= int(site[1]) < int(site[2]) <= int(end)


@pytest.mark.parametrize(
    ("name", "first", "is_reverse"),
    [
        ("chr1:{}-{}(+)", 0, False),
        ("chr1:{}-{}(-)", 0, True),
        ("peak_1::chr1:{}-{}(.) score=3", 0, False),
        ("chr1:{:,}-{:,}", 1, False),
        ("chr1:{}-{}/rc", 1, True),
    ],
)
def test_the_names_that_tools_write(find, inputs, tmp_path, name, first, is_reverse):
    originals = letters_of(inputs / "clean.fa")
    genome, starts = "N" * 1000 + "".join(originals), range(1000, 1480, 60)
    names = [name.format(start + first, start + 60) for start in starts]
    records = zip(
        names, map(reverse_complement, originals) if is_reverse else originals, strict=True
    )
    found = find(write(tmp_path / "in.fa", records), 10, 1, centre=59, genome_coordinates=True)
    best = json.loads(format_motifs(found, "json"))["motifs"][0]
    assert best["consensus"] == MOTIF
    for site in best["sites"] + best["aligned_sites"]:
        cut = genome[site["start"] : site["end"]]
        assert site["name"] == "chr1"
        assert site["bases"] == (cut if site["strand"] == "+" else reverse_complement(cut))


def test_a_name_that_does_not_fit_its_record_is_refused(find, tmp_path):
    path = write(tmp_path / "in.fa", [("chr1:0-8", "ACGTACGT"), ("chr1:100-600", "ACGTACGA")])
    with pytest.raises(InputError, match=r"line 3: 'chr1:100-600' spans 500 bases, but .* has 8"):
        find(path, 4, genome_coordinates=True)


def test_the_default_lengths_stop_at_the_longest_window(trials, find_in):
    sequences = trials.random_dna(np.random.default_rng(0), [10] * 50)
    assert find_in(sequences).lengths == range(8, 11)
    with pytest.warns(InputWarning, match="at each length that is too long for them"):
        assert len(find_in([*sequences, sequences[0][:9]], "8-10", top=1).names) == 51
    with pytest.raises(InputError, match=r"in\.fa: no sequence has 8 bases"):
        find_in([sequence[:7] for sequence in sequences])


def test_standard_input_is_never_overwritten(inputs, tmp_path):
    text, path = (inputs / "clean.fa").read_text(), tmp_path / "in.fa.gz"
    path.write_bytes(packed := gzip.compress(text.encode()))
    with path.open("rb") as redirected:
        assert_refused(bench("motif", "-", "-o", path, stdin=redirected), "is also an input")
    assert_refused(bench("motif", "-", "-o", path, input=text), "may be the piped input")
    assert path.read_bytes() == packed
    assert_refused(bench_in_process("motif", "-", "--control=-"), "cannot be both")
    path.write_text(">motif_1 AC\nA [ 1 0 ]\n")  # an earlier result
    command = [*BENCH, "motif", "-", "-l10", "-k1", "--variant=cpu", "-o", path]
    subprocess.run(command, input=text, text=True, check=True)
    assert MOTIF in path.read_text()
