"""Refines a motif's matrix from all its good sites, however far they are from the consensus.

Each round makes a log-odds matrix of the current sites, finds every sequence's best window for it,
in the input and in the background, and picks the score threshold that best tells the two apart.
The input's windows from that threshold up are the next round's sites.
"""

from collections.abc import Sequence

import numpy as np

from hetbench import Array
from hetbench.sequences import encode
from motif_pb.discovery.scanning import Hits, best_windows
from motif_pb.discovery.sequence_sets import SequenceSet
from motif_pb.discovery.sites import closest_windows

MAX_ROUNDS = 20
# The threshold is set against as many replicates as fit in this many bases, and at least one.
BACKGROUND_BASES = 1 << 20
PSEUDOCOUNT = 2  # sites' worth of the input's composition, which is added to each position
UNITS_PER_NAT = 1000  # scores are integers, so that ties are exact


def good_sites(
    consensus: str,
    mutations: int,
    strands: str,
    sequences: SequenceSet,
    replicates: Sequence[SequenceSet],
    base_counts: Sequence[int],
) -> Hits | None:
    """The sites of the round that best told input from background, if any round did.

    The first sites are those within `mutations` of the consensus, or else the closest. Refinement
    stops if the matrix drifts further than that from the consensus, towards some other motif.
    """
    length, pattern = len(consensus), encode(consensus.encode())
    composition = (np.array(base_counts) + 1) / (sum(base_counts) + 4)
    replicates = replicates[: max(BACKGROUND_BASES // len(sequences.text), 1)]
    hits = closest_windows(consensus, strands, sequences)
    is_site = -hits.scores <= max(mutations, -hits.scores.max())
    best, best_separation = None, 0.0
    for _ in range(MAX_ROUNDS):
        counts = _one_hot(hits.select(is_site).bases(sequences, length)).sum(axis=0)
        weights = _log_odds(counts, composition)
        previous, hits = hits, best_windows(weights, strands, sequences)
        # A site is scored by the matrix of the other sites. Else, in a small input, any window
        # that once became a site would stay one.
        stays = is_site & (hits.positions == previous.positions)
        stays &= hits.is_forward == previous.is_forward
        scores, own = hits.scores.copy(), hits.select(stays).bases(sequences, length)
        scores[stays] = _log_odds(counts, composition, less=1)[np.arange(length), own].sum(axis=1)
        others = np.concatenate([best_windows(weights, strands, one).scores for one in replicates])
        threshold, separation = _best_threshold(scores, others)
        is_site = scores >= threshold
        counts = _one_hot(hits.select(is_site).bases(sequences, length)).sum(axis=0)
        drift = np.count_nonzero(counts[np.arange(length), pattern] < counts.max(axis=1))
        if separation <= best_separation or drift > mutations:
            break
        best, best_separation = hits.select(is_site), separation
    return best


def _one_hot(bases: Array) -> Array:
    flags: Array = bases[:, :, None] == np.arange(4, dtype=bases.dtype)
    return flags


def _log_odds(counts: Array, composition: Array, less: int = 0) -> Array:
    """Each base's weight at each position, as if `less` of the sites with that base were absent."""
    smoothed = (counts - less).clip(0) + PSEUDOCOUNT * composition
    frequencies = smoothed / (counts[0].sum() - less + PSEUDOCOUNT)
    weights: Array = np.rint(UNITS_PER_NAT * np.log(frequencies / composition)).astype(np.int64)
    return weights


def _best_threshold(scores: Array, background_scores: Array) -> tuple[int, float]:
    """The threshold that gives the highest G statistic for more sites in the input, and that G."""
    thresholds = np.unique(scores)
    sizes = np.array([[len(scores)], [len(background_scores)]])
    below = np.stack([np.sort(own).searchsorted(thresholds) for own in (scores, background_scores)])
    observed = np.stack([sizes - below, below])  # [above or below, input or background, threshold]
    expected = observed.sum(axis=1, keepdims=True) * sizes / sizes.sum()
    ratios = np.divide(observed, expected, out=np.ones_like(expected), where=observed > 0)
    statistics = 2 * (observed * np.log(ratios)).sum(axis=(0, 1)) * (ratios[0, 0] > 1)
    best = statistics.argmax()
    return int(thresholds[best]), float(statistics[best])
