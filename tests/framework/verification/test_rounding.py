"""The default tolerance by itself, with the reference called in this process."""

import functools

import ml_dtypes
import numpy as np
import pytest

import hetbench
from hetbench import Indexes, Output, Quantised, verify_rounding
from hetbench.verification.rounding import Varied
from hetbench.verification.tolerance import passing_shortcuts
from rounding_verdicts import judge, normal

BF16, FP8 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn


def product(a, b):
    return a.astype(np.result_type(np.float64, a.dtype)) @ b.astype("f8")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("dtype", "coarser", "named"),
    [
        ("f8", "f4", "float32"),
        ("f4", "f2", "tf32"),
        ("f4", BF16, "bfloat16"),
        ("f2", FP8, "float8"),
        (BF16, FP8, "float8"),
    ],
)
def test_a_lower_precision_is_wrong_and_named_unless_declared(dtype, coarser, named, seed):
    a, b = normal(40, 700, dtype=dtype, seed=seed), normal(700, 30, dtype=dtype, seed=seed + 9)
    verdict, work = judge(product, a=a, b=b), "f8" if dtype == "f8" else "f4"
    serial = sum(np.outer(a[:, k].astype(work), b[k].astype(work)) for k in range(700))
    assert verdict(serial.astype(dtype)) is None
    rounded = product(a.astype(coarser).astype("f8"), b.astype(coarser)).astype(dtype)
    assert f'precision="{named}"' in verdict(rounded)
    assert verdict(rounded, named) is None
    assert verdict(np.roll(rounded, 1), named)
    assert "has the type" in verdict(serial.astype(coarser))


def test_the_reference_is_called_again_only_when_an_answer_needs_it():
    verdict = judge(lambda x: np.exp(x.astype("f8")), x=(x := normal(1000)))
    assert verdict(np.exp(x)) is None
    assert "got nan" in verdict(np.where(x > 2, np.nan, np.exp(x)))
    assert verdict.calls == 1
    assert verdict(np.exp(x) * 1.001) and verdict(np.exp(x) * 1.002)
    assert 1 < verdict.calls <= 8


def test_on_other_values_an_error_within_the_answers_rms_needs_no_calibration():
    a, b = normal(64, 300), normal(300, 64, seed=1)
    verdict = judge(product, a=a, b=b)
    assert (verdict(a @ b, varied=Varied(None)), verdict.calls) == (None, 1)
    assert verdict(a.astype("f2").astype("f4") @ b, varied=Varied(None))


def test_a_nan_in_both_answers_needs_no_calibration_to_be_refused():
    verdict = judge(lambda x: np.where(x > 0, x, np.nan), x=(x := normal(100)))
    assert "give equal_nan=True" in verdict(np.where(x > 0, x, np.nan))
    assert verdict.calls == 1


def test_complex_answers():
    x = normal(20, 256) + 1j * normal(20, 256, seed=1)
    verdict = judge(lambda x: np.fft.fft(x.astype("c16")), x=x)
    matrix = np.fft.fft(np.eye(256)).astype("c8")
    assert verdict(x @ matrix) is None
    assert verdict(x @ matrix.conj()) and verdict(x @ matrix * np.complex64(1 + 1e-4j))


def test_an_8_bit_answer_may_be_a_step_off_rarely_but_not_be_truncated():
    x = normal(5000)
    for formula in (lambda x: (3 * x).astype(FP8), lambda x: 3 * x.astype("f8")):
        verdict = functools.partial(judge(formula, x=x), outputs={"y": Output("float8_e4m3fn")})
        assert verdict((3 * x).astype(BF16).astype(FP8)) is None
        assert verdict(((3 * x).view("u4") & 0xFFF00000).view("f4").astype(FP8))


def test_a_reference_may_take_only_its_own_types_and_round_its_answer():
    def reference(a, b):
        assert a.dtype == BF16
        return product(a, b).astype(BF16)

    a, b = normal(50, 900, dtype=BF16), normal(900, 50, dtype=BF16, seed=1)
    verdict = judge(reference, a=a, b=b)
    halves = (product(a[:, k::2], b[k::2]).astype(BF16) for k in (0, 1))
    assert verdict(next(halves) + next(halves)) is None
    assert verdict(product(a[:, 1:], b[1:]).astype(BF16))


def test_a_reference_that_reads_wider_inputs_as_its_own_type_opens_no_hole():
    verdict = judge(lambda x: x.view("f4")[: len(x)].cumsum(), x=(x := normal(3000)))
    assert verdict(x.cumsum(dtype="f8").astype("f4")) is None
    assert verdict(x.cumsum() + 0.1) and verdict(x.astype("f8").view("f4")[:3000].cumsum())


def test_steps_masks_and_labels_widen_no_tolerance():
    x, mask = 100 * normal(200_000), (normal(200_000, seed=1) > 0).astype("f4")
    assert judge(lambda x: np.round(x), x=x)(np.round(x + 0.01))
    assert judge(lambda x, mask: x * (mask == 1), x=x, mask=mask)(x * mask * 1.001)
    labels = np.arange(1000, dtype="f4")
    assert judge(lambda x, labels: x[labels.astype(int)], x=x, labels=labels)(x[:1000] * 1.001)


def test_long_sums_get_room_and_large_values_elsewhere_hide_no_small_error():
    x = np.random.default_rng(0).random(1_000_003, "f4")
    verdict = judge(lambda x: x.cumsum(dtype="f8"), x=x)
    assert verdict(x.cumsum()) is None
    assert "first at [0]" in verdict(x.cumsum() - x)
    masked = np.concatenate([np.full(700, -1e30), np.arange(300.0)])
    assert "the last 296 elements" in judge(lambda: masked)(np.where(masked < 0, masked, -12345))


@pytest.mark.parametrize("rows", [1, 2, 48, 300])
def test_pytorchs_16_bit_layer_norm_gradient_passes_at_two_columns(rows):
    torch = pytest.importorskip("torch")

    def gradient(x, g, is_fused=False):
        x = torch.tensor(x, requires_grad=True)
        plain = (x - x.mean(1, True)) * (x.var(1, False, True) + 1e-5).rsqrt()
        y = torch.nn.functional.layer_norm(x, [2]) if is_fused else plain
        return torch.autograd.grad(y, x, torch.tensor(g))[0].numpy()

    def is_caught(x, g):
        verdict = judge(lambda x, g: gradient(x.astype("f8"), g.astype("f8")), x=x, g=g)
        assert verdict(gradient(x, g, is_fused=True)) is None
        return bool(verdict(g))

    caught = [is_caught(*normal(2, rows, 2, dtype="f2", seed=seed)) for seed in range(15)]
    # If the only rows have nearly equal columns, float16 leaves no digit of their gradient.
    assert all(caught) if rows >= 48 else sum(caught) >= 14
    x, g = normal(2, rows, 2, dtype="f2")
    x[0], g[0] = (-1.004, -1.028), (-1.066, 0.0636)
    is_caught(x, g)


@pytest.mark.parametrize("shifted", ["q", "k"])
def test_pytorchs_attention_gradient_passes_with_a_large_mean(shifted):
    torch = pytest.importorskip("torch")

    def gradient(q, k, v, g, is_fused=False):
        q, k, v = torch.tensor(q, requires_grad=True), torch.tensor(k), torch.tensor(v)
        plain = (q @ k.mT / 96**0.5).softmax(-1) @ v
        y = torch.nn.functional.scaled_dot_product_attention(q, k, v) if is_fused else plain
        return torch.autograd.grad(y, q, torch.tensor(g))[0].numpy()

    for seed in range(5):
        inputs = dict(zip("qkvg", normal(4, 1, 1, 24, 96, seed=seed), strict=True))
        inputs[shifted] += 1000
        verdict = functools.partial(judge(gradient, **inputs), varied=Varied(None))
        assert verdict(gradient(**inputs, is_fused=True)) is None
        assert verdict(inputs["g"])


def test_a_variance_in_one_pass_gets_no_such_room():
    def norm(x, w, b, in_one_pass=False):
        x = x + b
        mean = x.mean(1, keepdims=True)
        variance = (x * x).mean(1) - mean[:, 0] ** 2 if in_one_pass else x.var(1)
        return (x - mean) / np.sqrt(variance)[:, None] * w

    inputs = {"x": 1000 + normal(24, 96), "w": normal(96, seed=1), "b": normal(96, seed=2)}
    assert judge(norm, **inputs)(norm(**inputs, in_one_pass=True), varied=Varied(None))


@pytest.mark.parametrize("work", ["f4", "f8"])
def test_a_formula_that_cancels_to_almost_nothing_passes(work):
    def gradient(x, g):
        centred = x - x.mean()
        rstd = 1 / np.sqrt((centred**2).mean() + x.dtype.type(1e-5))
        return rstd * (g - g.mean() - centred * rstd * (g * centred * rstd).mean())

    def rearranged(x, g):
        unit = (x - x.mean()) / (std := np.sqrt(x.var() + np.float32(1e-5)))
        return g / std - unit * ((g * unit).sum() / 2 / std) - g.sum() / 2 / std

    for seed in range(40):
        x, g = normal(2, 1, 2, seed=seed)
        verdict = judge(lambda x, g: gradient(x.astype(work), g.astype(work)), x=x, g=g)
        assert verdict(rearranged(x, g)) is None
        assert verdict(g - g.mean())


def test_an_answer_of_zero_for_any_input_may_keep_the_rounding_of_its_terms():
    verdict = judge(lambda x: 300 * (x - x.mean(1, keepdims=True)), x=(x := normal(50, 1)))
    assert (leftover := 300 * x - x * np.float32(100) * 3).any() and verdict(leftover) is None
    assert verdict(x / 100)


@pytest.mark.parametrize(
    ("place", "words"),
    [
        (np.s_[7], "only in [7, :], one row"),
        (np.s_[:, 96:], "only in [:, 96:100], the last 4 columns"),
        (np.s_[32:, 96:], "the last 8 rows and the last 4 columns"),
        (np.s_[:, 3::4], "one column in 4"),
        (np.s_[:], "everywhere"),
    ],
)
def test_the_place_of_the_errors_is_named(place, words):
    a, b = normal(40, 64, dtype=BF16), normal(64, 100, dtype=BF16, seed=1)
    answer = product(a, b).astype(BF16)
    answer[place] += 30
    assert words in judge(product, a=a, b=b)(answer)


def test_an_outputs_type_and_tolerance_can_be_declared():
    x = normal(100, dtype=BF16)
    verdict = judge(lambda x: np.exp(x.astype("f8")), x=x)
    assert verdict(np.exp(x)) is None
    assert "declared as float32" in verdict(np.exp(x), outputs={"y": Output("float32")})
    rough = np.exp(x.astype("f4")) * np.float32(1.01)
    assert verdict(rough, outputs={"y": Output(np.float32, rtol=0.0101, atol=0)}) is None
    assert "rtol=0.0099" in verdict(rough, outputs={"y": Output(rtol=0.0099, atol=0)})
    with pytest.raises(hetbench.PluginError, match=r"declares 'z', but the outputs are \['y'\]"):
        verdict(rough, outputs={"z": Output()})


def test_an_8_bit_product_with_a_float32_scale_may_return_bfloat16():
    a, scale = normal(30, 30, dtype=FP8), np.full(1, 0.3, "f4")
    verdict = judge(lambda a, scale: product(a, a) * scale, a=a, scale=scale)
    assert verdict((product(a, a) * scale).astype(BF16)) is None
    assert "has the type" in verdict((product(a, a) * scale).astype(FP8))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("pick", [np.s_[:, 0], np.s_[:, :5], np.s_[:]])
def test_any_index_among_ties_is_right_once_declared(pick, seed):
    x = np.round(normal(30, 40, seed=seed))
    verdict = judge(lambda x: np.argsort(-x, 1, "stable")[pick], x=x)
    other = (39 - np.argsort(-x[:, ::-1], 1, "stable"))[pick]
    assert 'only at ties; to accept any of those, declare outputs={"y": hetbench.Indexes("x"' in (
        verdict(other)
    )
    for scores in ("x", lambda x: np.exp(x)):
        declared = functools.partial(verdict, outputs={"y": Indexes(scores)})
        assert declared(other) is None
        assert "not at ties" in declared(np.argsort(x, 1)[pick])
        assert "out of range" in declared(other - 40)
    assert "ties" not in verdict(np.argsort(x, 1)[pick])
    if other.ndim > 1:
        assert "repeated" in declared(other[:, :1].repeat(other.shape[1], 1))
        assert declared(other[:, ::-1])
        assert verdict(other[:, ::-1], outputs={"y": Indexes("x", ordered=False)}) is None


@pytest.mark.parametrize("dtype", ["i1", FP8])
def test_a_quantised_value_may_be_one_step_off(dtype):
    right = np.arange(1, 9).repeat(50).astype(dtype)

    def verdict(count, steps):
        given = right.copy()
        given.view("i1")[:count] += steps
        return verify_rounding({"q": right}, {"q": given}, {}, outputs={"q": Quantised()})

    assert verdict(40, 1) is verdict(40, -1) is None
    assert "more than one step" in verdict(1, 2)
    assert "truncation" in verdict(200, -1)


def append(cache, new):
    cache = cache.copy()
    cache[100:102] = (new.astype("f8") * 1.1).astype(cache.dtype)
    return cache


@pytest.mark.parametrize("dtype", ["f4", BF16])
@pytest.mark.parametrize("filling", [normal, np.zeros, lambda shape: np.full(shape, np.nan)])
def test_what_the_reference_leaves_alone_must_be_exact_and_dilutes_no_error(filling, dtype):
    cache = (normal(2000, 64) if filling is normal else filling((2000, 64))).astype(dtype)
    new = normal(2, 64, dtype=dtype, seed=1)
    verdict = judge(lambda y, new: append(y, new), y=cache, new=new)
    right = cache.copy()
    right[100:102] = new.astype("f4") * np.float32(1.1)
    assert verdict(right) is None and verdict.calls == 1
    rough = right.copy()
    rough[100:102] = rough[100:102].astype("f4") * (1.03 if dtype == BF16 else 1.00005)
    assert "only in [100:102, :]" in verdict(rough)
    right[102, 5] = 0 if np.isnan(cache[0, 0]) else np.nextafter(right[102, 5], right.dtype.type(9))
    assert "1 of 128,000 elements of y differ where the reference writes nothing" in verdict(right)
    assert verdict(cache)


@pytest.mark.parametrize("takes_only_its_own_types", [False, True])
def test_a_step_in_place_that_rounds_to_nothing_is_not_taken_for_a_stray_write(
    takes_only_its_own_types,
):
    def step(y, g):
        assert y.dtype == BF16 or not takes_only_its_own_types
        return (y.astype("f8") - 0.00195 * g.astype("f8")).astype(y.dtype)

    y, g = normal(2, 100_000, dtype=BF16)
    verdict, eager = judge(step, y=y, g=g), y - (0.00195 * g.astype("f4")).astype(BF16)
    assert ((step(y, g) == y) & (eager != y)).any()
    assert verdict(eager) is None
    assert verdict(step(y, g * BF16(9)))
    found = passing_shortcuts({"y": eager}, {"y": y}, None, lambda own: not verdict(own["y"]))
    assert [own.source for own in found] == ["the values from before the call"]


def test_a_right_kernel_may_write_in_place_just_across_a_threshold():
    y, a, b = normal(3, 50_000)
    b[:20] = a[:20] * np.float32(3)
    y[:20] *= 1e-3
    verdict = judge(lambda y, a, b: y + np.maximum(3 * a - b, 0), y=y, a=a, b=b)
    fused = (y + np.maximum(3 * a.astype("f8") - b, 0)).astype("f4")
    assert (fused[:20] != y[:20]).any() and verdict(fused) is None


def test_an_8_bit_cache_is_not_diluted_either():
    before = np.zeros((500, 64), "i1")
    right, truncated = before.copy(), before.copy()
    right[7:11], truncated[7:11], truncated[7:11, ::2] = 9, 9, 8
    declared = {"outputs": {"q": Quantised()}}
    assert "truncation" in verify_rounding(
        {"q": right}, {"q": truncated}, {"q": before}, **declared
    )


def test_a_lack_of_memory_is_no_refusal():
    def reference(x):
        if x.dtype == "f8":
            raise MemoryError
        return x.cumsum()

    with pytest.raises(MemoryError):
        judge(reference, x=(x := normal(100)))(x)
