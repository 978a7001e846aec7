"""The distance histograms of each device, against their definition."""

import numpy as np
import pytest

from hetbench.sequences import reverse_complement
from motif_pb.discovery import histograms, ranking
from motif_pb.discovery.sequence_sets import ScoringSet, SequenceSet, length_classes
from motif_pb.reference import pack
from support import runner


def min_distances(patterns, sequence, strands):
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
    foreground, background = (
        SequenceSet.from_sequences(sequences, length) for sequences in (real, other)
    )
    scored = ScoringSet.combine(foreground, [background], length)
    expected = np.zeros((count, 2 * scored.class_count, length + 1), int)
    for sequence, group in zip(real + other, scored.groups, strict=True):
        expected[np.arange(count), group, min_distances(patterns, sequence, strands)] += 1
    device = runner("motif_pb", variant).device
    device.begin_sample(0xF7)
    packed = pack(patterns.ravel(), np.arange(count) * length, length, bits=2)
    counts = ranking.Scorer(device, scored, length, strands).evaluate(packed, lambda counts: counts)
    assert np.array_equal(counts.reshape(expected.shape), expected)


@pytest.mark.parametrize("variant", ["cpu", "cuda", "opencl"])
@pytest.mark.parametrize("strands", ["forward", "both"])
def test_counts_at_every_length(variant, strands):
    for length in range(1, 33):
        assert_counts_are_right(variant, length, strands, [1, 33, 65, 129][length % 4])


@pytest.mark.parametrize("variant", ["cpu", "cuda", "opencl"])
def test_counts_in_many_batches_and_launches(variant, monkeypatch):
    monkeypatch.setattr(ranking, "BATCH_SIZE_LIMITS", (150, 150))
    monkeypatch.setattr(histograms, "MAX_THREADS_PER_LAUNCH", 3 * 256)
    assert_counts_are_right(variant, 9, "both", 400)


def test_a_class_spans_less_than_a_factor_of_four():
    assert length_classes(np.array([100, 399, 400, 1599, 9000, 25])).tolist() == [1, 1, 2, 2, 3, 0]
