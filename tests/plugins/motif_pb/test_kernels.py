"""The kernels under nvcc, Oclgrind and compute-sanitizer."""

import sys

import numpy as np
import pytest

from checkers import CHECKERS, bench_under
from hetbench.devices.compilers.kernel_source import KernelSource
from hetbench.devices.compilers.nvcc import compile_cubin
from hetbench.sequences import decode
from motif_pb import find_motifs, format_motifs
from motif_pb.gpu_launch import KERNELS
from motif_pb.gpu_macros import InputShape, Limits, Tuning, kernel_macros
from support import bench, require_program, runner

GPU_CHECKERS = [checker for checker in CHECKERS if checker != "oclgrind"]
HISTOGRAM = KERNELS / "histogram.cu"
# The file, the compute capability, l, the number of sequences, and their mean and most windows.
SEARCHES = [
    ("paper", 90, 1, 1, (1, 1)),
    ("paper", 90, 32, 1_000_000, (18, 18)),
    ("tuned", 75, 1, 1, (1, 1)),
    ("tuned", 75, 32, 1_000_000, (1100, 1100)),
    ("tuned", 80, 15, 20, (200, 200)),
    ("tuned", 90, 1, 1, (1, 1)),
    ("tuned", 90, 32, 1_000_000, (600, 5000)),
]


def test_every_cuda_file_is_compiled_below():
    compiled = {HISTOGRAM.stem, *(file for file, *_ in SEARCHES)}
    assert {path.stem for path in KERNELS.glob("*.cu")} == compiled


@pytest.mark.parametrize(("file", "capability", "length", "sequences", "windows"), SEARCHES)
def test_nvcc_compiles(file, capability, length, sequences, windows):
    require_program("nvcc")
    tuning = Tuning(method="tensor_cores" if capability >= 80 else "auto")
    limits = Limits(48 << 10, 1024, capability)
    defines = kernel_macros(InputShape(length, sequences, *windows), limits, tuning)
    assert defines["TENSOR_CORES"] == (capability >= 80)
    source = KernelSource(KERNELS / f"{file}.cu", defines)
    assert "branch" in compile_cubin(source, f"sm_{capability}").kernels


@pytest.mark.parametrize("method", ["tensor_cores", "bit_sliced"])
def test_the_macros_leave_room_for_any_input(method):
    random, limits = np.random.default_rng(0), Limits(48 << 10, 1024, 90)
    for _ in range(2000):
        sequences, mean_windows = (int(10**power) for power in random.uniform(0, (6, 4)))
        max_windows = mean_windows + int(random.choice([0, 1, 30, 1000]))
        tuning = Tuning(32 * int(random.integers(1, 33)), int(random.integers(1, 9)), method)
        macros = kernel_macros(InputShape(9, sequences, mean_windows, max_windows), limits, tuning)
        warps, planes = macros["WARPS_PER_BLOCK"], macros["WARP_GAIN_PLANES"]
        assert 2 * -(-sequences // warps) < 2**planes <= 2 ** macros["GAIN_PLANES"]
        words = 32 * (warps * macros["SLOTS_PER_THREAD"] + 7 * macros["REMEMBERED"])
        assert macros["REMEMBERED"] >= 0 and 4 * words < limits.max_shared_bytes
        if macros["ONE_TILE"]:
            assert max_windows <= macros["TILE_ROWS"] * macros["WINDOWS_PER_ROW"]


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


BY_METHOD = """
import sys
import numpy as np
import hetbench
from motif_pb import hooks, problem

variant, method, length, *sizes = sys.argv[1:]
random = np.random.default_rng(0)
sequences = [random.integers(4, size=int(size), dtype=np.uint8) for size in sizes]
sequences[0][40] = 4
whole = problem.from_sequences(sequences, int(length), 2)
starts = whole.arrays["starts"][:: whole.items // 29][:30]
some = hetbench.Problem({**whole.arrays, "starts": starts}, len(starts), whole.params)
chosen = hetbench.Runner("motif_pb", variant=variant, options={"method": method, "tile_rows": 3})
expected = hetbench.Runner("motif_pb", variant="reference").run(some)
print(hooks.verify(some, expected, chosen.run(some)))
"""


@pytest.mark.parametrize(
    ("checker", "method"),
    [("oclgrind", "tensor_cores"), *((checker, "bit_sliced") for checker in GPU_CHECKERS)],
)
@pytest.mark.parametrize(
    ("length", "sizes"),
    [(7, [400, 200]), (32, [90, 32, 50]), (9, [205, 190])],
    ids=["two tiles of three rows", "one row", "two rows of 13 products"],
)
def test_the_method_that_is_not_the_default(tmp_path, checker, method, length, sizes):
    """Oclgrind runs the tensor cores' code with their operations emulated."""
    arguments = map(str, (CHECKERS[checker], method, length, *sizes))
    program = [sys.executable, "-c", BY_METHOD]
    assert bench_under(checker, tmp_path, *arguments, program=program) == ("None\n", [])
