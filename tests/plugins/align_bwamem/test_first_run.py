"""What a first run or `bench compile` compiles ahead is what is then called."""

import subprocess
import sys

from pair_sets import alt_set
from read_sets import INPUTS, read_set
from support import with_path

SIGNATURES = """
import sys
from numba.core.dispatcher import Dispatcher

def signatures():
    modules = [m for name, m in list(sys.modules.items()) if name.startswith("align_bwamem")]
    functions = {f for m in modules for f in vars(m).values() if isinstance(f, Dispatcher)}
    return {(f.__module__, f.__name__, str(types)) for f in functions for types in f.signatures}
"""
SCRIPT = f"""{SIGNATURES}
import io
from pathlib import Path
from align_bwamem.pipeline import first_run, source, stream
from align_bwamem.io.profile import Profile
from align_bwamem.pipeline.request import AlignRequest
from hetbench import Runner

reference, reads = map(Path, sys.argv[1:])
runner, profile = Runner("align_bwamem", variant="cpu"), Profile()
request = AlignRequest(reference, reads, "sam", 10**6, mates=reads)
inputs = stream.open_inputs(request, source.started_batches(request, profile), profile)
for key in first_run.parts_for(runner.variant, request):
    first_run.compile_part(key)
before = signatures()
stream.align_all(runner, request, inputs, io.BytesIO())
print(*(module for module, _, _ in signatures() - before))
"""
REHEARSED = f"""{SIGNATURES}
from align_bwamem.common import tables
from align_bwamem.pipeline.rehearsal import rehearse
from in_process import bench_in_process

wide = tables.WIDE_TEXT_LENGTH
rehearse()
before, tables.WIDE_TEXT_LENGTH = signatures(), wide
for command in sys.argv[1:]:
    assert bench_in_process(*command.split()).returncode == 0
print(*(signatures() - before))
"""


def test_only_small_functions_are_left_to_the_command_itself():
    command = [sys.executable, "-c", SCRIPT, INPUTS / "ref.fa", INPUTS / "slash_1.fq"]
    later = set(subprocess.check_output(command, text=True).replace("align_bwamem.", "").split())
    small = {"io.batches", "io.pairs", "io.text", "common.tables", "cpu.fm_index"}
    assert later <= {*small, "postprocess.insert_size"}


def test_the_rehearsal_leaves_nothing_to_compile(tmp_path):
    pairs = " ".join(map(str, alt_set(1, pairs=1000)))
    align = "align --variant=cpu"
    commands = [
        f"index -p {tmp_path}/x {read_set('tandem').reference}",
        f"{align} {tmp_path}/x {INPUTS}/reads_as_fasta.fa -x pacbio",
        f"{align} {INPUTS}/ref_iupac.fa {INPUTS}/long.fq --format=smems",
        f"{align} {pairs} -Q0 -CV -R@RG\\tID:a --bwa-version=0.7.19 -u",
        f"{align} {pairs} -I300 -A3",
    ]
    command = [sys.executable, "-c", REHEARSED, *commands]
    assert subprocess.check_output(command, text=True, env=with_path()).strip() == ""
