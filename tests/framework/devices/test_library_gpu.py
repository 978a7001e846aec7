"""Library variants on a real GPU. `benchmarks/peers/library_clocks.py` checks their times."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import hetbench
from support import ROOT, bench, require, with_path

STREAMS = ROOT / "benchmarks/peers/stream_plugin.py"


def test_a_library_needs_no_pycuda_nvcc_or_cupti_and_an_unenclosed_kernel_is_unknown(tmp_path):
    require("cuda")
    pytest.importorskip("torch")
    hide = "import sys; sys.modules['pycuda'] = sys.modules['cupti'] = None"
    (tmp_path / "sitecustomize.py").write_text(hide)
    environment = with_path(tmp_path)
    folders = environment["PATH"].split(os.pathsep)
    environment["PATH"] = os.pathsep.join(f for f in folders if not Path(f, "nvcc").exists())
    assert not shutil.which("nvcc", path=environment["PATH"])
    arguments = ("--variant=side_stream", "--variant=waits", "--quick", "--json=run.json")
    done = bench("compare", "--plugin", STREAMS, *arguments, env=environment, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    side, waits = hetbench.load_run(tmp_path / "run.json").results
    assert (side.has_unknown_phases, side.clock, side.kernels) == (False, "held events", {})
    assert (waits.status, waits.kernel) == ("verified", None)
    assert "pip install cupti-python" in " ".join(waits.warnings)
    listed = bench("devices", env=environment).stdout
    assert "only PyTorch, CuPy and JAX can use a cuda device" in listed


def test_a_tests_own_autotuned_triton_kernel_is_verified():
    require("cuda")
    triton = pytest.importorskip("triton")
    import triton.language as tl

    @triton.jit
    def doubled(values):
        return 2 * values

    @triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 256)], key=["count"])
    @triton.jit
    def double(x, y, count, BLOCK: tl.constexpr):
        places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + places, doubled(tl.load(x + places, places < count)), places < count)

    plugin = hetbench.Benchmark("double")
    plugin.inputs(lambda rng: rng.random(1000, np.float32))
    plugin.reference(lambda x: 2 * x)

    @plugin.variant("cuda", arrays="torch")
    def tuned(x):
        y = x.new_empty(x.shape)
        double[lambda own: (triton.cdiv(len(x), own["BLOCK"]),)](x, y, len(x))
        return y

    @plugin.variant("cuda", arrays="torch")
    def writes_once(x, calls=[]):  # noqa: B006
        y = x.new_empty(x.shape)
        calls.append(None if calls else y.copy_(x).mul_(2).shape)
        return y

    right, wrong = hetbench.compare(plugin, variants=["tuned", "writes_once"], quick=True).results
    assert right.status == "verified", right.reason
    assert wrong.status == "wrong"
