"""How much closer a pattern lies to the input than to the background, from counts of distances.

`counts` is [pattern, class, 0 for the input or 1 for the background, distance].

Suppose that the input is nothing special: within a class of N sequences, any m might as well have
been the input. The chance that these m score as low as the input did is then at most

    product over the N of (1 + w)  /  (product over the input's of w  ×  (N choose m))

for any weights w = exp(intercept - slope × distance) with a slope that is not negative. (The first
product sums the weights of all subsets, and each m that score as low weigh at least as much as the
input.) Classes multiply, each with its own intercept. The weights that give the least bound are
those of a logistic regression of "is input" on distance.
"""

import math

import numpy as np

from hetbench import Array

LEVEL = 0.01  # the chance, at most, that anything stands out in an input that is nothing special
STANDS_OUT = -math.log2(LEVEL)
# Any weights give a true bound, so a fit that stops early errs only on the side of caution.
FITTING_ROUNDS = 30
FITTED = 1e-4  # a fit ends when another round would gain fewer nats
RIDGE = 1e-9  # keeps a step finite where the distances part input and background wholly


def bits_of_choice(length: int, lengths: int, strands: str) -> float:
    """The cost of picking the best of all patterns of this length, and the best of the lengths."""
    patterns: float = 4**length
    if strands == "both":  # a pattern and its reverse complement are one test
        patterns = (patterns + (0 if length % 2 else 2**length)) / 2
    return math.log2(patterns * lengths)


def scores(counts: Array) -> Array:
    total: Array = counts[:, :, 0].sum(axis=1, dtype=np.int64) @ np.arange(counts.shape[3])
    return total


def margins(counts: Array) -> Array:
    """The score that the background would give in the input's place, less the input's."""
    excess, distances, _ = _excess(counts)
    margin: Array = -(excess * distances).sum(axis=1)
    return margin


def shares_with_a_site(counts: Array) -> Array:
    """The share of the input that lies closer than the background explains."""
    excess, _, sequences = _excess(counts)
    share: Array = excess.cumsum(axis=1).max(axis=1) / sequences
    return share


def standard_scores(counts: Array) -> Array:
    """The margin in standard deviations: a quick stand-in for `bits`."""
    real, background, distances = _compared(counts)
    both = real + background
    inputs, size = real[0].sum(axis=1), both[0].sum(axis=1)
    mean = (both * distances).sum(axis=2) / size
    variance = (both * distances**2).sum(axis=2) / size - mean**2
    lead = (inputs * mean - (real * distances).sum(axis=2)).sum(axis=1)
    spread = (variance * inputs * (size - inputs) / (size - 1)).sum(axis=1)
    standard: Array = lead / np.sqrt(spread.clip(RIDGE))
    return standard


def most_bits(sizes: Array) -> float:
    """The bits of a pattern that parts input and background wholly. `sizes` is [class, 2]."""
    nats = sum(
        math.lgamma(real + other + 1) - math.lgamma(real + 1) - math.lgamma(other + 1)
        for real, other in sizes.tolist()
    )
    return float(nats / math.log(2))


def bits(counts: Array) -> Array:
    """Minus the binary logarithm of the bound, for each pattern taken alone."""
    real, background, distances = _compared(counts)
    both = real + background
    inputs, size = real[0].sum(axis=1), both[0].sum(axis=1)

    def loss(which: Array, odds: Array) -> Array:
        nats: Array = (both[which] * np.logaddexp(0, odds) - real[which] * odds).sum(axis=(1, 2))
        return nats

    active, stride = np.arange(len(real)), np.ones(len(real))
    odds = np.zeros_like(real) + np.log(inputs / (size - inputs))[:, None]  # the logarithm of w
    least = loss(active, odds)
    for _ in range(FITTING_ROUNDS):
        step, gain = _newton_step(real[active], both[active], distances, odds[active])
        trial = odds[active] + stride[active, None, None] * step
        nats = loss(active, trial)
        is_better = (nats < least[active]) & (trial[:, 0, 0] >= trial[:, 0, -1])
        odds[active[is_better]], least[active[is_better]] = trial[is_better], nats[is_better]
        stride[active] = np.where(is_better, np.minimum(2 * stride[active], 1), stride[active] / 4)
        active = active[gain * stride[active] > FITTED]
        if not active.size:
            break
    bound: Array = most_bits(counts[0].sum(axis=2)) - least / math.log(2)
    return bound


def _newton_step(real: Array, both: Array, distances: Array, odds: Array) -> tuple[Array, Array]:
    """The change in the log odds, and about twice the nats that it gains."""
    share = (1 + np.tanh(odds / 2)) / 2
    residual, weight = real - both * share, both * share * (1 - share)
    total = weight.sum(axis=2, keepdims=True) + RIDGE
    centred = distances - (weight * distances).sum(axis=2, keepdims=True) / total
    curvature = (weight * centred**2).sum(axis=(1, 2), keepdims=True) + RIDGE
    tilt = (residual * centred).sum(axis=(1, 2), keepdims=True) / curvature
    step = residual.sum(axis=2, keepdims=True) / total + tilt * centred
    return step, (step * residual).sum(axis=(1, 2))


def _excess(counts: Array) -> tuple[Array, Array, float]:
    """The input's counts less those expected, their distances, and the sequences compared."""
    real, background, distances = _compared(counts)
    ratios = real[0].sum(axis=1, keepdims=True) / background[0].sum(axis=1, keepdims=True)
    return (real - background * ratios).sum(axis=1), distances, real[0].sum()


def _compared(counts: Array) -> tuple[Array, Array, Array]:
    """The input's and the background's counts in the classes that have both, and the distances."""
    distances = np.flatnonzero(counts.any(axis=(0, 1, 2)))
    kept = counts[:, counts[0, :, 1].any(axis=1)][..., distances]
    return kept[:, :, 0].astype(float), kept[:, :, 1].astype(float), distances.astype(float)
