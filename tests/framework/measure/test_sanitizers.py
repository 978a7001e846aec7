"""Reading compute-sanitizer's reports, which are as version 2025.3 wrote them on an H100."""

from hetbench.measure.sanitizers import cuda_findings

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
