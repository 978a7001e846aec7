"""`bench align` in place of `bwa mem` in a pipeline: its command lines, files and refusals."""

import re
import shutil
import signal
import subprocess

import pytest

from align_bwamem.cpu import fm_index
from align_bwamem.index.names import SUFFIXES
from align_bwamem.io.comments import first_bad_comment
from align_bwamem.io.fastq import CHUNK_BYTES
from align_bwamem.io.reads import from_letters
from bwa_agreement import run
from in_process import bench_in_process
from pair_sets import (
    alt_set,
    assert_as_bwa,
    by_bwa,
)
from read_sets import (
    INPUTS,
    without_program,
)
from support import BENCH, assert_refused, require_program, shared, wait_for


def test_a_samtools_pipeline_from_pipes_gives_bwas_records():
    require_program("samtools")
    script = """set -o pipefail; "${@:4}" "$1" <(gzip <"$2") - <"$3" 2>/dev/null |
        samtools fixmate -m - - | samtools sort | samtools markdup - - | samtools view"""
    theirs, ours = (
        subprocess.check_output(["bash", "-c", script, "-", *alt_set(1, pairs=1000), *command])
        for command in (["bwa", "mem"], [*BENCH, "align", "--variant=cpu"])
    )
    assert ours == theirs != b""


@pytest.fixture(scope="module")
def pipelines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipelines")
    for path in shared("inputs/pipelines").iterdir():
        shutil.copyfile(path, folder / path.name)
    shutil.copyfile(folder / "trailing_bytes.fa.gz", folder / "unindexed.fa.gz")
    (folder / "control.fa").write_text((folder / "g.fa").read_text().replace(">c1", ">c\x011"))
    for arguments in (["g.fa"], ["control.fa"], ["-6", "alt.fa"], ["trailing_bytes.fa.gz"]):
        subprocess.run([require_program("bwa"), "index", *arguments], cwd=folder, check=True)
    for path in folder.glob("g.fa.*"):
        run("touch", "-d2001-01-01", path)
    reads = (folder / "r.fq").read_text()
    (folder / "short.fq").write_text("".join(reads.splitlines(True)[:4]))
    (folder / "renamed.fq").write_text(reads.replace("@u2", "@other"))
    (folder / "at.fq").write_text("@@CO\nACGT\n+\nIIII\n")
    (folder / "r.fa").write_text(
        "".join(
            f">{a[1:]} a  b \n{b}\n"
            for a, b, _, _ in zip(*[iter(reads.splitlines())] * 4, strict=True)
        )
    )
    (folder / "star.fa").write_text((folder / "g.fa").read_text().replace(">c1", ">*"))
    (folder / "header").write_text("@HD\tVN:1.6\nnot a header line\n@SQ\\tSN:x\\tLN:9\n")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "alt.fa r.fq", "-j alt.fa r.fq", "-h 100 g.fa r.fq", "-K 100000000 -v 1 g.fa r.fq",
        "-C g.fa umi.fq", "-p g.fa inter.fq", "-5SP g.fa r.fq r.fq", "trailing_bytes.fa.gz r.fq",
        "-C g.fa r.fq r.fa", "g.fa r.fq -H header -H @CO\\tx -k30 -k20",
        "-L 10000 -I 3e2,3e1 g.fa r.fq r.fq",
    ],
)  # fmt: skip
def test_commands_of_pipelines(pipelines, monkeypatch, command):
    monkeypatch.chdir(pipelines)
    assert assert_as_bwa(*command.split())


@pytest.mark.parametrize(
    ("command", "phrases"),
    [
        ("g.fa r.fq short.fq", ["short.fq: ends after 1 reads", "r.fq has more"]),
        ("g.fa r.fq renamed.fq", ["record 2", "'u2' and 'other'"]),
        ("g.fa r.fq absent.fq", ["absent.fq: No such file"]),
        ("-p g.fa r.fq r.fq", ["-p takes both ends from one file"]),
        ("g.fa - -", ["one stream"]),
        ("g.fa longname.fq", ["record 1", "254 characters"]),
        ("g.fa at.fq", ["'@CO'"]),
        ("star.fa r.fq", ["contig named *"]),
        ("g.fa no_eof_block.fq.gz", ["no_eof_block.fq.gz", "cut short"]),
        ("control.fa r.fq", ["control character"]),
        ("unindexed.fa.gz r.fq", ["after the gzip data", "gzip -dc"]),
        ("g.fa <zcat", ["process substitution"]),
        ("g.fa https://host.invalid/r.fq", ["process substitution"]),
        ("-K 1e8 g.fa r.fq", ["-K", "whole number"]),
        ("-K 100_000 g.fa r.fq", ["-K", "plain digits"]),
        ("-r 1_5 g.fa r.fq", ["-r", "plain digits"]),
        ("-t 1_0 g.fa r.fq", ["-t", "plain digits"]),
        ("-O 1_0 g.fa r.fq", ["-O", "plain digits"]),
        ("-H u.bam g.fa r.fq", ["u.bam: is not plain"]),
        ("-O 6.5 g.fa r.fq", ["whole number"]),
        ("-I 300,.5 g.fa r.fq", ["-I must be"]),
        ("-h g.fa r.fq r.fq", ["-h must be a whole number"]),
        ("-x nanopore g.fa r.fq", ["no such preset"]),
        ("-H absent g.fa r.fq", ["absent: No such file"]),
        ("-H @CO\\q g.fa r.fq", ["bwa would drop"]),
        ("g.fa r.fq short.fq -o short.fq", ["also an input"]),
        ("alt.fa r.fq -f alt.fa.64.alt", ["also an input"]),
    ],
)
def test_what_bwa_would_drop_or_misread_is_refused(pipelines, monkeypatch, command, phrases):
    monkeypatch.chdir(pipelines)
    done = bench_in_process("align", "--variant=cpu", *command.split())
    assert_refused(done, *phrases)
    assert done.stdout == ""


def test_an_unaligned_bam_file_is_aligned_as_its_reads(pipelines, monkeypatch):
    monkeypatch.chdir(pipelines)
    done = bench_in_process("align", "--variant=cpu", "g.fa", "u.bam")
    assert without_program(done.stdout.encode()) == by_bwa("g.fa", "r.fq")
    assert "warning" not in done.stderr


def test_p_counts_unpaired_reads_and_its_advice_keeps_mates_together(tmp_path, monkeypatch):
    require_program("samtools")
    monkeypatch.chdir(tmp_path)
    reference, *files = alt_set(1, pairs=1000)

    def aligned_after(command):
        subprocess.run(f"{command} >in.fq", shell=True, check=True)
        done = bench_in_process("align", "--variant=cpu", "-p", "-K30000", reference, "in.fq")
        lines = (line.split("\t") for line in done.stdout.splitlines() if line[0] != "@")
        return done.stderr, sum(not int(fields[1]) & 0x901 for fields in lines)

    sam = run("bwa", "mem", reference, *files)
    subprocess.run(["samtools", "sort", "-o", "FILE.bam"], input=sam, check=True)
    message, unpaired = aligned_after("samtools fastq FILE.bam")
    assert f"-p found {unpaired:,} of 2,000 reads unpaired" in message
    message, unpaired = aligned_after(re.search("`(samtools .*)`", message)[1])
    assert ("unpaired" in message, unpaired) == (False, 0)


def test_a_comment_that_is_no_tag_is_kept_with_one_warning(pipelines, tmp_path):
    path = tmp_path / "in.fq"
    path.write_text(re.sub(r"(?m)^(@u\d+)$", r"\1 1:N:0:ACGT", (pipelines / "r.fq").read_text()))
    command = ("align", "--variant=cpu", "-C", "-K1", "--batch-bases=1", pipelines / "g.fa")
    done = bench_in_process(*command, path, path)
    assert done.stderr.count("is not a SAM tag") == 1
    assert "\t1:N:0:ACGT\n" in done.stdout
    assert "SAM tag" not in bench_in_process(*command, pipelines / "umi.fq").stderr


@pytest.mark.parametrize(
    ("comments", "are_tags"),
    [
        (["", "BC:Z:A C\tq1:i:-12", "a1:A:x", "xx:f:1e-3", "xx:H:1AE3", "ML:B:C,1,22"], True),
        (["xx:B:f,1.5,-2", "xx:Z:", "xx:B:c", "xx:Z:a\t", "xx:Z:é"], True),
        (["length=150", "1:N:0:ACGT", "BC:Z:A\tmore", " BC:Z:A", "BC:i:1 2", "BC:i:-"], False),
        (["BC:A:xy", "BC:H:1", "BC:B:x,1", "BC:B:c1", "BC:B:c,1.5", "BC:Q:1", "BC:Z:\0"], False),
    ],
)
def test_which_comments_are_tags(comments, are_tags):
    for comment in comments:
        reads = from_letters([b"a", f"b {comment}".encode()], [b"A", b"C"])
        assert first_bad_comment(reads) == (2 if are_tags else 1), comment


def test_a_dash_is_standard_output_and_a_bare_h_is_help():
    command = ("align", "--variant=cpu", INPUTS / "ref.fa", INPUTS / "ok.fq")
    assert "\tMD:Z:" in bench_in_process(*command, "-o", "-").stdout
    assert bench_in_process("align", "-h").stdout.startswith("Usage: bench align")
    assert bench_in_process("--version").stdout.startswith("hetbench 0.")


@pytest.mark.parametrize(
    ("name", "content", "status", "phrase"),
    [
        ("alt.fa.64.alt", b"c1_alt", 0, "'c1_alt' is not taken as ALT"),
        ("alt.fa.64.alt", b"c1_alt \n", 0, "'c1_alt' is not taken as ALT"),
        ("alt.fa.64.alt", b"other\rc1_alt\r", 0, "'c1_alt' is not taken as ALT"),
        ("alt.fa.64.alt", b"other\n", 0, "lists no contig"),
        ("alt.fa.alt", b"c1_alt\n", 0, "only alt.fa.64.alt goes with"),
        ("alt.fa.64.alt", "c1_alt\n".encode("utf-16"), 2, "not UTF-8"),
    ],
)
def test_an_alt_file_is_never_ignored_silently(pipelines, tmp_path, name, content, status, phrase):
    for suffix in SUFFIXES:
        shutil.copy(pipelines / f"alt.fa.64{suffix}", tmp_path)
    (tmp_path / name).write_bytes(content)
    done = bench_in_process("align", "--variant=cpu", tmp_path / "alt.fa", pipelines / "r.fq")
    assert (done.returncode, phrase in done.stderr, "AH:*" in done.stdout) == (status, True, False)


def test_a_64_index_that_lacks_its_bwt_is_refused(pipelines, tmp_path):
    for name in ("alt.fa", "alt.fa.64.sa"):
        shutil.copy(pipelines / name, tmp_path)
    done = bench_in_process("align", "--variant=cpu", tmp_path / "alt.fa", pipelines / "r.fq")
    assert_refused(done, "alt.fa.64.", "incomplete")


def test_a_reference_can_be_indexed_from_a_pipe(pipelines, tmp_path):
    with subprocess.Popen(["cat", pipelines / "g.fa"], stdout=subprocess.PIPE) as cat:
        bench_in_process("index", "-p", tmp_path / "x", f"/dev/fd/{cat.stdout.fileno()}")
    assert (tmp_path / "x.sa").read_bytes() == (pipelines / "g.fa.sa").read_bytes()


def test_an_error_ends_the_command_although_the_mates_pipe_is_idle(pipelines):
    command = [*BENCH, "align", "--variant=cpu", "g.fa", "longname.fq", "-"]
    with subprocess.Popen(command, cwd=pipelines, stdin=subprocess.PIPE) as bench:
        assert bench.wait(120) == 2


@pytest.mark.parametrize("output", ["-", "out.sam"])
def test_ctrl_c_ends_the_command_although_its_pipes_are_stalled(tmp_path, output, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)  # a blocked writer then holds a lock
    command = [*BENCH, "align", "--variant=cpu", "--batch-bases=100000", INPUTS / "ref.fa", "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    reads = (INPUTS / "ok.fq").read_bytes()
    with subprocess.Popen([*command, "-o", output], cwd=tmp_path, **pipes) as bench:
        bench.stdin.write(reads * (2 * CHUNK_BYTES // len(reads)))
        if output == "-":
            assert any(not line.startswith(b"@") for line in bench.stdout)
        else:
            wait_for(lambda: any(file.stat().st_size > 1000 for file in tmp_path.iterdir()))
        bench.send_signal(signal.SIGINT)
        assert bench.wait(120) == 130
        assert b"Traceback" not in bench.stderr.read()
    assert not list(tmp_path.iterdir())


def test_the_tables_grow_with_the_input_and_are_whole_for_a_long_pipe(tmp_path, monkeypatch):
    built, build = [], fm_index.build
    monkeypatch.setattr(fm_index, "build", lambda *given: built.append(build(*given)) or built[-1])
    (many := tmp_path / "many.fq").write_bytes((INPUTS / "ok.fq").read_bytes() * 100)

    def tables_for(path, *options, is_piped=False):
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
            source = f"/dev/fd/{cat.stdout.fileno()}" if is_piped else path
            done = bench_in_process("align", "--variant=cpu", *options, INPUTS / "ref.fa", source)
        assert done.stdout.count("\tMD:Z:") == path.read_text().count("\n") // 4
        return built[-1].suffix_shift, built[-1].kmer_length

    assert tables_for(INPUTS / "ok.fq") == tables_for(INPUTS / "ok.fq", is_piped=True) == (5, 3)
    assert tables_for(many) == tables_for(many, "--batch-bases=500") == (0, 5)
    assert tables_for(many, "--batch-bases=500", is_piped=True) == (0, 5)


def test_a_profile_gives_each_stage_its_share_and_changes_no_record(monkeypatch):
    monkeypatch.chdir(INPUTS)
    command = ["align", "--variant=cpu", "--batch-bases=1", "ref.fa", "ok.fq"]
    plain, profiled = bench_in_process(*command), bench_in_process(*command, "--profile")
    assert (
        plain.stdout.partition("@PG")[2].split("\n")[1:]
        == (profiled.stdout.partition("@PG")[2].split("\n")[1:])
    )
    assert re.search(r"\npost-processing +[\d.]+ +\d+%.*limited by ", profiled.stderr, re.DOTALL)
