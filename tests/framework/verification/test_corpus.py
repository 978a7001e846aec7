"""The default tolerance on a corpus of right and faulty PyTorch kernels."""

import runpy

import pytest

from support import require, shared

torch = pytest.importorskip("torch")
import tolerances  # noqa: E402


@pytest.mark.parametrize("dtype", tolerances.TYPES, ids=str)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_every_kernel_is_judged_rightly_by_either_reference(device, dtype):
    if device == "cuda":
        require("cuda")
    cases = runpy.run_path(shared("inputs/numerics/corpus.py"))["cases"]
    verdicts = [own for own in tolerances.judge(cases, dtype, device) if "hetbench" in own.rule]
    assert len(verdicts) > 100
    assert [own for own in verdicts if own.passes != (own.kind == "right")] == []
