"""The output, as other programs read it, for files as people save them."""

import dataclasses
import io
import json
import re
import subprocess
import sys
from decimal import Decimal
from xml.etree import ElementTree

import numpy as np
import pytest
from Bio import motifs as bio_motifs
from Bio.Seq import reverse_complement

import motif_pb
from hetbench import InputError, InputWarning
from motif_pb import command, format_motifs
from motif_pb.discovery.logo import letter_heights
from support import ROOT, bench, require_program

pytestmark = pytest.mark.filterwarnings("ignore::hetbench.InputWarning")

SAME_AS_CLEAN = [
    "bom", "crlf", "lower", "rna", "blank_lines", "spaces", "same_names", "no_names", "accents",
    "markup_name", "too_short",
]  # fmt: skip


@pytest.fixture(scope="module")
def clean(find, inputs):
    return find(inputs / "clean.fa", 10, 1)


def records(path):
    """Names and letters, read without the product's reader."""
    for entry in re.split(r"^>", path.read_text("utf-8-sig"), flags=re.M)[1:]:
        header, _, body = entry.partition("\n")
        yield [*header.split(), ""][0], "".join(body.split()).upper().replace("U", "T")


def distance(one, other):
    return sum(map(str.__ne__, one, other))


def test_biopython_reads_meme_and_rows_sum_to_one(clean):
    text = format_motifs(clean, "meme", all_motifs=True)
    parsed = bio_motifs.parse(io.StringIO(text), "minimal")
    assert len(parsed) == len(clean.motifs) == 5
    for read, motif in zip(parsed, clean.motifs, strict=True):
        assert (read.name, read.num_occurrences) == (motif.consensus, len(motif.aligned_sites))
        assert [read.counts[base] for base in "ACGT"] == motif.counts.T.tolist()
    rows = [line.split() for line in text.splitlines() if line[:1].isdigit()]
    assert [sum(map(Decimal, row)) for row in rows] == [1] * 50
    assert sum(parsed.background.values()) == pytest.approx(1)
    assert "strands: + -\n" in text
    assert "E=" not in text


def test_biopython_reads_jaspar_as_the_counts_of_the_matching_sites(clean):
    text = format_motifs(clean, "jaspar", all_motifs=True)
    parsed = bio_motifs.parse(io.StringIO(text), "jaspar")
    others = [f"motif_{rank}_not_significant" for rank in range(2, 6)]
    assert [read.matrix_id for read in parsed] == ["motif_1", *others]
    for read, motif in zip(parsed, clean.motifs, strict=True):
        aligned = bio_motifs.create([site.bases for site in motif.aligned_sites])
        assert (read.name, dict(read.counts)) == (motif.consensus, dict(aligned.counts))
    assert parsed[0].consensus == "GATGACGTCA"


@pytest.mark.parametrize("output_format", ["meme", "jaspar", "bed"])
def test_only_motifs_that_stand_out_are_exported_by_default(clean, output_format):
    first = dataclasses.replace(clean, motifs=clean.motifs[:1])
    assert format_motifs(clean, output_format) == format_motifs(
        first, output_format, all_motifs=True
    )
    assert "not_significant" in format_motifs(clean, output_format, all_motifs=True)


def test_a_motif_that_no_site_matches_is_drawn_from_the_closest(clean):
    motif = dataclasses.replace(clean.motifs[0], mutations=0, refined_sites=None)
    assert (motif.matches, len(motif.aligned_sites)) == (0, 8)


@pytest.mark.parametrize("name", ["clean", "iupac", *SAME_AS_CLEAN])
def test_each_bed_interval_is_the_reported_site_and_no_window_is_closer(find, inputs, clean, name):
    found, written = find(inputs / f"{name}.fa", 10, 1), list(records(inputs / f"{name}.fa"))
    lines = iter(format_motifs(found, "bed", all_motifs=True, closest_windows=True).splitlines())
    for motif in json.loads(format_motifs(found, "json"))["motifs"]:
        assert [site["record"] for site in motif["sites"]] == list(range(8))
        assert motif["score"] == sum(site["distance"] for site in motif["sites"])
        assert motif["matches"] == sum(site["distance"] <= 1 for site in motif["sites"])
        mark = "" if motif["stands_out"] else "_not_significant"
        for site in motif["sites"]:
            label, start, end, feature, score, strand = next(lines).split("\t")
            record, (written_name, letters) = site["record"], written[site["record"]]
            suffix = f";record={record}" if name == "same_names" else ""
            assert (site["name"], label) == (written_name, written_name or f"record_{record}")
            assert feature == motif["consensus"] + mark + suffix
            assert (int(start), int(end), strand) == (site["start"], site["end"], site["strand"])
            cut = letters[int(start) : int(end)]
            assert (cut if strand == "+" else reverse_complement(cut)) == site["bases"]
            windows = re.findall("(?=([ACGT]{10}))", f"{letters}N{reverse_complement(letters)}")
            least = min(distance(window, motif["consensus"]) for window in windows)
            assert int(score) == least == distance(site["bases"], motif["consensus"])
    assert next(lines, None) is None
    assert name == "iupac" or format_motifs(found) == format_motifs(clean)


def test_odd_names_stay_text_and_sites_keep_their_records(find, inputs, tmp_path):
    names = [b"stub", b"#1", b"track", b"caf\xe9", b"a|b", b'"q"', b"twice", b"twice", b"[b]"]
    letters = [b"ACG", *(text.encode() for _, text in records(inputs / "clean.fa"))]
    path = tmp_path / "odd.fa"
    path.write_bytes(b"".join(b">%s\nNNR%s\n" % pair for pair in zip(names, letters, strict=True)))
    with pytest.warns(InputWarning) as caught:
        command.motif(path, 10, 1, "cpu", output_format="bed", output=tmp_path / "out", top=1)
    assert ["record_N" in str(caught[1].message), "'twice'" in str(caught[2].message)] == [True] * 2
    rows = [line.split(b"\t") for line in (tmp_path / "out").read_bytes().splitlines()]
    assert [row[0] for row in rows] == [b"record_1", b"record_2", *names[3:]]
    assert rows[0][1:] == [b"34", b"44", b"GATGACGTCA", b"1", b"-"]
    assert rows[6][3] == b"GATGACGTCA;record=7"
    found = find(path, 10, 1, top=1)
    sites = json.loads(format_motifs(found, "json").encode())["motifs"][0]["sites"]
    assert [site["name"] for site in sites[2:5]] == ["caf\ufffd", "a|b", '"q"']
    table = format_motifs(found, sites=True)
    assert table.splitlines()[-1].split()[::6] == ["8", "[b]"]


def test_bedtools_keeps_every_row_whatever_the_names(find, inputs, tmp_path):
    names = ["track1", "Tracker", "BROWSERx", "Chrom", "visibility", "!a", ">a", "chr1"]
    pairs = zip(names, records(inputs / "clean.fa"), strict=True)
    fasta, bed = tmp_path / "in.fa", tmp_path / "sites.bed"
    fasta.write_text("".join(f">{name}\n{letters}\n" for name, (_, letters) in pairs))
    with pytest.warns(InputWarning, match="record_N"):
        bed.write_text(format_motifs(find(fasta, 10, 1, top=1), "bed"))
    rows = bed.read_text().splitlines()
    assert [row.split()[0] for row in rows] == [*(f"record_{n}" for n in range(7)), "chr1"]
    for tool in (["sort", "-i", bed], ["intersect", "-u", "-a", bed, "-b", bed]):
        kept = subprocess.check_output([require_program("bedtools"), *tool], text=True)
        assert sorted(kept.splitlines()) == sorted(rows)


def test_a_chromosome_that_looks_like_a_header_keeps_its_name(find, inputs, tmp_path):
    numbered = enumerate(records(inputs / "clean.fa"))
    fasta = tmp_path / "in.fa"
    fasta.write_text("".join(f">Track{n}:0-60\n{letters}\n" for n, (_, letters) in numbered))
    with pytest.warns(InputWarning, match="begins with 'Track0' for a header"):
        bed = format_motifs(find(fasta, 10, 1, top=1, genome_coordinates=True), "bed")
    assert bed.startswith("Track0\t")


@pytest.mark.parametrize("name", ["bom", "crlf", "lower", "rna", "spaces", "no_names", "too_short"])
def test_a_control_as_people_save_it(find, inputs, name):
    fasta = inputs / "iupac.fa"
    expected = find(fasta, 10, 1, control=inputs / "clean.fa").motifs
    assert find(fasta, 10, 1, control=inputs / f"{name}.fa").motifs == expected


def test_the_command_and_the_function_agree(inputs, find):
    arguments = ("-l", "9-10", "--seed=3", "--top=2", "--variant=cpu", "--format=json")
    done = bench("motif", inputs / "clean.fa", *arguments)
    assert done.stdout == format_motifs(find(inputs / "clean.fa", "9-10", seed=3, top=2), "json")
    assert json.loads(done.stdout)["stands_out"] is True
    assert "warning" not in done.stderr


def test_it_is_said_when_nothing_stands_out(trials, tmp_path, find):
    path = trials.save(tmp_path / "in.fa", trials.random_dna(np.random.default_rng(0), [50] * 20))
    assert "No motif stands out from chance" in format_motifs(find(path, 8))
    assert "not tested against chance" in format_motifs(find(path, 8, background="none"))
    with pytest.warns(InputWarning, match="No motif stands out from chance"):
        command.motif(path, "8", variant="cpu", output_format="meme", output=tmp_path / "out")


def test_logos(inputs, tmp_path, clean):
    output, logo = tmp_path / "table", tmp_path / "logo.svg"
    command.motif(inputs / "clean.fa", "10", 1, "cpu", output=output, top=2, logo=logo)
    assert ElementTree.parse(logo).getroot().tag.endswith("svg")
    assert "1. GATGACGTCA, from 8 sites" in logo.read_text()
    assert logo.read_text().count("does not stand out") == 1
    motif_pb.save_logo(dataclasses.replace(clean, motifs=clean.motifs[:1]), tmp_path / "logo.PNG")
    assert (tmp_path / "logo.PNG").read_bytes().startswith(b"\x89PNG")
    heights = letter_heights(np.array([[8, 0, 0, 0], [4, 0, 4, 0], [2, 2, 2, 2]]))
    assert heights.tolist() == [[2, 0, 0, 0], [0.5, 0, 0.5, 0], [0, 0, 0, 0]]


def test_a_missing_logomaker_is_said_before_the_input_is_read(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "logomaker", None)
    with pytest.raises(InputError, match="pip install logomaker"):
        command.motif(tmp_path / "absent.fa", "10", logo=tmp_path / "logo.png")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"length": "ten"}, "a length or a range"),
        ({"length": "16-8"}, "must rise"),
        ({"length": "0-8"}, "l must be from 1 to 32, not 0"),
        ({"length": "30-40"}, "l must be from 1 to 32, not 33"),
        ({"length": "4-8", "mutations": 5}, "k must be from 0 to l, which is 4"),
        ({"length": "8-9", "background": "none"}, "cannot be compared"),
        ({"length": "8-9", "output_format": "starts"}, "takes one length"),
        ({"length": None, "output_format": "starts"}, "takes one length, with -l"),
        ({"length": None, "background": "none"}, "give one length with -l"),
        ({"centre": 9}, "at least l bases, which is 10, not 9"),
        ({"centre": 0, "output_format": "starts"}, "at least l bases"),
        ({"genome_coordinates": True}, "line 1: genome coordinates need names such as"),
        ({"top": 0}, "top must be from 1"),
        ({"seed": -1}, "must not be negative"),
        ({"strands": "reverse"}, "strands must be both or forward"),
        ({"control": "clean.fa", "background": "none"}, "drop --control or"),
        ({"control": "protein.fa"}, "protein.fa, line 1: record 'seq1' is not DNA"),
        ({"control": "title.fa"}, "title.fa, line 1: text before"),
        ({"control": "empty.fa"}, "empty.fa: holds no sequence"),
        ({"logo": "logo.pdf"}, "must end in .png or .svg"),
        ({"logo": "absent/logo.png"}, "does not exist"),
        ({"logo": "out.svg"}, "both the logo and the output"),
    ],
)
def test_bad_settings_are_refused_and_leave_no_file(inputs, tmp_path, settings, cause):
    folders = {"control": inputs, "logo": tmp_path}
    paths = {key: folders[key] / value for key, value in settings.items() if key in folders}
    settings = {"length": "10", "variant": "cpu", **settings, **paths}
    with pytest.raises(InputError, match=re.escape(cause)):
        command.motif(inputs / "clean.fa", output=tmp_path / "out.svg", **settings)
    assert not list(tmp_path.iterdir())


def test_the_control_is_never_overwritten(inputs, tmp_path):
    control = tmp_path / "control.fa"
    control.write_text(">a\nACGT\n")
    with pytest.raises(InputError, match="is also an input"):
        command.motif(inputs / "clean.fa", "2", control=control, output=control)


def test_the_documented_python_example_runs(monkeypatch, capsys):
    (code,) = re.findall(r"```python.*?\n(.*?)```", (ROOT / "docs/motif_pb.md").read_text(), re.S)
    monkeypatch.chdir(ROOT)
    exec(code, {})
    output = capsys.readouterr().out
    assert output.startswith("GATGACGTCA True 8\n")
    assert "MEME version 4" in output
