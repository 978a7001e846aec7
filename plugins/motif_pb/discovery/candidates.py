"""Finds the patterns worth testing at each length: the search, then ranking and hill climbing.

For a large input, both run on samples, and only some lengths are searched. A sample does not
weaken the test that follows, because that allows for every pattern. It only costs sensitivity.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hetbench import Answer, Array, Runner
from motif_pb import patterns
from motif_pb.discovery import ranking, sampling
from motif_pb.discovery.dataset import Dataset
from motif_pb.discovery.findings import Sample
from motif_pb.discovery.matrix import Matrix
from motif_pb.discovery.settings import Settings
from motif_pb.problem import from_sequences

# More patterns are refined than motifs are asked for, because many converge on the same motif.
MIN_REFINED = 24
REFINED_PER_MOTIF = 3
# A sample is searched at every third length. The lengths between start from the optima of their
# neighbours, which need fewer refined patterns as they have already converged.
LENGTH_STEP = 3
MIN_REFINED_BETWEEN = 8


class Samples(NamedTuple):
    """The sequences that are searched, and those on which the results are ranked."""

    searched: Dataset
    ranked: Dataset


class CandidateFinder:
    """Keeps the search's results, so that they can be ranked again with some sites masked."""

    def __init__(self, whole: Dataset, settings: Settings, runner: Runner) -> None:
        self._settings, self._runner = settings, runner
        self._results: dict[int, Array] = {}
        self._samples: dict[int, Samples] = {}
        self.sample: Sample | None = None  # what is searched at the shortest length, if not all
        # Lengths at which the same sequences have a window share their samples and backgrounds.
        # The longest length goes first, as a piece that has a window of it has shorter ones too.
        by_count: dict[int, Samples] = {}
        for length in reversed(settings.lengths):
            usable = whole.sequences.with_windows(length)
            if (count := len(usable.records)) not in by_count:
                searched = sampling.sample(usable, length, sampling.SEARCHED, settings.seed)
                if not settings.sample or searched is usable:
                    by_count[count] = Samples(whole, whole)
                else:
                    ranked = sampling.sample(usable, length, sampling.RANKED, settings.seed)
                    self.sample = Sample(len(searched.records), searched.base_count)
                    by_count[count] = Samples(
                        whole.with_sequences(searched, 0),
                        whole.with_sequences(ranked, ranking.REFINEMENT_BASES),
                    )
            self._samples[length] = by_count[count]
        step, lengths = LENGTH_STEP if self.sample else 1, settings.lengths
        self.searched_lengths = sorted({*lengths[::-step], lengths[0]})

    def search(self, length: int, progress: Callable[[float, float], None]) -> Answer:
        """Run the search at one of `searched_lengths`."""
        sequences, settings = self._samples[length].searched.sequences, self._settings
        mutations = settings.mutations_at(length)
        problem = from_sequences(sequences.split(), length, mutations, settings.strands)
        answer = self._runner.run(problem, progress)
        self._results[length] = answer["patterns"].copy()
        return answer

    def optima(
        self, masked: Sequence[Matrix], on_batch: Callable[[], None]
    ) -> Iterator[tuple[int, Array]]:
        """Each length and its locally optimal patterns, with the sites of those motifs masked."""
        settings, device = self._settings, self._runner.device
        unmasked = {id(sample): sample for pair in self._samples.values() for sample in pair}
        datasets = {key: self._mask(dataset, masked) for key, dataset in unmasked.items()}
        found: dict[int, Array] = {}
        between = [length for length in settings.lengths if length not in self.searched_lengths]
        for length in (*self.searched_lengths, *between):
            searched, ranked = (datasets[id(sample)] for sample in self._samples[length])
            if not all(sample.has_windows(length) for sample in (searched, ranked)):
                continue
            scorer = ranking.Scorer(
                device, ranked.scoring_set(length), length, settings.strands, on_batch
            )
            if length in self.searched_lengths:
                screener = scorer if searched is ranked else scorer.on(searched.scoring_set(length))
                shortlist = ranking.shortlist(self._results[length], screener)
                count = max(MIN_REFINED, REFINED_PER_MOTIF * settings.top)
            else:
                seeds = [
                    patterns.resized(found[nearby], nearby, length)
                    for nearby in self.searched_lengths
                    if abs(nearby - length) < LENGTH_STEP and nearby in found
                ]
                if not seeds:
                    continue
                shortlist = np.unique(scorer.canonical(np.concatenate(seeds)))
                count = max(MIN_REFINED_BETWEEN, settings.top)
            found[length] = ranking.refine(shortlist, scorer, count)
            yield length, found[length]

    def _mask(self, dataset: Dataset, matrices: Sequence[Matrix]) -> Dataset:
        masked = dataset.sequences
        for matrix in matrices:
            masked = matrix.mask(masked)
        limit = min(dataset.max_background_bases, ranking.REFINEMENT_BASES)
        return dataset.with_sequences(masked, limit)
