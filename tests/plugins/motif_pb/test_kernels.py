"""The kernels under nvcc, Oclgrind and compute-sanitizer."""

import numpy as np
import pytest

from checkers import CHECKERS, bench_under
from hetbench.devices.kernel_source import flatten
from hetbench.devices.nvcc import compile_cubin
from hetbench.sequences import decode
from motif_pb.gpu import kernel_defines
from motif_pb.launches import KERNELS
from support import bench, require_program


@pytest.mark.parametrize("path", sorted(KERNELS.glob("*.cu")), ids=lambda path: path.name)
@pytest.mark.parametrize(("length", "sequences"), [(1, 1), (15, 20), (32, 1_000_000)])
def test_nvcc_compiles(path, length, sequences):
    require_program("nvcc")
    source = flatten(path, kernel_defines(length, sequences, 48 << 10, 1024))
    assert b"branch" in compile_cubin(source, "sm_90", path)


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
