"""SAM against that of the bwa program, and the command around it."""

import os
import subprocess
from pathlib import Path

import pytest

from align_bwamem import options
from align_bwamem.postprocess.mark_primary import hash64
from align_bwamem.problem import EXTEND
from align_bwamem.sam_settings import SamSettings, read_group_line
from bwa_agreement import run
from hetbench import InputError, Runner
from in_process import bench_in_process
from pair_sets import by_bwa
from read_sets import (
    ALL_NAMES,
    INPUTS,
    OPTION_SETS,
    SCORING_SETS,
    VARIANTS,
    expected,
    read_set,
    text_of,
    without_program,
)
from support import BENCH, assert_refused, require, without_progress

GROUP = r"@RG\tID:run 1\tSM:a'b"
FLAGS = {
    "-a": {"print_secondaries": True},
    "-M": {"supplementary_as_secondary": True},
    "-Y": {"soft_clip_supplementary": True},
    f"-R{GROUP}": {"read_group": read_group_line(GROUP)},
}
FILES = (INPUTS / "ref.fa", INPUTS / "ok.fq")


def assert_same_as_bwa(bwa_index, name, given=None, flags=(), variant="cpu"):
    params, files = options.from_command_line(given or {}), read_set(name)
    chosen = {field: value for flag in flags for field, value in FLAGS[flag].items()}
    settings = SamSettings(30 * params["A"], **chosen)
    sam = text_of(Runner("align_bwamem", variant=variant), *files, "sam", 10**6, params, settings)
    arguments = [*flags, *(f"-{key}{value}" for key, value in (given or {}).items())]
    assert without_program(sam) == by_bwa(*arguments, bwa_index(name), files.reads)
    return sam


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ALL_NAMES)
def test_default_options(bwa_index, name, variant):
    require(variant.partition("_")[0])
    assert b"\tMD:Z:" in assert_same_as_bwa(bwa_index, name, variant=variant)


@pytest.mark.parametrize("name", ["bridging", "gapped"])
def test_the_reference(bwa_index, name):
    assert_same_as_bwa(bwa_index, name, variant="reference")


@pytest.mark.parametrize("variant", ["cuda", "opencl"])
@pytest.mark.parametrize("given", SCORING_SETS, ids=str)
def test_global_alignment_on_the_device(bwa_index, given, variant):
    require(variant)
    assert_same_as_bwa(bwa_index, "gapped", given, variant=variant)


@pytest.mark.parametrize("given", [*OPTION_SETS, *SCORING_SETS, {"A": 3}], ids=str)
def test_options(bwa_index, given):
    for name in ("gapped", "chimeric", "long"):
        assert_same_as_bwa(bwa_index, name, given)


@pytest.mark.parametrize("flags", [*([flag] for flag in FLAGS), list(FLAGS)], ids=str)
def test_flags(bwa_index, flags):
    sam = assert_same_as_bwa(bwa_index, "chimeric", flags=flags)
    assert b"\tSA:Z:" in sam
    assert (b"\tXA:Z:" in sam) != ("-a" in flags)


def test_the_command_passes_on_every_option(bwa_index, tmp_path):
    flags = "-t2 -k15 -w20 -d30 -r1.2 -y5 -c9 -D0.3 -W17 -A2 -B5 -O7,9 -E2,1 -L3,8 -T75 -M -Y -a"
    arguments, files = (*flags.split(), "-R", GROUP), read_set("chimeric")
    done = bench_in_process(
        "align", *files, "--variant=cpu", "-o", tmp_path / "out.sam", *arguments
    )
    assert (done.returncode, done.stdout) == (0, "")
    sam = (tmp_path / "out.sam").read_bytes()
    assert without_program(sam) == by_bwa(*arguments, bwa_index("chimeric"), files.reads)
    (program,) = (line for line in sam.splitlines() if line.startswith(b"@PG"))
    assert [field[:3] for field in program.split(b"\t")] == [b"@PG", b"ID:", b"PN:", b"VN:", b"CL:"]


def test_the_gapped_set_has_doubled_bands_and_patched_regions(bwa_index):
    files = read_set("gapped")
    assert (expected(files.problem(EXTEND))["band"] == 200).any()
    trace = run("bwa", "mem", "-v4", bwa_index("gapped"), files.reads)
    assert b"potential hit merge" in trace


def test_the_hash_that_settles_ties():
    hashes = [0x6A396CD39C352659, 0x20353C45B09BC659, 0x55B0C6BA32C5DE12]
    assert [hash64(number) for number in range(3)] == hashes


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"c": 0}, "-c must be at least 1"),
        ({"A": 40}, "-B must be at most 127, not 160; -A multiplies it"),
        ({"E": "1,0"}, "E must be at least 1"),
        ({"O": "6,6,6"}, "O must be a whole number"),
    ],
)
def test_bad_scoring_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        options.from_command_line(given)


@pytest.mark.parametrize(
    "given", ["ID:a", r"@RG\tSM:a", r"@RG\tID:", r"@RG\tID:a\n@SQ", "@RG\tID:a\nb", r"@RG\tID:a\tx"]
)
def test_a_read_group_that_would_make_bad_sam_is_refused(given):
    with pytest.raises(InputError, match="-R "):
        read_group_line(given)


def align_into(descriptor):
    command = [*BENCH, "align", *read_set("repeat_rich"), "--variant=cpu", "--batch-bases=9000"]
    return subprocess.run(
        command, stdout=descriptor, stderr=subprocess.PIPE, text=True, check=False
    )


def test_a_closed_pipe_ends_it_quietly():
    read_set("repeat_rich").problem()  # so that no indexing is reported
    reading, writing = os.pipe()
    os.close(reading)
    done = align_into(writing)
    os.close(writing)
    assert done.returncode == 141
    assert not without_progress(done.stderr)


def test_a_full_disk_is_an_error():
    with Path("/dev/full").open("wb") as full:
        assert_refused(align_into(full), "No space left")
