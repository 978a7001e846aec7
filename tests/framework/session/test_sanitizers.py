"""Reading the tools' logs. The first two are as compute-sanitizer 2025.3 wrote them on an H100."""

import os
import shlex

import pytest

import hetbench
from hetbench.session.checks.sanitizer_logs import cuda_findings, oclgrind_findings, tool_failure
from support import require

MEMCHECK = """========= COMPUTE-SANITIZER
========= Invalid __global__ read of size 4 bytes
=========     at get(const unsigned int *, unsigned int)+0x150 in probe.cu:33
=========     by thread (3,0,0) in block (0,0,0)
=========     Access to 0x7f6a38a00100 is out of bounds
=========         Device Frame: k+0x150 in probe.cu:37
=========\x20
========= ERROR SUMMARY: 1 error
"""
RACECHECK = """========= COMPUTE-SANITIZER
========= Error: Race reported between Write access at k+0xd0 in probe.cu:35
=========     and Read access at k+0xf0 in probe.cu:36 [256 hazards]
=========\x20
"""
OLD_MEMCHECK = """========= COMPUTE-SANITIZER
========= Invalid __global__ write of size 4 bytes
=========     at 0xd0 in /my files/probe.cu:33:ns::put(int *, float (&) [4])
=========     by thread (3,0,0) in block (0,0,0)
=========     and is 5 bytes after the nearest allocation at 0x7f6a38a00000 of size 256 bytes
=========     Device Frame:/my files/probe.cu:37:k(int *) {}
=========
"""
OLD_RACECHECK = """========= COMPUTE-SANITIZER
========= {}: Race reported between Write access at 0xd0 in probe.cu:35:k(int *)
=========     and Read access at 0x000000f0 in probe.cu:36:k(int *) [256 hazards]
=========
"""
FATAL = """
OCLGRIND FATAL ERROR (./src/core/WorkItem.cpp:1)
Unsupported instruction: freeze
\tKernel: k
\tAt line 5 (column 30) of input.cl:

Oclgrind: 1 errors generated - suppressing further errors
"""
PLUGIN = """
import hetbench
plugin = hetbench.Benchmark("toy")
plugin.inputs(lambda rng, n=40: rng.random(n))
plugin.reference(lambda x: 2 * x)
plugin.variant("opencl", name="right")(lambda x: x + x)
"""


def test_a_finding_gives_the_kernel_file_and_line():
    assert list(cuda_findings(MEMCHECK, "memcheck")) == [
        "Invalid __global__ read of size 4 bytes, in kernel k, at probe.cu:33 and probe.cu:37"
    ]
    (race,) = cuda_findings(RACECHECK, "racecheck")
    assert "between a write and a read, in kernel k, at probe.cu:35 and probe.cu:36" in race
    assert not list(cuda_findings("========= COMPUTE-SANITIZER\n", "memcheck"))


def test_only_a_librarys_own_kernel_may_race():
    lineless = RACECHECK.replace(" in probe.cu:35", "").replace(" in probe.cu:36", "")
    assert list(cuda_findings(lineless, "racecheck"))
    assert not list(cuda_findings(lineless.replace("k+", "void at::native::sort()+"), "racecheck"))


@pytest.mark.parametrize("offset", ["[0x130]", "(k(int *) : 0x130)"])
def test_a_stray_access_is_read_as_written_before_cuda_12_3(offset):
    assert list(cuda_findings(OLD_MEMCHECK.format(offset), "memcheck")) == [
        "Invalid __global__ write of size 4 bytes, in kernel k(int *), "
        "at probe.cu:33 and probe.cu:37"
    ]


@pytest.mark.parametrize("level", ["Error", "ERROR", "Warning", "WARN"])
def test_a_race_is_read_as_written_before_cuda_12_3(level):
    (race,) = cuda_findings(log := OLD_RACECHECK.format(level), "racecheck")
    assert "a write and a read, in kernel k(int *), at probe.cu:35 and probe.cu:36" in race
    lineless = log.replace("probe.cu:35:", "").replace("probe.cu:36:", "")
    assert list(cuda_findings(lineless, "racecheck"))
    excused = lineless.replace("k(int *)", "ampere_sgemm_32x32") + "========= ERROR SUMMARY: 1\n"
    assert not list(cuda_findings(excused, "racecheck"))
    assert list(cuda_findings(excused + log, "racecheck")) == [race]


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "initcheck"])
@pytest.mark.parametrize(
    "report",
    [
        "Invalid __shared__ read of size 4 bytes\n=========     somewhere new",
        "Error: a kind that a later version finds",
        "Warning: Race reported in a new form",
        "Malloc/Free Error encountered : Double free",
        "ERROR SUMMARY: 3 errors",
        "RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)",
    ],
)
def test_a_report_of_no_known_form_is_a_finding(tool, report):
    (finding,) = cuda_findings(f"========= COMPUTE-SANITIZER\n========= {report}\n", tool)
    assert finding.startswith(report.partition("\n")[0])


@pytest.mark.parametrize(
    ("line", "is_failure"),
    [
        ("ERROR SUMMARY: 0 errors", False),
        ("RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)", False),
        ("Warning: a remark on no kernel", False),
        ("Error: Device not supported. Please refer to the documentation", True),
        ("Internal Sanitizer Error: an unknown error occurred", True),
        ("Target application returned an error", True),
        ("ERROR SUMMARY: 28 errors were not printed. Use --print-limit option", True),
    ],
)
def test_what_is_not_about_a_kernel_is_no_finding(line, is_failure):
    log = f"========= COMPUTE-SANITIZER\n========= {line}\n"
    assert not list(cuda_findings(log, "memcheck"))
    assert tool_failure(log) == (line if is_failure else None)


def test_oclgrind_finds_whatever_is_not_its_own_failure():
    assert not list(oclgrind_findings(FATAL))
    assert tool_failure(FATAL).endswith("Unsupported instruction: freeze")
    stray = "\nInvalid read of size 4\n\tKernel: k\n\tAt line 2 (column 1) of a.cl:\n\t FATAL(x);\n"
    assert list(oclgrind_findings(stray)) == ["Invalid read of size 4, in kernel k, at a.cl:2"]
    assert tool_failure(stray) is None


@pytest.mark.parametrize(
    ("log", "outcome", "words"),
    [
        ("\nA fault in no kernel\n", "failed", "Oclgrind found: A fault in no kernel"),
        (FATAL, "not checked", "Unsupported instruction"),
        (None, "not checked", "wrote no log"),
    ],
    ids=["finding", "failure", "no log"],
)
def test_a_right_answer_does_not_clear_the_log(
    tmp_path, monkeypatch, brief_check, log, outcome, words
):
    require("opencl")
    write = f'printf %s {shlex.quote(log)} >"$2"' if log else ""
    script = f'#!/bin/sh\nwhile [ "$1" != --log ]; do shift; done\n{write}\nshift 2\nexec "$@"\n'
    (tmp_path / "oclgrind").write_text(script)
    (tmp_path / "oclgrind").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    (plugin := tmp_path / "toy.py").write_text(PLUGIN)
    (row,) = hetbench.compare(plugin, variants=["right"], quick=True, sanitize=True).results
    assert (row.status, words in row.reason) == ("failed", True)
    (found,) = (one for one in hetbench.check(plugin).findings if one.check == "sanitizer")
    assert (found.outcome, words in found.message) == (outcome, True)
