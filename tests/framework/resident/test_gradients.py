"""One declaration verifies and times the forward and the backward pass."""

import numpy as np
import pytest

import hetbench
from hetbench import Benchmark, PluginError
from hetbench.history import suite
from hetbench.plugin.pickling import as_plugin
from hetbench.plugin.registry import load_plugin
from toys.resident import assert_fails, assert_verified, require_library

BACKWARD, FORWARD = {"pass": "backward"}, {"pass": "forward"}


def scaled_softmax(library, dtype="float32"):
    require_library(library)
    benchmark = Benchmark("softmax", gradients=["x", "weights"])

    @benchmark.inputs
    def inputs(rng):
        x, scale = (rng.standard_normal(shape).astype(dtype) for shape in ((16, 50), 50))
        return {"x": x, "weights": {"scale": scale, "bias": None}}

    @benchmark.reference(arrays=library)
    def reference(x, weights):
        return softmax(x * weights["scale"])

    return benchmark


def softmax(x):
    return x.softmax(-1) if hasattr(x, "softmax") else __import__("jax").nn.softmax(x)


def with_backward(library, pullback):
    """A softmax whose backward pass is this function of the output and the upstream gradient."""

    def variant(x, weights):
        if library == "jax":
            function = __import__("jax").custom_vjp(softmax)
            function.defvjp(lambda x: (y := softmax(x), y), lambda y, up: (pullback(y, up),))
            return function(x * weights["scale"])

        class Softmax(__import__("torch").autograd.Function):
            @staticmethod
            def forward(context, x):
                context.save_for_backward(y := softmax(x))
                return y

            @staticmethod
            def backward(context, upstream):
                return pullback(*context.saved_tensors, upstream)

        return Softmax.apply(x * weights["scale"])

    return variant


def right(y, upstream):
    return y * (upstream - (y * upstream).sum(-1)[:, None])


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_a_wrong_backward_pass_is_caught_though_it_is_right_for_ones(session, library):
    task = session.load(scaled_softmax(library), params=BACKWARD)
    wrong = with_backward(library, lambda y, upstream: y * (upstream - upstream.mean(-1)[:, None]))
    assert_verified(task, with_backward(library, right))
    assert_fails(task, wrong, "wrong answer", "gradient of x")
    assert_verified(session.load(scaled_softmax(library), params=FORWARD), wrong)


def test_the_other_library_and_16_bits_are_verified_too(session):
    task = session.load(scaled_softmax("torch"), params=BACKWARD)
    assert_verified(task, with_backward("jax", right), arrays="jax")
    task = session.load(scaled_softmax("torch", "float16"), params=BACKWARD)
    assert_verified(task, lambda x, weights: softmax(x.float() * weights["scale"].float()).half())


def test_a_missing_gradient_is_named(session):
    task = session.load(scaled_softmax("torch"), params=BACKWARD)
    detached = lambda x, weights: softmax(x * weights["scale"].detach())  # noqa: E731
    assert_fails(task, detached, "wrong answer", "gradient of weights['scale'] is all zeros")
    assert_fails(task, lambda x: softmax(x).detach(), "broken contract", "autograd.Function")
    assert_fails(task, lambda x: np.exp(x), "unsupported", "has gradients", arrays="numpy")


def test_each_pass_gets_its_own_row_and_only_its_own_work_is_in_the_clock(tmp_path):
    benchmark, log = scaled_softmax("torch"), tmp_path / "log"

    def note(word):
        import inspect

        is_timed = any(frame.function == "time_sample" for frame in inspect.stack(0))
        with log.open("a") as stream:
            stream.write(f"{word} {is_timed}\n")

    @benchmark.variant(arrays="torch")
    def noting(x, weights):
        note("forward")
        return softmax(x * weights["scale"])

    run = hetbench.compare(benchmark, variants=["noting"], quick=True)
    assert [(row.params, row.status) for row in run.results] == [
        (FORWARD, "verified"),
        (BACKWARD, "verified"),
    ]
    assert list(dict.fromkeys(log.read_text().splitlines())) == ["forward True", "forward False"]


def test_asv_tracks_both_passes():
    plugin = load_plugin(as_plugin(scaled_softmax("torch"))).description
    assert [own.params for own in suite._tracked_workloads(plugin)] == [FORWARD, BACKWARD]


def test_gradients_need_a_library_that_has_them():
    benchmark = Benchmark("square", gradients="x")
    benchmark.inputs(lambda: {"x": np.ones(3)})
    benchmark.reference(lambda x: x * x)
    with pytest.raises(PluginError, match='arrays="torch" or "jax"'):
        hetbench.compare(benchmark)


def test_a_reference_that_cuts_a_gradient_off_is_blamed(session):
    benchmark = Benchmark("cut", arrays="torch", gradients=["x", "w"])
    benchmark.inputs(lambda rng: {"x": rng.random(9), "w": rng.random(9)})
    benchmark.reference(lambda x, w: x * w.data)
    task = session.load(benchmark, params=BACKWARD)
    assert_fails(task, lambda x, w: x * w, "reference failed", "no gradient reaches w")


def losses(**declared):
    benchmark = Benchmark("loss", arrays="torch", **declared)

    @benchmark.inputs
    def inputs(tokens=96):
        import torch

        x, w = torch.randn(tokens, 64), torch.randn(500, 64) / 8
        labels = torch.randint(500, (tokens,))
        labels[0] = -100  # which is ignored, so the mean for one token is NaN
        return {"x": x.bfloat16(), "w": w.bfloat16(), "labels": labels}

    benchmark.reference(lambda x, w, labels: loss(x.float(), w.float(), labels))
    benchmark.variant(name="eager")(loss)
    return benchmark


def loss(x, w, labels):
    return __import__("torch").nn.functional.cross_entropy((x @ w.T).float(), labels)


def test_a_float32_loss_of_16_bit_logits_is_right_at_every_size(session, few_sizes):
    report = hetbench.check(losses())
    assert report.ok, report
    assert "(1 declined)" in str(report)
    task = session.load(losses())
    assert_fails(task, lambda x, w, labels: 1.1 * loss(x, w, labels), "wrong answer")
