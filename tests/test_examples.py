import tomllib

import pytest

import hetbench
from hetbench.devices.kernel_source import flatten, flatten_text
from hetbench.devices.nvcc import compile_cubin
from hetbench.plugin.registry import load_plugin
from support import ROOT, bench, install, require, require_program, with_path

NBODY = ROOT / "examples/nbody.py"
CHALLENGER = ROOT / "examples/motif_challenger"


def passed(report):
    return [f.message.split()[0] for f in report.findings if f.outcome == "passed"]


def test_nbody_conforms():
    require("opencl")
    report = hetbench.check(NBODY, params={"bodies": 301})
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
    done = bench("check", "--plugin=motif_challenger", "-pbases=40", "-pstrands=both", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "my_opencl on" in done.stdout
    arguments = ("--plugin=motif_pb", "-pbases=40", "-pk=0", "--variant=cpu", "--variant=my_opencl")
    bench("compare", *arguments, "--quick", "--json=run.json", **options)
    run = hetbench.load_run(tmp_path / "run.json")
    assert [row.provider for row in run.results[:2]] == [None, "motif_challenger"]
    assert run.speedup(run.results[1], run.results[0]) > 0


def test_nvcc_compiles_the_examples():
    require_program("nvcc")
    source = flatten_text(load_plugin(NBODY).owner.module.SOURCE, NBODY, {"SOFTENING": 0.01})
    assert b"pull" in compile_cubin(source, "sm_90", NBODY)
    path = CHALLENGER / "motif_challenger/neighbours.h"
    assert b"branch" in compile_cubin(flatten(path, {"LENGTH": 32, "BLOCK": 64}), "sm_90", path)
