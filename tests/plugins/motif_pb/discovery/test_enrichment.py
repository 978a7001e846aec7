"""The bound on the p-value, against the exact permutation test."""

import itertools
import math

import numpy as np
import pytest
from scipy import optimize

from motif_pb.discovery import enrichment


def counts_of(*classes):
    """For one pattern, from each class's distances in the input and in the background."""
    return np.array([[[np.bincount(side, minlength=9) for side in pair] for pair in classes]])


def random_classes(random, sizes):
    lead = random.integers(-1, 4)
    return [
        (random.integers(3, 8, real) - lead, random.integers(3, 8, other)) for real, other in sizes
    ]


@pytest.mark.parametrize("seed", range(30))
def test_the_bound_is_never_below_the_exact_p_value(seed):
    classes = random_classes(np.random.default_rng(seed), [(4, 7), (3, 2)])
    totals = np.zeros(1, int)
    for real, other in classes:
        sums = [sum(chosen) for chosen in itertools.combinations([*real, *other], len(real))]
        totals = np.add.outer(totals, sums).ravel()
    counts = counts_of(*classes)
    score = sum(real.sum() for real, _ in classes)
    assert enrichment.scores(counts)[0] == score
    assert 2 ** -enrichment.significance_bits(counts)[0] >= (totals <= score).mean() * (1 - 1e-9)
    standard = (totals.mean() - score) / totals.std()
    assert enrichment.z_scores(counts)[0] == pytest.approx(standard, abs=1e-9)


@pytest.mark.parametrize("sizes", [[(20, 4000)], [(500, 30)], [(8, 8), (40, 2000), (1, 64)]])
@pytest.mark.parametrize("seed", range(5))
def test_the_fit_reaches_the_least_bound(sizes, seed):
    classes = random_classes(np.random.default_rng(seed), sizes)

    def nats(weights):
        *intercepts, slope = weights
        return sum(
            np.logaddexp(0, slope * real - intercept).sum()
            + np.logaddexp(0, intercept - slope * other).sum()
            for intercept, (real, other) in zip(intercepts, classes, strict=True)
        )

    bounds = [(None, None)] * len(sizes) + [(0, None)]
    least = optimize.minimize(nats, np.zeros(len(bounds)), bounds=bounds).fun
    ways = sum(math.log2(math.comb(real + other, real)) for real, other in sizes)
    assert enrichment.significance_bits(counts_of(*classes))[0] == pytest.approx(
        ways - least / math.log(2), abs=0.1
    )


def test_a_pattern_that_separates_input_and_background_has_the_least_possible_p_value():
    bits = enrichment.significance_bits(counts_of(([0] * 10, [5] * 600)))[0]
    assert bits == pytest.approx(math.log2(math.comb(610, 10)), abs=0.01)


def test_the_margin_is_in_units_of_the_score_and_skips_a_class_with_no_background():
    counts = counts_of(([0, 2], [2, 4, 3, 3]), ([1], [5, 6]), ([7], np.array([], int)))
    assert enrichment.margins(counts)[0] == pytest.approx(2 * 3 - 2 + 5.5 - 1)


@pytest.mark.parametrize("length", [1, 2, 5, 6])
def test_the_bonferroni_correction_counts_every_pattern_and_length(length):
    patterns = list(itertools.product(range(4), repeat=length))
    pairs = {min(bases, tuple(3 - base for base in reversed(bases))) for bases in patterns}
    assert 2 ** enrichment.bonferroni_bits(length, 1, "forward") == pytest.approx(len(patterns))
    assert 2 ** enrichment.bonferroni_bits(length, 13, "both") == pytest.approx(13 * len(pairs))


def test_capping_the_distances_shows_a_rare_motif_and_costs_a_common_one_little():
    chance = np.array([0, 0, 0, 0, 0, 0, 100, 2000, 9000, 8000, 900])
    rare = chance + np.array([100, 0, 0, 0, 0, 0, 0, -10, -45, -40, -5])
    common = np.array([0, 0, 0, 0, 0, 0, 200, 3000, 9000, 7200, 600])
    counts = np.array([[[histogram, 3 * chance]] for histogram in (rare, common, chance)])
    plain, combined = enrichment.significance_bits(counts), enrichment.combined_bits(counts, 3)
    assert combined[0] > plain[0] + 100
    assert combined[1] == pytest.approx(plain[1] + np.log2(15 / 16))
    assert combined[2] < 0
