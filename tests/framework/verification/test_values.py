import ml_dtypes
import numpy as np
import pytest

from hetbench import Domain, PluginError, Problem
from hetbench.verification.values import KINDS, variations, vary


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8", ml_dtypes.bfloat16, "float8_e4m3fn"])
def test_other_values_keep_the_type_shape_strides_and_mask(dtype):
    random = np.random.default_rng(0)
    for shape in ((), (7,), (3, 5), (2, 3, 4)):
        array = np.asarray(random.standard_normal(shape)).astype(dtype).T
        found = {kind: vary(array, kind, Domain()) for kind in KINDS}
        assert (found["random"] is None) == (array.size > 1)
        for kind in ("negated", "small", "large_mean", "zero_rows", "nan"):
            new = found[kind]
            assert (new.dtype, new.shape, new.strides) == (array.dtype, array.shape, array.strides)
            assert np.isnan(new).sum() == (kind == "nan")
    masked = np.array([-np.inf, 1, 2], "f4")
    assert vary(masked, "negated", Domain()).tolist() == [-np.inf, -1, -2]


def test_values_outside_the_type_or_the_domain_are_not_tried():
    array = np.array([0.5, 3000], "f2")
    assert vary(array, "large", Domain()) is vary(array, "negated", Domain(minimum=0)) is None
    assert vary(array, "small", Domain(minimum=0)) is not None
    arrays = {"a": array, "b": array, "whole": np.arange(3)}
    domains = {"a": Domain(fixed=True), "b": Domain(skip=KINDS[1:-1])}
    assert list(map(str, variations(arrays, domains, with_nan=False))) == ["b=random"]
    assert list(map(str, variations(arrays, domains, with_nan=True))) == ["b=random", "b=nan"]
    with pytest.raises(PluginError, match="kind of values 'huge'"):
        Domain(skip=["huge"])


@pytest.mark.parametrize("dtype", ["i1", "f4", "c16", ml_dtypes.float8_e5m2])
def test_a_problem_keeps_its_strides_in_a_file_and_they_change_no_digest(tmp_path, dtype):
    random = np.random.default_rng(0)
    for _ in range(40):
        whole = random.integers(0, 8, (4, 5, 6)).astype(dtype)
        steps = (slice(None, None, random.choice([1, 2, -1, -3])) for _ in range(3))
        array = whole[tuple(steps)].transpose(random.permutation(3))
        arrays = {
            "view": array,
            "line": array[0, 0],
            "spread": np.broadcast_to(array[0], array.shape),
        }
        (problem := Problem(arrays, 1)).save(tmp_path)
        loaded, packed = (
            Problem.load(tmp_path),
            Problem({k: a.copy() for k, a in arrays.items()}, 1),
        )
        assert problem.digest() == loaded.digest() == packed.digest()
        for name, own in arrays.items():
            assert own.flags.c_contiguous or loaded.arrays[name].strides == own.strides
