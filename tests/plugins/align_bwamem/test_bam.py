"""BAM and CRAM, in and out, against Debian's samtools."""

import gzip
import importlib.util
import resource
import shutil
import signal
import subprocess

import psutil
import pytest

from align_bwamem.io import fastq
from align_bwamem.pipeline import sink
from bwa_agreement import run
from in_process import bench_in_process
from pair_sets import alt_set, by_bwa
from read_sets import INPUTS, without_program
from support import BENCH, assert_refused, bench, bgzf_blocks, is_dead, require_program, wait_for

SMALL = (INPUTS / "ref.fa", INPUTS / "ok.fq")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current folder, and that for temporary files."""
    require_program("samtools")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("REF_PATH", f"{tmp_path}/%s")  # or an old samtools would ask a server
    return tmp_path


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """A reference, and pairs of which 200 come again under other names."""
    reference, *files = alt_set(1, pairs=1000)
    copies = tmp_path_factory.mktemp("pairs")
    for path in files:
        lines = path.read_text().splitlines(True)
        again = [f"@again{line[1:]}" if n % 4 == 0 else line for n, line in enumerate(lines[:800])]
        (copies / path.name).write_text("".join(lines + again))
    return reference, *(copies / path.name for path in files)


def align(*arguments):
    return bench_in_process("align", "--variant=cpu", "-v1", *arguments)


def shell(command, text=None):
    return subprocess.check_output(["bash", "-o", "pipefail", "-c", command], input=text)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def records(text):
    """CRAM does not keep the order of the tags.

    An old `samtools fixmate` does not update what a supplementary record says of the mate.
    """
    lines = [line.split(b"\t") for line in text.splitlines()]
    for fields in (fields for fields in lines if int(fields[1]) & 0x800):
        fields[1], fields[6:8] = int(fields[1]) & ~0x20, (None, None)
        fields[11:] = [tag for tag in fields[11:] if not tag.startswith((b"MC", b"MQ"))]
    return [(fields[:11], sorted(fields[11:])) for fields in lines]


MARKING = "samtools fixmate -m - - | samtools sort | samtools markdup - -"


@pytest.mark.parametrize(
    ("options", "steps", "files"),
    [
        ("", "cat", ["out.bam"]),
        ("", "cat", ["out.cram"]),
        ("--sort", "samtools sort", ["out.bam", "out.bam.bai"]),
        ("--sort", "samtools sort", ["out.sam"]),
        ("--mark-duplicates", MARKING, ["out.BAM", "out.BAM.bai"]),
        ("--sort --mark-duplicates", MARKING, ["out.cram", "out.cram.crai"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_the_name_decides_the_format_and_the_records_are_samtools(
    folder, monkeypatch, pairs, options, steps, files
):
    monkeypatch.setattr(sink, "SORT_BYTES_PER_THREAD", 1)  # so that the sort spills
    arguments, name = ("-t1", "-R", r"@RG\tID:a\tSM:b", "-a", "-C", *pairs), files[0]
    beside = names_in(pairs[0].parent)
    done = align(*arguments, *options.split(), "-o", name)
    assert (done.returncode, names_in(folder)) == (0, files), done.stderr
    assert names_in(pairs[0].parent) == beside
    start = (folder / name).read_bytes()[:4]
    assert start == {"bam": b"\x1f\x8b\x08\x04", "cram": b"CRAM", "sam": b"@HD\t"}[name[4:].lower()]
    sam = b"\n".join([*by_bwa(*arguments), b""])
    if "cram" in name:  # which samtools reads with the reference that it names, and indexes that
        reference = shutil.copy(pairs[0], folder)
        steps += f" | samtools view -C -T {reference}"
        assert f"UR:{pairs[0]}".encode() in shell(f"samtools view -H {name}")
        name = f"-T {reference} {name}"
    expected = shell(f"{steps} | samtools view", sam)
    assert records(shell(f"samtools view {name}")) == records(expected)
    assert (int(shell(f"samtools view -c -f 1024 {name}")) > 300) == ("mark" in options)
    if files[1:]:
        in_chr2 = [fields for fields in records(expected) if fields[0][2] == b"chr2"]
        assert records(shell(f"samtools view {name} chr2")) == in_chr2 != []


def test_a_file_that_is_replaced_loses_its_old_indexes(folder, monkeypatch):
    align(*SMALL, "--sort", "-o", "out.bam")
    shutil.copy("out.bam.bai", "out.bai")
    monkeypatch.setattr(sink, "MAX_BAI_CONTIG_LENGTH", 100)
    align(*SMALL, "--sort", "-H", r"@HD\tVN:1.6", "-o", "out.bam")
    assert names_in(folder) == ["out.bam", "out.bam.csi"]
    assert shell("samtools view -c out.bam c1:101-102") == b"1\n"
    assert shell("samtools view -H out.bam").startswith(b"@HD\tVN:1.6\tSO:coordinate\n@SQ")
    align(*SMALL, "-o", "out.bam")
    assert names_in(folder) == ["out.bam"]


def test_cram_takes_any_reference_that_is_read_and_a_compressed_name_is_compressed(folder):
    text = (INPUTS / "ref_iupac.fa").read_bytes()
    (folder / "ref.fa.gz").write_bytes(gzip.compress(text.replace(b"GG\n", b"G \r\nG").lower()))
    (folder / "clean.fa").write_bytes(text)
    for name in ("out.cram", "out.sam.gz"):
        assert align("ref.fa.gz", SMALL[1], "-o", name).returncode == 0
    expected = records(shell("gzip -dc out.sam.gz | samtools view"))
    assert records(shell("samtools view -T clean.fa out.cram")) == expected != []


def test_sorted_sam_goes_to_standard_output():
    done = bench("align", "--variant=cpu", *SMALL, "--mark-duplicates")
    assert (done.returncode, done.stdout.count("\tMD:Z:")) == (0, 3)
    assert "SO:coordinate" in done.stdout


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("--format=chains -o out.bam", "not for --format chains"),
        ("--sort -o out.sam.gz", "only as .bam or .cram"),
        (r"-H @SQ\tSN:c1\tLN:5 -o out.bam", "none for 'c1' with its length"),
        ("-C -o out.bam", "is not a SAM tag"),
        (r"-H @RG\tSM:x --sort -o out.bam", "out.bam: samtools sort failed"),
    ],
)
def test_what_bam_cannot_hold_is_refused(folder, options, phrase):
    (folder / "in.fq").write_text("@a 1:N:0\nACGT\n+\nIIII\n")
    assert_refused(align(SMALL[0], "in.fq", *options.split()), phrase)
    assert names_in(folder) == ["in.fq"]


def test_without_pysam_the_install_line_is_given(monkeypatch):
    run("samtools", "import", "-0", SMALL[1], "-o", "in.bam")
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *more: name != "pysam" and find(name, *more)
    )
    assert_refused(align(*SMALL, "-o", "out.bam"), "pip install pysam")
    assert_refused(align(SMALL[0], "in.bam"), "pip install pysam", "samtools collate")


def test_a_bad_record_late_in_the_file_leaves_the_old_files(folder, monkeypatch):
    monkeypatch.setattr(fastq, "CHUNK_BYTES", 10_000)
    (folder / "bad.fq").write_bytes(SMALL[1].read_bytes() * 1000 + b"junk\n")
    for name in ("out.bam", "out.bam.bai"):
        (folder / name).write_text("old")
    done = align(SMALL[0], "bad.fq", "--batch-bases=9000", "--mark-duplicates", "-o", "out.bam")
    assert_refused(done, "line 12001")
    assert names_in(folder) == ["bad.fq", "out.bam", "out.bam.bai"]
    assert (folder / "out.bam").read_text() == (folder / "out.bam.bai").read_text() == "old"


@pytest.mark.parametrize("options", [[], ["--mark-duplicates"]])
def test_a_full_disk_leaves_nothing(folder, pairs, options):
    align(*pairs)  # so that the cache needs no room
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        done = align(*pairs, *options, "-o", "out.bam")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_refused(done, "out.bam: File too large")
    assert names_in(folder) == []


def test_ctrl_c_leaves_no_file_and_no_process(folder):
    command = [*BENCH, "align", "--variant=cpu", "--batch-bases=100000", "--mark-duplicates"]
    reads = shell("samtools import -O sam -0 - ", SMALL[1].read_bytes())
    header, _, body = reads.partition(b"\na\t")
    body = b"a\t" + body
    pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, SMALL[0], "-", "-K9", "-o", "out.bam"], **pipes) as aligner:
        aligner.stdin.write(header + b"\n" + body * (3 * fastq.CHUNK_BYTES // len(body)))

        def helpers():
            children = psutil.Process(aligner.pid).children()
            return [child.pid for child in children if "samtools" in " ".join(child.cmdline())]

        wait_for(lambda: len(helpers()) == 4)
        started = helpers()
        aligner.send_signal(signal.SIGINT)
        assert aligner.wait(120) == 130
        assert b"Traceback" not in aligner.stderr.read()
    wait_for(lambda: all(map(is_dead, started)))
    assert names_in(folder) == []


@pytest.mark.parametrize("kind", ["bam", "cram", "sam"])
def test_unaligned_pairs_are_aligned_as_pairs(pairs, kind):
    run("samtools", "import", "-1", pairs[1], "-2", pairs[2], "-o", f"in.{kind}")
    done = align(pairs[0], f"in.{kind}")
    assert without_program(done.stdout.encode()) == by_bwa(*pairs)
    assert "unpaired" not in done.stderr


def test_with_comments_the_tags_and_read_groups_are_kept(folder):
    text = "@RG\tID:x\tSM:y\na\t77\t*\t0\t0\t*\t*\t0\t0\tAC\tII\tRG:Z:x\tML:B:C,1\n"
    shell("samtools view -o in.bam", text.encode())
    plain, kept, renamed = (
        align(SMALL[0], "in.bam", *options) for options in ([], ["-C"], ["-C", r"-R@RG\tID:new"])
    )
    assert "has 1 of 1 reads unpaired" in plain.stderr
    assert "ID:x" not in plain.stdout + renamed.stdout
    assert plain.stdout.endswith("XS:i:0\n")
    assert "@RG\tID:x\tSM:y\n" in kept.stdout
    assert kept.stdout.endswith("XS:i:0\tRG:Z:x\tML:B:C,1\n")
    assert renamed.stdout.endswith("XS:i:0\tRG:Z:new\tML:B:C,1\n")


def test_input_that_is_aligned_cut_or_damaged_is_refused(folder, pairs):
    for kind in ("bam", "cram"):
        run("samtools", "import", "-0", pairs[1], "-o", f"in.{kind}")
    bam, cram = ((folder / f"in.{kind}").read_bytes() for kind in ("bam", "cram"))
    align(*SMALL, "--sort", "-o", "aligned.bam")
    for content, phrase in [
        ((folder / "aligned.bam").read_bytes(), "samtools collate -Ou bad | samtools fastq -"),
        (b"@HD\tVN:1.6\na\t4\t*\t0\t0\t*\t*\t0\t0\tAC\tII\njunk\n", "at line 3"),
        (bam[:-28], "cut short"),
        (b"".join(bgzf_blocks(gzip.decompress(bam)[:-9])), "samtools fastq failed"),
        (cram[:-38], "cut short"),
        (cram[:5000] + bytes(9) + cram[5009:], "samtools fastq failed"),
    ]:
        (folder / "bad").write_bytes(content)
        assert_refused(align(pairs[0], "bad", "-o", "out.sam"), "bad: ", phrase)
        assert not (folder / "out.sam").exists()
