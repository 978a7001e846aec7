"""Paired reads, ALT contigs and all of bwa's options, against the bwa program."""

import shutil
import subprocess

import numpy as np
import pytest

from align_bwamem import options
from align_bwamem.gpu import mate_search
from align_bwamem.index.build import build_index
from align_bwamem.index.genome import from_records
from align_bwamem.io import fastq
from align_bwamem.io.pairs import with_layout
from align_bwamem.postprocess import paired_passes, sam_records
from align_bwamem.postprocess.sam_settings import SamSettings
from align_bwamem.sam_problem import make_sam_problem
from bwa_agreement import run
from hetbench.jit import jit
from in_process import bench_in_process
from pair_sets import (
    all_orientations,
    alt_set,
    assert_as_bwa,
    by_bwa,
    interleaved,
    random_flags,
    real_pairs,
)
from read_sets import (
    INPUTS,
    TUNED,
    VARIANTS,
    assert_matches_reference,
    mutate,
    read_set,
    reads_of,
    records_of,
    without_program,
)
from support import BENCH, assert_refused, require, require_program, shared


def on(variant, *more):
    require("cpu" if variant == "reference" else variant.partition("_")[0])
    return {"ours": (f"--variant={variant}", *more)}


@pytest.mark.parametrize("variant", ["cpu", "cuda"])
def test_real_pairs(variant):
    records = assert_as_bwa("-t2", "-K2000000", *real_pairs(), **on(variant))
    assert sum(int(record[1]) & 2 for record in records) > len(records)


@pytest.mark.parametrize(
    ("variant", "seed"), [*zip(VARIANTS, (1, 2, 2, 2), strict=True), ("cpu", 3)]
)
def test_alt_contigs(variant, seed):
    files = alt_set(seed, pairs=1000)
    for arguments in (files, files[:2]):
        records = assert_as_bwa(*arguments, **on(variant))
        assert any(field.startswith(b"pa:f:") for record in records for field in record)


@pytest.mark.parametrize("variant", ["reference", *TUNED])
@pytest.mark.parametrize("flags", ["", "-O3,0 -B9 -Q0"])
def test_all_orientations_and_unequal_lengths(variant, flags):
    records = assert_as_bwa(*flags.split(), *all_orientations(), **on(variant))
    proper = {int(record[1]) & 0x30 for record in records if int(record[1]) & 2}
    assert len(proper) == 4


@pytest.mark.parametrize(
    ("variant", "seeds"), [("cpu", 20), ("cuda", 40), ("opencl", 3), ("reference", 2)]
)
def test_random_options(variant, seeds):
    for seed in range(seeds):
        files = all_orientations() if seed % 4 == 3 else alt_set(4, pairs=250)
        inputs = [files, ("-p", *interleaved(files)), files[:2], files, files][seed % 5]
        assert_as_bwa(*random_flags(seed), *inputs, **on(variant))


@pytest.mark.parametrize("variant", ["reference", *TUNED])
def test_the_seed_filter_cuts_free_insertions_as_bwa_does(bwa_index, variant):
    assert_as_bwa("-O3,0", "-B2", bwa_index("long"), read_set("long").reads, **on(variant))


def test_only_bwas_batch_size_changes_the_output(monkeypatch):
    monkeypatch.setattr(fastq, "CHUNK_BYTES", 3000)
    files = alt_set(4, pairs=250)
    for arguments in (files, ("-p", *interleaved(files))):
        assert by_bwa(*arguments) != by_bwa("-K9000", *arguments)
        for size in (1, 20_000):
            assert_as_bwa(*arguments, **on("cpu", f"--batch-bases={size}", "-t1"))
            assert_as_bwa("-K9000", *arguments, **on("cpu", f"--batch-bases={size}", "-t3"))


def test_threads_set_bwas_batch_size_only_if_they_are_given(monkeypatch):
    monkeypatch.setattr("align_bwamem.io.pairs.BASES_PER_THREAD", 3000)
    files = alt_set(4, pairs=250)
    for flags, size in (((), 3000), (("-t3",), 9000), (("-t3", "-K5000"), 5000), (("-t0",), 3000)):
        sam = bench_in_process("align", "--variant=cpu", *flags, *files).stdout
        assert without_program(sam.encode()) == by_bwa(f"-K{size}", *files)


@pytest.mark.parametrize("variant", TUNED[1:])
def test_the_device_makes_the_searches_with_however_few_threads(variant, monkeypatch):
    searched = []

    def search(*arguments):
        searched.append(len(arguments[-1]))
        return mate_search.search_mates(*arguments)

    monkeypatch.setattr("align_bwamem.gpu.variant.search_mates", search)
    monkeypatch.setattr(mate_search, "MAX_EDGE_BYTES", 50_000)
    assert_as_bwa(*all_orientations(), **on(variant))
    assert sum(searched) > 500


def test_a_search_that_was_not_foreseen_is_made_when_it_is_needed(monkeypatch):
    monkeypatch.setattr(paired_passes, "_list_searches", lambda *_: None)
    assert_as_bwa(*all_orientations(), **on("cpu"))


@pytest.mark.parametrize("variant", TUNED)
def test_empty_mates_and_unseeded_ones_of_every_short_length(variant):
    random = np.random.default_rng(0)
    bases = random.integers(4, size=900, dtype=np.uint8)
    reads = [
        one
        for size in range(35)
        for one in (bases[300:350], mutate(random, bases[450:][:size], 0.1))
    ]
    index = build_index("", from_records("", records_of([bases])), lambda *_: None)
    reads, layout = with_layout(reads_of(reads), np.array([0, 70]), 0)
    settings = SamSettings(insert_size=(170.0, 20.0, 250, 1))
    assert_matches_reference(
        variant, make_sam_problem(index, reads, layout, options.DEFAULTS | {"k": 12}, settings)
    )


def test_pa_is_rounded_as_printf_rounds_it():
    @jit
    def text(top, bottom):
        out = np.empty(9, np.uint8)
        return out[: sam_records._put_ratio(out, len(out) - 9, top, bottom)]

    for bottom in (16, 80, 97, 400, 2000):
        for top in range(1, bottom + 1):
            assert text(top, bottom).tobytes().decode() == f"{top / bottom:.3f}"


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
    for arguments in (["g.fa"], ["-6", "alt.fa"], ["trailing_bytes.fa.gz"]):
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
        ("g.fa u.bam", ["is BAM", "samtools fastq u.bam"]),
        ("unindexed.fa.gz r.fq", ["after the gzip data", "gzip -dc"]),
        ("g.fa <zcat", ["process substitution"]),
        ("g.fa https://host.invalid/r.fq", ["process substitution"]),
        ("-K 1e8 g.fa r.fq", ["-K", "valid int"]),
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


def test_a_dash_is_standard_output_a_bam_name_gets_a_warning_and_a_bare_h_is_help(tmp_path):
    command = ("align", "--variant=cpu", INPUTS / "ref.fa", INPUTS / "ok.fq")
    assert "\tMD:Z:" in bench_in_process(*command, "-o", "-").stdout
    assert "plain SAM text" in bench_in_process(*command, "-o", tmp_path / "out.bam").stderr
    assert bench_in_process("align", "-h").stdout.startswith("Usage: bench align")
    assert bench_in_process("--version").stdout.startswith("hetbench 0.")
