import tomllib

import pytest

import hetbench
from hetbench.devices.compilers.kernel_source import KernelSource
from hetbench.devices.compilers.nvcc import compile_cubin
from hetbench.devices.compilers.symbols import find_symbol
from hetbench.plugin.registry import load_plugin
from in_process import bench_in_process
from support import ROOT, bench, install, inventory, require, require_program, shared, with_path

EXAMPLES = ROOT / "examples"
NBODY = EXAMPLES / "nbody.py"
CHALLENGER = ROOT / "examples/motif_challenger"


def passed(report):
    return [f.message.split()[0] for f in report.findings if f.outcome == "passed"]


def test_nbody_conforms(brief_check):
    require("opencl")
    report = hetbench.check(NBODY, params={"bodies": 67})
    assert report.ok, report
    assert "opencl" in passed(report)


def test_the_cupy_variant_conforms():
    path = NBODY.with_name("nbody_cupy.py")
    assert load_plugin(path).variant("cupy").provider == "nbody_cupy"
    require("cuda")
    pytest.importorskip("cupy")
    assert "cupy" in passed(hetbench.check(path))


def test_the_challenger_is_ranked_beside_the_built_in_variants(tmp_path):
    require("opencl")
    project = tomllib.loads((CHALLENGER / "pyproject.toml").read_text())["project"]
    install(tmp_path, project["name"], **project["entry-points"]["hetbench"])
    options = {"env": with_path(tmp_path, CHALLENGER), "cwd": tmp_path}
    pinned = ("-pl=15", "-pk=1", "-psequences=3", "-pbases=20", "-pstrands=both")
    done = bench("check", "--plugin=motif_challenger", *pinned, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "my_opencl on" in done.stdout
    arguments = ("--plugin=motif_pb", "-pbases=40", "-pk=0", "--variant=cpu", "--variant=my_opencl")
    bench("compare", *arguments, "--quick", "--json=run.json", **options)
    run = hetbench.load_run(tmp_path / "run.json")
    assert [row.provider for row in run.results[:2]] == [None, "motif_challenger"]
    assert run.speedup(run.results[1], run.results[0]) > 0


def test_nvcc_compiles_the_examples():
    require_program("nvcc")
    for kernel, source in {
        "pull": KernelSource(NBODY, {"SOFTENING": 0.01}, load_plugin(NBODY).owner.module.SOURCE),
        "branch": KernelSource(
            CHALLENGER / "motif_challenger/neighbours.h", {"LENGTH": 32, "BLOCK": 64}
        ),
        "softmax": KernelSource(EXAMPLES / "kernels/softmax.h", {"BLOCK": 64}),
        "recur": KernelSource(EXAMPLES / "kernels/limits.h", {"CHAINS": 8, "UNIT_THREADS": 512}),
        "append": KernelSource(EXAMPLES / "kernels/kv_append.h", {}),
        "matmul": KernelSource(EXAMPLES / "kernels/matmul.cu", {"TILE": 128, "ROWS": 16}),
    }.items():
        assert find_symbol(compile_cubin(source, "sm_90").kernels, kernel)


def test_each_softmax_is_verified_or_says_what_to_install():
    require("opencl")
    run = hetbench.compare(EXAMPLES / "softmax.py", params={"rows": 9, "columns": 301}, quick=True)
    rows = {row.variant: row for row in run.results}
    assert [*rows] == ["reference", "torch", "triton", "cupy", "jax", "cuda", "opencl", "c"]
    assert [rows[name].status for name in ("reference", "opencl", "c")] == ["verified"] * 3
    for row in run.results:
        assert row.status == "verified" or "pip install" in row.reason, row
    assert [*rows["c"].kernels] == ["softmax"]


@pytest.mark.parametrize("backend", ["cuda", "opencl"])
def test_the_tile_sweep_skips_what_makes_no_block_and_exits_0(backend, tmp_path):
    require(backend)
    done = bench_in_process(
        *("compare", f"--plugin={EXAMPLES}/matmul.py", "--quick", f"--json={tmp_path}/run.json"),
        *("-pm=37", "-pn=70", "-pk=19", "-ptile=8,64", "-prows=2,16"),
        *(f"--variant={backend}", "--variant=blas"),
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert {
        r.variant_label: r.status for r in hetbench.load_run(tmp_path / "run.json").results
    } == {
        "blas": "verified",
        f"{backend} tile=8 rows=2": "verified",
        f"{backend} tile=8 rows=16": "skipped",
        f"{backend} tile=64 rows=2": "skipped",
        f"{backend} tile=64 rows=16": "verified",
    }


@pytest.mark.parametrize("backend", ["cuda", "opencl"])
def test_polybench_is_verified_and_timed_from_its_unedited_files(backend):
    require(backend)
    params = {"folder": shared("data/polybench"), "n": 70, "program": "gemm,2DConvolution,jacobi2D"}
    run = hetbench.compare(EXAMPLES / "polybench.py", params=params, variants=[backend], quick=True)
    assert [(row.status, row.reason) for row in run.results] == [("verified", None)] * 3
    assert [len(row.kernels) for row in run.results] == [1, 1, 2]


def test_attention_is_verified_forward_and_backward():
    run = hetbench.compare(EXAMPLES / "attention.py", workloads=["check"], verify_only=True)
    triton = "skipped" if "cuda" in inventory().missing else "verified"
    assert [row.status for row in run.results] == ["verified", "verified", triton] * 2, run


def test_the_cache_is_appended_to_in_place():
    require("opencl")
    run = hetbench.compare(EXAMPLES / "kv_cache.py", workloads=["check"], verify_only=True)
    cuda = "skipped" if "cuda" in inventory().missing else "verified"
    assert [row.status for row in run.results] == ["verified", "verified", cuda, "verified"], run


def test_nvcc_finds_a_polybench_kernel_beside_its_main():
    require_program("nvcc")
    folder = shared("data/polybench")
    options = "-DcudaThreadSynchronize=cudaDeviceSynchronize"
    source = KernelSource.of(folder / "jacobi2D.cu", None, {}, options, folder)
    assert find_symbol(compile_cubin(source, "sm_90").kernels, "runJacobiCUDA_kernel2")
