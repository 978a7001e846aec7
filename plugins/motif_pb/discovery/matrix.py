"""Refines a motif's matrix from all its good sites, however far they are from the consensus.

Each round makes a log-odds matrix of the current sites, finds every sequence's best window for it,
in the input and in the background, and picks the score threshold that best tells the two apart.
The input's windows from that threshold up are the next round's sites.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hetbench import Array
from hetbench.sequences import AMBIGUOUS, encode
from motif_pb.discovery.scanning import Hits, best_windows
from motif_pb.discovery.sequence_sets import SequenceSet
from motif_pb.discovery.sites import closest_windows, mismatch_weights

MAX_ROUNDS = 20
# The threshold is set against as many replicates as fit in this many bases, and at least one.
BACKGROUND_BASES = 1 << 20
PSEUDOCOUNT = 2  # sites' worth of the input's composition, which is added to each position
UNITS_PER_NAT = 1000  # scores are integers, so that ties are exact
# A position has drifted if another base is this many times as common as the consensus's. At a
# position that is free, the commonest base changes by chance, and that is no drift.
DRIFT_RATIO = 2
MAX_DRIFTED_SHARE = 1 / 8  # of the positions
# Most sites should be real, so a threshold must make them this many times as common as in the
# background. That is waived if it leaves less than this share of the G statistic, as it does for a
# short motif in long sequences.
MIN_ENRICHMENT = 2
MIN_STATISTIC_SHARE = 1 / 4
# The statistic is flat near its maximum. The lowest threshold within this share of that is taken,
# because a site that is left out is not masked either.
PLATEAU = 0.98
MAX_MASKED_PER_SEQUENCE = 10


class Matrix(NamedTuple):
    """What makes a window a site of a motif: its sum of weights reaches the threshold."""

    weights: Array  # integers, by position and base
    threshold: int
    strands: str

    def sites(self, sequences: SequenceSet) -> Hits:
        """The best site of each sequence that has one."""
        hits = best_windows(self.weights, self.strands, sequences)
        return hits.select(hits.scores >= self.threshold)

    def mask(self, sequences: SequenceSet) -> SequenceSet:
        """The sequences with their sites made ambiguous, the best first."""
        masked = sequences._replace(text=sequences.text.copy())
        active = np.ones(len(sequences.records), np.bool_)  # those that may have another site
        for _ in range(MAX_MASKED_PER_SEQUENCE):
            subset = masked.select(active)
            positions = self.sites(subset).positions
            if not positions.size:
                break
            begins = subset.positions_in(masked, positions)
            masked.text[begins[:, None] + np.arange(len(self.weights))] = AMBIGUOUS
            active = np.bincount(masked.sequence_at(begins), minlength=len(active)) > 0
        return masked


def near_consensus(consensus: str, mutations: int, strands: str, sequences: SequenceSet) -> Matrix:
    """The matrix whose sites are those within `mutations` of the consensus, or else the closest."""
    closest = -int(closest_windows(consensus, strands, sequences).scores.max())
    return Matrix(mismatch_weights(consensus), -max(mutations, closest), strands)


def refine(
    start: Matrix,
    consensus: str,
    sequences: SequenceSet,
    replicates: Sequence[SequenceSet],
    base_counts: Sequence[int],
) -> tuple[Matrix, Hits]:
    """The matrix and the sites of the round that best told input from background.

    Refinement stops if the matrix drifts from the consensus, towards some other motif. If no round
    is of use, the result has the weights of `start`. Every sequence must have a window.
    """
    length, pattern, strands = len(consensus), encode(consensus.encode()), start.strands
    composition = (np.array(base_counts) + 1) / (sum(base_counts) + 4)
    replicates = replicates[: max(BACKGROUND_BASES // len(sequences.text), 1)]
    hits = best_windows(start.weights, strands, sequences)
    is_site = hits.scores >= start.threshold
    others = _background_scores(start.weights, strands, replicates)
    threshold, separation = _best_threshold(hits.scores, others)
    unrefined = start._replace(threshold=threshold) if separation else start
    best, best_separation = (unrefined, unrefined.sites(sequences)), 0.0
    for _ in range(MAX_ROUNDS):
        counts = hits.select(is_site).counts(sequences, length)
        weights = _log_odds(counts, composition)
        previous, hits = hits, best_windows(weights, strands, sequences)
        # A site is scored by the matrix of the other sites. Else, in a small input, any window
        # that once became a site would stay one.
        stays = is_site & (hits.positions == previous.positions)
        stays &= hits.is_forward == previous.is_forward
        scores, bases = hits.scores.copy(), hits.select(stays).bases(sequences, length)
        weights_without = _log_odds(counts, composition, less=1)
        scores[stays] = weights_without[np.arange(length), bases].sum(axis=1)
        others = _background_scores(weights, strands, replicates)
        threshold, separation = _best_threshold(scores, others)
        is_site = scores >= threshold
        counts = hits.select(is_site).counts(sequences, length)
        has_drifted = DRIFT_RATIO * counts[np.arange(length), pattern] < counts.max(axis=1)
        if separation <= best_separation or has_drifted.mean() > MAX_DRIFTED_SHARE:
            break
        best = Matrix(weights, threshold, strands), hits.select(is_site)
        best_separation = separation
    return best


def _background_scores(weights: Array, strands: str, replicates: Sequence[SequenceSet]) -> Array:
    return np.concatenate([best_windows(weights, strands, other).scores for other in replicates])


def _log_odds(counts: Array, composition: Array, less: int = 0) -> Array:
    """Each base's weight at each position, as if `less` of the sites with that base were absent."""
    smoothed = (counts - less).clip(0) + PSEUDOCOUNT * composition
    frequencies = smoothed / (counts[0].sum() - less + PSEUDOCOUNT)
    weights: Array = np.rint(UNITS_PER_NAT * np.log(frequencies / composition)).astype(np.int64)
    return weights


def _best_threshold(scores: Array, background_scores: Array) -> tuple[int, float]:
    """The threshold that best tells the input from the background, and the G statistic of that."""
    thresholds = np.unique(scores)
    sizes = np.array([[len(scores)], [len(background_scores)]])
    below = np.stack(
        [np.sort(side).searchsorted(thresholds) for side in (scores, background_scores)]
    )
    observed = np.stack([sizes - below, below])  # [above or below, input or background, threshold]
    expected = observed.sum(axis=1, keepdims=True) * sizes / sizes.sum()
    ratios = np.divide(observed, expected, out=np.ones_like(expected), where=observed > 0)
    input_ratios, background_ratios = ratios[0]  # of observed to expected sites
    statistics = np.where(input_ratios > 1, 2 * (observed * np.log(ratios)).sum(axis=(0, 1)), 0)
    strict = np.where(input_ratios >= MIN_ENRICHMENT * background_ratios, statistics, 0)
    if strict.max() >= MIN_STATISTIC_SHARE * statistics.max():
        statistics = strict
    best = np.argmax(statistics >= PLATEAU * statistics.max())
    return int(thresholds[best]), float(statistics.max())
