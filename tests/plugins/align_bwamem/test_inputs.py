"""`bench align` on files as people save them."""

import gzip
import itertools
import re
import shutil
import subprocess

import numpy as np
import pytest

from align_bwamem.io import fastq, reads
from align_bwamem.io.batches import joined, single_batches
from bwa_agreement import bwa_chains, bwa_smems, run
from hetbench import InputError, InputWarning, Runner
from hetbench.sequences import decode
from in_process import bench_in_process
from read_sets import INPUTS, TUNED, read_set, text_of, without_program
from support import assert_refused, bench, require, require_program

FORMATS = ["sam", "smems", "chains"]


def text(reads, output_format, reference="ref.fa", batch=10**6, variant="cpu", threads=1):
    runner = Runner("align_bwamem", variant=variant, threads=threads)
    lines = without_program(
        text_of(runner, INPUTS / reference, INPUTS / reads, output_format, batch)
    )
    return b"".join(line + b"\n" for line in lines)


def align(reads, *arguments, **settings):
    files = (INPUTS / "ref.fa", reads if reads == "-" else INPUTS / reads)
    return bench("align", *files, "--variant=cpu", *arguments, **settings)


def by_bwa(tmp_path, reads, output_format, reference="ref.fa"):
    prefix = shutil.copyfile(INPUTS / reference, tmp_path / reference)
    run(require_program("bwa"), "index", prefix)
    if output_format == "smems":
        return bwa_smems(prefix, INPUTS / reads)
    if output_format == "chains":
        return bwa_chains(prefix, INPUTS / reads)[0]
    lines = without_program(run("bwa", "mem", prefix, INPUTS / reads))
    # bwa's own lines are not valid SAM for an empty contig or read.
    valid = (
        line.replace(b"\t0\t\t*\t", b"\t0\t*\t*\t") for line in lines if not line.endswith(b"LN:0")
    )
    return b"".join(line + b"\n" for line in valid)


@pytest.mark.parametrize("output_format", FORMATS)
@pytest.mark.parametrize(
    ("reference", "name"),
    [
        *(
            ("ref", f"{n}.fq")
            for n in ("crlf", "lower", "no_final_newline", "bom", "blank_last_line")
        ),
        *((reference, "ok.fq") for reference in ("ref_crlf", "ref_lower", "ref_trailing_space")),
    ],
)
def test_the_same_as_clean(reference, name, output_format):
    assert text(name, output_format, f"{reference}.fa") == text("ok.fq", output_format) != b""


@pytest.mark.filterwarnings("ignore::hetbench.InputWarning")
@pytest.mark.parametrize("output_format", FORMATS)
@pytest.mark.parametrize(
    ("reference", "name"),
    [
        *(("ref", f"{name}.fq") for name in ("ok", "iupac", "short", "long", "polyg", "bridge")),
        *(("ref", f"{name}.fq") for name in ("comment", "slash_1", "accent_name", "empty_read")),
        ("ref", "reads_as_fasta.fa"),
        *(("ref", f"{name}.fq.gz") for name in ("many", "bgzip")),
        *((reference, "ok.fq") for reference in ("ref_iupac", "ref_empty_contig")),
    ],
)
def test_the_same_as_bwa(tmp_path, reference, name, output_format):
    for_bwa = name
    if name == "iupac.fq":
        for_bwa = tmp_path / name
        for_bwa.write_text(re.sub("(?<!@)U", "T", (INPUTS / name).read_text()))
    others = (output_format, f"{reference}.fa")
    assert text(name, *others) == by_bwa(tmp_path, for_bwa, *others)


@pytest.mark.parametrize("name", ["ok.fq", "lower.fq", "short.fq", "reads_as_fasta.fa"])
def test_u_is_read_as_t(tmp_path, name):
    lines = (INPUTS / name).read_text().splitlines(True)
    step = 4 if name.endswith(".fq") else 2
    lines[1::step] = [line.replace("T", "U").replace("t", "u") for line in lines[1::step]]
    (tmp_path / name).write_text("".join(lines))
    assert text(tmp_path / name, "sam") == text(name, "sam")


@pytest.mark.parametrize("comments", [False, True])
@pytest.mark.parametrize("record", ["@{}\nAC\n+\nII\n", ">{}\nAC\n"])
def test_a_name_is_kept_whole_or_refused_for_a_control_character(tmp_path, record, comments):
    def name_of(header):
        (tmp_path / "in").write_text(record.format("first") + record.format(header))
        return list(reads.read_chunks(tmp_path / "in", comments=comments))[-1].name(1)

    for start in ("", "a", "é", "n" * 70):
        assert name_of(f"{start}\xa0b\r") == f"{start}\xa0b"
        assert name_of(f"{start}b \x01").split(" ")[0] == f"{start}b"
        for control, end in itertools.product("\0\x01\v\x1f\x7f", ("", "b", " b")):
            with pytest.raises(InputError, match=r"line [35]: .* control character"):
                name_of(start + control + end)


@pytest.mark.parametrize("output_format", FORMATS)
def test_a_dash_is_an_ambiguous_base(tmp_path, output_format):
    (tmp_path / "n.fq").write_text((INPUTS / "dash.fq").read_text().replace("-", "N"))
    assert text("dash.fq", output_format) == text(tmp_path / "n.fq", output_format) != b""


def test_an_empty_file_gives_no_records_and_a_warning():
    with pytest.warns(InputWarning, match="holds no reads"):
        assert {line[:3] for line in text("empty_file.fq", "sam").splitlines()} == {b"@SQ"}


@pytest.mark.filterwarnings("ignore::hetbench.InputWarning")
def test_samtools_accepts_the_sam_of_every_accepted_file(tmp_path):
    refused = {"multiline", "qual_short", "cut_record", "truncated"}
    refused |= {"ref_empty", "ref_no_header", "ref_dup_names"}
    names = [path.name for path in INPUTS.iterdir() if path.name.partition(".")[0] not in refused]
    assert len(names) > 20
    for name in names:
        files = (name, "ok.fq") if name.startswith("ref") else ("ref.fa", name)
        sam = text_of(
            Runner("align_bwamem", variant="cpu"), *(INPUTS / n for n in files), "sam", 999
        )
        view = [require_program("samtools"), "view", "-"]
        done = subprocess.run(view, input=sam, capture_output=True, check=False)
        records = [line for line in sam.splitlines() if not line.startswith(b"@")]
        assert (done.returncode, done.stderr, done.stdout.splitlines()) == (0, b"", records), name


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"@a\nAC\n+\nII\n@b\nACG\n+\nI\tI\n", "line 5: .* quality that is not a character"),
        (b"@a\rAC\r+\rII\r", "line 1: lines end in a carriage return alone"),
    ],
)
def test_fastq_that_would_make_bad_sam_is_refused(tmp_path, content, cause):
    (tmp_path / "in.fq").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        list(reads.read_chunks(tmp_path / "in.fq"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("multiline.fq", "line 1: this record's third line"),
        ("qual_short.fq", "not have as many qualities as bases"),
        ("cut_record.fq", "line 9: the file ends in the middle"),
        ("truncated.fq.gz", "cut short"),
        ("absent.fq", "No such file"),
    ],
)
def test_a_refused_file_leaves_no_output(tmp_path, name, cause):
    arguments = (INPUTS / "ref.fa", INPUTS / name, "--variant=cpu", "-o", tmp_path / "out")
    assert_refused(bench_in_process("align", *arguments), name, cause)
    assert not list(tmp_path.iterdir())


def test_a_stream_that_meets_a_bad_record_says_that_it_is_incomplete(tmp_path):
    good = (INPUTS / "ok.fq").read_bytes()
    (tmp_path / "bad.fq").write_bytes(good * (fastq.CHUNK_BYTES // len(good) + 9) + b"junk\n")
    done = align(tmp_path / "bad.fq", "--batch-bases=100000")
    assert_refused(done, "expected a FASTQ record", "the output is incomplete")
    assert done.stdout


def test_the_command_takes_standard_input():
    piped = align("-", "--format=chains", input=(INPUTS / "ok.fq").read_text())
    assert piped.stdout.encode() == text("ok.fq", "chains")


@pytest.mark.parametrize("marker", ["@", ">"])
def test_a_read_past_the_limit_is_refused(tmp_path, marker):
    (tmp_path / "long").write_text(f"{marker}r\n{'A' * 1_000_001}\n")
    with pytest.raises(InputError, match=r"line 1: .*[a-z]+ the limit of 1,000,000 bases"):
        list(reads.read_chunks(tmp_path / "long"))


@pytest.mark.parametrize("variant", TUNED)
def test_output_does_not_depend_on_batches_or_threads(variant):
    require(variant)
    reference, path = read_set("tandem")
    settings = [(10**6, 1), (7000, 2), (1 if variant == "cpu" else 3000, 3)]
    texts = {text(path, "sam", reference, size, variant, n) for size, n in settings}
    assert texts == {text(path, "sam", reference, variant="reference")}


@pytest.mark.parametrize("seed", range(10))
def test_fastq_is_read_the_same_wherever_chunks_and_batches_end(tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(fastq, "CHUNK_BYTES", int(random.integers(100, 300)))
    sequences = [decode(random.integers(5, size=size)) for size in random.choice([0, 1, 30], 60)]
    lines = [f"@r{n} x\n{one}\n+\n{one.replace('A', '@')}\n" for n, one in enumerate(sequences)]
    content = ("\n" * (seed % 2)).join(lines).replace("\n", "\r\n" if seed % 3 else "\n")
    (tmp_path / "in.gz").write_bytes(gzip.compress(content.encode()))
    batches = [
        joined(one.pieces) for one in single_batches(reads.read_chunks(tmp_path / "in.gz"), 200)
    ]
    whole = joined([(batch,) for batch in batches])
    assert max(len(batch.bases) for batch in batches) < 230
    assert [decode(one) for one in np.split(whole.bases, whole.bounds[1:-1])] == sequences
    assert whole.qualities.tobytes().decode() == "".join(sequences).replace("A", "@")
    assert [whole.name(n) for n in range(60)] == [f"r{n}" for n in range(60)]


def test_reads_on_standard_input_are_never_overwritten(tmp_path):
    path = shutil.copyfile(INPUTS / "ok.fq", tmp_path / "in.fq")
    with path.open() as reads_file:
        assert_refused(align("-", "-o", path, stdin=reads_file), "is also an input")
