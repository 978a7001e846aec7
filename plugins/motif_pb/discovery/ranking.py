"""Reduces the results of one search to a few dissimilar patterns that are enriched in the input.

The search favours whatever bases the input is rich in, so its scores alone cannot rank motifs. All
its results are screened against a few background replicates, and a shortlist is ranked against
more. The best dissimilar patterns are then refined by hill climbing, because the search also biases
a true motif towards the common bases.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hetbench import Array, Device
from motif_pb import patterns
from motif_pb.discovery import enrichment
from motif_pb.discovery.histograms import count_distances
from motif_pb.discovery.sequence_sets import ScoringSet
from motif_pb.discovery.similarity import dissimilar

SCREENING_REPLICATES = 2
REFINEMENT_REPLICATES = 16
# Refinement takes fewer replicates if they would pass this many bases, but no fewer than screening.
REFINEMENT_BASES = 800_000
MIN_SHORTLIST = 2000
SHORTLIST_FRACTION = 1 / 8
COMPARISONS_PER_BATCH = 2e10  # under a second on two cores
# Patterns per batch: at least enough to fill a GPU, and few enough to keep the histograms small.
BATCH_SIZE_LIMITS = (1 << 10, 1 << 15)


@dataclass(frozen=True)
class Scorer:
    """Scores patterns of one length against the input and its background, on one device."""

    device: Device
    sequences: ScoringSet
    length: int
    strands: str
    after_batch: Callable[[], None] = lambda: None

    def on(self, sequences: ScoringSet) -> Self:
        return replace(self, sequences=sequences)

    def with_replicates(self, count: int) -> Self:
        return self.on(self.sequences.with_replicates(count))

    def for_refinement(self) -> Self:
        affordable = REFINEMENT_BASES // int(self.sequences.bounds[self.sequences.set_ends[0]])
        return self.with_replicates(
            min(max(affordable, SCREENING_REPLICATES), REFINEMENT_REPLICATES)
        )

    def counts(self, candidates: Array) -> Array:
        """The candidates' distance histograms, in the shape that `enrichment` takes."""
        orientations = patterns.orientations(candidates, self.length, self.strands)
        counts = count_distances(self.device, orientations, self.length, self.sequences)
        return counts.reshape(len(candidates), self.sequences.class_count, 2, self.length + 1)

    def evaluate(self, candidates: Array, statistic: Callable[[Array], Array]) -> Array:
        """`statistic(counts)` for any number of candidates, computed in batches."""
        ideal_size = COMPARISONS_PER_BATCH / len(self.sequences.text) / 2
        batch_size = int(np.clip(ideal_size, *BATCH_SIZE_LIMITS))
        values = []
        for first in range(0, len(candidates), batch_size):
            values.append(statistic(self.counts(candidates[first : first + batch_size])))
            self.after_batch()
        return np.concatenate(values)

    def canonical(self, candidates: Array) -> Array:
        """Each candidate or, with both strands, its reverse complement if that sorts first."""
        first: Array = patterns.orientations(candidates, self.length, self.strands).min(axis=1)
        return first


def shortlist(results: Array, scorer: Scorer) -> Array:
    """Those `results` of a search that a quick screening shows to be the most enriched."""
    candidates = np.unique(scorer.canonical(results))
    size = max(MIN_SHORTLIST, int(SHORTLIST_FRACTION * len(candidates)))
    if len(candidates) <= size:
        return candidates
    return _sort_by_z_score(candidates, scorer.with_replicates(SCREENING_REPLICATES))[:size]


def refine(candidates: Array, scorer: Scorer, count: int) -> Array:
    """The local optima that up to `count` enriched and dissimilar candidates lead to."""
    refiner = scorer.for_refinement()
    ranked = _sort_by_z_score(candidates, refiner)
    chosen = representatives(ranked, scorer.length, scorer.strands, count)
    return hill_climb(np.fromiter(chosen, np.uint64), refiner)


def representatives(ranked: Array, length: int, strands: str, count: int) -> Iterator[np.uint64]:
    """Up to `count` of the ranked patterns, skipping any that is similar to one already taken."""
    for _ in range(count):
        if not len(ranked):
            return
        yield ranked[0]
        (orientations,) = patterns.orientations(ranked[:1], length, strands)
        ranked = ranked[dissimilar(orientations, length, ranked, length)]


def hill_climb(current: Array, scorer: Scorer) -> Array:
    """The local optima reached by moving each pattern to the neighbour that best fits its sites.

    The objective is the score minus a fraction of the background's score: the fraction of sequences
    with no site, because only those score as the background does. Subtracting all of it would
    reward a base just for being rare. With no background, the objective is the score.
    """
    optima = []
    for _ in range(scorer.length):  # enough steps to reach any pattern; the limit also ends a cycle
        moves = _neighbourhoods(current, scorer.length)
        moves = scorer.canonical(moves.ravel()).reshape(moves.shape)
        distinct, inverse = np.unique(moves.ravel(), return_inverse=True)
        if len(scorer.sequences.set_ends) == 1:
            objective = scorer.evaluate(distinct, enrichment.scores)[inverse].reshape(moves.shape)
        else:
            terms = scorer.evaluate(distinct, _objective_terms)[inverse].reshape(*moves.shape, -1)
            scores, margins, site_fractions = np.moveaxis(terms, 2, 0)
            objective = scores - (1 - site_fractions[:, :1]) * (scores + margins)
        best = objective.argmin(axis=1)
        optima.append(current[best == 0])
        current = np.setdiff1d(moves[np.arange(len(moves)), best], np.concatenate(optima))
        if not current.size:
            break
    return np.unique(np.concatenate([*optima, current]))


def _objective_terms(counts: Array) -> Array:
    statistics = (enrichment.scores, enrichment.margins, enrichment.site_fractions)
    return np.stack([statistic(counts) for statistic in statistics], axis=1)


def _neighbourhoods(centres: Array, length: int) -> Array:
    """One row per pattern: the pattern, its one-base substitutions, and its one-base shifts."""
    column, bases, two = centres[:, None], np.arange(4, dtype=np.uint64), np.uint64(2)
    bit_offsets = np.arange(0, 2 * length, 2, dtype=np.uint64)
    substituted = column ^ (bases[1:] << bit_offsets[:, None]).ravel()
    shifted_left = ((column << two) & np.uint64(4**length - 1)) | bases
    shifted_right = (column >> two) | (bases << bit_offsets[-1])
    return np.hstack([column, substituted, shifted_left, shifted_right])


def _sort_by_z_score(candidates: Array, scorer: Scorer) -> Array:
    z_scores = scorer.evaluate(candidates, enrichment.z_scores)
    ranked: Array = candidates[np.argsort(-z_scores, kind="stable")]
    return ranked
