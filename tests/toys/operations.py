"""Operations as their authors would bring them, each with a `right` and a `mistaken` variant."""

import ml_dtypes
import numpy as np

import hetbench

BF16, FP8 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn


def operation(inputs, reference, right, mistaken, arrays=None, takes=None, **declared):
    plugin = hetbench.Benchmark("operation", **declared)
    plugin.inputs(inputs)
    plugin.reference(arrays=takes)(reference)
    plugin.variant("cpu", name="right", arrays=arrays)(right)
    plugin.variant("cpu", name="mistaken", arrays=arrays)(mistaken)
    return plugin


def normal(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def rotary(dtype=BF16):
    """The mistake takes the angles in 16 bits."""

    def rotate(x, positions, work, angle_type):
        half = x.shape[1] // 2
        angles = positions[:, None].astype(work) * 1e4 ** -(np.arange(half, dtype=work) / half)
        angles = angles.astype(angle_type).astype(work)
        a, b, cos, sin = x[:, :half].astype(work), x[:, half:].astype(work), *sin_cos(angles)
        return np.hstack([a * cos - b * sin, a * sin + b * cos])

    def sin_cos(angles):
        return np.cos(angles), np.sin(angles)

    return operation(
        lambda rng, n=512: {"x": normal(rng, n, 64, dtype=dtype), "positions": 8 * np.arange(n)},
        lambda x, positions: rotate(x, positions, "f8", "f8"),
        lambda x, positions: rotate(x, positions, "f4", "f4").astype(x.dtype),
        lambda x, positions: rotate(x, positions, "f4", "f2").astype(x.dtype),
    )


def routing(**declared):
    """Top-k of bfloat16 scores, which often tie. The mistake takes one index twice at a tie."""

    def by_threshold(scores):
        best = scores.topk(4).values
        return {"experts": (scores[:, None, :] == best[:, :, None]).byte().argmax(2)}

    return operation(
        lambda rng, n=256: {"scores": normal(rng, n, 64, dtype=BF16)},
        lambda scores: {"experts": np.argsort(-scores.astype("f4"), 1, "stable")[:, :4]},
        lambda scores: {"experts": 63 - scores.flip(1).topk(4).indices},
        by_threshold,
        arrays="torch",
        **declared,
    )


def quantising(**declared):
    """To int8, with a scale for each row. The mistake truncates."""

    def quantise(x, to_whole):
        scale = (x.abs().amax(1, keepdim=True) / 127).clamp_min(1e-10)
        return {"q": to_whole(x, scale).char(), "scale": scale}

    return operation(
        lambda rng, n=512: {"x": normal(rng, n, 2048)},
        lambda x: quantise(x.double(), lambda x, scale: (x / scale).round()),
        lambda x: quantise(x, lambda x, scale: (x * scale.reciprocal()).round()),
        lambda x: quantise(x, lambda x, scale: x / scale),
        arrays="torch",
        takes="torch",
        **declared,
    )


def fourier():
    """A complex transform as a product. The mistake does not reduce its angles first."""

    def transform(x, reduce):
        k = np.arange(n := x.shape[1])
        angles = np.float32(-2 * np.pi / n) * reduce(np.outer(k, k), n).astype("f4")
        return x @ np.exp(1j * angles).astype("c8")

    return operation(
        lambda rng, n=1024: {"x": normal(rng, 8, n) + 1j * normal(rng, 8, n)},
        lambda x: np.fft.fft(x),
        lambda x: transform(x, np.remainder),
        lambda x: transform(x, lambda products, n: products),
    )


def solving():
    """An ill-conditioned system in float64. The mistake keeps its factor in float32."""

    def inputs(rng, n=60):
        basis = np.linalg.qr(rng.standard_normal((n, n)))[0]
        a = basis * np.logspace(0, -8, n) @ basis.T
        return {"a": (a + a.T) / 2, "b": rng.standard_normal(n)}

    def by_factor(factor, b):
        return np.linalg.solve(factor.T, np.linalg.solve(factor, b))

    return operation(
        inputs,
        lambda a, b: np.linalg.solve(a, b),
        lambda a, b: by_factor(np.linalg.cholesky(a), b),
        lambda a, b: by_factor(np.linalg.cholesky(a).astype("f4").astype("f8"), b),
        domains={"a": hetbench.Domain(fixed=True)},
    )


def convolution():
    """Channels-last, in float16. The mistake reads the memory as if channels came first."""
    import torch

    def convolve(x, w):
        return torch.nn.functional.conv2d(x, w, padding=1)

    def inputs(seed, n=12):
        torch.manual_seed(seed)
        x = torch.randn(2, 16, n, n).half().contiguous(memory_format=torch.channels_last)
        return {"x": x, "w": torch.randn(8, 16, 3, 3).half() / 12}

    return operation(
        inputs,
        convolve,
        lambda x, w: convolve(x.float(), w.float()).half(),
        lambda x, w: convolve(x.as_strided([x.numel()], [1]).view(x.shape), w),
        arrays="torch",
        takes="torch",
    )


def scaled_product():
    """The reference takes only 8-bit floats, and rounds. The mistake sums in bfloat16."""

    def reference(a, b, scale):
        assert a.dtype == b.dtype == FP8
        return (a.astype("f4") @ b.astype("f4") * scale).astype(BF16)

    def tiled(a, b, scale, kind):
        total = np.zeros((len(a), b.shape[1]), kind)
        for k in range(0, len(b), 16):
            total = (total + a[:, k : k + 16].astype("f4") @ b[k : k + 16].astype("f4")).astype(
                kind
            )
        return (total * scale).astype(BF16)

    def inputs(rng, k=4096):
        a, b = normal(rng, 32, k, dtype=FP8), normal(rng, k, 32, dtype=FP8)
        return {"a": a, "b": b, "scale": rng.uniform(0.01, 0.1, 32).astype("f4")}

    return operation(
        inputs,
        reference,
        lambda a, b, scale: tiled(a, b, scale, "f4"),
        lambda a, b, scale: tiled(a, b, scale, BF16),
    )


def softplus():
    """In JAX. The mistake overflows."""

    def jax_numpy():
        import jax.numpy

        return jax.numpy

    return operation(
        lambda rng, n=5000: {"x": normal(rng, n)},
        lambda x: jax_numpy().logaddexp(x, 0),
        lambda x: x.clip(0) + jax_numpy().log1p(jax_numpy().exp(-abs(x))),
        lambda x: jax_numpy().log1p(jax_numpy().exp(x)),
        arrays="jax",
        takes="jax",
    )


def distances():
    """The mistake expands the square, which cancels far from the origin."""

    def expanded(a, b):
        return np.sqrt(((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T).clip(0))

    def direct(a, b):
        return np.sqrt(sum((a[:, k, None] - b[:, k]) ** 2 for k in range(a.shape[1])))

    return operation(
        lambda rng, n=90: {"points": normal(rng, n, 16)},
        lambda points: np.linalg.norm(points[:, None] - points, axis=2),
        lambda points: direct(points, points),
        lambda points: expanded(points, points),
    )


def histogram():
    """Weights summed serially into a few bins, as atomics do. The mistake loses repeated bins."""

    def added(bins, weights):
        np.add.at(totals := np.zeros(4, "f4"), bins, weights)
        return totals

    def assigned(bins, weights):
        totals = np.zeros(4, "f4")
        totals[bins] += weights
        return totals

    return operation(
        lambda rng, n=1_000_000: {"bins": rng.integers(4, size=n), "weights": rng.random(n, "f4")},
        lambda bins, weights: np.bincount(bins, weights, 4),
        added,
        assigned,
    )


def recurrence():
    """A state-space scan in float16. The mistake forgets its state between chunks."""

    def scan(decay, x, kind, chunk=None):
        out, state = np.empty(x.shape, kind), 0
        for t in range(len(x)):
            state = 0 if chunk and t % chunk == 0 else state
            out[t] = state = decay[t].astype(kind) * state + x[t].astype(kind)
        return out

    def inputs(rng, n=200):
        return {
            "decay": rng.uniform(0.9, 1, (n, 32)).astype("f2"),
            "x": normal(rng, n, 32, dtype="f2"),
        }

    return operation(
        inputs,
        lambda decay, x: scan(decay, x, "f8"),
        lambda decay, x: scan(decay, x, "f4").astype("f2"),
        lambda decay, x: scan(decay, x, "f4", 192).astype("f2"),
    )


def cross_entropy():
    """Of probabilities, with labels stored as floats. The mistake swaps a constant."""

    def loss(p, labels, floor=1e-7):
        return -np.log(np.where(labels == 1, p, 1 - p) + floor).mean()

    return operation(
        lambda rng, n=3000: {
            "p": rng.random(n, "f4"),
            "labels": rng.integers(2, size=n).astype("f4"),
        },
        lambda p, labels: loss(p.astype("f8"), labels),
        lambda p, labels: loss(p, labels),
        lambda p, labels: loss(p, labels, 1e-4),
    )
