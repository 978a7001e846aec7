"""`bench` in a process with closed streams, odd paths, signals, or on another system."""

import json
import os
import signal
import subprocess
import sys

import pytest

import hetbench
from hetbench.devices.cpu.cores import MAX_THREADS
from in_process import bench_in_process
from support import BENCH, ROOT, TOYS, assert_refused, require, wait_for

COMPARE = ("compare", "--plugin", TOYS / "faulty.py", "--variant=right", "--quick", "--inputs=1")
INPUTS = ROOT / "tests/plugins/align_bwamem/inputs"
COMPILES = """
import hetbench, numpy as np
toy = hetbench.Benchmark("toy")
@toy.inputs
def inputs(): return {"x": np.ones(1)}
@toy.reference
def reference(x, device): device.compile_source("")
"""
# Takes away what Windows lacks, once the libraries, which do run there, are loaded.
AS_ON_WINDOWS = """
import signal, sys, multiprocessing.connection, subprocess, zipfile
import numpy, platformdirs, pluggy, psutil, rich.console, typer
del signal.SIGHUP, signal.SIGKILL, signal.SIGPIPE, signal.SIGSTOP, signal.SIGCONT
sys.modules.update(fcntl=None, resource=None)
import hetbench.cli
sys.platform = "win32"
try:
    hetbench.compare("motif_pb")
except hetbench.InputError as error:
    print(error)
hetbench.cli.main()
"""


def redirected(redirections, *arguments):
    command = ["sh", "-c", f'exec "$@" {redirections}', "sh", *BENCH, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_with_every_stream_closed_the_rows_are_still_measured_and_saved(tmp_path):
    assert redirected("<&- >&- 2>&-", *COMPARE, "--json", tmp_path / "run.json").returncode == 2
    assert json.loads((tmp_path / "run.json").read_text())["results"][0]["status"] == "verified"


@pytest.mark.parametrize(
    ("redirection", "argument", "cause"),
    [
        (">&-", "list", "standard output is closed"),
        (">/dev/full", "--version", "output: No space left on device"),
    ],
)
def test_an_output_that_cannot_be_written_is_one_error(redirection, argument, cause):
    done = redirected(redirection, argument)
    assert (done.returncode, done.stderr) == (2, f"error: {cause}\n")


def test_a_pipe_with_no_reader_ends_a_table_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        done = subprocess.run([*BENCH, "list"], stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("name", ["loop", "loop/inside"])
def test_a_loop_of_links_is_refused_wherever_a_path_goes(tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "x.bwt").symlink_to("loop")
    loop = tmp_path / name
    for arguments in (
        *((*COMPARE, flag, loop) for flag in ("--json", "--csv", "--html", "--resume")),
        ("report", loop, "-o", tmp_path / "page.html"),
        ("report", tmp_path / "run.json", "-o", loop),
        ("diff", "a", "b", "--markdown", loop),
        ("motif", INPUTS / "ref.fa", "-l8", "-o", loop),
        ("align", INPUTS / "ref.fa", INPUTS / "ok.fq", "-o", loop),
        ("index", INPUTS / "ref.fa", "-p", tmp_path / "x"),
    ):
        assert_refused(bench_in_process(*arguments), "levels of symbolic links")
    assert len(list(tmp_path.iterdir())) == 2


def test_too_many_threads_are_cut_down_with_a_warning():
    require("opencl")
    with pytest.warns(hetbench.InputWarning, match="100,000 threads"):
        run = hetbench.compare(
            TOYS / "on_device.py", variants=["opencl"], threads=100_000, quick=True
        )
    assert [(row.status, row.threads) for row in run.results] == [("verified", MAX_THREADS)]
    with pytest.warns(hetbench.InputWarning, match="100,000 threads"):
        assert hetbench.Runner(TOYS / "faulty.py", threads=100_000).device.threads == MAX_THREADS
    with pytest.raises(hetbench.InputError, match="at least 1"):
        hetbench.Runner(TOYS / "faulty.py", threads=-1)


def test_a_hang_up_while_a_worker_compiles_leaves_no_temporary_file(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    (tmp_path / "toy.py").write_text(COMPILES)
    (tmp_path / "slow").write_text('#!/bin/sh\n[ "$1" = --version ] && exit\nmktemp\nsleep 99')
    (tmp_path / "slow").chmod(0o755)
    environment = {**os.environ, "TMPDIR": str(temporary), "CXX": str(tmp_path / "slow")}
    command = ["env", "--default-signal=HUP", *BENCH, "compare", "--plugin", tmp_path / "toy.py"]
    with subprocess.Popen(command, env=environment) as process:
        wait_for(lambda: list(temporary.rglob("tmp.*")))
        process.send_signal(signal.SIGHUP)
    assert (process.returncode, list(temporary.iterdir())) == (130, [])


def test_windows_is_told_that_it_is_not_supported():
    command = [sys.executable, "-c", AS_ON_WINDOWS]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert_refused(done, "Windows is not supported", "WSL")
    assert "Windows is not supported" in done.stdout
