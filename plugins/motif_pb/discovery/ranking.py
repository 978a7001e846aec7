"""From every result of one search to a few unlike patterns, each the best of its neighbourhood.

The search favours whatever the input is rich in, so its own order is no guide. All of its results
are scored against a little background, and the best of them against more. The leaders then climb,
since the search also draws a true motif's bases towards the common ones.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hetbench import Accelerator, Array, Device
from motif_pb import patterns
from motif_pb.discovery import evidence, tally_cpu, tally_gpu
from motif_pb.discovery.likeness import unlike
from motif_pb.discovery.panel import Panel

SCREENING_COPIES = 2
CLIMBING_COPIES = 16
SHORTLIST = 2000  # at least
SHORTLIST_SHARE = 1 / 8
PAIRS_A_BATCH = 2e10  # under a second on two cores
BATCH_LIMITS = (1 << 10, 1 << 15)  # patterns: enough to fill a GPU, and counts of modest size


@dataclass(frozen=True)
class Scorer:
    """Scores patterns of one length on a panel, with the given device."""

    device: Device
    panel: Panel
    length: int
    strands: str
    report: Callable[[], None] = lambda: None  # called after each batch

    def against(self, copies: int) -> Self:
        return replace(self, panel=self.panel.first(copies))

    def counts(self, candidates: Array) -> Array:
        """As `evidence` takes them."""
        forms = patterns.on_strands(candidates, self.length, self.strands)
        if isinstance(self.device, Accelerator):
            counts = tally_gpu.tally(self.device, forms, self.length, self.panel)
        else:
            counts = tally_cpu.tally(self.device, forms, self.length, self.panel)
        return counts.reshape(len(forms), self.panel.classes, 2, self.length + 1)

    def measure(self, candidates: Array, statistic: Callable[[Array], Array]) -> Array:
        """A statistic of the counts, for any number of patterns."""
        step = int(np.clip(PAIRS_A_BATCH / len(self.panel.text) / 2, *BATCH_LIMITS))
        values = []
        for first in range(0, len(candidates), step):
            values.append(statistic(self.counts(candidates[first : first + step])))
            self.report()
        return np.concatenate(values)

    def canonical(self, candidates: Array) -> Array:
        """Of a pattern and a reverse complement that scores the same, the first in order."""
        first: Array = patterns.on_strands(candidates, self.length, self.strands).min(axis=1)
        return first


def best_patterns(results: Array, scorer: Scorer, count: int) -> Array:
    """Up to `count` patterns that lie much closer to the input than to the background."""
    candidates = np.unique(scorer.canonical(results))
    shortlist = max(SHORTLIST, int(SHORTLIST_SHARE * len(candidates)))
    if len(candidates) > shortlist:
        candidates = _best_first(candidates, scorer.against(SCREENING_COPIES))[:shortlist]
    climber = scorer.against(CLIMBING_COPIES)
    ranked = _best_first(candidates, climber)
    found = leaders(ranked, scorer.length, scorer.strands, count)
    return climb(np.fromiter(found, np.uint64), climber)


def leaders(ranked: Array, length: int, strands: str, count: int) -> Iterator[np.uint64]:
    """The first `count` patterns that are unlike every one taken before."""
    for _ in range(count):
        if not len(ranked):
            return
        yield ranked[0]
        (forms,) = patterns.on_strands(ranked[:1], length, strands)
        ranked = ranked[unlike(forms, length, ranked, length)]


def climb(climbers: Array, scorer: Scorer) -> Array:
    """Move each pattern to the neighbour that best fits its sites, until it is that itself.

    Only the sequences with no site score as the background does, so only their share of the
    background's score is taken off. Taking off all of it would reward a rare base for its rarity.
    """
    summits = []
    for _ in range(scorer.length):  # enough to reach any pattern, and it ends a circular climb
        moves = _neighbourhoods(climbers, scorer.length)
        moves = scorer.canonical(moves.ravel()).reshape(moves.shape)
        distinct, places = np.unique(moves.ravel(), return_inverse=True)
        measured = scorer.measure(distinct, _for_climbing)[places].reshape(*moves.shape, -1)
        scores, margins, shares = np.moveaxis(measured, 2, 0)
        best = (scores - (1 - shares[:, :1]) * (scores + margins)).argmin(axis=1)
        summits.append(climbers[best == 0])
        climbers = np.setdiff1d(moves[np.arange(len(moves)), best], np.concatenate(summits))
        if not climbers.size:
            break
    return np.unique(np.concatenate([*summits, climbers]))


def _for_climbing(counts: Array) -> Array:
    measures = (evidence.scores, evidence.margins, evidence.shares_with_a_site)
    return np.stack([measure(counts) for measure in measures], axis=1)


def _neighbourhoods(centres: Array, length: int) -> Array:
    """A row for each pattern: itself, then with one base changed, then shifted by one base."""
    column, bases, two = centres[:, None], np.arange(4, dtype=np.uint64), np.uint64(2)
    places = np.arange(0, 2 * length, 2, dtype=np.uint64)
    changed = column ^ (bases[1:] << places[:, None]).ravel()
    leftward = ((column << two) & np.uint64(4**length - 1)) | bases
    rightward = (column >> two) | (bases << places[-1])
    return np.hstack([column, changed, leftward, rightward])


def _best_first(candidates: Array, scorer: Scorer) -> Array:
    standard = scorer.measure(candidates, evidence.standard_scores)
    ranked: Array = candidates[np.argsort(-standard, kind="stable")]
    return ranked
