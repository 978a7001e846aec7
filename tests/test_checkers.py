from checkers import bench_under
from support import TOYS


def test_oclgrind_sees_the_kernels_that_bench_launches(tmp_path):
    arguments = ("compare", "--plugin", TOYS / "stray.py", "--variant=opencl", "--quick")
    _, findings = bench_under("oclgrind", tmp_path, *arguments)
    assert any("Invalid write" in line for line in findings)
