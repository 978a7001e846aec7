"""Enrichment statistics: how much closer a pattern is to the input than to the background.

The functions take `counts`, histograms of the sequences' minimum Hamming distances to each pattern.
It is indexed [pattern, length class, 0 for the input (foreground) or 1 for background, distance].

Significance comes from a bound on a permutation test. The null hypothesis is that, in a length
class of N sequences, any m of them were equally likely to be the input. The probability of a score
as low as the input's is then at most

    product over all N of (1 + w)  /  (product over the input of w  ×  (N choose m))

for any weights w = exp(intercept - slope × distance) with slope >= 0. (The first product is the sum
of the weights of all subsets, and every subset of m that scores as low weighs at least as much as
the input.) The bounds of the classes are multiplied, and each class has its own intercept. The
weights that minimise the bound are those of a logistic regression of "is input" on distance.

A rare motif hardly changes the score, since most sequences add only noise to it. So the same bound
is also taken with the distances capped, which makes all sequences without a close site alike.
"""

import math

import numpy as np

from hetbench import Array

SIGNIFICANCE_LEVEL = 0.01  # under the null hypothesis, at most this chance that any motif passes
SIGNIFICANT_BITS = -math.log2(SIGNIFICANCE_LEVEL)
CAPPED_SHARE = 1 / 16  # of the significance level, for the tests with capped distances together
# Any weights give a valid bound, so a fit that stops early can only understate the significance.
MAX_ITERATIONS = 30
TOLERANCE = 1e-4  # a fit ends when another iteration would gain fewer nats than this
RIDGE = 1e-9  # keeps a Newton step finite when distance separates input and background perfectly


def bonferroni_bits(length: int, length_count: int, strands: str) -> float:
    """The multiple-testing correction in bits: log2 of (patterns of this length × lengths)."""
    patterns: float = 4**length
    if strands == "both":  # a pattern and its reverse complement are one test
        patterns = (patterns + (0 if length % 2 else 2**length)) / 2
    return math.log2(patterns * length_count)


def scores(counts: Array) -> Array:
    """Each pattern's score: the sum of its minimum distances to the input's sequences."""
    total: Array = counts[:, :, 0].sum(axis=1, dtype=np.int64) @ np.arange(counts.shape[3])
    return total


def margins(counts: Array) -> Array:
    """Each pattern's margin: the score expected from the background, minus the input's score."""
    excess, distances, _ = _excess_counts(counts)
    margin: Array = -(excess * distances).sum(axis=1)
    return margin


def site_fractions(counts: Array) -> Array:
    """The estimated fraction of input sequences with a site: those closer than is expected."""
    excess, _, sequence_count = _excess_counts(counts)
    fraction: Array = excess.cumsum(axis=1).max(axis=1) / sequence_count
    return fraction


def z_scores(counts: Array) -> Array:
    """Each pattern's margin in standard deviations: a quick substitute for `significance_bits`."""
    foreground, background, distances = _comparable_counts(counts)
    pooled = foreground + background
    input_size, size = foreground[0].sum(axis=1), pooled[0].sum(axis=1)
    mean = (pooled * distances).sum(axis=2) / size
    variance = (pooled * distances**2).sum(axis=2) / size - mean**2
    deviation = (input_size * mean - (foreground * distances).sum(axis=2)).sum(axis=1)
    score_variance = (variance * input_size * (size - input_size) / (size - 1)).sum(axis=1)
    z: Array = deviation / np.sqrt(score_variance.clip(RIDGE))
    return z


def max_bits(sizes: Array) -> float:
    """The `significance_bits` of a pattern that separates input and background perfectly.

    `sizes` has a row for each length class, with its numbers of input and background sequences.
    """
    nats = sum(
        math.lgamma(inputs + others + 1) - math.lgamma(inputs + 1) - math.lgamma(others + 1)
        for inputs, others in sizes.tolist()
    )
    return float(nats / math.log(2))


def combined_bits(counts: Array, max_cap: int) -> Array:
    """`significance_bits` by the best of the score and the scores with each cap up to `max_cap`.

    The tests share the significance level, so this too is a bound.
    """
    bits: Array = significance_bits(counts) + math.log2(1 - CAPPED_SHARE)
    for cap in range(1, max_cap + 1):
        beyond = counts[..., cap:].sum(axis=3, keepdims=True)
        capped = significance_bits(np.concatenate([counts[..., :cap], beyond], axis=3))
        bits = np.maximum(bits, capped + math.log2(CAPPED_SHARE / max_cap))
    return bits


def significance_bits(counts: Array) -> Array:
    """-log2 of the bound on each pattern's p-value, before the multiple-testing correction."""
    foreground, background, distances = _comparable_counts(counts)
    pooled = foreground + background
    input_size, size = foreground[0].sum(axis=1), pooled[0].sum(axis=1)

    def loss(rows: Array, log_odds: Array) -> Array:
        terms = pooled[rows] * np.logaddexp(0, log_odds) - foreground[rows] * log_odds
        nats: Array = terms.sum(axis=(1, 2))
        return nats

    # Damped Newton iterations on the log odds, log(w), of the patterns that have not converged.
    active, step_size = np.arange(len(foreground)), np.ones(len(foreground))
    log_odds = np.zeros_like(foreground) + np.log(input_size / (size - input_size))[:, None]
    min_loss = loss(active, log_odds)
    for _ in range(MAX_ITERATIONS):
        step, gain = _newton_step(foreground[active], pooled[active], distances, log_odds[active])
        trial = log_odds[active] + step_size[active, None, None] * step
        trial_loss = loss(active, trial)
        # The bound holds only if the weights do not rise with distance.
        is_better = (trial_loss < min_loss[active]) & (trial[:, 0, 0] >= trial[:, 0, -1])
        improved = active[is_better]
        log_odds[improved], min_loss[improved] = trial[is_better], trial_loss[is_better]
        step_size[active] = np.where(
            is_better, np.minimum(2 * step_size[active], 1), step_size[active] / 4
        )
        active = active[gain * step_size[active] > TOLERANCE]
        if not active.size:
            break
    bits: Array = max_bits(counts[0].sum(axis=2)) - min_loss / math.log(2)
    return bits


def _newton_step(
    foreground: Array, pooled: Array, distances: Array, log_odds: Array
) -> tuple[Array, Array]:
    """The regression's Newton step in the log odds, and about twice the nats that it would gain."""
    probability = (1 + np.tanh(log_odds / 2)) / 2
    residual, weight = foreground - pooled * probability, pooled * probability * (1 - probability)
    total = weight.sum(axis=2, keepdims=True) + RIDGE
    centred = distances - (weight * distances).sum(axis=2, keepdims=True) / total
    curvature = (weight * centred**2).sum(axis=(1, 2), keepdims=True) + RIDGE
    slope_step = (residual * centred).sum(axis=(1, 2), keepdims=True) / curvature
    step = residual.sum(axis=2, keepdims=True) / total + slope_step * centred
    return step, (step * residual).sum(axis=(1, 2))


def _excess_counts(counts: Array) -> tuple[Array, Array, float]:
    """The input's observed minus expected counts, their distances, and the input's size."""
    foreground, background, distances = _comparable_counts(counts)
    ratios = foreground[0].sum(axis=1, keepdims=True) / background[0].sum(axis=1, keepdims=True)
    return (foreground - background * ratios).sum(axis=1), distances, foreground[0].sum()


def _comparable_counts(counts: Array) -> tuple[Array, Array, Array]:
    """The input's counts, the background's counts, and the distances of their last axis.

    Length classes with no background, and distances that never occur, are left out.
    """
    distances = np.flatnonzero(counts.any(axis=(0, 1, 2)))
    kept = counts[:, counts[0, :, 1].any(axis=1)][..., distances]
    return kept[:, :, 0].astype(float), kept[:, :, 1].astype(float), distances.astype(float)
