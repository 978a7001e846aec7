"""The audit's dispatch mode must leave `torch.compile` working, on every version of PyTorch."""

import pytest

import hetbench
from support import bench, with_path

# As much of PyTorch 2.5 to 2.8 as a variant on the CPU needs. There, a compiled function that is
# called under a dispatch mode runs eagerly from then on.
OLD_TORCH = """
import sys
from types import SimpleNamespace
import numpy as np

modes, entered = [], []

class TorchDispatchMode:
    def __enter__(self):
        modes.append(self)
        entered.append(self)
    def __exit__(self, *_):
        modes.pop()

class Tensor(np.ndarray):
    device = "cpu"
    resolve_conj = resolve_neg = contiguous = lambda self: self
    is_contiguous = lambda self: True
    def data_ptr(self):
        return self.ctypes.data

def from_dlpack(capsule):
    holder = SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=lambda: (1, 0))
    return np.from_dlpack(holder).view(Tensor)

def compile(function):
    sys.modules["torch._dynamo"] = SimpleNamespace()
    def compiled(x):
        assert not modes, "it is eager from now on"
        return function(x)
    return compiled

utils = SimpleNamespace(_python_dispatch=SimpleNamespace(TorchDispatchMode=TorchDispatchMode))
cuda = SimpleNamespace(empty_cache=lambda: None)
"""
PLUGIN = """
import hetbench
plugin = hetbench.Benchmark("toy")
plugin.inputs(lambda rng: rng.random(50))
plugin.reference(lambda x: 2 * x)
"""
ON_OLD_TORCH = """
@plugin.variant("cpu", arrays="torch", setup=True)
def compiled():
    import torch
    assert not torch.entered, "setup ran under a dispatch mode"
    return torch.compile(lambda x: x + x)

@plugin.variant("cpu", arrays="torch")
def eager(x):
    import torch
    return x + x + len(torch.modes)  # wrong only under the mode, to show that the audit uses it
"""
ON_REAL_TORCH = """
@plugin.variant("cpu", arrays="torch", setup=True)
def compiled():
    import torch
    # The answer is right only while the function runs as a compiled graph.
    double = torch.compile(lambda x: x + x * torch.compiler.is_compiling(), backend="eager")
    double(torch.ones(50, dtype=torch.float64))
    return lambda x: double(x)
"""


def test_an_old_pytorch_gets_the_mode_only_for_a_variant_that_does_not_compile(tmp_path):
    (tmp_path / "torch.py").write_text(OLD_TORCH)
    (tmp_path / "toy.py").write_text(PLUGIN + ON_OLD_TORCH)
    arguments = ("--plugin=toy.py", "--quick", "--json=run.json")
    bench("compare", *arguments, env=with_path(tmp_path), cwd=tmp_path)
    _, compiled, eager = hetbench.load_run(tmp_path / "run.json").results
    assert compiled.status == "verified", compiled.reason
    assert "would switch torch.compile off" in " ".join(compiled.unchecked)
    assert (eager.status, "newly allocated memory" in eager.reason) == ("wrong", True)


def test_a_function_that_is_warmed_in_setup_stays_compiled(tmp_path):
    pytest.importorskip("torch")
    (plugin := tmp_path / "toy.py").write_text(PLUGIN + ON_REAL_TORCH)
    (row,) = hetbench.compare(plugin, variants=["compiled"], quick=True).results
    assert row.status == "verified", row.reason
