"""What a first run compiles ahead is what it then calls."""

import subprocess
import sys

from read_sets import INPUTS

SCRIPT = """
import io, sys
from pathlib import Path
from numba.core.dispatcher import Dispatcher
from align_bwamem.pipeline import first_run, stream
from align_bwamem.io.profile import Profile
from align_bwamem.pipeline.request import AlignRequest
from hetbench import Runner

def signatures():
    modules = [m for name, m in list(sys.modules.items()) if name.startswith("align_bwamem")]
    functions = {f for m in modules for f in vars(m).values() if isinstance(f, Dispatcher)}
    return {(f.__module__, f.__name__, str(types)) for f in functions for types in f.signatures}

reference, reads = map(Path, sys.argv[1:])
runner, profile = Runner("align_bwamem", variant="cpu"), Profile()
request = AlignRequest(reference, reads, "sam", 10**6, mates=reads)
inputs = stream.open_inputs(request, stream.started_batches(request, profile), profile)
for key in first_run.parts_for(runner.variant, request):
    first_run.compile_part(key)
before = signatures()
stream.align_all(runner, request, inputs, io.BytesIO())
print(*{module for module, _, _ in signatures() - before})
"""


def test_only_small_functions_are_left_to_the_command_itself():
    command = [sys.executable, "-c", SCRIPT, INPUTS / "ref.fa", INPUTS / "slash_1.fq"]
    later = set(subprocess.check_output(command, text=True).replace("align_bwamem.", "").split())
    small = {"io.batches", "io.pairs", "io.text", "index.tables", "cpu.fm_index"}
    assert later <= {*small, "postprocess.insert_size"}
