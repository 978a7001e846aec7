"""`bench motif` on files as people save them."""

import hashlib
import subprocess
from pathlib import Path

import pytest

from hetbench import InputError
from in_process import bench_in_process
from motif_pb import fasta
from support import BENCH, assert_refused

INPUTS = Path(__file__).parent / "inputs"
CLEAN = (INPUTS / "clean.starts.tsv").read_text()
SAME_AS_CLEAN = [
    "clean", "bom", "crlf", "lower", "rna", "blank_lines", "spaces", "same_names", "no_names",
    "accents", "markup_name",
]  # fmt: skip


def motif(name, *arguments):
    return bench_in_process("motif", INPUTS / f"{name}.fa", "-l10", "-k1", *arguments)


def starts(name, *arguments):
    return motif(name, "--strands=forward", "--format=starts", "--variant=cpu", *arguments)


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_the_same_as_clean(name):
    done = starts(name)
    assert (done.returncode, done.stdout) == (0, CLEAN)
    assert "warning" not in done.stderr


def test_records_with_no_window_are_named():
    done = starts("too_short")
    assert done.stdout == CLEAN
    assert "'stub' (line 17), 'masked' (line 19)" in done.stderr


def test_windows_with_an_ambiguous_letter_are_skipped():
    digest = hashlib.sha256(starts("iupac").stdout.encode()).hexdigest()
    assert digest == "911b54fb4f0b340b2f982d9bd74fc41807277ed3ca09088e96605c7bc6e8fc35"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("title", "line 1: text before the first '>'"),
        ("no_headers", "line 1: text before the first '>'"),
        ("protein", "line 1: record 'seq1' is not DNA or RNA"),
        ("empty", "holds no sequence"),
        ("absent", "No such file"),
    ],
)
def test_a_refused_file_leaves_no_output(tmp_path, name, cause):
    assert_refused(starts(name, "-o", tmp_path / "out.tsv"), f"{name}.fa", cause)
    assert not list(tmp_path.iterdir())


def test_the_default_prints_the_motif_from_both_strands_and_warns_of_rna(tmp_path):
    forward = motif("clean", "--strands=forward")
    assert forward.stdout.splitlines()[1].split()[:7] == [
        "1", "TGACGTCATC", "TGACGTCATC", "10", "1", "8", "8/8"
    ]  # fmt: skip
    assert motif("clean", "-o", tmp_path / "both").stdout == ""
    assert (tmp_path / "both").read_text().splitlines()[1].split()[1] == "GATGACGTCA"
    assert "looks like RNA" in motif("rna").stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-k11"], "k must be from 0 to l"),
        (["-l33"], "l must be from 1 to 32"),
        (["--variant=nope"], "choose from: reference, cpu"),
        (["--variant=opencl", "--device=cpu"], "does not run on cpu"),
    ],
)
def test_bad_settings_are_refused(arguments, cause):
    assert_refused(motif("clean", *arguments), cause)


def test_the_input_is_never_overwritten(tmp_path):
    path = tmp_path / "in.fa"
    path.write_text(">a\nACGT\n")
    assert_refused(bench_in_process("motif", path, "-l2", "-k0", "-o", path), "is also an input")
    assert path.read_text() == ">a\nACGT\n"


@pytest.mark.parametrize(("limit", "value"), [("MAX_BASES", 100), ("MAX_SEQUENCES", 1)])
def test_reading_stops_at_a_limit(monkeypatch, limit, value):
    monkeypatch.setattr(fasta, limit, value)
    with pytest.raises(InputError, match=f"line [34]: past the limit of {value} "):
        fasta.from_fasta(INPUTS / "clean.fa", 10, 1, "both")


def test_a_closed_pipe_ends_quietly():
    command = [*BENCH, "motif", INPUTS / "clean.fa", "-l10", "-k1", "--format=starts"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"rror" not in process.stderr.read()
    assert process.returncode == 141


def test_a_dash_is_standard_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (starts("clean", "-o", "-").stdout, list(tmp_path.iterdir())) == (CLEAN, [])
