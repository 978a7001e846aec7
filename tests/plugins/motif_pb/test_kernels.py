"""The kernels under nvcc, Oclgrind and compute-sanitizer."""

import numpy as np
import pytest

from checkers import CHECKERS, bench_under
from hetbench.devices.kernel_source import KernelSource
from hetbench.devices.nvcc import compile_cubin
from hetbench.sequences import decode
from motif_pb import find_motifs, format_motifs
from motif_pb.gpu import KERNELS, kernel_defines
from support import bench, require_program, runner

HISTOGRAM = KERNELS / "histogram.cu"


@pytest.mark.parametrize(
    "path", sorted({*KERNELS.glob("*.cu")} - {HISTOGRAM}), ids=lambda p: p.name
)
@pytest.mark.parametrize(("length", "sequences"), [(1, 1), (15, 20), (32, 1_000_000)])
def test_nvcc_compiles(path, length, sequences):
    require_program("nvcc")
    source = KernelSource(path, kernel_defines(length, sequences, 48 << 10, 1024))
    assert "branch" in compile_cubin(source, "sm_90").kernels


def test_nvcc_compiles_the_scoring_kernel():
    require_program("nvcc")
    source = KernelSource(HISTOGRAM, {"STRANDS": 2})
    assert "count_distances" in compile_cubin(source, "sm_90").kernels


@pytest.mark.parametrize("checker", CHECKERS)
@pytest.mark.filterwarnings("ignore::hetbench.InputWarning")
def test_no_race_or_stray_access_in_scoring(tmp_path, checker):
    fasta, control = tmp_path / "in.fa", tmp_path / "control.fa"
    fasta.write_text(">\nACGTTGCAAG\n>\nGCA\n>\nTTNCAG\n")
    control.write_text(">\nCATTAGGACCTNAG\n>\nGGATC\n")
    arguments = ("motif", fasta, "-l3", "-k0", "--control", control)
    variant = f"--variant={CHECKERS[checker]}_paper"  # its search is the quicker to check
    output, findings = bench_under(checker, tmp_path, *arguments, variant)
    assert [line for line in findings if not line.startswith("warning: ")] == []
    expected = find_motifs(fasta, 3, 0, control=control, runner=runner("motif_pb", "cpu"))
    assert output == format_motifs(expected)


@pytest.mark.parametrize("checker", CHECKERS)
@pytest.mark.parametrize("suffix", ["", "_paper"])
def test_no_race_or_stray_access(tmp_path, checker, suffix):
    random = np.random.default_rng(0)
    sequences = [decode(random.integers(4, size=size)) for size in (5, 9, 21, 6, 12)]
    sequences[1] += "N" * 600 + "ACGTAC"  # both strands make two tiles of it
    path = tmp_path / "tiny.fa"
    path.write_text("".join(f">\n{sequence}\n" for sequence in sequences))
    arguments = ("motif", path, "-l5", "-k2", "--format=starts")
    variant = f"--variant={CHECKERS[checker]}{suffix}"
    output, findings = bench_under(checker, tmp_path, *arguments, variant)
    assert findings == []
    assert output == bench(*arguments, "--variant=reference").stdout != ""
