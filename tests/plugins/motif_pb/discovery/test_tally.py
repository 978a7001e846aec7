"""The counts of least distances on each device, against their definition."""

import numpy as np
import pytest

from hetbench.sequences import reverse_complement
from motif_pb.discovery import ranking, tally_gpu
from motif_pb.discovery.panel import Copy, Panel, length_classes
from motif_pb.reference import pack
from support import runner


def least_distances(patterns, sequence, strands):
    windows = np.lib.stride_tricks.sliding_window_view(sequence, patterns.shape[1])
    windows = windows[(windows < 4).all(axis=1)]
    if strands == "both":
        windows = np.concatenate([windows, reverse_complement(windows.T).T])
    return (patterns[:, None] != windows).sum(axis=2).min(axis=1)


def assert_counts_are_right(variant, length, strands, count):
    random = np.random.default_rng(length)
    sizes = [length, length + 1, length + 20, length + 300]
    real, other = ([random.integers(4, size=n, dtype=np.uint8) for n in sizes] for _ in range(2))
    for sequence in real + other:
        sequence[length:][random.random(len(sequence) - length) < 0.02] = 4
    patterns = random.integers(4, size=(count, length), dtype=np.uint8)
    patterns[0], patterns[-1] = 3, reverse_complement(real[0])
    panel = Panel.of(Copy.of_input(real, length), [Copy.of_input(other, length)], length)
    expected = np.zeros((count, 2 * panel.classes, length + 1), int)
    for sequence, its_bin in zip(real + other, panel.bins, strict=True):
        expected[np.arange(count), its_bin, least_distances(patterns, sequence, strands)] += 1
    device = runner("motif_pb", variant).device
    device.begin_sample(0xF7)
    packed = pack(patterns.ravel(), np.arange(count) * length, length, bits=2)
    counts = ranking.Scorer(device, panel, length, strands).measure(packed, lambda counts: counts)
    assert np.array_equal(counts.reshape(expected.shape), expected)


@pytest.mark.parametrize("variant", ["cpu", "cuda", "opencl"])
@pytest.mark.parametrize("strands", ["forward", "both"])
def test_counts_at_every_length(variant, strands):
    for length in range(1, 33):
        assert_counts_are_right(variant, length, strands, [1, 33, 65, 129][length % 4])


@pytest.mark.parametrize("variant", ["cpu", "cuda", "opencl"])
def test_counts_in_many_batches_and_launches(variant, monkeypatch):
    monkeypatch.setattr(ranking, "BATCH_LIMITS", (150, 150))
    monkeypatch.setattr(tally_gpu, "THREADS_A_LAUNCH", 3 * 256)
    assert_counts_are_right(variant, 9, "both", 400)


def test_a_class_spans_less_than_a_factor_of_four():
    assert length_classes(np.array([100, 399, 400, 1599, 9000, 25])).tolist() == [1, 1, 2, 2, 3, 0]
