"""Runs `bench` under the tools that find races and stray accesses in kernels."""

import shutil
import subprocess

import pytest

from support import BENCH, require, require_program, without_progress

CHECKERS = {
    "oclgrind": "opencl",
    "memcheck": "cuda",
    "racecheck": "cuda",
    "initcheck": "cuda",
    "synccheck": "cuda",
}


def bench_under(checker, folder, *arguments, program=BENCH):
    """The command's standard output, and what the checker found."""
    if checker == "oclgrind":
        prefix = [require_program("oclgrind"), "--data-races", "--uniform-writes"]
    else:
        require("cuda")
        tool = shutil.which("compute-sanitizer") or pytest.skip("compute-sanitizer is not on PATH")
        prefix = [tool, "--tool", checker, "--target-processes", "all"]
        prefix += ["--log-file", folder / "%p.log"]
    command = [*prefix, *program, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    if checker == "oclgrind":
        return done.stdout, without_progress(done.stderr).splitlines()
    lines = [line for log in folder.glob("*.log") for line in log.read_text().splitlines()]
    assert any("SUMMARY" in line for line in lines)
    harmless = ("COMPUTE-SANITIZER", "SUMMARY: 0 errors", "SUMMARY: 0 hazards")
    return done.stdout, [line for line in lines if not any(text in line for text in harmless)]
