"""An `nn.Module` as the reference and as a variant."""

import pytest

import hetbench

torch = pytest.importorskip("torch")


def test_modules_share_their_parameters_which_are_varied_together():
    block = hetbench.Benchmark("block", arrays="torch")
    block.inputs(lambda width=16: {"x": torch.randn(8, width)})

    def layers(width, *, affine=True):
        norm = torch.nn.LayerNorm(width, elementwise_affine=affine)
        return torch.nn.Sequential(torch.nn.Linear(width, width), norm, torch.nn.Dropout())

    block.reference(module=True)(layers)
    block.variant(module=True, name="later")(lambda width: [layers(width), layers(width)][1])
    block.variant(module=True, name="plain")(lambda width: layers(width, affine=False))
    rows = {row.variant: row for row in hetbench.compare(block, verify_only=True).results}
    assert rows["later"].status == "verified" and not rows["later"].says_nothing
    assert rows["later"].inputs == 2 + 6 + 2  # seeds, and other values of x and of the parameters
    assert rows["plain"].status == "wrong" and "module parameters=random" in rows["plain"].reason


def test_a_module_needs_pytorch_s_arrays():
    with pytest.raises(hetbench.PluginError, match='arrays="torch"'):
        hetbench.Benchmark("block").reference(module=True)
