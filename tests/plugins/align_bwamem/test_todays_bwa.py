"""The output of bwa 0.7.19, a link named `bwa`, and a bwa-mem2 index.

Debian 12 has bwa 0.7.17. `benchmarks/peers/bwa_versions.py` compares with 0.7.19 itself.
"""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from in_process import bench_in_process
from pair_sets import alt_set, by_bwa, random_flags
from read_sets import INPUTS, without_program
from support import assert_refused

SMALL = (INPUTS / "ref.fa", INPUTS / "ok.fq")
VERSION_LINE = b"@HD\tVN:1.5\tSO:unsorted\tGO:query"


def modern(*arguments, variant="cpu"):
    done = bench_in_process("align", f"--variant={variant}", "--bwa-version=0.7.19", *arguments)
    assert done.returncode == 0, done.stderr
    return without_program(done.stdout.encode())


def test_it_adds_a_version_line_and_each_mates_mapq():
    files = alt_set(1, pairs=1000)
    old = by_bwa(*files)
    records = [line.split(b"\t") for line in old if not line.startswith(b"@")]
    mapq = {(fields[0], int(fields[1]) & 0xC0): fields[4] for fields in reversed(records)}
    expected = [
        b"\t".join(fields).replace(
            b"\tAS:i:", b"\tMQ:i:%s\tAS:i:" % mapq[fields[0], ~int(fields[1]) & 0xC0]
        )
        for fields in records
    ]
    assert modern(*files) == [VERSION_LINE, *old[: -len(records)], *expected]
    assert modern(*files[:2]) == [VERSION_LINE, *by_bwa(*files[:2])]
    assert modern(r"-H@HD\tVN:1.6", *files[:2]) == by_bwa(r"-H@HD\tVN:1.6", *files[:2])


def test_u_adds_each_listed_hits_score_and_mapq_and_z_decides_which_are_listed():
    files = alt_set(1, pairs=1000)
    scored = b"\n".join(modern("-u", *files))
    plain = re.sub(rb"XB(\S+)", lambda tag: b"XA" + re.sub(rb",\d+,\d+;", b";", tag[1]), scored)
    assert plain.split(b"\n") == modern(*files)
    assert {b"0", b"60"} < set(re.findall(rb",[+-]\d+,\w+,\d+,\d+,(\d+);", scored))
    for share in (0.5, 0.95):
        lines = modern("-u", "-h1000", f"-z{share}", *files)
        shares = [
            int(score) / int(found[1])
            for found in filter(None, (re.search(rb"AS:i:(\d+).*XB:Z(.*)", line) for line in lines))
            for score in re.findall(rb"(\d+),\d+;", found[2])
        ]
        assert share <= min(shares) < share + 0.02


@pytest.mark.parametrize("seed", range(3))
def test_the_reference_agrees_under_random_options(seed):
    arguments = ("-u", f"-z0.{seed + 6}", *random_flags(seed), *alt_set(2, pairs=60))
    assert modern(*arguments) == modern(*arguments, variant="reference")


@pytest.mark.parametrize("option", ["-u", "-z0.5", "--bwa-version=0.7.12"])
def test_what_the_version_lacks_is_refused(option):
    assert_refused(bench_in_process("align", option, *SMALL), "0.7.19")


def test_a_link_named_bwa_takes_bwas_commands(tmp_path):
    (tmp_path / "bwa").symlink_to(Path(sysconfig.get_path("scripts"), "bench"))

    def bwa(*arguments):
        variables = {**os.environ, "HETBENCH_BWA_VERSION": "0.7.19"}
        settings = {"cwd": tmp_path, "env": variables, "capture_output": True, "text": True}
        return subprocess.run(["./bwa", *arguments], check=False, **settings)

    assert bwa("index", "-p", "genome", SMALL[0]).returncode == 0
    text = bwa("mem", "-t", "2", "genome", SMALL[1]).stdout
    assert without_program(text.encode()) == modern(*SMALL)
    assert "\tCL:bwa mem -t 2 genome " in text
    usage = bwa()
    assert (usage.returncode, "\nVersion: 0.7.19-r1273\nContact:" in usage.stderr) == (1, True)
    assert_refused(bwa("aln", "genome"), "link to hetbench", "'aln'")


def test_a_bwa_mem2_index_is_named_as_such(tmp_path):
    reference = shutil.copy(SMALL[0], tmp_path)
    bench_in_process("index", reference)
    Path(f"{reference}.bwt").rename(f"{reference}.bwt.2bit.64")
    Path(f"{reference}.sa").rename(f"{reference}.0123")
    assert_refused(bench_in_process("align", reference, SMALL[1]), "bwa-mem2 index", "bench index")
    bench_in_process("index", reference)
    assert modern(reference, SMALL[1]) == modern(*SMALL)
